"""Constants, duplicates, separation, and optima that are not unique."""

import warnings

import numpy as np
import pandas as pd
import pytest
from matrices import level_effects, standardized
from numpy.testing import assert_allclose
from oracle import Group, Problem, assert_optimal
from samples import SITES, labelled, wide_clinic
from scipy.optimize import linprog

import formpen

PENALTIES = ["ridge", "lasso", "enet", "group", "coop"]


@pytest.mark.parametrize("penalty", ["", "| ridge(λ=2)", "| group(λ=cv(folds=fold), grid=5)"])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    ("term", "value"),
    [("flat", 0.1), ("std(flat)", 1e9 + 0.1), ("raw(flat)", 0), ("flat", True), ("flat", "only")],
)
def test_constant_column_has_no_effect_and_a_note(data, term, value, weights, penalty):
    data["flat"] = value
    fit = formpen.fit(f"y ~ x1 + {term} {penalty}", data, weights=weights)
    expected = formpen.fit(f"y ~ x1 {penalty}", data, weights=weights)
    assert_allclose(fit.coef[["Intercept", "x1"]], expected.coef, rtol=1e-6)
    assert (fit.coef.drop(["Intercept", "x1"]) == 0).all()
    assert any("flat" in note for note in fit.notes)


def test_column_that_varies_only_where_the_weight_is_zero(data):
    data["flat"] = np.where(data.index < 5, 7, 0.1)
    data.loc[:4, "w"] = 0
    fit = formpen.fit("y ~ x1 + flat | ridge(λ=2)", data, weights="w")
    assert fit.coef["flat"] == 0
    assert any("flat" in note for note in fit.notes)


@pytest.mark.parametrize("penalty", ["", "| lasso(λ=5)"])
@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_tiny_and_huge_columns_are_predictors(data, unit, penalty):
    formula = f"y ~ x1 + x2 {penalty}"
    scaled = formpen.fit(formula, data.assign(x2=unit * data["x2"]))
    assert unit * scaled.coef["x2"] == pytest.approx(formpen.fit(formula, data).coef["x2"], 1e-5)


def test_raw_constant_without_an_intercept_is_penalized(data):
    fit = formpen.fit("y ~ 0 + raw(two) | ridge(λ=50)", data.assign(two=2.0))
    assert fit.coef["two"] == pytest.approx(2 * data["y"].sum() / (4 * len(data) + 50))


@pytest.mark.parametrize("penalty", ["", "| lasso(λ=1)", "| coop(λ=cv)", "| ridge(λ=cv)"])
def test_constant_response(data, penalty):
    fit = formpen.fit(f"y ~ x1 + site {penalty}", data.assign(y=0.1))
    assert fit.coef["Intercept"] == pytest.approx(0.1)
    assert (fit.coef.drop("Intercept") == 0).all()
    assert fit.notes
    assert fit.cv is None or np.isfinite(fit.cv["lam"]).all()


@pytest.mark.parametrize("penalty", ["lasso", "group", "coop"])
def test_single_predictor_is_soft_thresholded(data, penalty):
    x = standardized(data["x1"])
    fit = formpen.fit(f"y ~ x1 | {penalty}(λ=cv, grid=10)", data)
    assert fit.theta.iloc[1] == pytest.approx((x @ data["y"] - fit.lam / 2) / (x @ x))


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("left_side", ["y", "sick"])
def test_more_columns_than_rows_can_be_tuned(left_side, penalty):
    formula = f'{left_side} ~ x1 + site + cols("gene_*") | {penalty}(λ=cv(folds=3), grid=15)'
    fit = formpen.fit(formula, wide_clinic())
    assert fit.converged
    assert np.isfinite(fit.cv["mean"]).all()


@pytest.mark.parametrize("left_side", ["y", "sick"])
def test_duplicated_columns_share_equally(data, left_side):
    alone = formpen.fit(f"{left_side} ~ x1 + x2 | lasso(λ=3)", data).coef["x1"]
    data = data.assign(twin=data["x1"], mirror=-data["x1"])
    coef = formpen.fit(f"{left_side} ~ x1 + twin + x2 + mirror | lasso(λ=3)", data).coef
    assert_allclose(coef[["x1", "twin", "mirror"]], np.array([1, 1, -1]) * alone / 3, rtol=1e-5)


