"""Choosing λ: the grid, cross-validation and holdout."""

import numpy as np
import pandas as pd
import pytest
from matrices import assert_same_coefficients
from numpy.testing import assert_allclose
from oracle import FAMILIES
from samples import RESPONSES, clinic, response, wide_clinic
from scipy.stats import mannwhitneyu

import formpen

TERMS = "x1 + x2 + x3 + grade + site"
SHORT_GRID = "grid=4, min_ratio=0.02"


def tuned(data, choice, left_side="y", options=SHORT_GRID, **arguments):
    return formpen.fit(f"{left_side} ~ {TERMS} | lasso(λ={choice}, {options})", data, **arguments)


def held_out_by_loop(template, data, lam, *, weights=None, objective="sum"):
    """Out-of-fold predictions from a separate fit on each training fold."""
    mass = data[weights] if weights else pd.Series(1.0, data.index)
    predictions = []
    for label, held in data.groupby("fold"):
        training = data["fold"] != label
        share = mass[training].sum() / mass.sum() if objective == "sum" else 1
        fit = formpen.fit(template, data[training], weights=weights, params={"lam": lam * share})
        predictions.append(fit.predict(held))
    return pd.concat(predictions)[data.index]


def mean_and_se(losses, weights, folds):
    """The weighted mean, and its standard error across folds as glmnet computes it."""
    mass = weights.groupby(folds).sum()
    fold_means = (losses * weights).groupby(folds).sum() / mass
    mean = np.average(fold_means, weights=mass)
    return mean, np.sqrt(np.average((fold_means - mean) ** 2, weights=mass) / (len(mass) - 1))


@pytest.mark.parametrize(
    ("family", "penalty", "objective"),
    [
        *((family, penalty, "sum") for family in RESPONSES for penalty in ["lasso", "coop"]),
        ("gaussian", "ridge", "sum"),
        ("gaussian", "group", "mean"),
        ("binomial", "enet", "mean"),
        ("poisson", "group", "sum"),
    ],
)
def test_curve_equals_a_loop_of_separate_fits(data, family, penalty, objective):
    # One fold far from the others shows up any scaling that was learned on all rows.
    data.loc[data["fold"] == 1, "x1"] *= 1.5
    model = f"{response(family)} ~ x1 * sex + x2 + grade + site + offset(log(exposure))"
    start = f"{model} | free(x2) + {penalty}({'objective=mean, ' if objective == 'mean' else ''}"
    fit = formpen.fit(f"{start}λ=cv(folds=fold), {SHORT_GRID})", data, weights="w")
    for lam, mean, se in fit.cv[["lam", "mean", "se"]].to_numpy():
        predicted = held_out_by_loop(f"{start}λ=$lam)", data, lam, weights="w", objective=objective)
        losses = FAMILIES[family].unit_deviance(data[RESPONSES[family]], predicted)
        expected_mean, expected_se = mean_and_se(losses, data["w"], data["fold"])
        assert mean == pytest.approx(expected_mean, rel=1e-3)
        assert se == pytest.approx(expected_se, abs=1e-3 * expected_mean)
        if lam == fit.lam:
            assert_allclose(fit.held_out, predicted, rtol=5e-3)


def test_enet_keeps_the_sd_of_all_rows_in_every_fold(data):
    fit = formpen.fit(f"y ~ raw(x2) | enet(α=0, λ=cv(folds=fold), {SHORT_GRID})", data)
    for label, held in data.groupby("fold"):
        x, y = data.loc[data["fold"] != label, ["x2", "y"]].to_numpy().T
        shrinkage = 0.75 * fit.lam / data["y"].std(ddof=0)
        slope = (x - x.mean()) @ y / (len(x) * x.var() + shrinkage)
        assert_allclose(fit.held_out[held.index], y.mean() + slope * (held["x2"] - x.mean()), 1e-4)


def auc(y, predicted):
    events, others = predicted[y == 1], predicted[y == 0]
    return mannwhitneyu(events, others).statistic / (len(events) * len(others))


METRICS = [
    ("y", "mse", lambda y, predicted: np.mean((y - predicted) ** 2)),
    ("y", "mae", lambda y, predicted: np.mean(np.abs(y - predicted))),
    ("poisson(visits)", "mse", lambda y, predicted: np.mean((y - predicted) ** 2)),
    ("sick", "error", lambda y, predicted: np.mean((predicted > 0.5) != y)),
    ("sick", "auc", auc),
]


@pytest.mark.parametrize(("left_side", "metric", "measure"), METRICS)
def test_metric(data, left_side, metric, measure):
    y = data["visits" if "visits" in left_side else left_side]
    fit = tuned(data, f"cv(folds=fold, metric={metric})", left_side)
    predicted = held_out_by_loop(f"{left_side} ~ {TERMS} | lasso(λ=$lam)", data, fit.lam)
    per_fold = [measure(y[rows], predicted[rows]) for rows in data.groupby("fold").groups.values()]
    best = fit.cv["mean"].max() if metric == "auc" else fit.cv["mean"].min()
    assert best == pytest.approx(np.mean(per_fold), rel=1e-3)
    assert fit.score(data, metric=metric) == pytest.approx(measure(y, fit.predict(data)))


