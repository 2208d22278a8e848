"""The folds of a Dask frame: those of the same rows in memory, or as good and as repeatable."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import formpen
from checks.on_dask import partitioned
from formpen import limits
from formpen.errors import DataError
from formpen.fitting.model_frame import model_frame_of
from formpen.fitting.request import Request
from formpen.fitting.selection import dealing, shuffling
from formpen.fitting.selection.splitting import split_rows
from formpen.formula.formula import read

CUTS = [0, 1, 130, 130, 411]


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(scope="module")
def data():
    """Sorted by class, so that most partitions have only one."""
    random, rows = np.random.default_rng(0), 600
    x = random.normal(size=rows)
    columns = {
        "x": x,
        "y": np.where(random.random(rows) < 0.03, np.nan, x + random.normal(size=rows)),
        "kind": np.sort(random.choice(list("abc"), rows, p=[0.75, 0.2, 0.05])),
        "id": random.integers(47, size=rows),
        "n": random.integers(1, 6, rows),
        "stamp": np.exp(random.normal(size=rows) * 20),
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(9, size=rows), "D"),
        "late": np.arange(rows) > 450,
    }
    frame = pd.DataFrame(columns)
    return frame.assign(event=frame.kind == "c", site=frame.id.map("site {}".format))


def cases_by_part(formula, data, counts=None):
    """For each repeat, (rows of the data, parts)."""
    model_frame = model_frame_of(read(formula), Request.of(data, None, counts))
    splits, tables = split_rows(model_frame), []
    for partition in splits.partitions:
        pieces = model_frame.shards.each(_table, partition)
        tables.append(np.vstack(pieces))
        assert np.diff(partition.edges).tolist() == (tables[-1] > 0).sum(axis=0).tolist()
    return np.array(tables), splits


def _table(rows, partition):
    found = partition.arrange(rows)
    assert (found.held_out, found.forward) == (partition.held_out, partition.forward)
    parts = np.arange(len(found.edges) - 1)
    table = np.zeros((len(rows.frame), len(parts)))
    cases = 1 if found.cases is None else found.cases
    table[found.within(rows.positions), parts.repeat(np.diff(found.edges))] = cases
    return table


@pytest.mark.parametrize("counts", [None, "n"])
@pytest.mark.parametrize(
    ("response", "rule"),
    [
        ("y", "cv(folds=id)"),
        ("y", "cv(folds=site)"),
        ("y", "cv(by=site, repeats=2)"),
        ("event", "cv(by=id)"),
        ("y", "holdout(0.3, by=id)"),
        ("y", "holdout(late)"),
        ("y", "cv(time=stamp, folds=7)"),
        ("y", "cv(time=day)"),
        ("y", "holdout(0.2, time=stamp)"),
    ],
)
def test_folds_from_a_column_are_those_in_memory(data, response, rule, counts):
    formula = f"{response} ~ x | lasso(λ={rule})"
    expected, splits = cases_by_part(formula, data, counts)
    found, own = cases_by_part(formula, partitioned(data, CUTS), counts)
    np.testing.assert_array_equal(found, expected)
    assert (own.method, own.notes) == (splits.method, splits.notes)


def test_periods_are_cut_at_exact_quantiles():
    times = np.random.default_rng(1).permutation(np.exp(np.linspace(-200, 200, 4000)))
    data = pd.DataFrame({"t": times, "x": np.arange(4000.0), "y": np.arange(4000.0) % 7})
    (table,), _ = cases_by_part("y ~ x | lasso(λ=cv(time=t, folds=4))", partitioned(data, CUTS))
    later = 3999 - times.argsort().argsort()
    assert table.argmax(axis=1).tolist() == np.minimum(later // 500, 4).tolist()


@pytest.mark.parametrize("counts", [None, "n"])
@pytest.mark.parametrize("response", ["y", "event", "kind"])
def test_random_folds_are_even_in_each_class_however_partitioned(data, response, counts):
    formula = f"{response} ~ x | lasso(λ=cv(folds=7, repeats=2))"
    found, _ = cases_by_part(formula, partitioned(data, CUTS), counts)
    np.testing.assert_array_equal(found, cases_by_part(formula, partitioned(data, []), counts)[0])
    assert (found[0] != found[1]).any()
    cases = data[response].notna() * (data.n if counts else 1)
    assert found[0].sum(axis=1).tolist() == cases.tolist()
    classes = data.y * 0 if response == "y" else data[response]
    assert np.ptp(pd.DataFrame(found[0]).groupby(classes).sum(), axis=1).max() <= 1
    assert np.ptp(found[0].sum(axis=0)) <= 1


def test_a_holdout_takes_its_share_of_each_class(data):
    (table,), _ = cases_by_part("kind ~ x | lasso(λ=holdout(0.3))", partitioned(data, CUTS))
    assert table.sum(axis=0).tolist() == [180, 420]
    held = pd.Series(table[:, 0]).groupby(data.kind).sum()
    assert (held - 0.3 * data.kind.value_counts()).abs().max() <= 1


def test_a_share_of_a_trillion_rows_does_not_overflow():
    count = 10**12 + 1
    assert (dealing._turns(np.arange(count - 1000, count), count, 0.3) == 0).sum() == 300


@pytest.mark.parametrize("count", [2, 5, 12, 100])
def test_a_row_is_as_likely_in_any_place_and_beside_any_other(count):
    ranks, seeds = np.arange(count), map(np.random.default_rng, range(1500))
    places = np.array([shuffling._permuted(ranks, count, seed) for seed in seeds])
    assert (np.sort(places) == ranks).all()
    assert stats.chisquare(np.bincount(places[:, 0], minlength=count)).pvalue > 0.001
    if count > 2:
        apart = np.bincount((places[:, 1] - places[:, 0]) % count, minlength=count)[1:]
        assert stats.chisquare(apart).pvalue > 0.001


def test_large_counts_are_scattered_as_a_multinomial(data):
    many, formula = data.assign(n=100_000), "event ~ x | lasso(λ=cv(folds=4))"
    (table,), _ = cases_by_part(formula, partitioned(many, CUTS), "n")
    np.testing.assert_array_equal(table, cases_by_part(formula, partitioned(many, [7]), "n")[0][0])
    assert (table.sum(axis=1) == 100_000).all()
    np.testing.assert_allclose(table.std(axis=0), (100_000 * 0.25 * 0.75) ** 0.5, rtol=0.1)
    np.testing.assert_allclose(table.mean(axis=0), 25_000, rtol=0.001)


def test_clusters_too_many_to_list_stay_together(data, monkeypatch):
    monkeypatch.setattr(limits, "LISTED_CLUSTERS", 20)
    formula = "x ~ n | lasso(λ=cv(by=id, folds=3))"
    (table,), _ = cases_by_part(formula, partitioned(data, CUTS))
    np.testing.assert_array_equal(table, cases_by_part(formula, partitioned(data, [300]))[0][0])
    assert table.shape[1] == 3
    assert (pd.Series(table.argmax(axis=1)).groupby(data.id).nunique() == 1).all()
    with pytest.raises(DataError, match="id has more than 20 values"):
        formpen.fit("x ~ n", partitioned(data, CUTS), cluster="id")


def test_a_cluster_is_one_whatever_its_type_or_spaces(data):
    early, late = data.iloc[:300], data.iloc[300:]
    pieces = [early, late.assign(id=late.id.astype(float), site=late.site + " ")]
    mixed = dd.from_map(pd.DataFrame, pieces, meta=early.iloc[:0], enforce_metadata=False)
    for column in ("id", "site"):
        formula = f"y ~ x | lasso(λ=cv(by={column}))"
        assert (cases_by_part(formula, mixed)[0] == cases_by_part(formula, data)[0]).all()


def test_a_row_alone_in_its_class_is_never_held_out(data):
    lone = data.assign(kind=data.kind.mask(data.index == 200, "d"))
    (table,), splits = cases_by_part("kind ~ x | lasso", partitioned(lone, CUTS))
    assert splits.partitions[0].held_out == 10
    assert np.flatnonzero(table[:, 10]).tolist() == [200]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + site | free(site) + lasso(λ=cv(by=id))", "site has no penalty"),
        ("event ~ x | lasso(λ=cv(folds=kind))", "too few events to validate: holding out the"),
        ("y ~ x | lasso(λ=holdout(n))", "n must be true in the validation rows"),
        ("y ~ x | lasso(λ=cv(time=site))", "site holds labels"),
    ],
)
def test_bad_splits_are_refused_as_in_memory(data, formula, message):
    for given in (data, partitioned(data, CUTS)):
        with pytest.raises(DataError, match=message):
            formpen.fit(formula, given)


def test_times_in_categories_that_differ_by_partition_are_refused(data):
    pieces = [
        rows.assign(when=pd.Categorical(rows.kind, ordered=True))
        for rows in (data.iloc[:500], data.iloc[500:])
    ]
    mixed = dd.from_map(pd.DataFrame, pieces, meta=pieces[0].iloc[:0], enforce_metadata=False)
    with pytest.raises(DataError, match="order the categories of when differently"):
        formpen.fit("y ~ x | lasso(λ=cv(time=when))", mixed)


@pytest.mark.parametrize("rule", ["cv(folds=3, repeats=2)", "cv(folds=3, by=id)", "holdout(0.3)"])
@pytest.mark.parametrize("on_dask", [False, True])
def test_rows_keep_their_random_folds_through_updates(data, rule, on_dask):
    def folds(fit):
        shards = fit._tuning.setup.model_frame.shards
        return np.array([np.vstack(shards.each(_table, p)) for p in fit._tuning.splits.partitions])

    data = data.assign(z=data.n.where((data.id > 5) & (data.n > 1)))
    given = partitioned(data, CUTS) if on_dask else data
    first = formpen.fit(f"x ~ y | lasso(λ={rule})", given, missing="drop")
    same = first.update(". ~ . + n")
    others = same.update(". ~ . - y + z")
    again = others.update(". ~ . - z + y")
    np.testing.assert_array_equal(folds(same), folds(first))
    np.testing.assert_array_equal(folds(again), folds(first))
    shared = data.y.notna() & data.z.notna()
    np.testing.assert_array_equal(folds(others)[:, shared], folds(first)[:, shared])
    assert folds(others)[0].sum(axis=1).tolist() == data.z.notna().tolist()
    if "by=" in rule:
        by_cluster = pd.DataFrame(folds(others)[0]).groupby(data.id).sum()
        assert (by_cluster > 0).sum(axis=1).max() == 1
