import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from scipy import special

import formpen
from formpen.errors import FormpenError, FormpenWarning


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 400
    frame = pd.DataFrame(
        {
            "x": rng.normal(3, 1, n),
            "z": rng.lognormal(0, 2, n),
            "treat": rng.integers(0, 2, n),
            "arm": rng.choice(list("abc"), n),
            "k": rng.integers(1, 4, n),
            "site": rng.integers(0, 20, n),
        }
    )
    eta = 0.4 * (frame.x - 3) * (1 + frame.treat) + 0.5 * frame.treat + 0.3 * (frame.arm == "b")
    return frame.assign(
        y=eta + rng.normal(size=n),
        event=rng.binomial(1, special.expit(eta)),
        claims=rng.poisson(frame.k * np.exp(eta / 2)),
        grade=np.digitize(eta + rng.logistic(size=n), [-0.5, 1]),
    )


def pair(table):
    return table[["estimate", "std_error"]].to_numpy()


def combination(reference, weights):
    weights = pd.Series(weights).reindex(reference.params.index, fill_value=0.0)
    test = reference.t_test(weights.to_numpy())
    return [test.effect.item(), test.sd.item(), *test.conf_int()[0], test.pvalue.item()]


def test_a_logistic_models_effects_are_statsmodels_margins(data):
    fit = formpen.fit("binomial(event) ~ x + treat", data)
    margins = smf.logit("event ~ x + treat", data).fit(disp=0).get_margeff(dummy=True)
    ours = np.vstack([pair(fit.effect(name)) for name in ("x", "treat")])
    np.testing.assert_allclose(ours, np.c_[margins.margeff, margins.margeff_se], rtol=1e-5)


def test_a_slope_goes_through_every_term(data):
    terms = "x * treat + I(x**2) + np.log(z)"
    fit, reference = (
        formpen.fit("y ~ x * treat + I(x^2) + log(z)", data),
        smf.ols(f"y ~ {terms}", data).fit(),
    )
    for name, weights in {
        "x": {"x": 1, "x:treat": data.treat.mean(), "I(x ** 2)": 2 * data.x.mean()},
        "z": {"np.log(z)": (1 / data.z).mean()},
        "treat": {"treat": 1, "x:treat": data.x.mean()},
    }.items():
        np.testing.assert_allclose(
            fit.effect(name).iloc[0], combination(reference, weights), rtol=1e-4
        )


def test_levels_are_set_against_the_reference_in_each_group(data):
    table = formpen.fit("y ~ dummy(arm, ref=b) * x", data).effect("arm", by="treat")
    reference = smf.ols("y ~ arm * x", data.assign(arm=data.arm.replace("b", "_"))).fit()
    assert len(table) == 4
    weights = {"arm[T.c]": 1, "arm[T.c]:x": data.x[data.treat == 1].mean()}
    np.testing.assert_allclose(table.loc["1", "arm[c] - arm[b]"], combination(reference, weights))


def test_counts_are_repeated_rows_and_weights_weigh_the_average(data):
    formula = "binomial(event) ~ treat * x"
    repeated = formpen.fit(formula, data.loc[data.index.repeat(data.k)]).effect("treat")
    np.testing.assert_allclose(formpen.fit(formula, data, counts="k").effect("treat"), repeated)
    weighted = formpen.fit(formula, data, weights="k").effect("treat")
    np.testing.assert_allclose(weighted.estimate, repeated.estimate)


def test_an_offset_scales_the_effect_but_not_on_the_link(data):
    fit = formpen.fit("poisson(claims) ~ x + offset(log(k))", pl.from_pandas(data))
    assert fit.effect("x").estimate.item() == pytest.approx(fit.coef["x"] * data.claims.mean())
    np.testing.assert_allclose(
        pair(fit.effect("x", type="link")), pair(fit.table().loc[["x"]]), rtol=1e-6
    )


def test_each_class_has_statsmodels_margin(data):
    table = formpen.fit("multinomial(grade) ~ x + z", data).effect("x")
    margins = smf.mnlogit("grade ~ x + z", data).fit(disp=0).get_margeff()
    np.testing.assert_allclose(
        pair(table), np.c_[margins.margeff[0], margins.margeff_se[0]], rtol=1e-4
    )


def test_an_ordinal_effect_moves_probability_between_classes(data):
    fit = formpen.fit("ordinal(grade) ~ treat + x", data)
    moved = fit.predict(data.assign(treat=1)) - fit.predict(data.assign(treat=0))
    np.testing.assert_allclose(fit.effect("treat").estimate, moved.mean())
    link = fit.effect("treat", type="link")
    np.testing.assert_allclose(pair(link), pair(fit.table().loc[["treat"]]))


