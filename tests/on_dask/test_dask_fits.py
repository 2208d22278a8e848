"""With a fold column, a Dask frame gives the fit that its rows give in memory."""

import dask
import numpy as np
import pandas as pd
import pytest
from dask.callbacks import Callback
from samples import clinic

import formpen
from checks.on_dask import SAME, difference, partitioned

ROWS = 240
CV = "λ=cv(folds=fold), grid=12"
# With no reference and an even number of levels, a lasso has ties, which rounding moves by 1e-6.
TERMS = "std(x1) + std(x2) + bdiff(grade) + dummy(site, ref=south) + arm"
# Sorted by the response, so that a partition has one class or only zeros; with empty partitions.
CUTS = [1, 70, 70]
RESPONSES = {
    "y": "y",
    "binomial(sick)": "sick",
    "binomial(sick, link=probit)": "sick",
    "binomial(visits, trials=tries)": "visits",
    "poisson(visits)": "visits",
    "negbin(claims)": "claims",
    "gamma(cost)": "cost",
    "tweedie(visits)": "visits",
    "multinomial(outcome)": "outcome",
    "ordinal(outcome)": "outcome",
}


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def data():
    data, random = clinic(ROWS), np.random.default_rng(5)
    data["tries"] = data["visits"] + random.integers(1, 6, ROWS)
    data["claims"] = random.poisson(data["visits"] * random.gamma(1, 1, ROWS))
    data["cost"] = random.gamma(3, np.exp(data["y"] / 8))
    data["outcome"] = pd.qcut(data["y"] + random.normal(0, 2, ROWS), 3, ["low", "mid", "high"])
    data["doctor"] = np.char.add("d", random.integers(40, size=ROWS).astype(str))
    data["y"] += data["doctor"].str[-1].astype(int) / 4
    data["gappy"] = data["x2"].mask(random.random(ROWS) < 0.1)
    return data


def assert_same(formula, data, by="y", cuts=CUTS, **arguments):
    data = data.sort_values(by, kind="stable") if by else data
    expected = formpen.fit(formula, data, **arguments)
    found = formpen.fit(formula, partitioned(data, cuts), **arguments)
    assert difference(expected, found, data) < SAME
    close = {"rtol": SAME, "atol": SAME}
    pd.testing.assert_frame_equal(pd.DataFrame(found.coef), pd.DataFrame(expected.coef), **close)
    assert str(found) == str(expected)
    return expected, found


@pytest.mark.parametrize("left", RESPONSES)
@pytest.mark.parametrize(
    "right",
    [
        TERMS,
        f"{TERMS} | lasso({CV})",
        f"{TERMS} | mcp({CV})",
        "s(x1, k=6) + x2 + (1|stage)",
    ],
)
def test_every_family(data, left, right):
    assert_same(f"{left} ~ {right}", data, RESPONSES[left])


