"""How the family and the event are inferred or stated."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import formpen
from formpen.coding.response import Response
from formpen.data.frame import Frame
from formpen.data.label_counts import Finder
from formpen.families.multiclass import Multinomial
from formpen.shards.base import Shards
from formpen.syntax import tree

FAMILIES = {
    "gaussian": sm.families.Gaussian(),
    "binomial": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
}


def assert_regression_on_x1(fit, y, data, family):
    model = sm.GLM(np.asarray(y, float), sm.add_constant(data["x1"]), FAMILIES[family])
    assert_allclose(fit.coef[["Intercept", "x1"]], model.fit(tol=1e-12).params, rtol=1e-6)


@pytest.mark.parametrize(
    ("other", "event", "dtype"),
    [
        (0, 1, int),
        (0, 1, float),
        (False, True, bool),
        (False, True, "boolean"),
        (False, True, object),
        ("no", "yes", object),
        ("benign", "malignant", "category"),
        ("well", "ill", pd.CategoricalDtype(["well", "ill"], ordered=True)),
        ("well", "ill", pd.CategoricalDtype(["well", "ill"])),
    ],
)
def test_two_values_are_binomial(data, other, event, dtype):
    data["outcome"] = pd.Series([event if sick else other for sick in data["sick"]], dtype=dtype)
    fit = formpen.fit("outcome ~ x1", data)
    assert_regression_on_x1(fit, data["sick"], data, "binomial")
    expected = [event if likely else other for likely in fit.predict(data) > 0.5]
    assert list(fit.predict(data, type="class")) == expected


@pytest.mark.parametrize(
    ("left_side", "stated", "values", "family"),
    [
        ("y", None, lambda d: d.y, "gaussian"),
        ("visits", None, lambda d: d.visits, "gaussian"),
        ("I(sick + 1)", None, lambda d: d.sick + 1, "gaussian"),
        ("log(y)", None, lambda d: np.log(d.y), "gaussian"),
        ("I(y > 10)", None, lambda d: d.y > 10, "binomial"),
        ("gaussian(sick)", None, lambda d: d.sick, "gaussian"),
        ("gaussian(log(y))", None, lambda d: np.log(d.y), "gaussian"),
        ("poisson(visits)", None, lambda d: d.visits, "poisson"),
        ("binomial(sex, event=F)", None, lambda d: d.sex == "F", "binomial"),
        ("binomial(sick, event=0)", None, lambda d: d.sick == 0, "binomial"),
        ("visits", "poisson", lambda d: d.visits, "poisson"),
        ("sick", "gaussian", lambda d: d.sick, "gaussian"),
    ],
)
def test_family(data, left_side, stated, values, family):
    fit = formpen.fit(f"{left_side} ~ x1", data, family=stated)
    assert_regression_on_x1(fit, values(data), data, family)


def test_log_response_predicts_on_the_log_scale(data):
    line = np.polyfit(data["x1"], np.log(data["y"]), 1)
    assert_allclose(formpen.fit("log(y) ~ x1", data).predict(data), np.polyval(line, data["x1"]))


def test_counts_with_an_offset_need_a_stated_family(data):
    with pytest.raises(formpen.FormpenError, match=r"poisson\("):
        formpen.fit("visits ~ x1 + offset(log(exposure))", data)
    for left_side in ["gaussian(visits)", "sick", "y"]:
        assert formpen.fit(f"{left_side} ~ x1 + offset(log(exposure))", data).converged


@pytest.mark.parametrize(
    ("formula", "stated"), [("poisson(visits) ~ x1", "gaussian"), ("visits ~ x1", "poison")]
)
def test_contradicted_or_unknown_family(data, formula, stated):
    with pytest.raises(formpen.FormpenError, match="poisson"):
        formpen.fit(formula, data, family=stated)


@pytest.mark.parametrize(
    ("family", "values"),
    [
        ("poisson", [0, 3, -1]),
        ("binomial", [0, 1, 2]),
        ("binomial", ["a", "b", "c"]),
        ("gaussian", ["a", "b", "c"]),
        ("binomial", [1, 1, 1]),
        ("binomial", ["yes", "yes", "yes"]),
        ("gaussian", [1.5, 2.5, np.inf]),
    ],
    ids=str,
)
def test_response_that_its_family_cannot_have(data, family, values):
    data["outcome"] = values * 40
    with pytest.raises(formpen.DataError, match="outcome"):
        formpen.fit(f"{family}(outcome) ~ x1", data)


def test_learning_the_classes_leaves_the_stated_family_as_it_was():
    stated = Multinomial()
    frame, y = Frame({"y": list("cabcab")}), tree.Name("y")
    sums, finder = Response(frame, y, stated).sums(None, [], False), Finder(Shards((frame, None)))
    assert sums.family(y, stated, 6, finder, lambda _: "").classes == ["a", "b", "c"]
    assert not stated.classes
