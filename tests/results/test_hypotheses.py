"""Intervals, ratios and steps in the table; the covariance; linear hypotheses."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.miscmodels.ordinal_model import OrderedModel

import formpen

OURS, THEIRS = ["Intercept", "x", "g[b]", "g[c]"], ["Intercept", "x", "g[T.b]", "g[T.c]"]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(1)
    x, g, state = rng.normal(50, 4, 300), rng.choice(list("abc"), 300), rng.integers(0, 30, 300)
    y = (x - 50) / 8 + (g != "a") + rng.normal(size=300) + rng.normal(size=30)[state] / 2
    columns = {"y": y, "x": x, "g": g, "state": state, "z": rng.uniform(size=300)}
    return pd.DataFrame(columns | {"event": (y > 0.5) * 1, "rank": np.digitize(y, [0, 1])})


@pytest.fixture(scope="module", params=["gaussian", "binomial", "clustered"])
def pair(request, data):
    if request.param == "binomial":
        theirs = smf.glm("event ~ x + g", data, family=sm.families.Binomial()).fit(tol=1e-12)
        return formpen.fit("event ~ std(x) + bdiff(g, levels=[a, b, c])", data), theirs
    model, cluster = smf.ols("y ~ x + g", data), "state" if request.param == "clustered" else None
    options = {"cov_type": "cluster", "cov_kwds": {"groups": data.state}} if cluster else {}
    ours = formpen.fit("y ~ std(x) + bdiff(g, levels=[a, b, c])", data, cluster=cluster)
    return ours, model.fit(use_t=True, **options)


def test_intervals_and_covariance(pair):
    ours, theirs = pair
    table = ours.table(level=0.9)
    assert_allclose(table.loc[OURS, ["lower", "upper"]], theirs.conf_int(0.1).loc[THEIRS], 1e-5)
    assert_allclose(ours.vcov.loc[OURS, OURS], theirs.cov_params().loc[THEIRS, THEIRS], 1e-5)
    assert table.loc["g[a]", ["lower", "upper"]].isna().all()
    assert not ours.vcov["g[a]"].any()


def test_a_step_is_the_test_of_two_neighbours(pair):
    ours, theirs = pair
    found = theirs.t_test("g[T.c] = g[T.b]")
    expected = np.hstack([np.ravel(v) for v in (found.effect, found.sd, found.pvalue)])
    expected = [*expected, *found.conf_int()[0]]
    names = ["std_error", "p_value", "lower", "upper"]
    assert_allclose(ours.test("g[c] = g[b]").iloc[0][["estimate", *names]], expected, 1e-5)
    steps = ours.table().filter(like="step")
    assert_allclose(steps.loc["g[c]"], expected, 1e-5)
    assert list(steps.dropna().index) == ["g[b]", "g[c]"]


def test_several_at_once(pair):
    ours, theirs = pair
    expected = theirs.wald_test("g[T.b] = g[T.c], 2 * x = 0.2", scalar=True)
    for given in (
        "g[b] = g[c], 2 * x = 0.2",
        ["g[b] - g[c]", "(x + x) / 2 == 1e-1"],
        "g[b] = g[c] = g[b]; -x = -.1",
    ):
        joint = ours.test(given).loc["All together", ["statistic", "df", "p_value"]]
        assert_allclose(joint, [expected.statistic, 2, expected.pvalue], 1e-5)


def test_ratios(data):
    fit = formpen.fit("event ~ x + g", data)
    plain, ratios = fit.table(), fit.table(ratio=True)
    scaled = ["estimate", "lower", "upper"]
    assert_allclose(ratios[scaled], np.exp(plain[scaled]))
    assert_allclose(ratios["p_value"], plain["p_value"])
    assert fit.update(". ~ . | lasso(λ=1e3)").table(ratio=True)["estimate"]["x"] == 1
    with pytest.raises(formpen.FormpenError, match="no ratios"):
        formpen.fit("y ~ x", data).table(ratio=True)


def test_an_ordinal_model_has_cut_points(data):
    fit = formpen.fit("ordinal(rank) ~ x + z", data)
    theirs = OrderedModel(data["rank"], data[["x", "z"]], distr="logit").fit(
        method="newton", disp=False
    )
    assert list(fit.vcov.index) == list(fit.table().index) == ["x", "z", "0|1", "1|2"]
    assert_allclose(fit.vcov.iloc[:3, :3], theirs.cov_params().iloc[:3, :3], 2e-3)
    assert_allclose(fit.test("0|1")["lower"], fit.table()["lower"]["0|1"])


def test_a_multinomial_names_the_class(data):
    fit = formpen.fit("multinomial(rank) ~ x", data)
    theirs = smf.mnlogit("rank ~ x", data).fit(disp=False)
    expected = theirs.wald_test(np.array([[0, 1, 0, -1]]), scalar=True).pvalue
    assert_allclose(fit.test("1:x = 2:x")["p_value"], expected, 1e-5)
    assert_allclose(np.diag(fit.vcov), fit.table()["std_error"].fillna(0) ** 2)
    with pytest.raises(formpen.FormpenError, match="1:x"):
        fit.test("x = 0")


def test_names_with_odd_characters(data):
    odd = data.rename(columns={"x": "a-b = c", "z": "é"})
    odd["g"] = odd["g"].map({"a": "(0, 1]", "b": "x = 1, y]", "c": "x + `2`"})
    fit = formpen.fit("y ~ `a-b = c` + I(é^2) + g + g:é", odd)
    table = fit.table().dropna(subset="std_error")
    for name, row in table.iterrows():
        assert_allclose(fit.test(f"{name}=0")["p_value"], row["p_value"])
    assert len(table) == 8


def test_beside_random_effects_and_smooths(data):
    fit = formpen.fit("y ~ x + s(z) + (1|state)", data)
    assert_allclose(
        fit.test("x")[["p_value", "lower"]], fit.table().loc[["x"], ["p_value", "lower"]]
    )
    assert list(fit.vcov.dropna(how="all").index) == ["Intercept", "x"]
    with pytest.raises(formpen.FormpenError, match="has no standard error"):
        fit.test(f"{fit.coef.index[-1]} = 0")


def test_merged_levels_cannot_be_compared(data):
    tied = pd.concat([data[data.g != "c"], data[data.g == "b"].assign(g="c")])
    fit = formpen.fit("y ~ x + g | fused(λ=1)", tied).refit()
    assert fit.coef["g[b]"] == fit.coef["g[c]"] != 0
    with pytest.raises(formpen.FormpenError, match="the model fixes"):
        fit.test("g[b] = g[c]")


def test_few_clusters_bear_few_equations(data):
    fit = formpen.fit("y ~ x + z + g", data.assign(state=data.state % 3), cluster="state")
    assert fit.test("x, z")["df"].iloc[-1] == 2
    with pytest.raises(formpen.FormpenError, match="at most 2 equations"):
        fit.test("x, z, g[b]")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "a coefficient or a number at the end"),
        ("x =", "a coefficient or a number at the end"),
        ("2 x", "before 'x'"),
        ("(x = 1", "closing bracket"),
        ("xx = 0", "no coefficient 'xx'"),
        ("g = 0", r"one of g\[a\]"),
        ("g[d] = 0", r"no coefficient 'g\[d\]'"),
        ("__import__('os').getcwd()", "no coefficient"),
        ("x > 0", "two-sided"),
        ("x * g[b] = 1", "must be linear"),
        ("1 / x = 1", "must be linear"),
        ("x / 0", "divides by 0"),
        ("x = x", "says nothing"),
        ("g[a] = 0", "the model fixes"),
        ("x = 0, x = 1", "contradict"),
        ("(" * 500 + "x", "too deeply"),
        ([], "takes text"),
        (3, "takes text"),
    ],
)
def test_bad_hypotheses(data, text, message):
    with pytest.raises(formpen.FormpenError, match=message):
        formpen.fit("y ~ x + g", data).test(text)


def test_a_penalty_leaves_no_covariance(data):
    fit = formpen.fit("y ~ x + g | lasso(λ=1)", data)
    assert "lower" not in fit.table()
    with pytest.raises(formpen.FormpenError, match="a fit with a penalty has none"):
        fit.test("x")


def test_a_loaded_model(pair, tmp_path):
    pair[0].save(tmp_path / "m.json")
    assert_allclose(formpen.load(tmp_path / "m.json").vcov, pair[0].vcov)


def test_an_older_file_has_intervals_but_no_covariance():
    fit = formpen.load(Path(__file__).parents[1] / "saved/version-2/gaussian-1.json")
    assert fit.table()["lower"].notna().any()
    with pytest.raises(formpen.FormpenError, match="older version"):
        fit.test("Intercept")