@pytest.mark.parametrize("left", ["y", "sick"])
@pytest.mark.parametrize(
    "penalty",
    [
        *(f"{name}({CV})" for name in ("ridge", "enet", "group", "coop", "sgl", "fused", "scad")),
        f"lasso({CV}, adaptive=true)",
        f"lasso({CV}, relax=true)",
        f"enet(α=cv, {CV})",
        f"lasso({CV}) + increasing(grade)",
        f"lasso(x1, x2, {CV}) + free()",
        "lasso(λ=cv(folds=fold, metric=mae), grid=12)",
        "lasso(λ=aic, grid=12)",
        "ridge(λ=bic, grid=12)",
        "ridge(λ=reml)",
        "lasso(λ=3)",
    ],
)
def test_every_penalty(data, left, penalty):
    assert_same(f"{left} ~ {TERMS} | {penalty}", data, left)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ 0 + x1 + site",
        f"y ~ raw(x1) + raw(dose) + site | ridge({CV})",
        f"ordinal(outcome) ~ raw(x1) + raw(dose) | ridge({CV})",
        "y ~ x1 + I(2 * x1) + site:stage",
        "y ~ dummy(site, scale=true) * x1 + offset(x2) | ridge(λ=2)",
        f"y ~ ns(x1, df=3) + bs(x2, df=4) + poly(dose, 2) + bin(x3, 4) | group({CV})",
        f"y ~ s(x1) + s(x2) + dummy(site, ref=south) | lasso({CV})",
        f"y ~ std(x1) + dummy(site, ref=south) + (1|doctor) | lasso({CV})",
        f"y ~ std(x1) + site:stage | lasso(x1, {CV}) + free()",
        "y ~ x1 + (1 + x2||doctor)",
        "y ~ s(x1):s(x2)",
        "y ~ s(gappy) + std(gappy):sex",
        "poisson(claims) ~ x1 + site + offset(log(exposure))",
        "poisson(claims) ~ dummy(site, ref=south) + offset(log(exposure)) | lasso(λ=aic, grid=12)",
        f"negbin(claims) ~ std(x1) + site + offset(log(exposure)) | scad({CV})",
        f"ordinal(outcome) ~ std(x1) + offset(x2) | lasso({CV})",
        "copies * 0 + 0.1 ~ x1",
    ],
)
@pytest.mark.filterwarnings("ignore::formpen.FormpenWarning")
def test_terms(data, formula):
    assert_same(formula, data, "claims", missing="keep")


@pytest.mark.parametrize("left", ["y", "sick", "multinomial(outcome)"])
@pytest.mark.parametrize(
    "arguments",
    [
        {"se": "robust"},
        {"se": "HC1", "counts": "copies"},
        {"weights": "w"},
        {"cluster": "doctor"},
        {"cluster": "stage", "counts": "copies"},
    ],
    ids=str,
)
def test_standard_errors(data, left, arguments):
    expected, found = assert_same(f"{left} ~ x1 + x2 + stage", data, **arguments)
    pd.testing.assert_frame_equal(found.table(), expected.table(), rtol=SAME)


@pytest.mark.parametrize("arguments", [{"weights": "w"}, {"counts": "copies"}], ids=str)
@pytest.mark.parametrize("rule", [CV, "λ=aic, grid=12"])
def test_weights_and_counts(data, arguments, rule):
    assert_same(f"poisson(claims) ~ {TERMS} + gappy | lasso({rule})", data, **arguments)


@pytest.mark.parametrize("cuts", [[], [ROWS], [120], list(range(0, ROWS, 20))], ids=str)
def test_any_partitioning(data, cuts):
    assert_same(f"sick ~ {TERMS} + ns(dose, df=3) | coop({CV})", data, None, cuts)


@pytest.mark.parametrize("metric", ["auc", "error"])
def test_measures_of_classes(data, metric):
    rule = f"λ=cv(folds=fold, metric={metric}), grid=12"
    expected, found = assert_same(f"sick ~ {TERMS} | lasso({rule})", data, "sick", weights="w")
    pd.testing.assert_frame_equal(found.cv, expected.cv, rtol=SAME)


def test_separation_is_noticed(data):
    with pytest.warns(formpen.FormpenWarning, match="Separation"):
        fit = formpen.fit("sick ~ I(sick + x2 / 100) + x1", partitioned(data, CUTS))
    assert not fit.converged


class Rounds(Callback):
    count = 0

    def _start(self, graph):
        self.count += 1


@pytest.mark.parametrize(
    "rule", ["cv(folds=fold)", "cv(folds=fold, metric=mae)", "holdout(0.3)", "aic"]
)
@pytest.mark.parametrize("penalty", ["lasso", "mcp"])
def test_a_gaussian_model_needs_as_many_rounds_on_any_grid(data, penalty, rule):
    def rounds(grid):
        with Rounds() as counted:
            formpen.fit(f"y ~ {TERMS} | {penalty}(λ={rule}, grid={grid})", partitioned(data, [99]))
        return counted.count

    # The final fit checks itself on the rows, and may take a step more.
    assert rounds(200) <= rounds(5) + 1 < 25
