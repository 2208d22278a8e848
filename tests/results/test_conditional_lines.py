import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import formpen


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 300
    frame = pd.DataFrame(
        {
            "treat": rng.integers(0, 2, n),
            "age": rng.normal(40, 8, n),
            "arm": rng.choice(list("abc"), n),
            "w": rng.uniform(1, 3, n),
        }
    )
    slopes = frame.treat * (0.1 * frame.age + (frame.arm == "b"))
    return frame.assign(y=slopes + rng.normal(size=n), event=rng.integers(0, 2, n))


def figures(fit, label):
    line = next(line for line in str(fit).splitlines() if line.strip().startswith(label))
    return [float(word) for word in re.findall(r"-?\d+\.\d+", line)]


def test_a_line_says_where_it_holds_and_has_its_average_even_when_loaded(data, tmp_path):
    formpen.fit("y ~ treat * center(age)", data).save(tmp_path / "model.json")
    fit = formpen.load(tmp_path / "model.json")
    for label, age in (("treat at age = 0", data.age), ("on average", data.age - data.age.mean())):
        reference = smf.ols("y ~ treat * age", data.assign(age=age)).fit()
        expected = [reference.params["treat"], reference.bse["treat"]]
        assert figures(fit, label)[:2] == pytest.approx(expected, rel=5e-3)


@pytest.mark.parametrize(
    ("formula", "where"),
    [
        ("y ~ treat * dummy(arm, ref=b)", "treat at arm = b"),
        ("y ~ treat * (age + arm)", "treat at age = 0, arm = a"),
        ("y ~ treat * poly(age, 2)", "treat at age = 0"),
        ("y ~ treat * ns(age, 3)", "treat  without its interaction with age"),
        ("binomial(event) ~ treat * sum(arm)", "treat  without its interaction with arm"),
    ],
)
def test_the_average_is_that_over_the_weighted_rows(data, formula, where):
    fit = formpen.fit(formula, data.assign(age=data.age.mask(data.index < 9)), weights="w")
    assert where in str(fit)
    found, effect = figures(fit, "on average"), fit.effect("treat", type="link").iloc[0]
    assert [found[0], found[-3]] == pytest.approx([effect.estimate, effect.std_error], rel=5e-3)


def test_a_penalized_average_allows_for_gaps_and_has_no_test(data):
    data = data.assign(age=data.age.mask(data.index < 60))
    fit = formpen.fit("y ~ treat * age | ridge(λ=1)", data)
    moved = fit.predict(data.assign(treat=1)) - fit.predict(data.assign(treat=0))
    assert figures(fit, "on average") == pytest.approx([moved.mean()], rel=5e-3)


def test_levels_and_products_of_three_are_placed_too(data):
    assert "b - a, on average" in str(formpen.fit("y ~ arm * age", data))
    shown = str(formpen.fit("y ~ treat * age * w", data))
    assert "treat:age at w = 0" in shown
    assert "at the means" in shown
    assert "on average" not in shown + str(formpen.fit("y ~ age + (1 + age||arm)", data))


def test_a_table_that_is_turned_on_its_side_keeps_the_condition(data):
    rng = np.random.default_rng(0)
    factors = {f"f{k}": rng.choice(list("uvwxyz"), len(data)) for k in range(8)}
    shown = str(formpen.fit("y ~ arm * age + . - event | ridge(λ=1)", data.assign(**factors)))
    assert "shows all, with row counts" in shown
    assert "arm  at age = 0" in shown


@pytest.mark.parametrize("lam", [1, 3, 10, 30])
def test_an_average_that_centring_cancels_is_zero(data, lam):
    fit = formpen.fit(f"y ~ std(age):std(w) | ridge(λ={lam})", data.assign(age=data.age + 1e4))
    assert re.findall(r"on average +(\S+)", str(fit)) == ["0", "0"]
