"""Dates, times and durations, in whichever type a frame holds them."""

import datetime
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from formpen.data.spellings import MISSING_MARKERS

_CLOCK = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?"
_ISO_DATE = re.compile(rf"\s*{_CLOCK}(?: ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?))?\s*")
OTHER_DATE = re.compile(r"\d{1,4}([-/. ])(\d\d?|[A-Za-z]{3,9})\1\d{1,4}( .*)?")
_EPOCH, _DAY = np.datetime64("1970-01-01", "us"), np.timedelta64(1, "D")
# Text is read as dates only if this many of its first cells could be.
_FIRST_CELLS = 20


@dataclass(frozen=True)
class Times:
    """Durations; or what the clock showed, with the instants in UTC where a zone is known."""

    clock: pd.DatetimeIndex | pd.TimedeltaIndex
    instants: pd.DatetimeIndex | None = None

    @property
    def are_durations(self) -> bool:
        return isinstance(self.clock, pd.TimedeltaIndex)

    def days(self) -> np.ndarray:
        """Their length; or those since the start of 1970, in UTC where a zone is known."""
        if self.are_durations:
            return np.asarray(self.clock.to_numpy() / _DAY)
        moments = self.clock if self.instants is None else self.instants.tz_convert(None)
        return np.asarray((moments.as_unit("us").to_numpy() - _EPOCH) / _DAY)


def read_times(column: pd.Series) -> Times | None:
    """None unless every cell is missing or a date, or every cell is missing or a duration."""
    dtype = column.dtype
    if isinstance(dtype, pd.PeriodDtype):
        return Times(pd.PeriodIndex(column).to_timestamp())
    if dtype.kind in "mM":
        if isinstance(dtype, pd.ArrowDtype):
            column = column.array.__arrow_array__().to_pandas(date_as_object=False)
        return _typed(pd.Index(column))
    if isinstance(dtype, pd.CategoricalDtype):
        return None
    if dtype.kind not in "OU" or not may_be_times(_first_cells(column)):
        return None
    try:
        codes, cells = pd.factorize(column)
    except TypeError, NotImplementedError:
        return None
    found = _from_cells(pd.Series(np.asarray(cells, object), dtype=object))
    if found is None:
        return None
    clock, instants = (
        None if values is None else values.take(codes, fill_value=pd.NaT)
        for values in (found.clock, found.instants)
    )
    return Times(clock, instants)


def may_be_times(cells: pd.Series | np.ndarray) -> bool:
    return all(is_time(cell) or is_gap(cell) for cell in cells[pd.notna(cells)])


def are_gaps(column: pd.Series) -> bool:
    """Whether every cell is null, or a text that marks a gap among dates."""
    return all(map(is_gap, _first_cells(column))) and all(map(is_gap, column.dropna()))


def mostly_dates(column: pd.Series) -> bool:
    """Tells dates with a slip among them from labels."""
    if column.dtype.kind not in "OU" or isinstance(column.dtype, pd.CategoricalDtype):
        return False
    first = _first_cells(column)
    return 2 * sum(map(is_time, first)) > len(first)


def first_stray(column: pd.Series) -> int | None:
    """The position of the first cell that keeps a column from being read as dates, if any."""
    texts = column.astype(object).map(str, na_action="ignore").astype("str")
    unread = _clocks(texts).isna() | ~texts.str.fullmatch(_ISO_DATE.pattern).to_numpy(bool)
    gaps = texts.isna() | texts.str.strip().isin(["", *MISSING_MARKERS])
    return None if gaps.all() else int((unread & ~gaps.to_numpy()).argmax())


def is_time(cell: object) -> bool:
    if isinstance(cell, str):
        return _ISO_DATE.fullmatch(cell) is not None
    return isinstance(cell, datetime.date | datetime.timedelta | np.datetime64 | np.timedelta64)


def _first_cells(column: pd.Series) -> np.ndarray:
    """Without the nulls. Every column of labels is probed, and a Series would be slow to slice."""
    cells = np.asarray(column.array[:_FIRST_CELLS], object)
    return np.asarray(cells[pd.notna(cells)])


def is_gap(cell: object) -> bool:
    return isinstance(cell, str) and (cell.strip() in MISSING_MARKERS or not cell.strip())


def _typed(values: pd.Index) -> Times:
    if isinstance(values, pd.TimedeltaIndex) or values.tz is None:
        return Times(values)
    return Times(values.tz_localize(None), values.tz_convert("UTC"))


def _from_cells(cells: pd.Series) -> Times | None:
    """From distinct objects or texts, none of them null."""
    kind = pd.api.types.infer_dtype(cells)
    if kind in ("timedelta", "timedelta64"):
        return Times(pd.TimedeltaIndex(cells))
    if kind == "datetime" and len({cell.tzinfo for cell in cells}) == 1:
        return _typed(pd.DatetimeIndex(cells))
    texts = (cells if kind == "string" else cells.map(str)).astype("str").str.strip()
    gaps = texts.isin(["", *MISSING_MARKERS]).to_numpy()
    if gaps.all() or not texts[~gaps].str.fullmatch(_ISO_DATE.pattern).all():
        return None
    texts = texts.mask(gaps)
    clock = _clocks(texts)
    if (clock.isna() & ~gaps).any():
        return None
    offsets = texts.str.replace(f"^{_CLOCK} ?", "", regex=True).dropna()
    if (offsets == "").all():
        return Times(clock)
    texts = texts.str.replace(" ?UTC", "Z", regex=True)
    instants = pd.DatetimeIndex(pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce"))
    if (instants.isna() & ~gaps).any():
        return None
    return Times(clock, instants)


def _clocks(texts: pd.Series) -> pd.DatetimeIndex:
    bare = texts.str.replace(rf"^\s*({_CLOCK}).*", r"\1", regex=True)
    return pd.DatetimeIndex(pd.to_datetime(bare, format="ISO8601", errors="coerce"))
