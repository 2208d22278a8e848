"""The columns that `.` leaves out, since they say which row it is and nothing about it."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from formpen.coding.guards import FEW_ROWS, is_quantity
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


def row_labels(frame: Frame, names: Sequence[str]) -> dict[str, str]:
    """Those of the columns that are identifiers, row counters or free text, and which of these."""
    if len(frame) < 3:
        return {}
    positions = {name: frame.position(name) for name in names}
    plain = [name for name in names if frame.plain_numbers[positions[name]]]
    # Two rows rule out nearly every column of numbers, however many there are.
    rising = set()
    if plain:
        first, second = frame.take([0, 1]).numbers([positions[name] for name in plain]).T
        rising = {plain[i] for i in np.flatnonzero(second == first + 1)}
    sample = frame
    if len(frame) > _SAMPLE_ROWS and len(plain) < len(names):
        sample = frame.take(np.random.default_rng(0).choice(len(frame), _SAMPLE_ROWS, False))
    found = {}
    for name in names:
        is_plain = frame.plain_numbers[positions[name]]
        if is_plain and name not in rising and not _IDENTIFIER.fullmatch(name):
            continue
        cells = sample.column(name)
        if cells.dtype.kind in "fiu" or pd.api.types.infer_dtype(cells) in ("integer", "decimal"):
            kind = _kind_of_numbers(name, frame.column(name))
        else:
            kind = _kind_of_labels(name, frame, cells.dropna())
        if kind:
            found[name] = kind
    return found


def _kind_of_numbers(name: str, column: pd.Series) -> str | None:
    is_named = _IDENTIFIER.fullmatch(name)
    if len(column) >= FEW_ROWS and _rises_by_one(column.iloc[:FEW_ROWS]) and _rises_by_one(column):
        earliest, latest = _CALENDAR_YEARS
        are_years = earliest <= column.iloc[0] and column.iloc[-1] <= latest
        if is_named or not (are_years or _TIME.fullmatch(name)):
            return "a row counter"
    if not is_named or column.nunique() <= max(2, _DISTINCT_NUMBERS * column.count()):
        return None
    values = column.dropna().to_numpy(dtype=float)
    return "an identifier" if (values == np.floor(values)).all() else None


def _rises_by_one(column: pd.Series) -> bool:
    values = column.to_numpy(dtype=float, na_value=np.nan)
    return bool(values[0].is_integer() and (values[1:] == values[:-1] + 1).all())


def _kind_of_labels(name: str, frame: Frame, cells: pd.Series) -> str | None:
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
    column = frame.column(name)
    distinct, count = column.nunique(), column.count()
    if distinct < (3 if is_named else FEW_ROWS):
        return None
    if np.mean([len(text.split()) for text in texts]) >= _SENTENCE_WORDS:
        return "free text" if distinct > _DISTINCT_SENTENCES * count else None
    if distinct <= _DISTINCT_LABELS * count:
        return None
    are_dates = not is_categorical and all(map(OTHER_DATE.fullmatch, texts))
    return "dates not written as 2024-01-31" if are_dates else "an identifier"
