"""Predictions and scores of a Dask frame, and a Dask fit's held-out rows."""

from itertools import pairwise

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import formpen
from formpen.errors import DataError, FormpenError, FormpenWarning


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def sample(rows=600):
    random = np.random.default_rng(0)
    x, site = random.normal(size=rows), random.choice(list("abcd"), rows)
    eta, exposure = x + (site == "b"), random.uniform(0.5, 2, rows)
    columns = {"x": x, "site": site, "exposure": exposure, "w": random.integers(0, 3, rows)}
    return pd.DataFrame(columns).assign(
        y=random.normal(eta),
        event=random.logistic(eta) > 0,
        claims=random.poisson(exposure * np.exp(eta / 2 + random.normal(0, 0.5, rows))),
        grade=np.array(["A", "B", "C"])[np.digitize(random.logistic(eta), [-1, 1])],
        wins=random.binomial(5, 1 / (1 + np.exp(-eta))),
    )


def partitioned(data):
    """Uneven, with an empty partition and one of a single row."""
    cuts = [0, 1, 1, len(data) // 5, len(data) // 2, len(data)]
    parts = [data.iloc[a:b] for a, b in pairwise(cuts)]
    return dd.from_map(lambda k: parts[k], range(len(parts)), meta=data.iloc[:0])


DATA = sample()


@pytest.mark.filterwarnings("ignore:gaps where training had none")
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x * site", {}),
        ("y ~ 1", {}),
        ("y ~ x + site", {"type": "terms"}),
        ("y ~ s(x) + site", {"interval": "prediction", "level": 0.8}),
        ("y ~ x + (1 | site)", {"population": True, "interval": "confidence"}),
        ("event ~ x + site | lasso(λ=2)", {"type": "class"}),
        ("poisson(claims) ~ x + offset(log(exposure))", {"type": "link"}),
        ("grade ~ x + site", {}),
        ("grade ~ x + site", {"type": "class"}),
        ("grade ~ x + site", {"type": "terms"}),
        ("Surv(exposure, event) ~ x + strata(site)", {"type": "survival", "times": [1, 1.5]}),
    ],
)
def test_predictions_are_lazy_and_those_of_memory(formula, options):
    fit, new = formpen.fit(formula, DATA), DATA.assign(x=DATA["x"].where(DATA.index != 300))
    lazy = fit.predict(partitioned(new), **options)
    assert isinstance(lazy, dd.Series | dd.DataFrame)
    found, expected = lazy.compute(), fit.predict(new, **options)
    assert pd.Series(found.dtypes).equals(pd.Series(lazy.dtypes))
    pd.testing.assert_frame_equal(pd.DataFrame(found), pd.DataFrame(expected.astype(lazy.dtypes)))


def test_mistakes_are_reported_at_once_and_bad_rows_when_computed():
    fit = formpen.fit("y ~ x + site", DATA)
    with pytest.raises(FormpenError, match="no column 'site'"):
        fit.predict(partitioned(DATA.drop(columns="site")))
    with pytest.raises(FormpenError, match="needs classes"):
        fit.predict(partitioned(DATA), "class")
    lazy = fit.predict(partitioned(DATA.assign(site=DATA["site"].where(DATA.index != 599, "z"))))
    with pytest.raises(DataError, match=r"partition 4.*'z'"):
        lazy.compute()


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x + site",
        "event ~ x + site",
        "event ~ 1",
        "poisson(claims) ~ x + offset(log(exposure))",
        "negbin(claims) ~ x + site",
        "binomial(wins, trials=5) ~ x",
        "grade ~ x + site",
        "ordinal(grade, levels=[A, B, C]) ~ x + site",
    ],
)
def test_performance_is_that_of_memory(formula):
    fit = formpen.fit(formula, DATA, weights="w")
    # So that some partitions hold one class.
    new = DATA.sort_values(["event", "grade"])
    found, expected = fit.performance(partitioned(new)), fit.performance(new)
    assert dict(found) == pytest.approx(dict(expected), rel=1e-8, nan_ok=True)
    assert str(found) == str(expected)
    assert fit.score(partitioned(new)) == pytest.approx(fit.score(new), rel=1e-12)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x + site + offset(exposure) | lasso(λ=cv(folds=fold), grid=5)",
        "event ~ x + site | lasso(λ=cv(folds=fold), grid=3)",
        "negbin(claims) ~ x + site | ridge(λ=cv(folds=fold), grid=2)",
    ],
)
def test_held_out_performance_is_that_of_memory(formula):
    # So that some partitions lack a fold.
    data = DATA.assign(fold=DATA.index // 200)
    found, expected = (formpen.fit(formula, d).performance() for d in (partitioned(data), data))
    assert dict(found) == pytest.approx(dict(expected), rel=1e-5)
    assert (found.rows, found.source) == (expected.rows, expected.source)


@pytest.mark.parametrize("formula", ["y ~ x + site", "y ~ x + (1 | site)", "y ~ s(x)"])
def test_new_folds_do_not_depend_on_the_partitions(formula):
    ways = partitioned(DATA), dd.from_pandas(DATA, 2)
    first, second = (formpen.fit(formula, data).performance() for data in ways)
    assert dict(first) == pytest.approx(dict(second), rel=1e-6)
    assert first["rmse"] == pytest.approx(
        formpen.fit(formula, DATA).performance()["rmse"], rel=0.01
    )


def test_auc_of_many_rows_is_unmoved_by_outliers_and_by_partitions():
    fit, new = formpen.fit("event ~ x", DATA), sample(200_000)
    new.loc[:3, "x"] = [1e12, -1e9, 1e6, 1e3]
    found = [fit.score(data, "auc") for data in (partitioned(new), dd.from_pandas(new, 3))]
    assert found[0] == pytest.approx(roc_auc_score(new["event"], new["x"]), abs=1e-6)
    assert found[0] == pytest.approx(found[1], abs=1e-12)


def test_rows_left_out_of_a_score_are_counted_over_all_partitions():
    fit = formpen.fit("y ~ x", DATA)
    new = partitioned(DATA.assign(y=DATA["y"].where(DATA.index % 100 > 0)))
    with pytest.warns(FormpenWarning, match="leaves out 6 rows of 600: y missing in 6"):
        fit.score(new)
    with pytest.raises(DataError, match="none can be scored"):
        fit.score(partitioned(DATA.assign(y=np.nan)))


def test_what_needs_all_the_rows_is_refused():
    with pytest.raises(FormpenError, match="Cox model needs all the rows"):
        formpen.fit("Surv(exposure, event) ~ x", DATA).score(partitioned(DATA))
    with pytest.raises(FormpenError, match="plot of predictions needs all the rows"):
        formpen.fit("event ~ x", DATA).plot("roc", data=partitioned(DATA))
