"""Curves, and `auto`, with outliers, new levels and dates."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import formpen
from formpen.fitting.request import Request
from formpen.results.candidates import read_candidates
from formpen.results.compare import _outer_splits


@pytest.fixture
def data():
    random = np.random.default_rng(0)
    data = pd.DataFrame({"x": random.normal(size=200), "sex": random.choice(["f", "m"], 200)})
    data["grade"] = pd.Categorical(random.choice([1, 2, 4], 200), ordered=True)
    data["date"] = pd.date_range("2022-01-01", periods=200, freq="2D")
    return data.assign(y=np.sin(2 * data.x) + random.normal(0, 0.3, 200))


@pytest.mark.parametrize("penalty", ["auto", "ridge(λ=reml)"])
def test_a_new_level_of_a_two_level_or_ordered_factor_is_no_error(data, penalty):
    data["y"] += (data.sex == "f") + data.grade.astype(int)
    fit = formpen.fit(f"y ~ sex + grade | {penalty}", data)
    f, m, other = fit.predict(pd.DataFrame({"sex": ["f", "m", "x"], "grade": 1}))
    assert other == pytest.approx(m + (f - m) * (data.sex == "f").mean())
    two, three, four = fit.predict(pd.DataFrame({"sex": "f", "grade": [2, 3, 4]}))
    assert three == two < four


def test_a_new_level_of_a_free_factor_is_still_an_error(data):
    fit = formpen.fit("y ~ x + sex | free(sex) + auto", data)
    with pytest.raises(formpen.DataError, match="not seen in training"):
        fit.predict(data.assign(sex="x"))


@pytest.mark.parametrize("far", [1e7, 1e9, 1e12])
def test_cross_validation_ends_beside_a_far_outlier(data, far):
    data.loc[0, "x"] = far
    fit = formpen.fit("y ~ s(x) | group", data)
    assert fit.converged
    assert np.std(fit.predict() - data.y) < 0.35


@pytest.mark.parametrize("terms", ["s(x, k=5)", "ns(x, df=4)", "x | auto"])
def test_compare_scores_what_a_fit_to_the_training_rows_predicts(data, terms):
    formula = f"y ~ {terms}"
    (whole,) = read_candidates(formula, None, Request.of(data, None, None)).values()
    errors, rows = [], whole.shards.whole("a test")
    for training, test in _outer_splits(whole, 3, 0, None)[2]:
        fit = formpen.fit(formula, data.iloc[training.arrange(rows).order])
        errors.append(fit.score(data.iloc[test.arrange(rows).order]))
    assert_allclose(formpen.compare(formula, data, splits=3).scores.deviance, errors, rtol=1e-4)


def test_compare_copes_with_a_part_that_has_too_few_values_for_the_knots(data):
    data["x"] = np.append(np.arange(199) % 4, 4)
    assert np.isfinite(formpen.compare("y ~ s(x, k=5)", data).scores.deviance).all()


@pytest.mark.parametrize(("bend", "verdict"), [(0.04, "nearly straight"), (0.3, "curved")])
def test_a_slight_bend_is_called_nearly_straight(data, bend, verdict):
    x = np.linspace(-1, 1, 200)
    data = data.assign(x=x, y=x + bend * x**2 + data.x / 100)
    assert f"s(x)  {verdict}" in str(formpen.fit("y ~ s(x) | group", data))


@pytest.mark.parametrize("terms", ["s(date)", "ns(date, df=3)", "te(x, date)"])
def test_a_curve_of_dates_is_shown_at_dates(data, terms, tmp_path):
    data["y"] += np.sin(data.index / 30)
    formpen.fit(f"y ~ {terms}", data).save(tmp_path / "model.json")
    assert "2022-01-01  2022-04-10  2022-07-19" in str(formpen.load(tmp_path / "model.json"))
    hourly = data.assign(date=pd.date_range("2022-01-01 06:00", periods=200, freq="min"))
    assert "06:00" in str(formpen.fit(f"y ~ {terms}", hourly))
    durations = data.assign(date=data.date - data.date[0])
    assert "1970-" not in str(formpen.fit(f"y ~ {terms}", durations)).partition("Counted")[0]


@pytest.mark.parametrize("operator", ["<", "<=", ">", ">=", "==", "!="])
@pytest.mark.parametrize("kind", ["typed", "text", "zoned"])
def test_dates_are_compared_with_one_in_quotes(data, operator, kind):
    wanted = pd.DataFrame({"row": range(200)}).eval(f"row {operator} 15")
    forms = {"text": data.date.astype(str), "zoned": data.date.dt.tz_localize("Asia/Tokyo")}
    data["date"] = forms.get(kind, data.date)
    design = formpen.design(f'y ~ 0 + I(date {operator} "2022-01-31")', data)
    assert_allclose(design.matrix(data).iloc[:, 0], wanted)


@pytest.mark.parametrize(
    ("comparison", "message"),
    [('date > "31/01/2022"', "is not a date"), ('"2022-01-31" < x', "does not hold dates")],
)
def test_a_comparison_of_dates_needs_dates_on_both_sides(data, comparison, message):
    with pytest.raises(formpen.DataError, match=message):
        formpen.fit(f"y ~ I({comparison})", data)


@pytest.mark.parametrize(("seed", "rows", "response"), [(0, 30, "x"), (8, 30, "g"), (11, 80, "g")])
def test_a_response_that_is_fitted_exactly_leaves_reml_a_step_to_take(seed, rows, response):
    random, row = np.random.default_rng(seed), np.arange(rows)
    data = pd.DataFrame({"x": random.normal(size=rows), "z": random.normal(size=rows)})
    data = data.assign(g=row % 4, h=row % 3, k=random.choice(list("abc"), rows))
    with warnings.catch_warnings(action="ignore", category=formpen.FormpenWarning):
        fit = formpen.fit("y ~ . | auto", data.assign(y=data[response] * 1.0))
    assert_allclose(fit.predict(), data[response], atol=1e-3)


@pytest.mark.parametrize("top", ["3+", ">=3", "3 or more"])
def test_a_short_scale_of_counts_with_an_open_end_is_a_factor(top):
    data = pd.DataFrame({"children": ["0", "1", "2", top] * 10, "y": np.arange(40.0) % 7})
    fitted = formpen.fit("y ~ children", data).predict()
    assert_allclose(fitted, data.groupby("children")["y"].transform("mean"))
