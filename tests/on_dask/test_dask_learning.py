"""What is learned from a Dask frame is what is learned from the same rows in memory."""

import itertools
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import formpen
from formpen import DataError, FormpenError, FormpenWarning
from formpen.coding.variables import Factor, Smooth
from formpen.data import distribution
from formpen.data.frame import frame_of
from formpen.fitting.model_frame import model_frame_of
from formpen.fitting.request import Request

dask = pytest.importorskip("dask")
dd = pytest.importorskip("dask.dataframe")

ROWS = 300
CUTS = {"even": [100, 200], "ragged": [0, 1, 1, 8, 8, 9, 40, 41, 250, 299, 300]}


@pytest.fixture(autouse=True)
def in_this_thread(monkeypatch):
    # So that even these few values are sorted into several runs.
    monkeypatch.setattr(distribution, "RUN_LENGTH", 80)
    monkeypatch.setattr(distribution, "SAMPLE_STEP", 4)
    with dask.config.set({"scheduler": "synchronous", "dataframe.convert-string": False}):
        yield


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x = rng.normal(size=ROWS)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 400, ROWS), "D")
    table = pd.DataFrame(
        {
            "y": x + rng.normal(size=ROWS),
            "x": x,
            "tied": np.round(rng.exponential(size=ROWS), 1) * (rng.random(ROWS) < 0.4),
            "hour": rng.uniform(0, 30, ROWS).round(1),
            "flag": (np.arange(ROWS) >= 200).astype(int),
            "digit": np.arange(ROWS) // 100,
            "late": np.where(np.arange(ROWS) < 100, np.nan, rng.normal(50, 3, ROWS)),
            "g": np.sort(rng.choice(list("abcde"), ROWS))[::-1],
            "h": pd.Series(rng.choice(["u", "v", "w"], ROWS)).where(np.arange(ROWS) >= 100),
            "grade": pd.Categorical.from_codes(rng.integers(0, 3, ROWS), ["lo", "mid", "hi"], True),
            "day": days,
            "text_day": pd.Series(days.strftime("%Y-%m-%d")).where(np.arange(ROWS) >= 100),
            "event": (np.arange(ROWS) >= 150).astype(int),
            "visits": rng.poisson(2, ROWS),
            "w": rng.uniform(0.5, 2, ROWS) * (np.arange(ROWS) > 8),
            "n": rng.integers(1, 5, ROWS),
        }
    )
    table["k"] = rng.binomial(table.n, 0.4) * (np.arange(ROWS) >= 100)
    return table.assign(share=table.k / table.n)


def from_pieces(pieces, meta=None):
    meta = pieces[0].iloc[:0] if meta is None else meta
    return dd.from_map(pieces.__getitem__, range(len(pieces)), meta=meta, enforce_metadata=False)


def cut(table, cuts):
    edges = itertools.pairwise([0, *cuts, len(table)])
    return from_pieces([table.iloc[start:stop] for start, stop in edges])


def learned(formula, table, weights=None, counts=None, **settings):
    return model_frame_of(formpen.parse(formula), Request.of(table, weights, counts, **settings))


def arrays(rows):
    return [rows.y, rows.offset, rows.weights, rows.cases, rows.trials]


def assert_alike(formula, table, partitioned, **settings):
    ours, whole = (learned(formula, source, **settings) for source in (partitioned, table))
    facts = ["count", "case_count", "given", "dropped_rows", "left_out", "column_types", "clusters"]
    for fact in [*facts, "has_sampling_weights"]:
        assert getattr(ours, fact) == getattr(whole, fact), fact
    assert list(ours.dropped.items()) == list(whole.dropped.items())
    assert (ours.family.name, ours.family.classes) == (whole.family.name, whole.family.classes)
    for a, b in zip(ours.design_spec.variables, whole.design_spec.variables, strict=True):
        if isinstance(a, Factor):
            assert (a.levels, a.ordered) == (b.levels, b.ordered)
            np.testing.assert_allclose([a.rows, a.weights], [b.rows, b.weights])
            continue
        for trait in ("indicator", "like_codes", "missing_rows", "in_days"):
            assert getattr(a, trait) == getattr(b, trait), trait
        if isinstance(a, Smooth):
            assert (a.extent, a.of_dates) == (b.extent, b.of_dates)
            np.testing.assert_allclose(a.basis.knots, b.basis.knots, rtol=1e-11, atol=1e-14)
    pieces = zip(*ours.shards.each(arrays), strict=True)
    for found, expected in zip(pieces, whole.shards.each(arrays)[0], strict=True):
        if expected is None:
            assert all(piece is None for piece in found)
        else:
            np.testing.assert_array_equal(np.concatenate(found), expected)
    settings.pop("family", None)
    a, b = (formpen.design(formula, source, **settings) for source in (partitioned, table))
    kept = table[whole.shards.whole("a test").kept]
    pd.testing.assert_frame_equal(a.matrix(kept), b.matrix(kept), atol=1e-8)
    return ours


