"""sgl, fused and the constraints against cvxpy; adaptive weights, α=cv, AIC and BIC."""

import numpy as np
import pandas as pd
import pytest
from oracle import Group, Problem, assert_optimal
from samples import ALL_RESPONSES, response, wide_clinic

import formpen

STAGE = (8**2 - 1) / (6 * 8)
LAMBDAS = {"gaussian": 25.0, "binomial": 2.0, "poisson": 5.0, "gamma": 1.0, "tweedie": 2.5}
every_family = pytest.mark.parametrize("family", ALL_RESPONSES)


def check(data, family, right_side, groups, lam):
    formula = f"{response(family)} ~ offset(log(exposure)) + {right_side}"
    fit = formpen.fit(formula, data, weights="w", params={"lam": lam})
    matrix, y, offset = (
        fit.design.matrix(data),
        data[ALL_RESPONSES[family]],
        np.log(data["exposure"]),
    )
    problem = Problem(matrix, y, family, groups, weights=data["w"], offset=offset)
    assert_optimal(fit, problem, lam)
    return fit


@every_family
@pytest.mark.parametrize("penalty", ["sgl", "lasso", "coop", "ridge"])
def test_each_family_and_sgl(data, family, penalty):
    groups = [Group(1, penalty), Group(7, penalty, STAGE), Group(4, penalty), Group(3, penalty, 3)]
    check(
        data,
        family,
        f"x1 + stage + site + ns(x2, df=3) | {penalty}(λ=$lam)",
        groups,
        LAMBDAS[family],
    )


@every_family
@pytest.mark.parametrize("strength", [2, 0.5, 0.05])
def test_fused(data, family, strength):
    terms = "x1 + grade + dummy(stage, ref=none) + dummy(site, ref=north)"
    groups = [Group(1, "lasso"), Group(3, "lasso"), Group(8, "pairs", 8), Group(3, "pairs", 4)]
    check(data, family, f"{terms} | fused(λ=$lam)", groups, strength * LAMBDAS[family])


def test_fused_finds_the_sets_among_200_uneven_levels():
    random = np.random.default_rng(0)
    level = np.concatenate([np.arange(200), random.zipf(1.2, 3000) % 200])
    data = pd.DataFrame({"f": level, "y": random.normal(level % 3, 0.5)})
    fit = formpen.fit("y ~ dummy(f) | fused(λ=6)", data)
    problem = Problem(fit.design.matrix(data), data["y"], "gaussian", [Group(200, "pairs", 200)])
    assert_optimal(fit, problem, 6)
    # cvxpy only comes close to merging, so a gap between these sizes could be either.
    gaps = np.diff(np.sort(problem.solve(6)[1:]))
    assert np.sum(gaps > 1e-4) < fit.theta.iloc[1:].nunique() <= 1 + np.sum(gaps > 1e-6)


def test_merged_levels_are_shown_as_sets_and_kept_by_the_refit():
    city = np.repeat(["Bern", "Lyon", "Oslo", "Rome"], 25)
    noise = np.tile(np.linspace(-1, 1, 25), 4)
    data = pd.DataFrame({"city": city, "y": np.repeat([0, 0.02, 3, 3.04], 25) + noise})
    fit = formpen.fit("y ~ city | fused(λ=5)", data)
    assert "{Bern, Lyon}" in str(fit)
    refit = fit.refit()
    np.testing.assert_allclose(refit.predict(), np.repeat([0.01, 3.02], 50))
    assert "optimistic" in str(refit)


def test_the_grid_starts_where_all_levels_merge(data):
    fit = formpen.fit("y ~ dummy(stage) | fused", data)
    top = fit.cv["lam"][0]
    assert (fit.at(top).selected, fit.at(top * 0.9999).selected) == ([], ["stage"])


@every_family
@pytest.mark.parametrize("penalty", ["free", "lasso", "group", "coop", "enet"])
def test_constraints(data, family, penalty):
    deviation = formpen.design("y ~ std(x1)", data, weights="w").transforms["scale"].item()
    groups = [
        Group(1, penalty, constraints=lambda t: [t >= 0.001 * deviation, t <= 0.01 * deviation]),
        Group(1, penalty, constraints=lambda t: [t >= 0]),
        Group(7, penalty, STAGE, constraints=lambda t: [t >= 0]),
        Group(3, penalty, constraints=lambda t: [t >= 0]),
    ]
    rules = "bounds(x1, lower=0.001, upper=0.01) + increasing(x2, stage) + decreasing(grade)"
    formula = f"{response(family)} ~ std(x1, x2) + stage + fdiff(grade) | {penalty}(λ=2) + {rules}"
    fit = formpen.fit(formula, data, weights="w")
    problem = Problem(
        fit.design.matrix(data), data[ALL_RESPONSES[family]], family, groups, weights=data["w"]
    )
    assert problem.value(fit.theta, 2) == pytest.approx(
        problem.value(problem.solve(2), 2), rel=1e-8
    )
    assert 0.001 - 1e-15 <= fit.coef["x1"] <= 0.01 + 1e-15
    assert fit.coef.filter(like="stage").is_monotonic_increasing
    assert fit.coef.filter(like="grade").is_monotonic_decreasing


