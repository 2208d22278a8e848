"""Numbers from "On coding effects in regularized categorical regression"."""

import numpy as np
import pandas as pd
import pytest
from matrices import assert_columns, coded
from numpy.testing import assert_allclose
from samples import labelled

import formpen
from formpen.datasets import wisconsin

TABLE_1 = np.array([[-3, -2, -1], [1, -2, -1], [1, 2, -1], [1, 2, 3]]) / 4

# R: summary(glm(class ~ . - ID, binomial, MASS::biopsy)): estimate, standard error, z, p
TABLE_2 = {
    "Intercept": (-10.10394224, 1.1748774, -8.5999968, 7.97183e-18),
    "Clump.Thickness": (0.53501407, 0.1420174, 3.7672422, 1.65061e-04),
    "Uniformity.Cell.Size": (-0.00627972, 0.2090774, -0.0300354, 9.76039e-01),
    "Uniformity.Cell.Shape": (0.32270650, 0.2306007, 1.3994171, 1.61688e-01),
    "Marginal.Adhesion": (0.33063692, 0.1234509, 2.6782870, 7.39998e-03),
    "Single.Epithelial.Cell.Size": (0.09663542, 0.1565924, 0.6171145, 5.37159e-01),
    "Bare.Nuclei": (0.38302457, 0.0938433, 4.0815347, 4.47393e-05),
    "Bland.Chromatin": (0.44718792, 0.1713824, 2.6092993, 9.07279e-03),
    "Normal.Nucleoli": (0.21303068, 0.1128735, 1.8873405, 5.91145e-02),
    "Mitoses": (0.53483563, 0.3287739, 1.6267582, 1.03788e-01),
}


@pytest.mark.parametrize("penalty", ["", "| coop(λ=1)"])
def test_backward_differences_are_table_1(penalty):
    data = labelled([0, 1, 2, 3], repeats=2)
    assert_columns(coded(f"y ~ bdiff(f) {penalty}", data), np.vstack([TABLE_1, TABLE_1]))


@pytest.mark.parametrize("lam", [0.5, 2, 30])
@pytest.mark.parametrize(
    ("terms", "first", "second"),
    [("dummy(f, ref=none)", [1, 0], [0, 1]), ("raw(one) + dummy(f, ref=first)", [1, 0], [1, 1])],
)
def test_ridge_under_the_two_codings_of_section_2_1(terms, first, second, lam):
    y = np.array([1.2, 0.7, 1.9, 3.1, 4.0, 2.6, 3.5, 3.3])
    data = pd.DataFrame({"y": y, "f": list("aaabbbbb"), "one": 1.0})
    x = np.array([first] * 3 + [second] * 5)
    expected = np.linalg.solve(x.T @ x + lam * np.eye(2), x.T @ y)
    fit = formpen.fit(f"y ~ 0 + {terms} | ridge(λ={lam})", data)
    assert_allclose(fit.theta, expected, rtol=1e-8)
    assert_allclose(fit.predict(data), x @ expected, rtol=1e-8)


def test_logistic_regression_is_table_2():
    fit = formpen.fit("Class ~ .", wisconsin())
    expected = pd.DataFrame(TABLE_2, ["estimate", "std_error", "statistic", "p_value"]).T
    assert fit.n_obs == 683
    assert fit.deviance == pytest.approx(102.88819, rel=1e-7)
    assert fit.coef.to_dict() == pytest.approx(expected["estimate"].to_dict(), abs=1e-6)
    table, expected = fit.table().sort_values("estimate"), expected.sort_values("estimate")
    # R takes its standard errors from the weights of the last iteration but one.
    assert_allclose(table["std_error"], expected["std_error"], rtol=2e-4)
    assert_allclose(table["statistic"], expected["statistic"], rtol=2e-4)
    assert_allclose(np.log(table["p_value"].to_numpy(float)), np.log(expected["p_value"]), 1e-3)


def test_coop_on_backward_differences_classifies_well():
    fit = formpen.fit("Class ~ bdiff(., levels=1:10) | coop(λ=cv)", wisconsin(), missing="drop")
    assert len(fit.theta) == 1 + 9 * 9
    assert len(fit.coef) == 1 + 9 * 10
    assert {"Clump.Thickness", "Bare.Nuclei"} <= set(fit.selected)
    malignant = wisconsin().dropna()["Class"] == "malignant"
    assert ((fit.held_out[malignant.index] > 0.5) != malignant).mean() < 0.05