def test_beside_smooths_and_groups_a_plain_effect_is_its_coefficient(data):
    fit, shown = formpen.fit("y ~ treat + s(x) + (1|site)", data), ["estimate", "p_value"]
    np.testing.assert_allclose(fit.effect("treat")[shown], fit.table().loc[["treat"], shown])
    rise = fit.predict(data.assign(x=data.x + 1e-3)) - fit.predict(data.assign(x=data.x - 1e-3))
    assert fit.effect("x").estimate.item() == pytest.approx(rise.mean() / 2e-3, rel=1e-4)


def test_gaps_dates_and_bands(data):
    gapped = data.assign(x=data.x.mask(data.index < 40), y=data.y.mask(data.index > 390))
    fit = formpen.fit("y ~ x + treat", gapped, missing="keep")
    assert fit.effect("x").estimate.item() == pytest.approx(fit.coef["x"])
    dated = data.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(data.x * 100, "D"))
    fit = formpen.fit("y ~ day", dated)
    assert fit.effect("day").estimate.item() == pytest.approx(fit.coef["day"], rel=1e-5)
    for term in ("cut(x, breaks=[2, 4])", "I(x > 3)"):
        fit = formpen.fit(f"y ~ {term}", data)
        assert fit.effect("x").estimate.iloc[-1] == pytest.approx(fit.coef.iloc[-1])


def test_an_empty_cell_leaves_only_its_own_group_unknown(data):
    rows = data[(data.arm != "c") | (data.treat == 0)]
    with pytest.warns(FormpenWarning, match="no estimate for c, treat"):
        table = formpen.fit("y ~ treat * arm", rows).effect("treat", by="arm")
    assert table.estimate.isna().tolist() == [False, False, True]


@pytest.mark.parametrize("penalty", ["lasso(λ=1e4)", "ridge(λ=reml)", "fused(λ=5)", "auto"])
def test_with_few_controls_a_penalty_changes_nothing(data, penalty):
    data = data.assign(y=data.x + np.random.default_rng(1).normal(size=len(data)))
    plain, fit = (formpen.fit(f"y ~ arm + x + treat{bar}", data) for bar in ("", f" | {penalty}"))
    pd.testing.assert_frame_equal(fit.effect("arm"), plain.effect("arm"), rtol=0.05)


def test_a_confounder_that_the_penalty_drops_is_brought_back():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(300, 60))).add_prefix("x")
    data["treat"] = data.x0 + 0.2 * rng.normal(size=300)
    data["y"] = 0.3 * data.x0 + 2 * data.x1 + rng.normal(size=300)
    fit = formpen.fit("y ~ treat + . | free(treat) + group(λ=150)", data)
    assert "x0" not in fit.selected
    assert fit.refit().table().p_value["treat"] < 1e-3
    oracle = smf.ols("y ~ treat + x0 + x1", data).fit()
    for each in (fit, fit.refit(), fit.update("| lasso(λ=1e5)")):
        estimate, error = pair(each.effect("treat"))[0]
        assert estimate == pytest.approx(oracle.params["treat"], abs=error / 2)
        assert error == pytest.approx(oracle.bse["treat"], rel=0.1)


@pytest.mark.parametrize(
    ("formula", "arguments", "message"),
    [
        ("y ~ treat", {"variable": "traet"}, "no term of the model has a column 'traet'"),
        ("y ~ treat", {"variable": ["treat"]}, "must be the name of a column"),
        ("y ~ treat", {"variable": "treat", "by": "sex"}, "no column 'sex'"),
        ("y ~ treat", {"variable": "treat", "type": "class"}, "type must be"),
        ("y ~ x + I(x > 3)", {"variable": "x"}, "moves in steps"),
        ("y ~ x + (1|site)", {"variable": "site"}, "only in the random effect"),
    ],
)
def test_mistakes_are_named(data, formula, arguments, message):
    with pytest.raises(FormpenError, match=message):
        formpen.fit(formula, data).effect(**arguments)


@pytest.mark.parametrize(
    ("penalty", "options", "kind"),
    [
        ("lasso(λ=5)", {"se": "robust"}, "HC3"),
        ("lasso(λ=5)", {"cluster": "site"}, "cluster"),
        ("lasso(λ=cv(by=site))", {}, "cluster"),
    ],
)
@pytest.mark.parametrize("controls", [0, 50])
def test_errors_after_a_penalty_fit_the_design(data, penalty, options, kind, controls):
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(len(data), controls)))
    data = data.assign(y=data.y + data.x + data.treat * np.sin(data.site) * 2)
    wide = data[["y", "treat", "x", "site"]].join(noise.add_prefix("n"))
    fit = formpen.fit(f"y ~ . - site | {penalty}", wide, **options)
    settings = {"groups": data.site} if kind == "cluster" else None
    reference = smf.ols("y ~ treat + x", data).fit(cov_type=kind, cov_kwds=settings, use_t=True)
    np.testing.assert_allclose(
        fit.effect("treat").iloc[0, :4],
        combination(reference, {"treat": 1})[:4],
        rtol=0.1 if controls else 1e-6,
    )
