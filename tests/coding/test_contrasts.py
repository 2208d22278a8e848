"""C(f, contrast), and the reference of steps."""

import numpy as np
import pandas as pd
import pytest
from matrices import assert_columns, coded
from numpy.testing import assert_allclose

import formpen

LEVELS = list("ABCD")
# R's contr.poly(4), and the like.
POLY = np.array([[-3, 1, -1], [-1, -1, 3], [1, -1, -3], [3, 1, 1]]) / np.sqrt([20, 4, 20])
SUM = np.vstack([np.eye(3), -np.ones(3)])
HELMERT = np.array([[-1, -1, -1], [1, -1, -1], [0, 2, -1], [0, 0, 3]])
DIFF = np.array([[-3, -2, -1], [1, -2, -1], [1, 2, -1], [1, 2, 3]]) / 4
OWN = np.array([[1, 0.5], [1, -0.5], [-1, 0], [-1, 0]])


def without(level):
    return np.delete(np.eye(4), level, axis=1)


@pytest.fixture
def data():
    random = np.random.default_rng(0)
    k, x = random.integers(0, 4, 200), random.normal(size=200)
    y = k * (1 + x) + random.normal(size=200)
    return pd.DataFrame({"f": np.array(LEVELS)[k], "k": k, "x": x, "y": y})


@pytest.mark.parametrize(
    ("names", "matrix"),
    [
        (["contr.poly", "Poly", "poly", '"contr.poly"', "contr.poly(4)"], POLY),
        (["contr.sum", "Sum", "Sum()"], SUM),
        (["contr.helmert", "Helmert"], HELMERT),
        (["Diff", "contr.sdif"], DIFF),
        (["contr.treatment", "Treatment"], without(0)),
        (['Treatment(reference="B")', "Treatment('B')", "contr.treatment(4, base=2)"], without(1)),
        (["contr.SAS"], without(3)),
    ],
)
def test_named_contrasts(data, names, matrix):
    for name in names:
        assert_columns(coded(f"~ C(f, {name})", data), matrix[data.k])


def test_a_factor_has_all_levels_where_r_gives_them(data):
    assert_columns(coded("~ 0 + C(f, contr.sum)", data), np.eye(4)[data.k])


@pytest.mark.parametrize(
    "matrix", [OWN, OWN.tolist(), pd.DataFrame(OWN, LEVELS, ["early", "first"])[::-1]]
)
def test_an_own_matrix_survives_printing_and_saving(data, matrix, tmp_path):
    fit = formpen.fit("y ~ C(f, $m)", data, params={"m": matrix})
    columns = np.column_stack([np.ones(200), OWN[data.k]])
    theta = np.linalg.lstsq(columns, data.y)[0]
    assert_allclose(fit.theta, theta)
    fit.save(tmp_path / "fit.json")
    for model in (formpen.load(tmp_path / "fit.json"), formpen.fit(str(fit.formula), data)):
        assert_allclose(model.predict(data), columns @ theta)
        assert model.design.columns == fit.design.columns


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (OWN.T, "2 rows for 4 levels"),
        ([[1, 2], [3]], "equally long"),
        ([["a"], ["b"]], "matrix of numbers"),
        (OWN * np.nan, "cannot stand in a formula"),
        (pd.DataFrame(OWN, list("ABCE")), "no row for the level 'D'"),
        ("contr.best", "contr.treatment"),
    ],
)
def test_wrong_contrasts(data, matrix, message):
    with pytest.raises(formpen.FormulaError, match=message):
        formpen.fit("y ~ C(f, $m)", data, params={"m": matrix})


@pytest.mark.parametrize("coding", ["bdiff", "fdiff"])
def test_a_reference_for_steps_gives_a_dummys_coefficients(data, coding):
    steps, dummy = (formpen.fit(f"y ~ {name}(f, ref=C) * x", data) for name in (coding, "dummy"))
    columns = ["estimate", "std_error"]
    assert_allclose(steps.table()[columns], dummy.table()[columns], atol=1e-9)


def test_a_reference_for_steps_leaves_the_fit_alone(data):
    data["f"] = data.f.where(data.index % 9 > 0)
    plain, moved = (formpen.fit(f"y ~ bdiff(f{r}) * x | fused(λ=9)", data) for r in ("", ", ref=C"))
    assert_allclose(moved.theta, plain.theta, atol=1e-7)
    assert_allclose(moved.predict(data), plain.predict(data), atol=1e-7)
    assert moved.coef["f[C]"] == 0


def test_a_bound_is_on_the_level_that_is_not_the_reference(data):
    fit = formpen.fit("y ~ bdiff(k, ref=3) | bounds(k, lower=-1)", data[data.k % 3 == 0])
    assert_allclose(fit.coef[["k[0]", "k[3]"]], [-1, 0])