def test_ties_go_to_the_larger_lambda(data):
    data["gap"] = data["sick"] + 0.1 * data["w"]
    fit = formpen.fit("sick ~ gap | lasso(λ=cv(metric=error), grid=8, min_ratio=0.01)", data)
    perfect = fit.cv.loc[fit.cv["mean"] == 0, "lam"]
    assert len(perfect) > 1
    assert fit.lam == perfect.max()


@pytest.mark.parametrize("rule", ["min", "1se"])
def test_rule(data, rule):
    fit = tuned(data, f"cv(folds=fold, rule={rule})", options="grid=25, min_ratio=0.005")
    best = fit.cv.loc[fit.cv["mean"].idxmin()]
    within_one_se = fit.cv.loc[fit.cv["mean"] <= best["mean"] + best["se"], "lam"]
    assert fit.lam_min == best["lam"]
    assert fit.lam_1se == within_one_se.max() > fit.lam_min
    assert fit.lam == {"min": fit.lam_min, "1se": fit.lam_1se}[rule]
    assert_same_coefficients(fit, tuned(data, fit.lam), 1e-5)


def test_path_and_term_counts_follow_the_grid(data):
    fit = tuned(data, "cv(folds=fold)")
    assert len(fit.path) == len(fit.cv) == 4
    for row, (lam, terms) in enumerate(fit.cv[["lam", "terms"]].to_numpy()):
        alone = tuned(data, float(lam))
        assert_allclose(fit.path.iloc[row][alone.coef.index], alone.coef, rtol=1e-3, atol=1e-3)
        assert terms == len(alone.selected)


def test_selected_names_terms_without_their_codings(data):
    formula = "y ~ std(x1) * bdiff(grade) + x3 | ridge(λ=1) + lasso(x3, weight=1e6)"
    assert formpen.fit(formula, data).selected == ["x1", "grade", "x1:grade"]


@pytest.mark.parametrize(("options", "length"), [("grid=7, ", 7), ("", 100)])
def test_given_min_ratio_exactly_that_grid_is_fitted(data, options, length):
    grid = tuned(data, "cv(folds=fold)", options=f"{options}min_ratio=1e-5").cv["lam"].to_numpy()
    assert_allclose(grid, np.geomspace(grid[0], 1e-5 * grid[0], length))


@pytest.mark.parametrize(
    ("make", "terms", "ratio"), [(clinic, TERMS, 1e-3), (wide_clinic, 'x1 + cols("gene_*")', 1e-2)]
)
def test_default_spacing(make, terms, ratio):
    grid = formpen.fit(f"y ~ {terms} | lasso", make()).cv["lam"].to_numpy()
    assert_allclose(grid[1:5] / grid[:4], ratio ** (1 / 99))


def test_default_path_goes_on_while_the_error_improves(data):
    data["y"] = data["x1"] + data["x2"] + 1e-7 * data["x3"]
    fit = formpen.fit("y ~ x1 + x2 | lasso(λ=cv(folds=fold))", data)
    # It ends once the residuals are down to rounding.
    assert 1e-7 <= fit.lam / fit.cv["lam"].max() < 1e-6


def test_stopping_early_does_not_change_the_choice(data):
    default = tuned(data, "cv(folds=fold)", options="grid=100")
    whole = tuned(data, "cv(folds=fold)", options="min_ratio=1e-3")
    assert default.lam == pytest.approx(whole.lam)


def test_ridge_grid_spans_almost_all_shrinkage(data):
    data["y"] = data["x1"] + 0.01 * data["x3"]
    shrunk = formpen.fit("y ~ x1 | ridge", data).path["x1"]
    assert shrunk.min() < 0.05
    assert shrunk.max() > 0.95


@pytest.mark.parametrize(
    "penalty",
    ["lasso", "lasso(λ=cv)", "lasso(λ=cv(folds=10, rule=min, metric=deviance, seed=0, repeats=1))"],
)
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_defaults_and_threads_give_one_answer(data, penalty, n_jobs):
    fit = formpen.fit(f"sick ~ x1 + site | {penalty}", data, n_jobs=n_jobs)
    expected = formpen.fit("sick ~ x1 + site | lasso(λ=cv)", data)
    pd.testing.assert_frame_equal(fit.cv, expected.cv, rtol=1e-9)


@pytest.mark.parametrize("option", ["seed=1", "repeats=3"])
def test_other_folds_give_another_curve_on_the_same_grid(data, option):
    usual, other = tuned(data, "cv(folds=4)").cv, tuned(data, f"cv(folds=4, {option})").cv
    assert_allclose(other["lam"], usual["lam"])
    assert not np.allclose(other["mean"], usual["mean"], rtol=1e-6)
    assert_allclose(other["mean"], usual["mean"], rtol=0.25)


