"""`stats` and `anova`. Figures are R 4's, on `sample()`, unless statsmodels gives them."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import formpen


def sample():
    rng, n = np.random.default_rng(0), 240
    data = pd.DataFrame({"x": rng.normal(5, 1, n), "z": rng.normal(size=n)})
    data["g"], data["h"] = rng.choice(list("abc"), n), rng.choice(list("uv"), n)
    data["site"] = [f"s{i % 12}" for i in range(n)]
    data["region"] = [f"r{i % 12 % 3}" for i in range(n)]
    data["w"], data["m"] = rng.uniform(0.5, 2, n), rng.integers(1, 6, n)
    eta = 0.3 * (data.x - 5) + 0.3 * (data.g == "b") + 0.1 * data.z
    data["y"] = eta + rng.normal(size=n) + rng.normal(0, 0.6, 12)[np.arange(n) % 12]
    data["b"] = (eta + rng.logistic(size=n) > 0).astype(int)
    data["k"] = rng.binomial(data.m, 1 / (1 + np.exp(-eta)))
    data["c"] = rng.poisson(np.exp(eta) * data.w)
    data["over"] = rng.poisson(np.exp(eta + 1 + rng.normal(size=n)))
    data["p"] = rng.gamma(3, np.exp(eta) / 3)
    data["o"] = np.array(list("ABC"))[np.digitize(eta + rng.logistic(size=n), [-0.5, 0.8])]
    return data


DATA = sample()
WEIGHTED = {"weights": "w", "se": "model"}


@pytest.mark.parametrize(
    ("formula", "options", "expected"),
    [
        ("y ~ x + z + g*h", {}, (-354.1524, 726.3049, 757.6306)),
        ("y ~ x + g", {"weights": "w"}, (-362.6657, 735.3315, 752.7347)),
        ("y ~ x + g", {"counts": "m"}, (-1072.1659, 2154.3319, 2177.1229)),
        ("y ~ region + site + x", {}, (-336.3331, 700.6662, 749.3952)),
        ("b ~ x*g + z", {}, (-158.5736, 331.1472, 355.5116)),
        ("binomial(k, trials=m) ~ x + g", {}, (-272.6717, 553.3433, 567.2659)),
        ("poisson(c) ~ x + g + offset(log(w))", {}, (-324.5488, 657.0976, 671.0201)),
        ("poisson(c) ~ x + g", {"weights": "w"}, (-427.2261, 862.4523, 876.3748)),
        ("gamma(p) ~ x + g", {}, (-189.8459, 389.6918, 407.0950)),
        ("gamma(p) ~ x + g", {"weights": "w"}, (-232.5406, 475.0812, 492.4844)),
        ("ordinal(o) ~ x + g", {}, (-255.4973, 520.9947, 538.3978)),
    ],
)
def test_likelihood_aic_and_bic_are_those_of_r(formula, options, expected, tmp_path):
    fit = formpen.fit(formula, DATA, **options)
    assert fit.stats[["log_likelihood", "aic", "bic"]].tolist() == pytest.approx(expected, abs=1e-4)
    fit.save(tmp_path / "first.json")
    formpen.load(tmp_path / "first.json").save(tmp_path / "second.json")
    pd.testing.assert_series_equal(formpen.load(tmp_path / "second.json").stats, fit.stats)


@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ 0 + x + z"])
def test_r_squared_is_that_of_statsmodels(formula):
    theirs, stats = (
        smf.wls(formula, DATA, weights=DATA.w).fit(),
        formpen.fit(formula, DATA, weights="w").stats,
    )
    ours = stats[["r_squared", "adj_r_squared", "residual_sd", "residual_df"]].tolist()
    assert ours == pytest.approx(
        [theirs.rsquared, theirs.rsquared_adj, theirs.scale**0.5, theirs.df_resid]
    )


def test_a_multinomial_has_the_statistics_and_tests_of_statsmodels():
    def theirs(terms):
        return smf.mnlogit(f"k ~ {terms}", DATA.assign(k=DATA.o.map("ABC".index))).fit(disp=0)

    fit, full = formpen.fit("o ~ x + g", DATA), theirs("x + g")
    ours = fit.stats[["log_likelihood", "aic", "bic", "deviance_explained"]].tolist()
    assert ours == pytest.approx([full.llf, full.aic, full.bic, full.prsquared], abs=1e-6)
    assert fit.anova()["df"].tolist() == [2, 4]
    assert fit.anova().loc["g", "statistic"] == pytest.approx(2 * (full.llf - theirs("x").llf))


@pytest.mark.parametrize("response", ["b", "binomial(k, trials=m)", "poisson(c)", "gamma(p)"])
def test_counts_act_as_repeated_rows(response):
    formula, data = f"{response} ~ x + g", DATA.assign(n=np.arange(len(DATA)) % 3)
    counted = formpen.fit(formula, data, counts="n", se="model")
    repeated = formpen.fit(formula, data.loc[data.index.repeat(data.n)], se="model")
    pd.testing.assert_series_equal(counted.stats, repeated.stats)
    pd.testing.assert_frame_equal(counted.anova(), repeated.anova())


def test_events_are_counted_without_weights():
    for response, column in [("b", "b"), ("binomial(k, trials=m)", "k"), ("poisson(c)", "c")]:
        stats = formpen.fit(f"{response} ~ x", DATA, weights="w").stats
        assert stats["events"] == pytest.approx(DATA[column].sum())


def test_a_penalized_fit_has_a_likelihood_and_no_aic():
    fit = formpen.fit("b ~ x + g | lasso(λ=cv)", DATA)
    chances = np.where(DATA.b, fit.predict(), 1 - fit.predict())
    assert fit.stats["log_likelihood"] == pytest.approx(np.log(chances).sum())
    assert fit.stats[["df", "aic", "bic"]].isna().all()


@pytest.mark.parametrize("penalty", ["lasso(λ=1)", "ridge(λ=reml)", "auto"])
def test_shrunken_terms_are_not_tested(penalty):
    with pytest.raises(formpen.FormpenError, match=r"no penalty(?s:.*)effect"):
        formpen.fit(f"y ~ x + g | {penalty}", DATA).anova()


def test_a_monotone_curve_is_not_tested():
    table = formpen.fit("y ~ s(x) + g | increasing(x)", DATA).anova()
    assert table["p_value"].isna().tolist() == [True, False]


# drop1; for gamma and overdispersed counts, anova(smaller, larger, test="F").
@pytest.mark.parametrize(
    ("formula", "options", "expected"),
    [
        ("y ~ x + z + g*h", {}, {"x": (1, 0.0130709), "z": (1, 0.107357), "g:h": (2, 0.63719)}),
        ("y ~ x + g", WEIGHTED, {"x": (1, 0.0782999), "g": (2, 0.071793)}),
        ("y ~ x + dummy(g, ref=none)", WEIGHTED, {"x": (1, 0.0782999), "g": (2, 0.071793)}),
        ("y ~ 0 + g + x", {}, {"g": (3, 0.0487571), "x": (1, 0.0148826)}),
        ("b ~ x*g + z", {}, {"z": (1, 0.977733), "x:g": (2, 0.513687)}),
        ("binomial(k, trials=m) ~ x + g", {}, {"x": (1, 0.000432419), "g": (2, 0.0109225)}),
        ("poisson(c) ~ x + g + offset(log(w))", {}, {"x": (1, 1.34903e-10), "g": (2, 0.140202)}),
        ("poisson(over) ~ x + g", {}, {"x": (1, 0.001635747), "g": (2, 0.003643628)}),
        (
            "gamma(p) ~ x + bdiff(g, levels=[a, b, c])",
            {},
            {"x": (1, 1.291149e-22), "g": (2, 2.534432e-06)},
        ),
        ("ordinal(o) ~ x + g", {}, {"x": (1, 0.0130272), "g": (2, 0.0737897)}),
    ],
)
def test_terms_are_tested_as_in_r(formula, options, expected):
    table = formpen.fit(formula, DATA, **options).anova()
    assert list(table.index) == list(expected)
    assert table[["df", "p_value"]].to_numpy() == pytest.approx(
        np.array(list(expected.values())), rel=1e-4, abs=0
    )


@pytest.mark.parametrize("terms", ["region + site", "site + region"])
@pytest.mark.parametrize(("response", "p_value"), [("y", 1.64546e-05), ("b", 0.38718)])
def test_a_term_is_tested_for_what_others_cannot_stand_in_for(terms, response, p_value):
    table = formpen.fit(f"{response} ~ {terms} + x", DATA).anova()
    assert table.loc[["region", "site"], "df"].tolist() == [0, 9]
    assert table.loc["site", "p_value"] == pytest.approx(p_value, rel=1e-4)


def test_the_smaller_model_has_the_same_rows():
    gappy = DATA.assign(z=DATA.z.where(DATA.w > 1))
    pd.testing.assert_frame_equal(
        *(formpen.fit("b ~ x + z", data).anova() for data in (gappy, gappy.dropna()))
    )


def test_a_refit_is_tested_on_its_own_terms():
    fit = formpen.fit("b ~ x + z + g | group(λ=cv)", DATA)
    assert fit.at(8).selected == ["x"]
    for ours, terms in [(fit.at(8).refit(), "x"), (fit.at(0), "x + z + g")]:
        pd.testing.assert_frame_equal(ours.anova(), formpen.fit(f"b ~ {terms}", DATA).anova())


@pytest.mark.parametrize("options", [{"se": "robust"}, {"cluster": "site"}])
def test_robust_errors_give_wald_tests(options):
    # Timestamps are as far from 0.
    table = formpen.fit("y ~ I(1e6 * x + 1e9) + g", DATA, **options).anova()
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": DATA.site.factorize()[0]}}
    errors = clustered if "cluster" in options else {"cov_type": "HC3"}
    theirs = smf.ols("y ~ x + g", DATA).fit(use_t=True, **errors)
    expected = [theirs.f_test(text).pvalue for text in ("x = 0", "g[T.b] = g[T.c] = 0")]
    assert table["p_value"].tolist() == pytest.approx(expected)
    assert set(table["test"]) == {"Wald"}


def test_robust_errors_give_wald_tests_of_classes():
    fit = formpen.fit("multinomial(b) ~ x + g", DATA, se="HC0")
    theirs = smf.glm("b ~ x + g", DATA, family=sm.families.Binomial()).fit(cov_type="HC0")
    expected = theirs.wald_test("g[T.b] = g[T.c] = 0", scalar=True).pvalue
    assert fit.anova().loc["g", "p_value"] == pytest.approx(expected)


def test_too_few_clusters_give_no_test():
    table = formpen.fit("y ~ x + site", DATA, cluster="g").anova()
    assert table["p_value"].isna().tolist() == [False, True]


def test_a_term_between_balanced_groups_is_tested_as_on_their_means():
    table = formpen.fit("y ~ region + (1|site)", DATA).anova()
    means = DATA.groupby(["region", "site"], as_index=False)["y"].mean()
    theirs = smf.ols("y ~ region", means).fit()
    ours = table.loc["region", ["statistic", "denominator_df", "p_value"]].tolist()
    assert ours == pytest.approx([theirs.fvalue, 9, theirs.f_pvalue], rel=1e-3)
    assert np.isnan(table.loc["(1|site)", "p_value"])


def test_smooths_are_tested_much_as_in_mgcv():
    table = formpen.fit("y ~ s(x) + s(z) + g", DATA).anova()
    assert table.loc[["s(x)", "s(z)"], "p_value"].tolist() == pytest.approx(
        [0.010, 0.108], abs=0.005
    )


def test_the_clusters_own_effects_are_not_tested():
    table = formpen.fit("y ~ x + z + g + h + ns(w, 4) + region", DATA, cluster="region").anova()
    assert table.loc[["x", "region"], "p_value"].isna().tolist() == [False, True]


@pytest.mark.parametrize("options", [{}, {"cluster": "site"}])
def test_a_slope_beside_random_effects_has_the_test_of_the_table(options):
    fit = formpen.fit("y ~ x + s(z) + (1|site)", DATA, **options)
    assert fit.anova().loc["x", "p_value"] == pytest.approx(fit.table().loc["x", "p_value"])
