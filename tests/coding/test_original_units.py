"""`Intercept + Σ coef × raw value` is the linear predictor, whatever the coding."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matrices import level_effects
from numpy.testing import assert_allclose
from samples import ARMS, GRADES, RESPONSES, SITES, clinic, response

import formpen

NUMERIC = ["{}", "std({})", "std({}, ddof=0)", "center({})", "raw({})"]
NOMINAL = [
    "{}",
    "dummy({}, ref=none)",
    "dummy({}, ref=first)",
    "dummy({}, ref=last)",
    "dummy({}, ref=none, scale=true)",
    "dummy({}, ref=frequent, scale=true)",
    "sum({})",
    "helmert({})",
]
ORDINAL = [*NOMINAL, "bdiff({})", "fdiff({})", "score({})", "score({}, values=[0, 1, 5, 20])"]
CODINGS = {
    "x1": NUMERIC,
    "log(dose)": NUMERIC,
    "I(x2^2)": NUMERIC,
    "smoker": NUMERIC,
    "sex": NOMINAL,
    "arm": NOMINAL,
    "grade": ORDINAL,
}


def raw_value(name, data):
    """What the coefficient of this name multiplies."""
    numbers = {
        "Intercept": np.ones(len(data)),
        "x1": data["x1"],
        "log(dose)": np.log(data["dose"]),
        "I(x2^2)": data["x2"] ** 2,
        "smoker": data["smoker"],
    }
    sides = []
    for side in name.split(":"):
        level = re.fullmatch(r"(\w+)\[(\w+)\]", side)
        sides.append(data[level[1]] == level[2] if level else numbers[side])
    return np.prod(np.array(sides, float), axis=0)


def assert_law(fit, data, offset=0.0):
    parts = np.array([value * raw_value(name, data) for name, value in fit.coef.items()])
    link = fit.predict(data, type="link").to_numpy()
    rounding = 1e-10 * (1 + np.abs(parts).sum(axis=0))
    assert (np.abs(parts.sum(axis=0) + offset - link) <= rounding).all()
    assert_allclose(fit.design.matrix(data) @ fit.theta + offset, link, rtol=1e-8, atol=1e-8)


@st.composite
def term_lists(draw):
    written = [draw(st.sampled_from(codings)).format(name) for name, codings in CODINGS.items()]
    term = st.lists(st.sampled_from(written), min_size=1, max_size=3, unique=True)
    terms = draw(st.lists(st.tuples(st.sampled_from(":*"), term), min_size=1, max_size=3))
    return " + ".join(operator.join(sides) for operator, sides in terms)


@settings(max_examples=150)
@given(
    terms=term_lists(),
    intercept=st.sampled_from(["1", "0"]),
    family=st.sampled_from(list(RESPONSES)),
    penalty=st.sampled_from(["ridge", "lasso", "enet", "group", "coop", None]),
    weights=st.sampled_from([None, "w"]),
    has_offset=st.booleans(),
)
def test_law_for_any_model(terms, intercept, family, penalty, weights, has_offset):
    # Unpenalized, small cells separate the other families.
    left_side = response(family if penalty else "gaussian")
    formula = f"{left_side} ~ {intercept} + {terms}"
    formula += " + offset(exposure)" if has_offset else ""
    formula += f" | {penalty}(λ=1)" if penalty else ""
    fit = formpen.fit(formula, clinic(), weights=weights)
    new = clinic(seed=7)
    assert_law(fit, new, new["exposure"].to_numpy() if has_offset else 0.0)


@pytest.mark.parametrize("coding", ORDINAL)
@pytest.mark.parametrize("template", ["{}", "0 + {}", "std(x1):{}", "helmert(arm) * {}"])
def test_law_for_every_coding(data, template, coding):
    terms = template.format(coding.format("grade"))
    assert_law(formpen.fit(f"y ~ {terms} | ridge(λ=3)", data), clinic(seed=7))


def test_names(data):
    formula = "y ~ std(x1) * bdiff(grade) + log(dose) + I(x2^2) + smoker + sick + sex + sum(arm)"
    assert set(formpen.fit(f"{formula} | ridge(λ=1)", data).coef.index) == {
        *["Intercept", "x1", "log(dose)", "I(x2^2)", "smoker", "sick", "sex[F]", "sex[M]"],
        *(f"arm[{arm}]" for arm in ARMS),
        *(f"grade[{grade}]" for grade in GRADES),
        *(f"x1:grade[{grade}]" for grade in GRADES),
    }


@pytest.mark.parametrize(
    ("term", "zero"),
    [
        ("dummy(site, ref=south)", "site[south]"),
        ("dummy(site, ref=south, scale=true)", "site[south]"),
        ("sex", "sex[F]"),
        ("bdiff(grade)", "grade[A]"),
        ("fdiff(grade)", "grade[A]"),
    ],
)
def test_reference_is_exactly_zero(data, term, zero):
    coef = formpen.fit(f"y ~ {term} | ridge(λ=1)", data).coef
    assert list(coef.index[coef == 0]) == [zero]


def test_centred_interaction_lists_the_lower_orders(data):
    fit = formpen.fit("y ~ center(x1):center(x2)", data)
    m1, m2 = data["x1"].mean(), data["x2"].mean()
    slope, level = np.polyfit((data["x1"] - m1) * (data["x2"] - m2), data["y"], 1)
    assert fit.coef.to_dict() == pytest.approx(
        {"Intercept": level + slope * m1 * m2, "x1": -slope * m2, "x2": -slope * m1, "x1:x2": slope}
    )


@pytest.mark.parametrize("penalty", ["ridge", "lasso", "enet", "group", "coop"])
def test_units_and_origins_do_not_matter(data, penalty):
    formula = f"y ~ std(x1) + x2 + site | {penalty}(λ=cv(folds=fold), grid=8, min_ratio=0.01)"
    fit = formpen.fit(formula, data)
    in_grams = data.assign(x1=1000 * data["x1"])
    rescaled = formpen.fit(formula, in_grams)
    assert_allclose(rescaled.predict(in_grams), fit.predict(data), rtol=1e-6)
    assert 1000 * rescaled.coef["x1"] == pytest.approx(fit.coef["x1"], rel=1e-5)
    shifted = formpen.fit(formula, data.assign(y=data["y"] + 1e6))
    moved = shifted.coef - fit.coef
    assert_allclose(moved, 1e6 * (moved.index == "Intercept"), rtol=0, atol=1e-4)


def test_enet_does_not_depend_on_the_units_of_the_response(data):
    formula = "y ~ x1 + x2 + site | enet(λ=cv(folds=fold), grid=8, min_ratio=0.01)"
    fit, scaled = (formpen.fit(formula, data.assign(y=unit * data["y"])) for unit in (1, 1000))
    assert_allclose(scaled.coef / 1000, fit.coef, rtol=1e-5, atol=1e-8)


def test_predictions_keep_their_digits_far_from_the_origin(data):
    data["x1"] = data["x1"].round()
    far = data.assign(x1=data["x1"] + 1e9)
    formula = "y ~ std(x1) * site | ridge(λ=1)"
    near_fit, far_fit = formpen.fit(formula, data), formpen.fit(formula, far)
    assert_allclose(far_fit.predict(far), near_fit.predict(data), rtol=1e-7)
    slopes = [level_effects(fit, "x1:site", SITES) for fit in (far_fit, near_fit)]
    assert_allclose(*slopes, atol=1e-7)