def test_a_constraint_alone_is_isotonic_regression():
    data = pd.DataFrame({"g": list("AABBCCDD"), "y": [1.0, 2, 5, 6, 2, 3, 7, 9]})
    fit = formpen.fit("y ~ g | increasing(g)", data)
    np.testing.assert_allclose(fit.predict(), [1.5, 1.5, 4, 4, 4, 4, 8, 8])
    assert fit.cv is None


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ dummy(site) | increasing(site)",
        "y ~ x1 * grade | increasing(grade)",
        "y ~ x1 + I(x1^2) | increasing(x1)",
        "y ~ grade | bounds(grade, lower=0)",
        "y ~ ns(x1, df=3) | increasing(x1)",
        "y ~ x1 | bounds(x1, lower=2, upper=1)",
        "y ~ x1 | bounds(x1, lower=2) + decreasing(x1)",
        "y ~ x1 | increasing",
        "site ~ x1 | increasing(x1)",
        "y ~ helmert(site) | fused",
        "y ~ x1:site | fused",
    ],
)
def test_combinations_with_no_meaning_are_errors(data, formula):
    with pytest.raises(formpen.FormulaError):
        formpen.fit(formula, data)


@pytest.mark.parametrize("penalty", ["lasso", "group"])
def test_adaptive_weights_come_from_the_ridge_that_gcv_picks(data, penalty):
    fit = formpen.fit(f"y ~ x1 + x3 + site | {penalty}(λ=9, adaptive=true)", data)
    matrix, y = fit.design.matrix(data), data["y"] - data["y"].mean()
    x = matrix.drop(columns="Intercept").pipe(lambda table: table - table.mean()).to_numpy()

    def ridge(lam):
        solver = np.linalg.solve(x.T @ x + lam * np.eye(6), x.T)
        return np.sum((y - x @ solver @ y) ** 2) / (
            len(y) - 1 - np.trace(x @ solver)
        ) ** 2, solver @ y

    first = min(map(ridge, 2 * len(y) * 10 ** (np.arange(-48, 16) / 8)), key=lambda fit: fit[0])[1]
    pieces = np.split(first, [1, 2] if penalty == "group" else 6)
    groups = [Group(len(piece), penalty, weight=1 / np.linalg.norm(piece)) for piece in pieces]
    assert_optimal(fit, Problem(matrix, data["y"], "gaussian", groups), 9)


@pytest.mark.parametrize(
    ("left", "penalty"),
    [
        ("y", "lasso(adaptive=true, "),
        ("sick", "group(adaptive=true, "),
        ("y", "fused("),
        ("arm", "sgl("),
        ("grade", "lasso("),
        ("gamma(dose)", "bounds(x1, lower=0.002) + coop("),
    ],
)
def test_the_curve_is_a_loop_of_separate_fits(data, left, penalty):
    model = f"{left} ~ x1 + x2 + stage + site | {penalty}objective=mean, λ="
    fit = formpen.fit(model + "cv(folds=fold), grid=8, min_ratio=0.02)", data)
    for lam, mean in fit.cv[["lam", "mean"]].to_numpy()[1::2]:
        parts = [(data[data["fold"] != k], data[data["fold"] == k]) for k in range(1, 5)]
        scores = [formpen.fit(f"{model}{lam})", learning).score(test) for learning, test in parts]
        assert mean == pytest.approx(np.mean(scores), rel=1e-3)


@pytest.mark.parametrize("lam", ["cv", "bic"])
@pytest.mark.parametrize("penalty", ["enet", "sgl"])
def test_the_chosen_mix_is_the_best_of_its_grid(data, penalty, lam):
    def fit(mix):
        return formpen.fit(f"y ~ x1 + x3 + stage + arm | {penalty}(λ={lam}, α={mix})", data)

    tuned = fit("cv")
    best = min(fit(mix).cv["mean"].min() for mix in (0, 0.1, 0.25, 0.5, 0.75, 0.9, 1))
    assert tuned.cv["mean"].min() == pytest.approx(best)
    np.testing.assert_allclose(tuned.coef, fit(tuned.alpha).coef, atol=1e-8)


@pytest.mark.parametrize("penalty", ["ridge", "lasso", "enet", "group", "coop", "sgl", "fused"])
@pytest.mark.parametrize("is_wide", [False, True])
def test_degrees_of_freedom_are_the_divergence_of_the_fit(data, penalty, is_wide):
    data = wide_clinic(24, 160) if is_wide else data.iloc[:30]
    terms = 'block(cols("gene_1*")) + cols("gene_*") + x1' if is_wide else "x1 + stage + site"
    fit = formpen.fit(f"y ~ {terms} | {penalty}(λ=bic)", data)
    row = fit.cv.dropna(subset="mean").iloc[len(fit.cv.dropna(subset="mean")) * 3 // 4]
    formula, base = f"y ~ {terms} | {penalty}(λ={row['lam']})", fit.at(row["lam"])
    nudged = (data.assign(y=data["y"] + 1e-3 * (data.index == i)) for i in data.index)
    moves = [
        formpen.fit(formula, frame).predict()[i] - base.predict()[i]
        for i, frame in enumerate(nudged)
    ]
    # The elastic net's c moves with the response too, which the formula leaves out.
    assert row["df"] == pytest.approx(sum(moves) / 1e-3, rel=0.03 if penalty == "enet" else 0.004)
    count = len(data)
    expected = count * np.log(base.deviance / count) + np.log(count) * row["df"]
    assert row["mean"] == pytest.approx(expected, abs=0.01)
    assert fit.cv.dropna(subset="mean")["df"].max() <= count / 2


def test_aic_of_a_logistic_lasso_counts_its_coefficients(data):
    fit = formpen.fit("sick ~ x1 + x2 + x3 + stage | lasso(λ=aic)", data)
    expected = fit.deviance + 2 * np.count_nonzero(fit.theta)
    assert fit.cv["mean"].min() == pytest.approx(expected, rel=1e-5)