@pytest.mark.parametrize("penalty", PENALTIES)
def test_duplicated_columns_reach_the_optimum(data, penalty):
    data["twin"] = data["x1"]
    fit = formpen.fit(f"sick ~ x1 + twin + x2 | {penalty}(λ=3)", data)
    problem = Problem(fit.design.matrix(data), data["sick"], "binomial", [Group(1, penalty)] * 3)
    assert_optimal(fit, problem, 3)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("means", "expected"),
    [
        # Each mean moves λ/2n = 0.1 toward the middle. Any intercept between the two middle
        # levels is then optimal, and the smallest Σθ² has it as near their overall mean as it can.
        ([0, 1, 3, 4], [-1.9, -0.9, 0.9, 1.9]),
        ([0, 1, 2, 13], [-1.8, -0.8, 0, 11]),
    ],
)
def test_even_number_of_levels_takes_the_smallest_optimum(means, expected, seed):
    data = pd.DataFrame({"site": SITES * 5, "y": np.array(means * 5, float)})
    fit = formpen.fit("y ~ site | lasso(λ=1)", data.sample(frac=1, random_state=seed))
    assert_allclose(level_effects(fit, "site", SITES), expected, atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_step_across_an_empty_level_is_halved(seed):
    data = labelled([1, 2, 4]).sample(frac=1, random_state=seed)
    fit = formpen.fit("y ~ bdiff(f, levels=1:4) | lasso(λ=0.5)", data)
    _, into, out_of = fit.theta.drop("Intercept")
    assert into > 0
    assert into == pytest.approx(out_of)


@pytest.fixture
def separated(data):
    return data.assign(marker=data["sick"] + 0.1 * data["w"])


@pytest.mark.parametrize("penalty", PENALTIES)
def test_separated_classes_are_finite_under_a_penalty(separated, penalty):
    with warnings.catch_warnings():
        warnings.simplefilter("error", formpen.FormpenWarning)
        fit = formpen.fit(f"sick ~ x1 + marker | {penalty}(λ=0.1)", separated)
    groups = [Group(1, penalty)] * 2
    problem = Problem(fit.design.matrix(separated), separated["sick"], "binomial", groups)
    assert_optimal(fit, problem, 0.1)


def test_separation_without_a_penalty_warns_once_and_names_the_term(separated):
    with pytest.warns(formpen.FormpenWarning, match="marker") as caught:
        formpen.fit("sick ~ x1 + marker", separated)
    assert len(caught) == 1


@pytest.mark.parametrize("rest", ["", "| free(site) + lasso(λ=1)"])
def test_level_without_events_warns_and_names_the_term(data, rest):
    data.loc[data["site"] == "north", "sick"] = 0
    with pytest.warns(formpen.FormpenWarning, match="site"):
        formpen.fit(f"sick ~ x1 + site {rest}", data)


def test_folds_without_an_optimum_are_reported_once(separated):
    # A free term that separates the classes leaves no fold a finite optimum to converge to.
    with pytest.warns(formpen.FormpenWarning) as caught:
        fit = formpen.fit("sick ~ x1 + marker | free(marker) + ridge(λ=cv, grid=3)", separated)
    assert len(caught) == 1
    assert not fit.converged


def noise(rows, columns, signal=0):
    """The frame, and its centred columns and response."""
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, columns)) * np.exp(random.normal(size=columns) / 2)
    y = signal * x[:, 0] + random.normal(size=rows)
    return pd.DataFrame(x).add_prefix("x").assign(y=y), x - x.mean(axis=0), y - y.mean()


@pytest.mark.parametrize("lam", [1e-6, 1e-12, 1e-320])
@pytest.mark.parametrize("shape", [(20, 30), (30, 400), (20, 2500)])
def test_faint_ridge_on_wide_data_has_the_least_squares(shape, lam):
    data, x, y = noise(*shape)
    fit = formpen.fit(f"y ~ raw(.) | ridge(λ={lam})", data)
    expected = np.linalg.pinv(x, 1e-10) @ y
    assert_allclose(fit.coef.iloc[1:], expected, atol=2e-5 * np.abs(expected).max())


@pytest.mark.parametrize("lam", [1e-8, 1e-12, 1e-320])
@pytest.mark.parametrize("shape", [(20, 30), (30, 400), (60, 2500)])
@pytest.mark.parametrize("signal", [0, 1e4])
def test_faint_lasso_on_wide_data_has_the_least_absolute_sum(shape, lam, signal):
    data, x, y = noise(*shape, signal)
    fit = formpen.fit(f"y ~ raw(.) | lasso(λ={lam})", data)
    up, down = linprog(np.ones(2 * shape[1]), A_eq=np.c_[x, -x][1:], b_eq=y[1:]).x.reshape(2, -1)
    assert_allclose(fit.coef.iloc[1:], up - down, atol=1e-7)
    assert signal or np.count_nonzero(fit.coef) == shape[0]


@pytest.mark.parametrize("lam", [1e-6, 1e-14])
@pytest.mark.parametrize("levels", [5, 1200])
def test_faint_ridge_still_centres_each_factor(levels, lam):
    random = np.random.default_rng(0)
    a, b = random.integers(levels, size=(2, 10_000))
    data = {"a": a, "b": b, "y": np.sin(a) + np.cos(b) + random.normal(size=len(a))}
    coef = formpen.fit(f"y ~ dummy(a, b) | ridge(λ={lam})", data).coef
    assert_allclose([coef.filter(like=f"{name}[").mean() for name in "ab"], 0, atol=1e-5)
