"""mcp and scad against closed forms and grpreg, and with the rest of the library."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import ALL_RESPONSES, response, wide_clinic
from survival_data import patients

import formpen
from formpen.cli import main
from formpen.sklearn import FormulaClassifier, FormulaRegressor
from formpen.solver.newton import Newton

TERMS = "x1 + x2 + x3 + grade + site + arm"
both = pytest.mark.parametrize("penalty", ["mcp", "scad"])


def thresholded(penalty, size, lam):
    """The textbook's estimate, with the usual γ, where least squares gives `size`."""
    soft = max(size - lam, 0)
    if penalty == "mcp":
        return min(soft / (1 - 1 / 3), size)
    return soft if size <= 2 * lam else min((2.7 * size - 3.7 * lam) / 1.7, size)


@both
@pytest.mark.parametrize("ratio", [0.9, 1.5, 2.5, 3.2, 4])
@pytest.mark.parametrize(
    "term",
    ["std(x2, ddof=0)", "x1", "raw(x1)", "sex", "dummy(sex, ref=none)", "arm", "dummy(grade)"],
)
def test_gamma_means_the_same_for_every_coding(data, penalty, term, ratio):
    """`ratio` is the λ from which the term is dropped, over this one."""
    formula = f"y ~ {term} | {penalty}"
    full = formpen.fit(formula, data)
    fit = full.at(full.cv["lam"].iloc[0] / ratio)
    plain = formpen.fit(f"y ~ {term}", data).predict() - data["y"].mean()
    share = thresholded(penalty, ratio, 1) / ratio
    assert_allclose(fit.predict() - data["y"].mean(), share * plain, atol=1e-7)


@pytest.mark.parametrize(
    ("penalty", "gamma", "expected"),
    [
        ("mcp", 3, [8.53770627, 10.87641307, 12.71975550, 7.79395331]),
        ("scad", 4, [8.5508947, 11.0498316, 12.7568293, 7.9818456]),
    ],
)
def test_numbers_and_whole_factors_equal_grpreg(data, penalty, gamma, expected):
    """predict(grpreg(X, y, c(1, 2, 3, 4, 4, 5, 5, 5), penalty = "grMCP" or "grSCAD",
    lambda = exp(seq(log(2), log(0.25), len = 60)), eps = 1e-13), X)[1:4, 60], in grpreg 3.5.0.
    """
    fit = formpen.fit(
        f"y ~ std(x1, x2, x3, ddof=0) + arm + dummy(grade) | {penalty}(λ=0.25, γ=$g,"
        f" objective=mean) + {penalty}(arm, γ=$g, weight=$a) + {penalty}(grade, γ=$g, weight=$b)",
        data,
        params={"g": gamma, "a": np.sqrt(2 / 3), "b": np.sqrt(3 / 4)},
    )
    assert fit.selected == ["x1", "x2", "grade"]
    assert_allclose(fit.predict()[:4], expected, atol=1e-7)


def test_gamma_may_be_typed_and_a_huge_one_gives_the_group_lasso(data):
    latin, greek, huge, group = (
        formpen.fit(f"y ~ {TERMS} | {penalty}, λ=60)", data).coef
        for penalty in ("mcp(gamma=2", "mcp(γ=2", "scad(γ=1e12", "group(size=variance")
    )
    assert_array_equal(latin, greek)
    assert_allclose(huge, group, atol=1e-7)
    assert not np.allclose(latin, group, atol=0.01)


@pytest.mark.parametrize("penalty", ["mcp(γ=1)", "scad(gamma=2)", "mcp(γ=cv)"])
def test_gamma_out_of_range(data, penalty):
    with pytest.raises(formpen.FormulaError, match="γ= takes a number above"):
        formpen.fit(f"y ~ x1 | {penalty}", data)


@both
@pytest.mark.parametrize("family", ALL_RESPONSES)
def test_large_effects_are_not_shrunk(data, penalty, family):
    formula = f"{response(family)} ~ x1 + x2 + site + offset(log(exposure))"
    fit = formpen.fit(f"{formula} | {penalty}(λ=1e-3, objective=mean)", data, weights="w")
    assert_allclose(fit.predict(), formpen.fit(formula, data, weights="w").predict(), rtol=1e-6)


