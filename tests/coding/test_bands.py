"""bin() and cut(), against pandas' bands and plain means."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import formpen


@pytest.fixture
def data():
    random = np.random.default_rng(0)
    age, x = random.integers(18, 81, 600), random.normal(size=600)
    y = 2.0 * (age > 30) + 3.0 * (age > 60) + random.normal(size=600) / 4
    return pd.DataFrame({"age": age, "x": x, "g": random.choice(["u", "v"], 600), "y": y})


def levels(text, data, **keywords):
    return formpen.fit(f"y ~ {text}", data, **keywords).design.transforms["levels"].iloc[0]


@pytest.mark.parametrize("coding", ["{}", "dummy({})", "sum({})", "fdiff({})"])
def test_quantile_bands_fit_their_means(data, coding):
    fit = formpen.fit("y ~ " + coding.format("bin(x, 7)"), data)
    assert_allclose(fit.predict(), data.y.groupby(pd.qcut(data.x, 7)).transform("mean"))


def test_bands_are_recorded_and_open(data, tmp_path):
    fit = formpen.fit("y ~ bin(age, 4) * g", data)
    breaks = fit.design.transforms["knots"].iloc[0]
    assert breaks == np.floor(data.age.quantile([0.25, 0.5, 0.75])).tolist()
    fit.save(tmp_path / "fit.json")
    new = pd.DataFrame({"age": [-5, breaks[0], breaks[2] + 0.1, 500], "g": "u"})
    own = data[data.g == "u"]
    low, high = own.y[own.age <= breaks[0]].mean(), own.y[own.age > breaks[2]].mean()
    for model in (fit, formpen.load(tmp_path / "fit.json")):
        assert_allclose(model.predict(new), [low, low, high, high])


def test_bands_come_from_the_cases_that_are_fitted(data):
    data["n"] = np.where(data.age > 50, 3, 1)
    repeated = data.loc[data.index.repeat(data.n)]
    assert levels("bin(age, 5)", data, counts="n") == levels("bin(age, 5)", repeated)
    gappy = data.assign(y=data.y.where(data.age < 50))
    assert levels("bin(age, 5)", gappy) == levels("bin(age, 5)", gappy.dropna())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("bin(I(age > 19), 10)", ["(-inf, 0]", "(0, inf)"]),
        ("bin(I(age > 79), 10)", ["(-inf, 0]", "(0, inf)"]),
        ("cut(age, breaks=[30, 60])", ["(-inf, 30]", "(30, 60]", "(60, inf)"]),
        ("cut(age, [0, 30, 60, 100])", ["(-inf, 30]", "(30, 60]", "(60, inf)"]),
        ("cut(age, [-Inf, 30.5, Inf], right=FALSE)", ["(-inf, 30.5)", "[30.5, inf)"]),
        ("cut(age, [18, 30, 80])", ["(-inf, 18]", "(18, 30]", "(30, inf)"]),
        ("cut(age, [18, 30, 80], include.lowest=TRUE)", ["(-inf, 30]", "(30, inf)"]),
        ("cut(age, [0, 30, 99], labels=[young, old])", ["young", "old"]),
        ("cut(age, 3)", ["(-inf, 38.67]", "(38.67, 59.34]", "(59.34, inf)"]),
    ],
)
def test_levels(data, text, expected):
    assert levels(text, data) == expected


def test_a_variable_names_its_bands(data):
    short = formpen.fit(
        "y ~ . + bin(age, 9) + bin(x, 4) | free(x) + lasso(λ=3) + increasing(age)", data
    )
    full = formpen.fit(
        "y ~ g + bin(age, 9) + bin(x, 4) | free(bin(x, 4)) + lasso(λ=3) + increasing(bin(age, 9))",
        data,
    )
    pd.testing.assert_series_equal(short.coef, full.coef)
    assert (np.diff(short.coef.filter(like="age")) >= 0).all()


def test_gaps_are_a_level_under_a_penalty(data):
    data["age"] = data.age.where(data.index % 10 > 0)
    fit = formpen.fit("y ~ bin(age, 5) | ridge(λ=1e-8)", data)
    assert_allclose(fit.predict(data[:1]), data.y[data.age.isna()].mean(), rtol=1e-6)


def test_a_value_names_the_reference_band(data):
    coef = formpen.fit("y ~ bdiff(cut(age, [30, 60]), ref=45)", data).coef
    assert_allclose(coef.iloc[1:], [-2, 0, 3], atol=0.1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ bin(age)", "one variable and its bands"),
        ("y ~ bin(age, 1)", "a whole number"),
        ("y ~ bin(g, 3)", "used as a number"),
        ("y ~ cut(age, breaks=[3, 3])", "different numbers"),
        ("y ~ cut(age, [30, 60], labels=[a, b, c])", "labels= needs"),
        ("y ~ std(bin(age, 3))", "cannot stand here"),
        ("multinomial(bin(age, 3)) ~ x", "cannot stand here"),
    ],
)
def test_errors(data, text, message):
    with pytest.raises(formpen.FormpenError, match=message):
        formpen.fit(text, data)


def test_merged_bands_print_as_one_range(data):
    fit = formpen.fit("y ~ cut(age, [20, 25, 30, 40, 50, 60, 70]) | fused(λ=40)", data)
    lines = [line for line in str(fit).splitlines() if line.startswith("  (")]
    assert [line[2:].split("  ")[0] for line in lines] == ["(-inf, 30]", "(30, 60]", "(60, inf)"]
