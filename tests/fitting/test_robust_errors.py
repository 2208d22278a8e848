"""Sandwich and clustered standard errors."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import formpen
from formpen.cli import main
from formpen.cli.files.opening import open_table
from formpen.cli.files.options import FileOptions
from formpen.cli.shell.workspace import Workspace

RATE = "poisson(k) ~ offset(log(n)) +"
FAMILIES = {
    "y": sm.families.Gaussian(),
    "event": sm.families.Binomial(),
    "poisson(k)": sm.families.Poisson(),
}


def panel(rows=400, states=40, seed=0):
    rng = np.random.default_rng(seed)
    state = rng.permutation(np.arange(rows) % states)
    x, z = rng.normal(size=states)[state] + rng.normal(size=rows), rng.uniform(size=rows)
    y = x / 2 + rng.normal(size=states)[state] + rng.normal(size=rows) * (1 + z)
    columns = {"y": y, "x": x, "z": z, "g": rng.choice(list("abc"), rows), "state": state}
    columns |= {"event": (y > 0) * 1, "k": rng.poisson(np.exp(y / 3))}
    columns |= {"w": rng.uniform(1, 3, rows), "n": rng.integers(1, 4, rows)}
    return pd.DataFrame(columns | {"rank": np.array(list("pqr"))[np.digitize(y, [-1, 1])]})


def errors(fit, names=("Intercept", "x", "z")):
    return fit.table()["std_error"][list(names)].to_numpy()


@pytest.fixture(scope="module")
def data():
    return panel()


@pytest.mark.parametrize("se", ["HC0", "HC1", "HC2", "HC3", "robust"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_least_squares_agrees_with_statsmodels(data, se, weights):
    model = smf.wls("y ~ x + z + g", data, weights=data[weights] if weights else 1.0)
    theirs = model.fit(cov_type=se.replace("robust", "HC3"), use_t=True)
    table = formpen.fit("y ~ x + z + g", data, se=se, weights=weights).table()
    assert_allclose(table["std_error"][["x", "g[b]"]], theirs.bse[["x", "g[T.b]"]])
    assert_allclose(table["p_value"]["z"], theirs.pvalues["z"])


@pytest.mark.parametrize("left", FAMILIES)
def test_clusters_agree_with_statsmodels(data, left):
    column = left.removeprefix("poisson(").removesuffix(")")
    theirs = smf.glm(f"{column} ~ x + z + g", data, family=FAMILIES[left]).fit(
        cov_type="cluster", cov_kwds={"groups": data["state"]}
    )
    fit = formpen.fit(f"{left} ~ x + z + g", data, cluster="state")
    assert_allclose(errors(fit), theirs.bse[["Intercept", "x", "z"]], rtol=1e-5)
    p = 2 * stats.t.sf(abs(theirs.tvalues["z"]), 39)
    assert_allclose(fit.table()["p_value"]["z"], p, rtol=1e-4)
    assert "clustered by state (CR1): 40 clusters, so t has 39 degrees" in str(fit)


# sandwich 3.1.3: vcovHC(glm(...), type), and vcovCL(..., type="HC1") of glm and MASS::polr.
@pytest.mark.parametrize(
    ("left", "keywords", "expected"),
    [
        ("event ~", {"se": "HC0"}, [0.0745285524, 0.368969836]),
        ("event ~", {"se": "HC1"}, [0.0748096165, 0.370361305]),
        ("event ~", {"se": "HC2"}, [0.0749075381, 0.370645996]),
        ("event ~", {"se": "robust"}, [0.0752889409, 0.372331033]),
        (RATE, {"se": "HC2", "weights": "w"}, [0.0457637871, 0.200371045]),
        (RATE, {"cluster": "state", "weights": "w"}, [0.045055791, 0.172155577]),
        ("ordinal(rank, levels=[p, q, r]) ~", {"cluster": "state"}, [0.0850034149, 0.313535474]),
    ],
)
def test_agrees_with_r(data, left, keywords, expected):
    fit = formpen.fit(f"{left} x + z", data, **keywords)
    assert_allclose(errors(fit, ["x", "z"]), expected, rtol=1e-5)


@pytest.mark.parametrize("kind", [{"se": f"HC{k}"} for k in range(4)] + [{"cluster": "state"}])
@pytest.mark.parametrize("left", ["y", "event", "ordinal(rank, levels=[p, q, r])", "rank"])
def test_counts_are_repeated_rows(data, left, kind):
    counted = formpen.fit(f"{left} ~ x + z", data, counts="n", weights="w", **kind)
    repeated = formpen.fit(
        f"{left} ~ x + z", data.loc[data.index.repeat(data.n)], weights="w", **kind
    )
    assert_allclose(counted.table()["std_error"], repeated.table()["std_error"], rtol=1e-5)


def test_a_frequency_table_is_its_cases(data):
    cells = data.groupby(["event", "g"]).size().reset_index(name="f")
    ours = formpen.fit("event ~ g", cells, weights="f", se="HC1").table()["std_error"]
    assert_allclose(ours, formpen.fit("event ~ g", data, se="HC1").table()["std_error"], rtol=1e-6)


@pytest.mark.parametrize(
    "kind", [{"se": "HC0"}, {"se": "HC2"}, {"se": "HC3"}, {"cluster": "state"}]
)
@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_two_classes_are_the_binomial(data, family, kind):
    table = formpen.fit(f"{family}(event) ~ x + z", data, **kind).table()
    expected = errors(formpen.fit("event ~ x + z", data, **kind), ["x"])
    assert_allclose(table["std_error"].loc[["x"]].dropna(), expected, rtol=1e-5)


def test_clusters_follow_the_fitted_rows(data):
    gapped = data.assign(x=data.x.mask(data.index % 7 == 0), state=data.state.mask(data.z < 0.1))
    fit = formpen.fit("y ~ x + z", gapped, cluster="state")
    assert_allclose(errors(fit), errors(formpen.fit("y ~ x + z", gapped.dropna(), cluster="state")))
    assert "state missing" in str(fit)


def test_few_clusters():
    assert "only 5 clusters" in formpen.fit("y ~ x", panel(states=5), cluster="state").notes[-1]
    assert not formpen.fit("y ~ x", panel(), cluster="state").notes
    with pytest.raises(formpen.DataError, match="only one value of state"):
        formpen.fit("y ~ x", panel(states=1), cluster="state")


@pytest.mark.parametrize("se", ["HC0", "HC2", "HC3"])
def test_a_row_of_leverage_one_leaves_the_others(data, se):
    fit = formpen.fit("y ~ x + z + first", data.assign(first=data.index == 0), se=se)
    assert_allclose(errors(fit), errors(formpen.fit("y ~ x + z", data[1:], se=se)))
    assert fit.table()["std_error"].iloc[-1] > 1


def test_the_clusters_own_effects_have_no_test(data):
    fit = formpen.fit("y ~ x + dummy(state)", data, cluster="state")
    theirs = smf.ols("y ~ x + C(state)", data).fit(
        cov_type="cluster", cov_kwds={"groups": data["state"]}
    )
    assert fit.table()["std_error"].dropna().to_dict() == {"x": pytest.approx(theirs.bse["x"])}


def test_tall_splines_are_clustered_as_their_columns():
    tall = panel(60_000).assign(z=lambda d: d.z.round(2))
    fit = formpen.fit("y ~ x + ns(z, 5)", tall, cluster="state")
    theirs = sm.OLS(tall.y, fit.design.matrix(tall)).fit(
        cov_type="cluster", cov_kwds={"groups": tall.state}
    )
    assert_allclose(fit.table()["statistic"]["x"], theirs.tvalues.iloc[1])


@pytest.mark.parametrize(("rule", "cluster"), [("cv", "state"), ("cv(by=state)", None)])
def test_clusters_reach_folds_refit_update_and_bootstrap(data, rule, cluster):
    data = data[["y", "x", "z", "state"]]
    fit = formpen.fit(f"y ~ . | ridge(λ={rule})", data, cluster=cluster)
    expected = errors(formpen.fit("y ~ x + z", data, cluster="state"))
    assert list(fit.coef.index) == ["Intercept", "x", "z"]
    assert "CV by state" in str(fit)
    assert "clusters of state" in str(fit.bootstrap(5))
    for other in (fit.refit(), fit.at(0), fit.update(". ~ . | ridge(λ=0)")):
        assert_allclose(errors(other), expected)


def test_folds_and_errors_may_have_their_own_clusters(data):
    fit = formpen.fit("y ~ x + z | ridge(λ=cv(by=g))", data, cluster="state")
    assert "CV by g" in str(fit)
    assert "cluster= sets refit()'s" in fit.notes[-1]
    assert "clustered by state" in str(fit.update(". ~ . + w").refit())


def test_a_model_with_free_cluster_effects_is_validated_within_them(data):
    fit = formpen.fit("y ~ x + z + dummy(state) | free(state) + lasso", data, cluster="state")
    assert "10-fold CV (seed" in str(fit)


def test_a_smooth_that_is_a_line_has_the_errors_of_one(data):
    smooth = formpen.fit("y ~ x + s(z)", data, cluster="state")
    assert smooth.components["edf"].sum() < 1.01
    line = formpen.fit("y ~ x + z", data, cluster="state")
    assert_allclose(errors(smooth, ["x"]), errors(line, ["x"]), rtol=1e-3)
    assert "clustered by state" in str(smooth)


def test_random_effects_take_no_sandwich(data):
    formula = "y ~ x + z + (1|state)"
    assert_allclose(
        errors(formpen.fit(formula, data, cluster="state")), errors(formpen.fit(formula, data))
    )
    for keywords in ({"se": "robust"}, {"cluster": "g"}):
        with pytest.raises(formpen.FormpenError, match="no robust or clustered errors beside"):
            formpen.fit(formula, data, **keywords)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"se": "HC4"}, "se must be"),
        ({"se": "HC3", "cluster": "state"}, "are CR1"),
        ({"cluster": ["state", "g"]}, "one column's name"),
        ({"cluster": "stat"}, "state"),
    ],
)
def test_bad_keywords(data, keywords, message):
    with pytest.raises(formpen.FormpenError, match=message):
        formpen.fit("y ~ x", data, **keywords)


@pytest.mark.parametrize("left", ["y", "rank", "ordinal(rank, levels=[p, q, r])"])
def test_saving_keeps_the_errors(data, left, tmp_path):
    fit = formpen.fit(f"{left} ~ x + g", data, cluster="state")
    fit.save(tmp_path / "m.json")
    loaded = formpen.load(tmp_path / "m.json")
    assert str(loaded) == str(fit)
    pd.testing.assert_frame_equal(loaded.table(), fit.table())


@pytest.mark.parametrize(("name", "value"), [("se", "robust"), ("cluster", "state")])
def test_the_command(data, name, value, tmp_path, capsys):
    data.to_csv(tmp_path / "d.csv", index=False)
    assert main(["fit", "y ~ x", str(tmp_path / "d.csv"), f"--{name}", value]) == 0
    assert capsys.readouterr().out.strip() == str(formpen.fit("y ~ x", data, **{name: value}))


def test_the_shell(data, tmp_path, capsys):
    data.to_csv(path := tmp_path / "d.csv", index=False)
    workspace = Workspace(path, open_table(path, FileOptions()), {"params": {}}, cluster="state")
    for line in ("y ~ x", "update . ~ . + z", "compare"):
        workspace.execute(line)
    assert_allclose(
        errors(workspace.fits[1]), errors(formpen.fit("y ~ x + z", data, cluster="state"))
    )
    assert capsys.readouterr().out.count("by state") == 3


@pytest.mark.parametrize(
    ("formula", "hypothesis"), [("y ~ x + s(z)", "x"), ("y ~ x + g", "x"), ("rank ~ x", "q:x, r:x")]
)
def test_anova_uses_the_clusters(data, formula, hypothesis):
    fit = formpen.fit(formula, data, cluster="state")
    assert_allclose(
        fit.anova()["p_value"]["x"], fit.test(hypothesis)["p_value"].iloc[-1], rtol=1e-5
    )


def test_effect_uses_the_clusters(data):
    fit = formpen.fit("y ~ x + z | lasso(λ=cv(by=state))", data)
    expected = formpen.fit("y ~ x + z", data, cluster="state").table().loc[["x"], ["lower"]]
    assert_allclose(fit.effect("x")[["lower"]], expected)
    assert formpen.fit("y ~ x + g", data, cluster="g").effect("g")["std_error"].isna().all()