@pytest.mark.parametrize("cuts", CUTS.values(), ids=CUTS)
@pytest.mark.parametrize(
    ("formula", "settings"),
    [
        ("y ~ x + flag + digit + late + g + h + grade + g:x | lasso", {}),
        ("y ~ x + late + h", {"weights": "w", "counts": "n"}),
        ("y ~ day + text_day + month(text_day) + ns(day, 3) | ridge", {}),
        ("y ~ I(h == 'u') + ifelse(x > 0, g, h) + is.na(h) + I(text_day > '2024-06-01')", {}),
        ("y ~ ns(x, 4) + bs(tied, 5) + poly(late, 3) | ridge", {"counts": "n"}),
        ("y ~ s(x) + s(hour, cyclic=[0, 24]) + curve(tied) + te(late, visits)", {}),
        ("y ~ bin(x, 5) + bin(late, 4) + bin(tied, 4) | fused", {"weights": "w", "counts": "n"}),
        ("y ~ cut(x, 4) + cut(hour, 3, right=FALSE) + cut(tied, c(0, 1, 9))", {}),
        ("y ~ x + (1 | g/h) + (x || grade)", {}),
        ("event ~ x | lasso(λ=cv(digit))", {}),
        ("g ~ x | lasso", {}),
        ("grade ~ x + late", {}),
        ("factor(digit) ~ x | ridge", {}),
        ("digit ~ x", {}),
        ("poisson(visits) ~ x + offset(log(n))", {}),
        ("binomial(k, trials=n) ~ g", {"weights": "w"}),
        ("binomial(share) ~ g", {"weights": "n"}),
    ],
)
def test_the_coding_does_not_depend_on_the_partitions(data, cuts, formula, settings):
    assert_alike(formula, data, cut(data, cuts), **settings)


@pytest.mark.parametrize("cuts", CUTS.values(), ids=CUTS)
def test_a_dot_passes_over_the_same_columns_and_bends_the_same(data, cuts):
    table = data[["y", "x", "flag", "digit", "g"]].assign(
        line=np.arange(ROWS),
        restarts=np.arange(ROWS) % 100,
        person_id=np.random.default_rng(0).permutation(ROWS),
        site_id=np.arange(ROWS) * 7 % 100,
        name=[f"n{i * 7}x" for i in range(ROWS)],
    )
    found = assert_alike("y ~ s(.)", table, cut(table, cuts))
    assert list(found.left_out) == ["line", "person_id", "name"]


def test_levels_are_matched_by_label_whatever_each_partition_calls_them(data):
    table = data.assign(g=data.g.astype("category"), late=data.visits.where(data.late.notna()))
    pieces = [table.iloc[start : start + 100] for start in (200, 100, 0)]
    table = pd.concat(pieces)
    pieces = [piece.assign(g=piece.g.cat.remove_unused_categories()) for piece in pieces]
    pieces[0] = pieces[0].astype({"late": int, "digit": float})
    pieces[2] = pieces[2].assign(h=np.nan, text_day=np.nan)
    formula = "y ~ g + dummy(late) + dummy(digit) + h + text_day | lasso"
    assert_alike(formula, table, from_pieces(pieces))
    assert_alike(formula, table, from_pieces(pieces, table.iloc[:0].astype(object)))


def test_a_column_is_labels_if_any_partition_shows_it(data):
    table = data.assign(kids=["0", "1"] * 100 + ["2", "3+"] * 50)
    pieces = [table[:200].astype({"kids": int}), table[200:]]
    assert_alike("y ~ kids", table, from_pieces(pieces, table.iloc[:0].astype(object)))


