"""Weights and counts, as a number for each row."""

from typing import Any

import numpy as np
import pandas as pd

from formpen.data.columns import read_numbers
from formpen.data.frame import Frame
from formpen.errors import DataError
from formpen.syntax import tree
from formpen.text.phrases import counted

# Sums of weighted squares must stay well within the range of a float.
_LARGEST = 1e100


def read_amounts(frame: Frame, given: Any, role: str) -> np.ndarray | None:
    """Weights or counts, from a column's name or an array."""
    if given is None:
        return None
    if isinstance(given, str):
        values = read_numbers(frame, tree.Name(given))
    else:
        if isinstance(given, pd.Series) and not given.index.equals(frame.index):
            given = _aligned(given, frame, role)
        try:
            values = pd.Series(given).to_numpy(dtype=float, na_value=np.nan, copy=True)
        except TypeError, ValueError:
            raise DataError(f"{role} must be a column's name or one number for each row.") from None
        if len(values) != len(frame):
            raise DataError(f"{role} has {len(values):,} values for {counted(len(frame), 'row')}.")
    faults = {"negative": values < 0, "infinite or beyond 1e100": values > _LARGEST}
    if role == "counts":
        faults["not whole numbers"] = values > np.floor(values)
    for fault, rows in faults.items():
        if rows.any():
            raise DataError(f"{role} are {fault} in {frame.name_rows(np.flatnonzero(rows))}.")
    return values


def _aligned(given: pd.Series, frame: Frame, role: str) -> pd.Series:
    if given.index.is_unique and frame.index.isin(given.index).all():
        return given.reindex(frame.index)
    raise DataError(
        f"{role} is a Series whose index is not the data's.",
        hint="Pass .to_numpy() of it to match the rows by position.",
    )
