"""Whether a column counts its rows or seldom repeats, in a form that adds up over pieces."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

# The least so many hashes count the distinct values: exactly up to here, and then to about 0.4%.
_HASHES = 1 << 16


@dataclass(frozen=True)
class ColumnSummary:
    rows: int
    # Of the cells that are not missing.
    count: int
    hashes: np.ndarray
    are_whole: bool
    # The first and the last number, if all are whole and each is one more than the one before.
    run: tuple[float, float] | None

    @classmethod
    def of(cls, column: pd.Series, holds_numbers: bool, counts_distinct: bool) -> ColumnSummary:
        cells, are_whole, run = column.dropna(), False, None
        if holds_numbers:
            x = pd.to_numeric(column, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
            are_whole = np.count_nonzero(x == np.floor(x)) == len(cells)
            if len(x) and x[0].is_integer() and (x[1:] == x[:-1] + 1).all():
                run = float(x[0]), float(x[-1])
            # A number must hash alike whether a piece has it as an integer or as a float.
            if cells.dtype.kind == "f" and are_whole and (cells.abs() < 2.0**63).all():
                cells = cells.astype("int64")
        distinct = cells.drop_duplicates() if counts_distinct else cells[:0]
        hashes = pd.util.hash_pandas_object(distinct, index=False, categorize=False).to_numpy()
        return cls(len(column), len(cells), np.sort(hashes)[:_HASHES], bool(are_whole), run)

    def __add__(self, other: ColumnSummary) -> ColumnSummary:
        if not (self.rows and other.rows):
            return self if self.rows else other
        run = None
        if self.run and other.run and other.run[0] == self.run[1] + 1:
            run = self.run[0], other.run[1]
        hashes = np.union1d(self.hashes, other.hashes)[:_HASHES]
        are_whole = self.are_whole and other.are_whole
        return ColumnSummary(
            self.rows + other.rows, self.count + other.count, hashes, are_whole, run
        )

    @property
    def distinct(self) -> float:
        if len(self.hashes) < _HASHES:
            return len(self.hashes)
        return (_HASHES - 1) * 2.0**64 / float(self.hashes[-1])
