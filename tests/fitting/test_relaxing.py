import json

import numpy as np
import pandas as pd
import pytest

import formpen
from checks.relaxing import centred_link as link
from formpen.cli import main
from formpen.sklearn import FormulaRegressor


def simulated(family: str = "gaussian", rows: int = 200) -> pd.DataFrame:
    random = np.random.default_rng(1)
    data = pd.DataFrame(random.normal(size=(rows, 8)).round(3)).add_prefix("x")
    eta = data.x0 - 0.7 * data.x1 + 0.2 * data.x2
    data["y"] = {
        "gaussian": (eta + random.normal(size=rows)).round(3),
        "binomial": random.binomial(1, 1 / (1 + np.exp(-eta))),
        "poisson": random.poisson(np.exp(eta / 2)),
    }[family]
    return data.assign(fold=np.arange(rows) % 5 + 1)


def like_glmnet(family: str) -> formpen.Fit:
    terms = " + ".join(f"raw(x{j})" for j in range(8))
    options = "λ=cv(folds=fold), relax=true, objective=mean, grid=8, min_ratio=0.02"
    return formpen.fit(f"{family}(y) ~ {terms} | lasso({options})", simulated(family))


# glmnet's cv.glmnet(x, y, family, foldid=fold, lambda=fit.cv.lam, relax=TRUE, standardize=FALSE,
# thresh=1e-14). For "min" and "1se": λ's place, 1 - gamma, and the first four coefficients. Then
# cvm at the third λ, from gamma = 1 to 0. Its refits stop at gamma = 1e-5.
GLMNET = {
    "gaussian": (
        (3, 1.0, [0.01334076, 0.85149897, -0.71815324, 0.22930739]),
        (1, 0.75, [0.01584402, 0.68184820, -0.59012577, 0]),
        [1.256341, 1.196697, 1.152851, 1.124804, 1.112556],
    ),
    "binomial": (
        (1, 0.75, [-0.17309261, 0.72797092, -0.66571361, 0]),
        (1, 0.25, [-0.15155136, 0.39342753, -0.40007111, 0]),
        [1.233551, 1.223871, 1.221531, 1.225739, 1.235749],
    ),
    "poisson": (
        (2, 1.0, [-0.15439817, 0.54935441, -0.39385719, 0]),
        (1, 0.5, [-0.05879971, 0.40453085, -0.25864881, 0]),
        [1.252039, 1.219040, 1.194744, 1.179147, 1.172362],
    ),
}


@pytest.mark.parametrize("family", GLMNET)
def test_it_chooses_what_glmnet_does(family):
    fit, (best, simple, errors) = like_glmnet(family), GLMNET[family]
    for own, (place, share, coef) in ((fit, best), (fit.at("1se"), simple)):
        assert (own.lam, own.relax) == (fit.cv["lam"][place], share)
        assert own.coef.to_numpy()[:4] == pytest.approx(coef, abs=3e-6)
    assert fit.cv.filter(like="relax=").iloc[2].to_numpy() == pytest.approx(errors, rel=2e-4)


@pytest.fixture(scope="module")
def data():
    random, data = np.random.default_rng(2), simulated()
    data["g"] = random.choice(list("abcdef"), len(data))
    data["site"] = random.choice(list("pqrstuvw"), len(data))
    data["y"] += (data.g > "c") + 0.5 * (data.site > "s") + np.sin(2 * data.x3)
    return data.assign(
        count=random.negative_binomial(3, 3 / (3 + np.exp(data.x0))),
        event=1 * (data.y > 1),
        grade=pd.qcut(data.y, 3, list("ABC")),
        time=np.exp(-data.y / 2),
    )


