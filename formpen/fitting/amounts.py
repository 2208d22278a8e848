"""Weights and counts that are given as numbers, but are a column of the data."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from formpen.data.amounts import read_amounts
from formpen.data.frame import Frame
from formpen.errors import DataError
from formpen.fitting.request import Request

# Columns are searched in slabs of about 32 MB, so that large data is never copied whole.
_SLAB_CELLS = 1 << 22


def weighted_request(data: Any, weights: Any, counts: Any, **settings: Any) -> Request:
    """`counts=data.Freq` is taken as `counts="Freq"`, so that `.` leaves that column out."""
    frame = Frame(data)
    return Request(
        frame,
        weights=_named_if_column(frame, weights, "weights"),
        counts=_named_if_column(frame, counts, "counts"),
        **settings,
    )


def _named_if_column(frame: Frame, given: Any, role: str) -> str | np.ndarray | None:
    """The name of the column that holds just these weights or counts; or else a copy of them."""
    if given is None or isinstance(given, str):
        return given
    values = read_amounts(frame, given, role)
    assert values is not None
    name = str(getattr(given, "name", None))
    if name in frame.names and _holds(frame, name, values):
        return name
    # Equal weights say nothing of where they came from.
    if not len(values) or (values == values[0]).all():
        return values
    return next((n for n in _candidates(frame, values) if _holds(frame, n, values)), values)


def _candidates(frame: Frame, values: np.ndarray) -> Iterator[str]:
    """The columns, less the plain numbers that one row rules out."""
    row = int(np.nan_to_num(values).argmax())
    plain = np.flatnonzero(frame.plain_numbers).tolist()
    for slab in itertools.batched(plain, max(_SLAB_CELLS // len(values), 1), strict=False):
        matches = frame.numbers(list(slab))[:, row] == values[row]
        yield from (frame.names[at] for at in itertools.compress(slab, matches))
    yield from itertools.compress(frame.names, np.logical_not(frame.plain_numbers))


def _holds(frame: Frame, name: str, values: np.ndarray) -> bool:
    # Two columns of one name cannot be named.
    with contextlib.suppress(DataError):
        column = frame.column(name)
        if pd.api.types.is_numeric_dtype(column):
            numbers = column.to_numpy(dtype=float, na_value=np.nan)
            return np.array_equal(numbers, values, equal_nan=True)
    return False
