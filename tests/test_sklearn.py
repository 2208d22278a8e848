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
from scipy.special import expit
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectFromModel
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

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
        ("", lambda price: price),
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


@pytest.mark.parametrize("table", [pd.DataFrame, pl.from_pandas])
def test_a_predictor_may_share_the_name_of_y(X, table):
    sales = X["a"].cumsum().rename("sales")
    today, tomorrow = sales[:-1], sales.shift(-1)[:-1]
    model = FormulaRegressor("~ .").fit(table(today.to_frame()), tomorrow)
    assert_allclose([*model.coef_, model.intercept_], np.polyfit(today, tomorrow, 1))
    classifier = FormulaClassifier("~ .").fit(table(today.to_frame()), tomorrow > today.median())
    assert classifier.fit_.selected == ["sales"]


def assert_same_linear_model(model, reference, X):
    assert_allclose(model.coef_, reference.coef_, atol=1e-4, strict=True)
    assert_allclose(model.intercept_, reference.intercept_, atol=1e-4, strict=True)
    assert_allclose(model.decision_function(X), reference.decision_function(X), atol=1e-4)


def test_coef_follows_the_columns_of_x(X, y):
    X = X.rename(columns={"a": "my a"}).assign(flag=X["b"] > 0)
    model = FormulaRegressor("~ flag + std(`my a`)").fit(X, y)
    flag, a, one = np.linalg.lstsq(np.c_[X["flag"], X["my a"], np.ones(ROWS)], y)[0]
    assert_allclose([*model.coef_, model.intercept_], [a, 0, 0, flag, one])
    selector = SelectFromModel(FormulaClassifier("~ . | lasso(λ=30)"), threshold=1e-9)
    assert list(selector.fit(X[["b", "my a"]], y > 0).get_feature_names_out()) == ["my a"]


@pytest.mark.parametrize("terms", ["a + site", "a + exp(b)", "a * b"])
def test_no_coef_where_slopes_are_not_those_of_columns(X, y, terms):
    with pytest.raises(AttributeError, match=r"Use fit_\.coef"):
        FormulaClassifier(f"~ {terms}").fit(X, y > 0).coef_  # noqa: B018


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
    reference = LogisticRegression(alpha=1, tol=1e-10).fit(numbers, labels)
    assert_array_equal(model.classes_, reference.classes_, strict=True)
    assert_allclose(model.predict_proba(numbers), reference.predict_proba(numbers), atol=1e-5)
    assert_array_equal(model.predict(numbers), reference.predict(numbers), strict=True)
    assert_same_linear_model(model, reference, numbers)


def test_event_and_declared_order_leave_the_columns_sorted(X, y):
    labels = np.where(y > 0, "up", "down")
    expected = FormulaClassifier("~ a").fit(X, labels).predict_proba(X)
    event = FormulaClassifier("binomial(y, event=down) ~ a").fit(X, labels)
    declared = pd.Series(pd.Categorical(labels, ["up", "down"], ordered=True))
    boolean = FormulaClassifier("binomial(y, event=false) ~ a").fit(X, y > 0)
    for model in (event, boolean, FormulaClassifier("~ a").fit(X, declared)):
        assert model.fit_.coef["a"] < 0
        assert_allclose(model.predict_proba(X), expected, atol=1e-7)
        log_odds = np.log(expected[:, 1] / expected[:, 0])
        assert_allclose(model.decision_function(X), log_odds, atol=1e-5)
        assert_allclose(X["a"] * model.coef_[0, 0] + model.intercept_, log_odds, atol=1e-5)


@pytest.fixture
def thirds(y):
    return pd.qcut(y, 3, labels=["low", "mid", "high"])


@pytest.mark.parametrize("table", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize("classes", [(3, 10, 2), (0.0, -1.0, 1.0), ("low", "mid", "high")])
def test_three_classes_match_logistic_regression(X, thirds, classes, table):
    numbers, labels = table(X[["a", "b"]]), np.array(classes)[thirds.cat.codes]
    model = FormulaClassifier("~ raw(.) | ridge(λ=0.5)").fit(numbers, labels)
    reference = LogisticRegression(alpha=1, tol=1e-10).fit(numbers, labels)
    assert_array_equal(model.classes_, reference.classes_, strict=True)
    assert_allclose(model.predict_proba(numbers), reference.predict_proba(numbers), atol=1e-5)
    assert_array_equal(model.predict(numbers), reference.predict(numbers))
    assert_same_linear_model(model, reference, numbers)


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
    assert_array_equal(model.classes_[model.decision_function(X).argmax(axis=1)], model.predict(X))
    above = expit(X[["a"]].to_numpy() * model.coef_[0, 0] + model.intercept_)
    assert_allclose(1 - above, expected.cumsum(axis=1).iloc[:, :2])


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
    first, second = model.predict(X[:2].assign(a=[np.nan, 9]))
    assert np.isnan(first)
    assert second is True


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


def impossible_checks(estimator):
    if "λ=" in estimator.formula:
        return {}
    reason = (
        "cross-validation parts the copies of a repeated row, but holds a weighted row out whole"
    )
    return {"check_sample_weight_equivalence_on_dense_data": reason}


@parametrize_with_checks(
    [
        estimator(*formula)
        for estimator in (FormulaRegressor, FormulaClassifier)
        for formula in ([], ["~ std(., ddof=0) | ridge(λ=1)"])
    ],
    expected_failed_checks=impossible_checks,
)
# scikit-learn itself warns as it finds out that y holds an infinity.
@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
def test_conventions_of_scikit_learn(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # Without it, one check is skipped.
    check(estimator)


@pytest.mark.parametrize("link", ["probit", "cloglog"])
def test_decision_function_is_the_log_odds_for_any_link(X, y, link):
    model = FormulaClassifier(f"binomial(y, link={link}) ~ b").fit(X, y > 0)
    assert_allclose(expit(model.decision_function(X)), model.predict_proba(X)[:, 1])
