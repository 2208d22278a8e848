"""Predictions for new data, and scores."""

import io
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matrices import level_effects
from numpy.testing import assert_allclose
from oracle import FAMILIES
from samples import GRADES, RESPONSES, SITES, clinic, response
from scipy.special import expit

import formpen

INPUTS = ["x1", "grade", "site", "smoker", "exposure"]
TERMS = "x1 * grade + site + smoker + offset(log(exposure))"


@pytest.fixture(scope="module")
def fit():
    return formpen.fit(f"poisson(visits) ~ {TERMS} | ridge(λ=2)", clinic())


@pytest.fixture
def new():
    return clinic(20, seed=5)[INPUTS]


@pytest.mark.parametrize(
    ("family", "inverse_link"),
    [("gaussian", np.asarray), ("binomial", expit), ("poisson", np.exp)],
)
def test_response_link_and_score(data, family, inverse_link):
    fit = formpen.fit(f"{response(family)} ~ {TERMS} | ridge(λ=2)", data)
    new = clinic(40, seed=5)
    link = fit.design.matrix(new) @ fit.theta + np.log(new["exposure"])
    assert_allclose(fit.predict(new, type="link"), link, atol=1e-10)
    assert_allclose(fit.predict(new), inverse_link(link))
    unit_deviance = FAMILIES[family].unit_deviance
    y = RESPONSES[family]
    assert fit.score(new) == pytest.approx(unit_deviance(new[y], inverse_link(link)).mean())
    assert fit.deviance == pytest.approx(unit_deviance(data[y], fit.predict(data)).sum())


def test_terms_add_up_to_the_link_but_for_a_constant(data):
    fit = formpen.fit("y ~ x1 + bdiff(grade) + site | ridge(λ=2)", data)
    terms = fit.predict(data, type="terms")
    assert terms.index.equals(data.index)
    assert np.ptp(fit.predict(data, type="link") - terms.sum(axis=1)) < 1e-10
    assert np.ptp(terms["x1"] - fit.coef["x1"] * data["x1"]) < 1e-10


def test_no_data_means_the_training_rows(fit, data):
    pd.testing.assert_series_equal(fit.predict(), fit.predict(data))


def test_index_is_kept_and_missing_inputs_give_nan(fit, data, new):
    fit = formpen.fit(fit.formula, data, missing="drop")
    expected = fit.predict(new).to_numpy(copy=True)
    for row, column in enumerate(["x1", "grade", "site", "exposure"]):
        new.loc[row, column] = np.nan
    expected[:4] = np.nan
    new.index = pd.Index(list("qrst") * 5, name="visit")
    predicted = fit.predict(new)
    pd.testing.assert_index_equal(predicted.index, new.index)
    assert_allclose(predicted, expected)


def test_class_of_a_row_with_a_missing_input_is_missing(data):
    fit = formpen.fit("sex ~ x1", data)
    classes = fit.predict(pd.DataFrame({"x1": [50, np.nan]}), type="class")
    assert list(classes.isna()) == [False, True]


SUBSETS = {
    "one row": lambda d: d.iloc[[7]],
    "no rows": lambda d: d.iloc[:0],
    "one level": lambda d: d[d["site"] == "west"],
    "rows reversed": lambda d: d.iloc[::-1],
    "columns reversed": lambda d: d.iloc[:, ::-1],
    "text for categories": lambda d: d.astype({"grade": object}),
    "categories for text": lambda d: d.astype({"site": pd.CategoricalDtype(["moon", *SITES])}),
    "categories reordered": lambda d: d.assign(
        grade=d["grade"].cat.reorder_categories(GRADES[::-1])
    ),
    "numbers for booleans": lambda d: d.astype({"smoker": int}),
    "nullable": lambda d: d.convert_dtypes(),
}


@pytest.mark.parametrize("case", SUBSETS)
def test_rows_get_the_values_of_a_full_prediction(fit, new, case):
    subset = SUBSETS[case](new)
    assert_allclose(fit.predict(subset), fit.predict(new)[subset.index])


@pytest.mark.parametrize("container", [dict, pl.DataFrame, pa.table])
def test_other_containers(fit, new, container):
    assert_allclose(fit.predict(container(new.to_dict("list"))), fit.predict(new))


def test_offset_is_read_from_the_new_data(fit, new):
    assert_allclose(fit.predict(new.assign(exposure=3 * new["exposure"])), 3 * fit.predict(new))


def test_unseen_level_is_an_error_that_gives_the_choices(fit, new):
    new.loc[:12, "site"] = "moon"
    with pytest.raises(formpen.DataError) as caught:
        fit.predict(new)
    for word in ["site", "moon", "13", "unseen", "nan", "average"]:
        assert word in str(caught.value)


