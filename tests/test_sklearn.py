"""The estimators give the fits of `formpen.fit`, by scikit-learn's conventions."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline

import formpen
from formpen.sklearn import FormulaClassifier, FormulaRegressor

ROWS = 120


@pytest.fixture
def X():
    rng = np.random.default_rng(0)
    columns = {"a": rng.normal(size=ROWS), "b": rng.normal(size=ROWS)}
    return pd.DataFrame(columns | {"site": rng.choice(list("pqr"), ROWS)}, rng.permutation(ROWS))


@pytest.fixture
def y(X):
    return 2 * X["a"] + (X["site"] == "q") + np.random.default_rng(1).normal(size=ROWS)


@pytest.mark.parametrize("response", ["", "y", "gaussian(y)"])
@pytest.mark.parametrize("table", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_regressor_is_the_plain_fit(X, y, response, table):
    given = table(X.reset_index(drop=True))
    model = FormulaRegressor(f"{response} ~ . | lasso(λ=5)").fit(given, y)
    expected = formpen.fit("y ~ . | lasso(λ=5)", X.assign(y=y)).predict(X)
    assert_allclose(model.predict(given), expected)
    assert list(model.feature_names_in_) == ["a", "b", "site"]
    assert given.shape == (ROWS, 3)


def test_arrays_and_weights_match_ridge(X, y):
    array, weights = X[["a", "b"]].to_numpy(), np.linspace(0.5, 3, ROWS)
    # Weights go by position, whatever their index.
    shuffled = pd.Series(weights, X.index)
    model = FormulaRegressor("~ raw(x0, x1) | ridge(λ=7)").fit(array, y, sample_weight=shuffled)
    assert_allclose(model.predict(array), Ridge(7).fit(array, y, weights).predict(array), atol=1e-6)
    assert_allclose(model.predict(X[["a", "b"]]), model.predict(array))
    assert not hasattr(model, "feature_names_in_")
    with pytest.raises(ValueError, match="expecting 2 features"):
        model.predict(array[:, :1])


@pytest.mark.parametrize("table", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize(
    ("response", "passed"),
    [
        ("price", lambda price: price.to_numpy() + 1),
        ("", lambda price: price + 1),
        ("", lambda price: price.to_numpy()),
        ("y", lambda price: price),
    ],
)
def test_response_in_x_does_not_leak(X, y, response, passed, table):
    full = X.assign(price=y)
    model = FormulaRegressor(f"{response} ~ .").fit(table(full), passed(full["price"]))
    assert model.fit_.selected == ["a", "b", "site"]
    assert_allclose(model.predict(X), model.predict(full))


def test_classes_in_x_do_not_leak(X, y):
    full = X.assign(sign=np.where(y > 0, "up", "down"))
    model = FormulaClassifier("~ . | ridge(λ=1)").fit(full, full["sign"].to_numpy())
    assert model.fit_.selected == ["a", "b", "site"]


def test_a_predictor_may_be_called_y(X, y):
    model = FormulaRegressor("~ .").fit(X.rename(columns={"a": "y"}), y.to_numpy())
    assert model.fit_.coef["y"] == pytest.approx(2, abs=0.3)


def test_families(X, y):
    assert FormulaRegressor("~ a").fit(X, (y > 0).astype(int)).fit_.family == "gaussian"
    counts = y.abs().round()
    assert FormulaRegressor("~ a", family="poisson").fit(X, counts).fit_.family == "poisson"
    with pytest.raises(formpen.FormulaError, match="poisson"):
        FormulaRegressor("~ a + offset(b)").fit(X, counts)


@pytest.mark.parametrize("classes", [(0, 1), (2, 1), (-1.0, 1.0), (False, True), ("9", "10")])
def test_classifier_matches_logistic_regression(X, y, classes):
    numbers, labels = X[["a", "b"]], np.array(classes)[(y > 0).to_numpy(int)]
    model = FormulaClassifier("~ raw(.) | ridge(λ=0.5)").fit(numbers, labels)
    reference = LogisticRegression(C=1, tol=1e-10).fit(numbers, labels)
    assert_array_equal(model.classes_, reference.classes_, strict=True)
    assert_allclose(model.predict_proba(numbers), reference.predict_proba(numbers), atol=1e-5)
    assert_array_equal(model.predict(numbers), reference.predict(numbers), strict=True)


def test_event_and_declared_order_leave_the_columns_sorted(X, y):
    labels = np.where(y > 0, "up", "down")
    expected = FormulaClassifier("~ a").fit(X, labels).predict_proba(X)
    event = FormulaClassifier("binomial(y, event=down) ~ a").fit(X, labels)
    declared = pd.Series(pd.Categorical(labels, ["up", "down"], ordered=True))
    boolean = FormulaClassifier("binomial(y, event=false) ~ a").fit(X, y > 0)
    for model in (event, boolean, FormulaClassifier("~ a").fit(X, declared)):
        assert model.fit_.coef["a"] < 0
        assert_allclose(model.predict_proba(X), expected, atol=1e-7)


@pytest.fixture
def thirds(y):
    return pd.qcut(y, 3, labels=["low", "mid", "high"])


@pytest.mark.parametrize("table", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize("classes", [(3, 10, 2), (0.0, -1.0, 1.0), ("low", "mid", "high")])
def test_three_classes_match_logistic_regression(X, thirds, classes, table):
    numbers, labels = table(X[["a", "b"]]), np.array(classes)[thirds.cat.codes]
    model = FormulaClassifier("~ raw(.) | ridge(λ=0.5)").fit(numbers, labels)
    reference = LogisticRegression(C=1, tol=1e-10).fit(numbers, labels)
    assert_array_equal(model.classes_, reference.classes_, strict=True)
    assert_allclose(model.predict_proba(numbers), reference.predict_proba(numbers), atol=1e-5)
    assert_array_equal(model.predict(numbers), reference.predict(numbers))


@pytest.mark.parametrize("table", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize(
    ("response", "passed"),
    [
        ("", lambda y: y),
        ("ordinal(y, levels=[low, mid, high])", lambda y: y.astype(str)),
        ("ordinal(y)", lambda y: pl.Series(y.tolist(), dtype=pl.Enum(list(y.cat.categories)))),
        ("ordinal(y)", lambda y: np.array([2, 10, -1])[(y.cat.codes + 2) % 3]),
    ],
)
def test_ordinal_classes_keep_their_order(X, thirds, response, passed, table):
    model = FormulaClassifier(f"{response} ~ a").fit(table(X), passed(thirds))
    expected = formpen.fit("y ~ a", X.assign(y=thirds)).predict(X)
    names = dict(zip(passed(thirds), thirds, strict=True))
    assert model.fit_.family == "ordinal"
    assert_allclose(model.predict_proba(table(X)), expected[[names[c] for c in model.classes_]])


@pytest.mark.parametrize("table", [pd.DataFrame, pl.from_pandas])
def test_sorted_labels_are_not_an_order(X, thirds, table):
    with pytest.raises(formpen.DataError, match="need an order"):
        FormulaClassifier("ordinal(y) ~ a").fit(table(X), thirds.astype(str))


def test_pipeline_and_cross_val_score(X, y):
    gappy = X[["a", "b"]].assign(b=X["b"].mask(X["b"] > 1))
    pipeline = make_pipeline(SimpleImputer(), FormulaClassifier())
    assert cross_val_score(pipeline, gappy, y > 0, cv=3, scoring="roc_auc").min() > 0.8
    pipeline.fit(gappy, y > 0, formulaclassifier__sample_weight=np.arange(ROWS) % 2)
    assert pipeline[-1].fit_.n_obs == ROWS // 2


def test_grid_search_over_formula_and_params(X, y):
    grid = {
        "formula": ["~ b | ridge(λ=$k)", "~ . | ridge(λ=$k)"],
        "params": [{"k": 1e4}, {"k": 1}],
    }
    search = GridSearchCV(FormulaRegressor(), grid, cv=KFold(3), error_score="raise").fit(X, y)
    assert search.best_params_ == {"formula": "~ . | ridge(λ=$k)", "params": {"k": 1}}


def test_clone_and_pickle(X, y):
    model = FormulaRegressor(formpen.parse("~ $x | group"), params={"x": ["a", "site"]}).fit(X, y)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    assert clone(model).get_params() == model.get_params()
    with pytest.raises(NotFittedError):
        clone(model).predict(X)


def test_unseen_levels_and_missing_inputs(X, y):
    model, new = FormulaClassifier("~ a + site").fit(X, y > 0), X[:2].assign(site="new")
    with pytest.raises(formpen.DataError, match="new"):
        model.predict(new)
    assert_allclose(model.set_params(unseen="average").predict_proba(new).sum(axis=1), 1)
    with pytest.raises(formpen.DataError, match="2 rows with a missing input"):
        model.predict(X[:2].assign(a=np.nan))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (FormulaRegressor("log(y) ~ a"), "TransformedTargetRegressor"),
        (FormulaRegressor("binomial(y) ~ a"), "Use FormulaClassifier"),
        (FormulaClassifier("poisson(y) ~ a"), "Use FormulaRegressor"),
        (FormulaClassifier("binomial(y, trials=b) ~ a"), "Use formpen.fit"),
        (FormulaRegressor("binomial(y, trials=b) ~ a"), "Use formpen.fit"),
    ],
)
def test_unsuitable_responses(X, y, model, message):
    with pytest.raises(formpen.FormulaError, match=message):
        model.fit(X, (y > 0).astype(int))


def test_without_scikit_learn():
    code = "import sys; sys.modules['sklearn'] = None; import formpen.sklearn"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "ImportError: formpen.sklearn needs scikit-learn" in done.stderr
