"""Weights, and rows that stand for several cases."""

import numpy as np
import pandas as pd
import pytest
from matrices import assert_same_coefficients
from numpy.testing import assert_allclose
from samples import RESPONSES, response

import formpen


def repeated(data, column):
    return data.loc[data.index.repeat(data[column])].reset_index(drop=True)


@pytest.fixture
def admissions():
    """Berkeley's graduate admissions of 1973 (R's UCBAdmissions), a row for each cell."""
    cells = [list("ABCDEF"), ["male", "female"], [True, False]]
    table = pd.MultiIndex.from_product(cells, names=["dept", "sex", "admitted"]).to_frame(False)
    table["n"] = [
        *(512, 313, 89, 19, 353, 207, 17, 8, 120, 205, 202, 391),
        *(138, 279, 131, 244, 53, 138, 94, 299, 22, 351, 24, 317),
    ]
    return table


@pytest.mark.parametrize("family", RESPONSES)
@pytest.mark.parametrize("penalty", ["ridge", "enet", "coop"])
def test_integer_weights_are_repeated_rows(data, family, penalty):
    formula = (
        f"{response(family)} ~ std(x1, x2, ddof=0) + grade + site"
        f" | {penalty}(λ=cv(folds=fold), grid=5, min_ratio=0.02)"
    )
    weighted = formpen.fit(formula, data, weights="copies")
    expected = formpen.fit(formula, repeated(data, "copies"))
    pd.testing.assert_frame_equal(weighted.cv, expected.cv, rtol=1e-4)
    assert_same_coefficients(weighted, expected, 1e-5)


@pytest.mark.parametrize("penalty", ["", "| enet(λ=cv(folds=fold), grid=5, min_ratio=0.02)"])
def test_weight_zero_is_the_row_left_out(data, penalty):
    data.loc[:19, ["w", "x1"]] = [0, 1e4]
    formula = f"y ~ x1 + dummy(site, ref=frequent) {penalty}"
    fit, expected = (formpen.fit(formula, rows, weights="w") for rows in (data, data.iloc[20:]))
    assert_same_coefficients(fit, expected)
    if penalty:
        pd.testing.assert_frame_equal(fit.cv, expected.cv, rtol=1e-4)
    else:
        assert_allclose(fit.table()["std_error"], expected.table()["std_error"])


def test_weights_are_not_renormalized(data):
    tripled = formpen.fit("y ~ x1 + site | ridge(λ=30)", data, weights=np.full(len(data), 3))
    assert_same_coefficients(tripled, formpen.fit("y ~ x1 + site | ridge(λ=10)", data))


@pytest.mark.parametrize("argument", ["weights", "counts"])
def test_an_array_serves_as_the_column_does_when_rows_are_dropped(data, argument):
    data.loc[[3, 50], "x1"] = np.nan
    by_array = formpen.fit("y ~ x1", data, **{argument: data["copies"].to_numpy()})
    assert_same_coefficients(by_array, formpen.fit("y ~ x1", data.dropna(), **{argument: "copies"}))


@pytest.mark.parametrize(
    ("argument", "values"),
    [
        ("weights", [-1.0] + [1.0] * 119),
        ("weights", [np.inf] + [1.0] * 119),
        ("weights", [0.0] * 120),
        ("weights", [1.0] * 7),
        ("counts", [-1] + [1] * 119),
        ("counts", [1.5] * 120),
    ],
)
def test_impossible_weights_and_counts(data, argument, values):
    with pytest.raises(formpen.DataError, match=argument.removesuffix("s")):
        formpen.fit("y ~ x1", data, **{argument: np.array(values)})


@pytest.mark.parametrize("family", RESPONSES)
@pytest.mark.parametrize("penalty", ["", "| enet(λ=5)"])
def test_counts_are_repeated_rows(data, family, penalty):
    formula = f"{response(family)} ~ x1 + grade + site {penalty}"
    fit = formpen.fit(formula, data, counts="copies")
    expected = formpen.fit(formula, repeated(data, "copies"))
    assert_same_coefficients(fit, expected)
    assert fit.deviance == pytest.approx(expected.deviance)
    if not penalty:
        assert_allclose(fit.table()["std_error"], expected.table()["std_error"], rtol=1e-6)


def test_counted_cases_are_dealt_across_folds(admissions):
    formula = "admitted ~ . | group(λ=cv, grid=10, min_ratio=0.001)"
    fit = formpen.fit(formula, admissions, counts="n")
    expected = formpen.fit(formula, repeated(admissions, "n").drop(columns="n"))
    assert "dept" in fit.selected
    assert_allclose(fit.cv["lam"], expected.cv["lam"])
    assert_allclose(fit.cv["mean"], expected.cv["mean"], rtol=0.01)


def test_random_folds_on_a_weighted_frequency_table_are_refused(admissions):
    with pytest.raises(formpen.FormpenError, match="counts="):
        formpen.fit("admitted ~ dept + sex | group(λ=cv)", admissions, weights="n")


@pytest.mark.parametrize("choice", ["5", "cv(folds=part)"])
def test_a_weighted_frequency_table_fits_without_random_folds(admissions, choice):
    admissions["part"] = admissions.index // 2 % 3
    formula = f"admitted ~ dept + sex | group(λ={choice})"
    assert formpen.fit(formula, admissions, weights="n").converged
