"""Runs a fit's SQL in DuckDB and SQLite, in memory, and compares it with `predict`."""

import contextlib
import sqlite3
import warnings
from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd

import formpen
from formpen.data.frame import Frame
from formpen.model.prediction import read_rows

DIALECTS = ("duckdb", "sqlite")
TOLERANCE = 1e-9


def run(dialect: str, expressions: list[str], data: pd.DataFrame) -> pd.DataFrame:
    """A column for each expression."""
    query = f"SELECT {', '.join(expressions)} FROM new_rows ORDER BY row_place"
    rows = data.assign(row_place=range(len(data)))
    if dialect == "duckdb":
        with duckdb.connect(":memory:", config={"threads": 1}) as database:
            database.execute("SET enable_progress_bar = false")
            database.register("new_rows", rows)
            return pd.DataFrame(database.execute(query).fetchall())
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        rows.to_sql("new_rows", database, index=False)
        return pd.DataFrame(database.execute(query).fetchall())


def check_sql(
    fit: formpen.Fit, data: pd.DataFrame, type: str = "response", dialects: tuple = DIALECTS
) -> None:
    """The error is relative to each value, or to their median size where that is larger."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", formpen.FormpenWarning)
        expected = fit.predict(data, type, unseen="nan")
        rounding = _rounding(fit, data)
    labels = [None] if expected.ndim == 1 else list(expected.columns)
    expected = pd.DataFrame(expected)
    is_known = expected.notna().to_numpy()
    assert is_known.any(), "no row has a prediction"
    for dialect in dialects:
        found = run(dialect, [fit.sql(dialect, type, label) for label in labels], data)
        assert (found.notna().to_numpy() == is_known).all(), f"other rows are NULL in {dialect}"
        ours, theirs = found.to_numpy()[is_known], expected.to_numpy()[is_known]
        if type == "class":
            assert (ours == theirs).all(), f"other classes in {dialect}"
            continue
        ours, theirs = ours.astype(float), theirs.astype(float)
        is_probability = type == "response" and bool(fit._model.family.classes)
        size = np.maximum(np.abs(theirs), 1.0 if is_probability else np.median(np.abs(theirs)))
        differs = ours != theirs
        lost = np.broadcast_to(rounding[:, None], is_known.shape)[is_known]
        if type == "response" and fit._model.family.link_name != "identity":
            lost = lost * size
        gaps = np.abs(ours[differs] - theirs[differs]) - lost[differs]
        gap = (gaps / size[differs]).max(initial=0)
        assert gap <= TOLERANCE, f"the SQL is off by {gap:.1e} in {dialect}"


def _rounding(fit: formpen.Fit, data: pd.DataFrame) -> np.ndarray:
    """By row, a last digit of each side's sum. Where terms of 1e7 cancel, that is above 1e-9."""
    new = read_rows(fit._model, Frame(data), "nan")[0]
    sizes = replace(new, rows=replace(new.rows, dense=np.abs(new.rows.dense)))
    return 2 * np.finfo(float).eps * np.abs(sizes.times(np.abs(fit._model.raw))).sum(axis=0)


def disturbed(data: pd.DataFrame, seed: int, rows: int = 200) -> pd.DataFrame:
    """Rows that pair the columns' values anew, with some gaps and some labels never seen."""
    random, columns = np.random.default_rng([seed, 3]), {}
    share = 0.3 / max(data.shape[1], 6)
    for name, column in data.items():
        drawn = column.iloc[random.integers(len(data), size=rows)].reset_index(drop=True)
        if isinstance(drawn.dtype, pd.StringDtype):
            drawn = drawn.mask(random.random(rows) < share, "never seen")
        columns[name] = drawn.mask(random.random(rows) < share)
    return pd.concat([data.head(rows), pd.DataFrame(columns)], ignore_index=True)