@both
@pytest.mark.parametrize("grid", ["", "grid=17, min_ratio=0.03"])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_given_lambda_at_and_the_path_agree_among_local_minima(penalty, family, grid):
    data = wide_clinic(40, 120)
    left = f"{response(family)} ~ x1 + x2 + site + cols('gene_*')"
    fit = formpen.fit(f"{left} | {penalty}({grid})", data)
    for k in np.linspace(1, len(fit.cv) - 1, 4).astype(int):
        lam = fit.cv["lam"].iloc[k]
        given = formpen.fit(f"{left} | {penalty}(λ=$lam)", data, params={"lam": lam})
        assert_allclose(fit.at(lam).theta, given.theta, atol=1e-8)
        assert_allclose(fit.theta_path.iloc[k], given.theta, atol=5e-3)


def test_a_lambda_that_did_not_converge_is_never_chosen(data, monkeypatch):
    formula = f"y ~ {TERMS} | mcp(min_ratio=0.001)"
    sound, solve = formpen.fit(formula, data), Newton.solve

    def fail_at_the_best(self, theta, goal, fallback=None):
        solved = solve(self, theta, goal, fallback)
        # The solver's λ stands beside half the RSS.
        self.converged &= len(theta) == 1 or not np.isclose(2 * goal.lam, sound.lam)
        return solved

    monkeypatch.setattr(Newton, "solve", fail_at_the_best)
    fit = formpen.fit(formula, data)
    assert fit.cv["lam"][fit.cv["mean"].isna()].tolist() == [sound.lam]
    assert fit.lam == fit.cv["lam"][fit.cv["mean"].idxmin()] != sound.lam
    assert fit.converged


def test_a_term_that_separates_the_classes_is_reported(data):
    with pytest.warns(formpen.FormpenWarning, match="Separation"):
        formpen.fit("high ~ x1 + x2 | mcp(λ=1)", data.assign(high=data["x1"] > 50))


@both
def test_weights_are_copies_of_rows(data, penalty):
    formula = f"sick ~ raw(x1, x2) + grade + site + arm | {penalty}(λ=0.03, objective=mean)"
    copied = formpen.fit(formula, data.loc[data.index.repeat(data["copies"])])
    assert_allclose(formpen.fit(formula, data, weights="copies").coef, copied.coef, atol=1e-7)


def test_constraints_bind_and_the_rest_is_unshrunk(data):
    fit = formpen.fit("y ~ raw(x1) + x2 | mcp(λ=5) + bounds(x1, upper=0.02)", data)
    rest = formpen.fit("y ~ x2 + offset(I(0.02 * x1))", data)
    assert_allclose(fit.predict(), rest.predict())


@both
def test_adaptive_fits_resample_and_give_effects(data, penalty):
    fit = formpen.fit(f"y ~ {TERMS} | {penalty}(adaptive=true)", data)
    assert {"x1", "x2", "grade"} <= set(fit.selected)
    assert f"{penalty.upper()}(" in str(fit.bootstrap(5))
    effect = fit.effect("x2").iloc[0]
    assert effect["lower"] < -1.2 < effect["upper"] < 0


def test_the_command_and_the_estimators_give_the_same_fit(data, tmp_path, capsys):
    right, table, saved = f"{TERMS} | scad(gamma=3, lambda=4)", tmp_path / "d.csv", tmp_path / "m"
    data.to_csv(table, index=False)
    data = pd.read_csv(table)
    fit = formpen.fit(f"y ~ {right}", data)
    assert main(["fit", f"y ~ {right}", str(table), "--save", str(saved)]) == 0
    assert "SCAD(" in capsys.readouterr().out
    assert str(formpen.load(saved)) == str(fit)
    assert_allclose(formpen.load(saved).predict(data), fit.predict())
    assert_allclose(
        FormulaRegressor(f"~ {right}").fit(data, data["y"]).predict(data), fit.predict()
    )
    chances = FormulaClassifier(f"~ {right}").fit(data, data["sick"]).predict_proba(data)[:, 1]
    assert_allclose(chances, formpen.fit(f"sick ~ {right}", data).predict())


def test_gamma_in_a_cox_model_is_relative_to_the_events():
    """At θ, mcp's slope is that of a group lasso at λ − events · θ / γ."""
    data, formula = patients(), "Surv(time, status) ~ std(x, ddof=0) | "
    theta = formpen.fit(formula + "mcp(λ=60)", data).theta["x"]
    slope = 60 - data["status"].sum() * theta / 3
    tangent = formpen.fit(formula + "group(λ=$slope)", data, params={"slope": slope})
    assert 0 < slope < 55
    assert tangent.theta["x"] == pytest.approx(theta)