def test_fold_labels_may_be_text(data):
    numbered = tuned(data, "cv(folds=fold)")
    named = tuned(data.assign(fold=data["fold"].map("part {}".format)), "cv(folds=fold)")
    pd.testing.assert_frame_equal(named.cv, numbered.cv)


def test_leave_one_out_matches_the_closed_form():
    data = clinic(30)
    fit = formpen.fit(f"y ~ raw(x2, x3) | ridge(λ=cv(folds=loo), {SHORT_GRID})", data)
    x = np.column_stack([np.ones(30), data["x2"], data["x3"]])
    for lam, mean in fit.cv[["lam", "mean"]].to_numpy():
        hat = x @ np.linalg.solve(x.T @ x + lam * 29 / 30 * np.diag([0, 1, 1]), x.T)
        errors = (data["y"] - hat @ data["y"]) / (1 - np.diag(hat))
        assert mean == pytest.approx(np.mean(errors**2), rel=1e-4)


def test_fewer_rows_than_folds():
    data = clinic().head(7)
    fit = formpen.fit(f"y ~ x1 | lasso(λ=cv, {SHORT_GRID})", data)
    assert np.isfinite(fit.cv["mean"]).all()
    assert any("fold" in note for note in fit.notes)


def test_folds_are_stratified(data):
    data["rare"] = data.index < 12
    # At the top of ridge's grid a fold predicts little more than its training rows' event rate,
    # which is 0.1 only if each of the twelve folds holds out one event.
    fit = formpen.fit("rare ~ x3 | ridge(λ=cv(folds=12), grid=2, min_ratio=0.99)", data)
    assert_allclose(fit.held_out, 0.1, atol=0.006)


def test_clusters_stay_together(data):
    data["patient"] = data.index % 4
    by_cluster = tuned(data, "cv(folds=4, by=patient)")
    pd.testing.assert_frame_equal(by_cluster.cv, tuned(data, "cv(folds=patient)").cv, rtol=1e-4)


def test_a_cluster_is_never_predicted_from_itself(data):
    data["patient"] = [f"p{row % 20}" for row in data.index]
    data["y"] = data.index % 20 + 0.01 * data["x3"]
    formula = "y ~ dummy(patient) | ridge(λ=cv({}), grid=5, min_ratio=1e-5)"
    assert formpen.fit(formula.format("folds=5"), data).cv["mean"].min() < 0.5 * data["y"].var()
    apart = formpen.fit(formula.format("folds=5, by=patient"), data)
    assert apart.cv["mean"].min() > 0.95 * data["y"].var()


@pytest.mark.parametrize("refit", [True, False])
def test_holdout_by_column(data, refit):
    data["later"] = data["fold"] == 1
    learning, validation = data[~data["later"]], data[data["later"]]
    options = f"objective=mean, {SHORT_GRID}"
    fit = tuned(data, f"holdout(later, refit={refit})", options=options)
    for lam, mean in fit.cv[["lam", "mean"]].to_numpy():
        predicted = tuned(learning, float(lam), options=options).predict(validation)
        assert mean == pytest.approx(np.mean((validation["y"] - predicted) ** 2), rel=1e-3)
    assert fit.lam == fit.cv.loc[fit.cv["mean"].idxmin(), "lam"]
    expected = tuned(data if refit else learning, fit.lam, options=options)
    assert_same_coefficients(fit, expected, 1e-5)


def test_holdout_by_share(data):
    fit = tuned(data, "holdout(0.25)")
    held = fit.held_out.dropna()
    assert len(held) == 30
    predicted = tuned(data.drop(held.index), 0.75 * fit.lam).predict(data.loc[held.index])
    assert_allclose(held, predicted, rtol=1e-3)
    assert_same_coefficients(fit, tuned(data, fit.lam), 1e-5)


def test_level_and_variation_that_one_fold_alone_has(data):
    first_fold = data.index[data["fold"] == 1]
    data.loc[first_fold[:2], "site"] = "abroad"
    data["x3"] = data["x3"].where(data["fold"] == 1, 0.1)
    fit = tuned(data, "cv(folds=fold)")
    training = data.drop(first_fold)
    terms = "x1 + x2 + grade + dummy(site, levels=[abroad, east, north, south, west])"
    expected = formpen.fit(f"y ~ {terms} | lasso(λ={0.75 * fit.lam})", training)
    # The row of the absent level depends on which of the lasso's optima is taken.
    assert np.isfinite(fit.held_out).all()
    assert_allclose(fit.held_out[first_fold[2:]], expected.predict(data)[first_fold[2:]], 1e-3)


def test_rare_class_absent_from_some_folds(data):
    fit = tuned(data.assign(rare=data.index < 6), "cv", "rare")
    assert np.isfinite(fit.cv[["mean", "se"]]).all(axis=None)


def test_too_few_events_to_validate(data):
    with pytest.raises(formpen.DataError, match=r"rare|event"):
        tuned(data.assign(rare=data.index < 1), "cv", "rare")
