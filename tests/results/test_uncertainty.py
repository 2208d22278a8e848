import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import formpen


@pytest.mark.parametrize("left", ["y", "sick", "arm", "ordinal(fold)"])
def test_refit_is_the_plain_fit_of_the_selected_terms(data, left):
    fit = formpen.fit(f"{left} ~ x1 + x2 + x3 + site + sex | group(λ=cv(4), grid=12)", data)
    fit = fit.at(fit.cv["lam"][fit.cv["terms"] >= 2].iloc[0])
    refit, plain = fit.refit(), formpen.fit(f"{left} ~ {' + '.join(fit.selected)}", data)
    assert 2 <= len(fit.selected) < 5
    assert refit.selected == fit.selected
    np.testing.assert_allclose(refit.predict(data), plain.predict(data), rtol=1e-6)
    assert "optimistic" in str(refit)
    assert refit.table()["p_value"].notna().any()


def test_refit_keeps_equal_steps_equal(data):
    fit = formpen.fit("y ~ x1 + stage | lasso(λ=40)", data)
    merged = data["stage"].cat.codes.map(dict(enumerate(fit.coef.filter(like="stage"))))
    assert 1 < merged.nunique() < 8
    matrix = pd.get_dummies(merged, dtype=float).assign(x1=data["x1"])
    theirs, refit = sm.OLS(data["y"], matrix).fit(), fit.refit()
    np.testing.assert_allclose(refit.predict(), theirs.fittedvalues)
    assert refit.table().loc["x1", "std_error"] == pytest.approx(theirs.bse["x1"])


def test_the_bootstrap_spread_of_a_mean_is_its_standard_error(data):
    spread = formpen.fit("y ~ 1", data).bootstrap(n=600).draws["Intercept"].std()
    assert spread == pytest.approx(data["y"].sem(), rel=0.1)


def test_clusters_are_drawn_whole(data):
    twins = pd.concat([data] * 4).reset_index(names="patient")
    spread = formpen.fit("y ~ 1", twins).bootstrap(n=600, by="patient").draws["Intercept"].std()
    assert spread == pytest.approx(data["y"].sem(), rel=0.1)


def test_each_draw_is_a_fit_to_its_rows_with_its_own_scaling():
    data = pd.DataFrame({"x": [0.0, 2, 7], "y": [1.5, 2, 6]})
    formula = "y ~ x | ridge(λ=1)"
    possible = [
        formpen.fit(formula, data.iloc[[a, b, c]]).coef["x"]
        for a in range(3)
        for b in range(a, 3)
        for c in range(b, 3)
    ]
    draws = formpen.fit(formula, data).bootstrap(n=50).draws["x"].to_numpy()
    assert np.abs(draws[:, None] - possible).min(axis=1).max() < 1e-12


def test_the_table_and_summary_report_selection_and_ranges(data):
    boot = formpen.fit("y ~ x1 + x3 + stage | lasso(λ=60)", data).bootstrap(n=60, level=0.9)
    table, draws = boot.table, boot.draws
    np.testing.assert_allclose(table[["lower", "upper"]].T, draws.quantile([0.05, 0.95]))
    assert table.loc["x1", "term_selected"] == (draws["x1"] != 0).mean() > 0.9
    assert table.loc["x3", "selected"] == (draws["x3"] != 0).mean() < 0.8
    step = (draws["stage[s5]"] != draws["stage[s4]"]).mean()
    assert table.loc["stage[s5]", "step_selected"] == step
    assert "not a confidence interval" in " ".join(str(boot).split())


@pytest.mark.parametrize(
    "formula",
    ["arm ~ x1 + site | group(λ=1)", "grade ~ ns(x1, df=2) + site | fused(site) + ridge(λ=1)"],
)
def test_the_same_seed_gives_the_same_draws(data, formula):
    fit = formpen.fit(formula, data)
    first, second, other = (fit.bootstrap(n=5, seed=seed) for seed in (1, 1, 2))
    assert first.draws.equals(second.draws)
    assert not first.draws.equals(other.draws)
    assert max(map(len, str(first).splitlines())) <= 88


def test_a_level_that_is_not_drawn_is_unknown_rather_than_selected(data):
    data.loc[0, "site"] = "rare"
    boot = formpen.fit("y ~ x1 + site", data).bootstrap(n=30)
    missed = boot.draws["site[rare]"].isna().sum()
    assert missed > 0
    assert f"{missed} resamples lacked" in str(boot)
    assert boot.table.loc["site[east]", "selected"] == 0


def test_cut_points_get_ranges(data):
    table = formpen.fit("grade ~ y | ridge(λ=1)", data).bootstrap(n=40).table.loc[["A|B", "C|D"]]
    assert ((table["lower"] < table["estimate"]) & (table["estimate"] < table["upper"])).all()


def test_a_binding_constraint_leaves_no_standard_errors(data):
    loose, tight = (formpen.fit(f"y ~ x1 | bounds(x1, upper={top})", data) for top in (9, 0.01))
    pd.testing.assert_frame_equal(loose.table(), formpen.fit("y ~ x1", data).table())
    assert "std_error" not in tight.table()


def test_prediction_intervals_need_the_weights_of_a_weighted_fit(data):
    by_name, by_array = (
        formpen.fit("y ~ x1", data, weights=w, se="model") for w in ("w", 2 * data["w"])
    )
    theirs = sm.WLS(data["y"], sm.add_constant(data["x1"]), data["w"]).fit().get_prediction()
    ours = by_name.predict(data, interval="prediction")[["lower", "upper"]]
    np.testing.assert_allclose(ours, theirs.conf_int(obs=True))
    for fit, rows in ((by_array, data), (by_name, data[["x1"]])):
        with pytest.raises(formpen.DataError, match="weight"):
            fit.predict(rows, interval="prediction")