def test_an_order_of_levels_is_pieced_together_or_asked_for(data):
    def listing(*orders):
        kinds = [pd.CategoricalDtype(order, ordered=True) for order in orders]
        own = [data[data.grade.isin(kind.categories)].astype({"grade": str}) for kind in kinds]
        return from_pieces([p.astype({"grade": k}) for p, k in zip(own, kinds, strict=True)])

    (grade,) = learned("y ~ grade", listing(["mid", "hi"], ["lo", "mid"])).design_spec.variables
    assert (grade.levels, grade.ordered) == (["lo", "mid", "hi"], True)
    with pytest.raises(DataError, match="need an order"):
        learned("y ~ bdiff(grade)", listing(["lo", "mid", "hi"], ["hi", "mid", "lo"]))


def test_a_few_rows_of_each_partition_keep_their_types(data):
    table = data[["day", "grade", "h"]].assign(code=data.digit.astype("category"))
    table = table.assign(day=data.day.where(data.index >= 100)).sort_values("grade", kind="stable")
    pieces = [table[:150], table[150:]]
    pieces[0] = pieces[0].assign(grade=pieces[0].grade.cat.remove_unused_categories())
    pieces[1] = pieces[1].assign(grade=pieces[1].grade.cat.remove_unused_categories())
    head = pieces[0][:5].assign(day=np.nan, h=np.nan, code=lambda d: d.code.cat.set_categories([0]))
    frame, rows = (
        frame_of(from_pieces([head, pieces[0][5:], pieces[1]], table[:0])),
        range(0, ROWS, 2),
    )
    found = frame.on_rows(rows, frame.names, lambda few: {n: few.column(n) for n in few.names})
    expected = table[::2].reset_index(drop=True)
    pd.testing.assert_frame_equal(pd.DataFrame(found)[table.columns], expected)


@pytest.mark.parametrize("cuts", CUTS.values(), ids=CUTS)
@pytest.mark.parametrize("response", ["y", "event", "grade"])
def test_rows_sorted_by_the_response_give_the_fit_in_memory(data, cuts, response):
    table = data.sort_values(response).assign(fold=np.arange(ROWS) % 3)
    # A filter leaves the partitions' lengths unknown, and each then finds its own categories.
    partitioned = cut(table, cuts).query("hour > 2").astype({"h": "category"})
    formula = f"{response} ~ ns(x, 3) + h + bin(tied, 3) + late | ridge(λ=cv(fold))"
    expected = formpen.fit(formula, table.query("hour > 2").astype({"h": "category"}))
    np.testing.assert_allclose(formpen.fit(formula, partitioned).coef, expected.coef, atol=1e-6)


def test_spellings_are_compared_across_partitions(data):
    table = data.assign(site=["north "] * 100 + ["south", "north"] * 100)
    assert_alike("y ~ site", table, cut(table, [100]))
    table = data.assign(site=["North"] * 2 + ["south", "north"] * 149)
    with pytest.raises(DataError, match="'North' in rows 0, 1 of partition 0"):
        learned("y ~ site", cut(table, [2]))
    with pytest.warns(FormpenWarning, match=r"'\?' in row 299 of partition 1"):
        learned("y ~ site", cut(data.assign(site=[*data.g[1:], "?"]), [100]))


def test_a_frequency_table_has_no_row_twice_in_any_two_partitions():
    table = pd.DataFrame({"y": list("abab"), "g": list("uuvv"), "n": [1, 1, 5, 2]})
    assert assert_alike("y ~ g", table, cut(table, [2]), weights="n").is_frequency_table()
    table = pd.concat([table, table[:1]], ignore_index=True)
    assert not assert_alike("y ~ g", table, cut(table, [2]), weights="n").is_frequency_table()


@pytest.mark.parametrize(
    ("formula", "change"),
    [
        ("y ~ x + late", {"x": lambda d: d.x.where(d.late.isna())}),
        ("flag ~ x + late", {"x": lambda d: d.x.where(d.flag == 0)}),
        ("poisson(visits) ~ x", {"visits": 0}),
        ("visits ~ x + offset(log(n))", {}),
        ("binomial(digit) ~ x", {}),
        ("y ~ poly(digit, 3)", {}),
        ("y ~ ns(x, knots=[9])", {}),
        ("y ~ log(xx)", {}),
    ],
)
def test_a_fault_of_the_whole_data_is_reported_as_in_memory(data, formula, change):
    table = data.assign(**change)
    with pytest.raises(FormpenError) as expected:
        learned(formula, table)
    with pytest.raises(type(expected.value)) as found:
        learned(formula, cut(table, CUTS["ragged"]))
    assert str(found.value) == str(expected.value)