def test_unseen_level_as_nan(fit, new):
    expected = fit.predict(new).mask(new.index < 3)
    new.loc[:2, "site"] = "moon"
    assert_allclose(fit.predict(new, unseen="nan"), expected)


@pytest.mark.parametrize("term", ["site", "dummy(site, ref=first)", "sum(site)"])
def test_unseen_level_as_the_mean_effect_over_training_rows(data, term):
    fit = formpen.fit(f"sick ~ x1 + {term} | ridge(λ=1)", data)
    shares = data["site"].value_counts(normalize=True)[SITES]
    expected = fit.coef["Intercept"] + 40 * fit.coef["x1"]
    expected += shares @ level_effects(fit, "site", SITES)
    link = fit.predict({"x1": [40.0], "site": ["moon"]}, type="link", unseen="average")
    assert_allclose(link, [expected])


@pytest.mark.parametrize("column", ["site", "exposure"])
def test_absent_column_is_named(fit, new, column):
    with pytest.raises(formpen.FormpenError, match=column):
        fit.predict(new.drop(columns=column))


def test_text_where_numbers_were_is_named(fit, new):
    with pytest.raises(formpen.DataError, match="x1"):
        fit.predict(new.assign(x1="tall"))


@pytest.mark.parametrize(
    ("arguments", "named"),
    [({"type": "odds"}, "link"), ({"unseen": "zero"}, "average"), ({"type": "class"}, "class")],
)
def test_impossible_options(fit, new, arguments, named):
    with pytest.raises(ValueError, match=named):
        fit.predict(new, **arguments)


def test_pickled_fit_predicts_the_same(data):
    fit = formpen.fit("sick ~ log(dose) + x1 * site + grade | coop(λ=cv, grid=5)", data)
    copy = pickle.loads(pickle.dumps(fit))
    pd.testing.assert_series_equal(copy.predict(data), fit.predict(data))
    pd.testing.assert_series_equal(copy.at("1se").coef, fit.at("1se").coef)
    assert repr(copy) == repr(fit)


def test_fit_sent_to_another_process_predicts_the_same(fit, new):
    script = (
        "import pickle, sys; fit, new = pickle.load(sys.stdin.buffer);"
        "pickle.dump(fit.predict(new), sys.stdout.buffer)"
    )
    answer = subprocess.run(
        [sys.executable, "-c", script],
        input=pickle.dumps((fit, new)),
        stdout=subprocess.PIPE,
        cwd=Path(formpen.__file__).parents[1],
        check=True,
    )
    pd.testing.assert_series_equal(pickle.loads(answer.stdout), fit.predict(new))


@pytest.mark.parametrize("finish", [lambda fit: fit, lambda fit: fit.refit()])
def test_a_dropped_term_is_not_needed(finish, data):
    fit = finish(formpen.fit("y ~ x3 + x1 * arm + sex + grade | group(λ=100)", data))
    assert fit.selected == ["x1", "grade"]
    for kind in ("link", "terms"):
        expected = fit.predict(data, kind)
        assert fit.predict(data[["x1", "grade"]], kind).equals(expected)
        assert fit.predict(data.assign(x3=np.nan, arm="new"), kind).equals(expected)


def test_an_unseen_number_takes_the_level_below():
    data = pd.DataFrame({"band": [10, 20, 40, 80] * 2, "y": [12.0, 22, 40, 82] * 2})
    fit = formpen.fit("y ~ bdiff(band) | increasing(band)", data)
    new = {"band": [5, 10, 15, 20, 79.5, 100]}
    assert_allclose(fit.predict(new, unseen="average"), [12, 12, 12, 22, 40, 82])


@pytest.mark.parametrize(
    "terms", ["x1 + grade", "grade * x1 + poly(x2, 2)", "site:x1 + ns(dose, 3) * grade"]
)
def test_terms_are_on_the_baseline_of_coef(terms, data):
    fit = formpen.fit(f"y ~ {terms} | ridge(λ=1)", data)
    found, coef = fit.predict(data, "terms"), fit.coef
    assert_allclose(found["Intercept"], coef["Intercept"])
    assert_allclose(found["grade"], [coef[f"grade[{level}]"] for level in data["grade"]])
    assert_allclose(found.sum(axis=1), fit.predict(data))


def test_a_score_says_which_rows_it_leaves_out(data):
    fit = formpen.fit("y ~ x1", data)
    data.loc[:2, "x1"] = data.loc[2, "y"] = np.nan
    with pytest.warns(formpen.FormpenWarning, match="3 rows of 120: y missing in 1, no prediction"):
        assert fit.score(data) == fit.score(data[3:])


def test_wrong_kinds_of_argument_are_named(data):
    fit = formpen.fit("y ~ x1", data)
    with pytest.raises(formpen.FormpenError, match="no metric"):
        fit.score(data, metric=["mse"])
    with pytest.raises(formpen.FormpenError, match="path of a file"):
        fit.save(io.StringIO())
