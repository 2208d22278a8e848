"""The columns that `.` leaves out, since they say which row it is and nothing about it."""

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from formpen.coding.guards import FEW_ROWS, is_quantity
from formpen.data.column_summary import ColumnSummary
from formpen.data.conversion import is_enum
from formpen.data.dates import OTHER_DATE, may_be_times
from formpen.data.frame import Frame

_IDENTIFIER = re.compile(
    r"(?i:(.*[_. ])?id|id[_. ].*|row[_. ]?(names?|id|num|number|no)?|index|unnamed: \d+)"
    r"|.*[a-z]I[Dd]"
)
# In a series, these rise by one in each row and are meant as a trend.
_TIME = re.compile(
    r"(?i:(.*[_. ])?(time|year|yr|quarter|month|week|day|hour|period|trend|age)s?|t)"
)
_CALENDAR_YEARS = 1500, 2200
# Identifiers are nearly all distinct. Numbers must be more so, as measurements often are too.
_DISTINCT_LABELS, _DISTINCT_NUMBERS = 0.8, 0.9
# Comments repeat more than names do, but few labels of categories are as long as a sentence.
_DISTINCT_SENTENCES, _SENTENCE_WORDS = 0.5, 6
# Most columns of labels repeat themselves within this many rows, and need no more reading.
_SAMPLE_ROWS = 2000


class _Doubt(NamedTuple):
    """What a sample says of a column that all its rows must then settle."""

    holds_numbers: bool
    has_sentences: bool = False
    has_dates: bool = False


def row_labels(frame: Frame, names: Sequence[str]) -> dict[str, str]:
    """Those of the columns that are identifiers, row counters or free text, and which of these."""
    plain = [name for name in names if frame.plain_numbers[frame.position(name)]]
    if not names or (count := len(frame)) < 3:
        return {}
    doubts = {name: _Doubt(True) for name in plain if _IDENTIFIER.fullmatch(name)}
    # Two rows rule out nearly every column of numbers, however many there are.
    if plain:
        doubts |= frame.on_rows([0, 1], plain, functools.partial(_rising, plain))
    if len(plain) < len(names):
        others = [name for name in names if not frame.plain_numbers[frame.position(name)]]
        rows = np.random.default_rng(0).choice(count, min(count, _SAMPLE_ROWS), False)
        doubts |= frame.on_rows(np.sort(rows), others, functools.partial(_doubts, others))
    summaries = frame.pieces(doubts).total(_summaries, doubts) if doubts else {}
    kinds = ((name, _kind(name, doubts[name], summaries[name])) for name in names if name in doubts)
    return {name: kind for name, kind in kinds if kind}


def _rising(names: list[str], two_rows: Frame) -> dict[str, _Doubt]:
    first, second = two_rows.numbers([two_rows.position(name) for name in names]).T
    return {names[i]: _Doubt(True) for i in np.flatnonzero(second == first + 1)}


def _doubts(names: list[str], sample: Frame) -> dict[str, _Doubt]:
    doubts = {}
    for name in names:
        cells = sample.column(name)
        if cells.dtype.kind in "fiu" or pd.api.types.infer_dtype(cells) in ("integer", "decimal"):
            doubts[name] = _Doubt(True)
        elif doubt := _doubt_of_labels(name, cells.dropna()):
            doubts[name] = doubt
    return doubts


def _doubt_of_labels(name: str, cells: pd.Series) -> _Doubt | None:
    """`cells` are a sample of the column, with no gaps."""
    if is_categorical := isinstance(cells.dtype, pd.CategoricalDtype):
        if cells.cat.ordered or is_enum(cells):
            return None
    elif pd.api.types.infer_dtype(cells) != "string" or may_be_times(cells):
        return None
    if cells.nunique() <= _DISTINCT_SENTENCES * len(cells):
        return None
    texts, is_named = list(map(str, cells)), _IDENTIFIER.fullmatch(name)
    # Numbers that were read as text are an error, which says how to mend them.
    if not (is_named or is_categorical) and 2 * sum(map(is_quantity, texts)) > len(texts):
        return None
    has_sentences = np.mean([len(text.split()) for text in texts]) >= _SENTENCE_WORDS
    has_dates = not is_categorical and all(map(OTHER_DATE.fullmatch, texts))
    return _Doubt(False, bool(has_sentences), has_dates)


def _summaries(frame: Frame, doubts: dict[str, _Doubt]) -> dict[str, ColumnSummary]:
    return {
        name: ColumnSummary.of(
            frame.column(name),
            doubt.holds_numbers,
            counts_distinct=not doubt.holds_numbers or bool(_IDENTIFIER.fullmatch(name)),
        )
        for name, doubt in doubts.items()
    }


def _kind(name: str, doubt: _Doubt, column: ColumnSummary) -> str | None:
    is_named, distinct, count = _IDENTIFIER.fullmatch(name), column.distinct, column.count
    if doubt.holds_numbers:
        if column.rows >= FEW_ROWS and column.run:
            are_years = _CALENDAR_YEARS[0] <= column.run[0] and column.run[1] <= _CALENDAR_YEARS[1]
            if is_named or not (are_years or _TIME.fullmatch(name)):
                return "a row counter"
        are_distinct = is_named and distinct > max(2, _DISTINCT_NUMBERS * count)
        return "an identifier" if are_distinct and column.are_whole else None
    if distinct < (3 if is_named else FEW_ROWS):
        return None
    if doubt.has_sentences:
        return "free text" if distinct > _DISTINCT_SENTENCES * count else None
    if distinct <= _DISTINCT_LABELS * count:
        return None
    return "dates not written as 2024-01-31" if doubt.has_dates else "an identifier"