@pytest.mark.parametrize(
    "formula",
    [
        *(f"y ~ x0 + x4 + bdiff(g) | {p}(λ=60RELAX)" for p in ("lasso", "enet", "group", "coop")),
        *(f"y ~ x0 + x2 + x4 + g | {p}(λ=40RELAX)" for p in ("fused", "sgl", "mcp", "scad")),
        "y ~ x0 + x4 + s(x3) | group(λ=40RELAX)",
        "y ~ x0 + x1 + bdiff(g) | lasso(λ=5RELAX) + increasing(g) + bounds(x0, upper=0.5)",
        "y ~ x0 + x1 + x4 | ridge(x1) + lasso(λ=40, adaptive=trueRELAX)",
        "binomial(event) ~ x0 + x4 + g | fused(λ=6RELAX)",
        "multinomial(grade) ~ x0 + x1 + x4 | lasso(λ=12RELAX)",
        "ordinal(grade) ~ x0 + x1 + x4 | lasso(λ=12RELAX)",
        "negbin(count, theta=3) ~ x0 + x4 + g | lasso(λ=12RELAX)",
        "Surv(time, event) ~ x0 + x4 + bdiff(g) | coop(λ=9RELAX)",
    ],
)
def test_it_is_a_blend_of_the_fit_and_its_refit(data, formula):
    plain, fit = (formpen.fit(formula.replace("RELAX", r), data) for r in ("", ", relax=0.75"))
    assert (fit.relax, plain.relax, fit.selected) == (0.75, None, plain.selected)
    assert link(fit) == pytest.approx(0.25 * link(plain) + 0.75 * link(plain.refit()), abs=1e-6)
    assert link(fit.refit()) == pytest.approx(link(plain.refit()))
    assert plain.refit().deviance < fit.deviance < plain.deviance


def test_held_out_predictions_are_the_blends(data):
    text = "y ~ raw(x0, x1, x2, x4) | lasso(λ={}, relax=0.5, objective=mean)"
    fit = formpen.fit(text.format("cv(folds=fold)"), data)
    by_fold = pd.concat(
        formpen.fit(text.format(fit.lam), data[data.fold != k]).predict(tested)
        for k, tested in data.groupby("fold")
    ).sort_index()
    assert fit.held_out.to_numpy() == pytest.approx(by_fold)
    error = ((data.y - by_fold) ** 2).mean()
    assert fit.cv["mean"].min() == pytest.approx(error, rel=1e-5)
    assert f"{error**0.5:.3f}" in str(fit.performance())
    assert "this fit's λ and relax" in str(fit.performance())


def test_a_given_lambda_leaves_the_blend_to_the_folds(data):
    fit = formpen.fit("y ~ x0 + x1 + x4 | lasso(λ=100, relax=true)", data)
    assert (fit.lam, fit.relax, len(fit.cv)) == (100, 1, 1)
    assert "λ = 100 as given · relax = 1 by 10-fold CV" in str(fit)
    assert formpen.fit("y ~ x0 | lasso(λ=0, relax=true)", data).relax is None
    assert formpen.fit("y ~ x0 | lasso(λ=9, relax=false)", data).relax is None


def test_the_other_methods_keep_the_blend(data, tmp_path):
    fit = formpen.fit("y ~ x0 + x1 + x4 + x5 + g | group(λ=cv(rule=1se), relax=true)", data)
    assert 0 < fit.relax == fit.at(fit.lam * 0.9).relax == fit.at("1se").relax
    assert f"relax = {fit.relax:g} by the 1-SE rule" in str(fit)
    assert fit.path.loc[fit.lam].to_numpy() == pytest.approx(fit.coef, abs=1e-3)
    assert fit.update(". ~ . - x5").relax is not None
    assert fit.effect("x0").equals(fit.update(". ~ . | group").effect("x0"))
    assert "relaxed estimate" in " ".join(str(fit.bootstrap(5)).split())
    fit.save(tmp_path / "model.json")
    loaded = formpen.load(tmp_path / "model.json")
    assert (str(loaded), loaded.relax) == (str(fit), fit.relax)
    assert loaded.cv.equals(fit.cv)
    legend = loaded.plot("cv").axes[0].get_legend()
    assert "relax = 1: the refit" in [text.get_text() for text in legend.get_texts()]
    assert loaded.plot("path").axes