@pytest.mark.parametrize("formula", ["y ~ log(bad)", "gamma(bad) ~ x", "y ~ x + offset(log(bad))"])
def test_a_fault_in_one_row_names_its_partition(data, formula):
    table = data.assign(bad=np.where(data.index == 150, -1.0, 1.0))
    with pytest.raises(DataError, match=r"in partition 1: .* row 150"):
        learned(formula, cut(table, CUTS["even"]))


def test_a_file_that_cannot_be_read_is_named(data, tmp_path):
    for number in range(5):
        data[["y", "visits"]].to_csv(tmp_path / f"{number}.csv", index=False)
    with (tmp_path / "3.csv").open("a") as file:
        file.write("1.0,many\n")
    with pytest.raises(DataError, match=r"partition 3 cannot be read: Mismatched dtypes"):
        learned("y ~ visits", dd.read_csv(tmp_path / "*.csv"))


def test_only_the_formulas_columns_are_read_and_once_unless_there_are_knots(data):
    calls = []

    def read(start, columns=None):
        calls.append(columns)
        return data[start : start + 100][columns]

    partitioned = dd.from_map(read, [0, 100, 200], meta=data[:0])
    for formula, readings in [("", 1), ("+ s(hour) + ns(x, 3) + bin(hour, 3)", 2)]:
        calls.clear()
        learned(f"event ~ x + hour + grade {formula}", partitioned)
        assert list(map(sorted, calls)) == [["event", "grade", "hour", "x"]] * 3 * readings


@pytest.mark.parametrize("later", [{"g": "new"}, {"g": None}, {"x": np.nan}])
def test_rows_that_change_between_readings_are_refused(data, later):
    versions = iter([data, data.assign(**later)])
    table = data.astype({"g": "category"})[:0]
    changing = dd.from_map(lambda _: next(versions), [0], meta=table, enforce_metadata=False)
    with pytest.raises(DataError, match="in partition 0: the rows are not the same"):
        formpen.design("y ~ x + dummy(g, missing=level)", changing)


def test_digits_in_one_partition_do_not_pass_for_the_dates_of_another(data):
    texts = [data.assign(day=data.day.dt.strftime(form)) for form in ("%Y-%m-%d", "%Y%m%d")]
    with pytest.raises(DataError, match="day holds dates in some partitions, and text in others"):
        learned("y ~ day", from_pieces(texts))


def test_a_marker_of_gaps_may_fill_a_partition_of_dates(data):
    table = data.assign(text_day=data.text_day.fillna("NA"))
    assert_alike("y ~ text_day", table, cut(table, CUTS["even"]))


def test_too_many_levels_are_refused_on_the_workers(data, monkeypatch):
    monkeypatch.setattr("formpen.limits.COLUMNS", 250)
    with pytest.raises(DataError, match="x has more levels than the limit of 250"):
        learned("y ~ g + dummy(x)", cut(data, CUTS["even"]))


def test_a_design_codes_only_rows_in_memory(data):
    with pytest.raises(FormpenError, match=r"pass data\.compute\(\)"):
        formpen.design("y ~ x", data).matrix(cut(data, [100]))


def test_weights_must_be_a_column(data):
    partitioned = cut(data, CUTS["even"])
    assert learned("y ~ x", partitioned, partitioned.w).request.weights == "w"
    for weights in (partitioned.w * 2, data.w.to_numpy()):
        with pytest.raises(DataError, match="weights must be one of its columns"):
            learned("y ~ x", partitioned, weights)


def test_cox_is_refused_before_any_row_is_read(data):
    unreadable = dd.from_map(lambda _: pytest.fail("it was read"), [0], meta=data[:0])
    with pytest.raises(FormpenError, match=r"Cox model .* cannot run on a Dask frame"):
        formpen.fit("Surv(hour, event) ~ .", unreadable)


def test_a_fit_in_memory_does_not_import_dask():
    code = "import formpen, sys; formpen.fit('y ~ ns(x, 2)', {'y': [1, 3, 2, 5, 4], 'x': range(5)})"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'dask' not in sys.modules"], check=True)