def test_resamples_are_relaxed(data):
    relaxed, free = (
        formpen.fit(f"y ~ x0 + x1{bar}", data).bootstrap(5).draws.to_numpy()
        for bar in (" | lasso(λ=40, relax=1)", "")
    )
    assert relaxed == pytest.approx(free)


def test_random_effects_stay_shrunk(data):
    plain, fit = (
        formpen.fit(f"y ~ x0 + x1 + (1|site) | lasso(λ=100{r})", data) for r in ("", ", relax=1")
    )
    free = formpen.fit("y ~ x0 + x1 + (1|site)", data)
    assert link(fit) == pytest.approx(link(free), abs=0.02)
    assert abs(plain.coef["x0"]) < 0.8 * fit.coef["x0"]


def test_a_separated_refit_is_not_used(data):
    data = data.assign(sign=1 * (data.x0 > 0))
    fit = formpen.fit("sign ~ x0 + x1 | lasso(λ=3, relax=1)", data)
    assert any("its refit was separated" in note for note in fit.notes)
    assert fit.relax == 0
    assert fit.coef.equals(formpen.fit("sign ~ x0 + x1 | lasso(λ=3)", data).coef)
    assert formpen.fit("sign ~ x0 + x1 | lasso(relax=true)", data).relax == 0


def test_a_response_far_from_zero_without_an_intercept(data):
    data = data.assign(y=data.y + 1e5)
    fit = formpen.fit("y ~ 0 + x0 + dummy(g, ref=none) | lasso(λ=5, relax=1)", data)
    assert link(fit) == pytest.approx(link(fit.refit()), abs=1e-4)


def test_a_negative_binomials_theta_suits_the_blend(data):
    fit = formpen.fit("negbin(count) ~ x0 + x4 | lasso(λ=40, relax=1)", data)
    alone = formpen.fit("negbin(count) ~ x0", data)
    assert link(fit) == pytest.approx(link(alone), abs=1e-6)
    assert fit.stats["log_likelihood"] == pytest.approx(alone.stats["log_likelihood"])
    chosen = formpen.fit("negbin(count) ~ x0 + x4 | lasso(λ=cv(3), grid=9, relax=true)", data)
    plain = chosen.update(". ~ . | lasso(λ=cv(3), grid=9)")
    assert chosen.cv["relax=0"][:9].to_numpy() == pytest.approx(plain.cv["mean"][:9], rel=1e-3)


def test_the_command_and_the_estimators(data, tmp_path, capsys):
    formula = "y ~ x0 + x1 + x4 | lasso(relax=true)"
    fit, columns = formpen.fit(formula, data), data[["x0", "x1", "x4"]]
    data.to_csv(tmp_path / "rows.csv", index=False)
    main(["fit", formula, str(tmp_path / "rows.csv"), "--json"])
    assert json.loads(capsys.readouterr().out)["relax"] == fit.relax == 1
    estimator = FormulaRegressor(formula).fit(columns, data.y)
    assert estimator.predict(columns) == pytest.approx(fit.predict())


def test_wide_data():
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(60, 300))).add_prefix("x")
    data["y"] = 2 * (data.x0 + data.x1 + data.x2) + random.normal(size=60)
    fit = formpen.fit("y ~ . | lasso(relax=true)", data)
    assert (fit.selected, fit.relax) == (["x0", "x1", "x2"], 1)


@pytest.mark.parametrize(
    ("penalty", "problem"),
    [
        ("ridge(relax=true)", "no penalty here selects"),
        ("enet(α=0, relax=true)", "no penalty here selects"),
        ("auto(relax=true)", "auto takes no relax"),
        ("lasso(λ=bic, relax=true)", "no degrees of freedom"),
        ("lasso(relax=2)", "from 0 to 1"),
        ("lasso(relax=yes)", "true, false"),
    ],
)
def test_refusals(data, penalty, problem):
    with pytest.raises(formpen.FormulaError, match=problem):
        formpen.fit(f"y ~ x0 + x1 | {penalty}", data)
