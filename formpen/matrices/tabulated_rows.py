"""Z for tall data, where a basis is held only at the distinct values of its number."""

import functools
from collections.abc import Sequence

import numpy as np

from formpen.matrices.raw_rows import RawRows, Table


class TabulatedRows(RawRows):
    """`plain` is Z without the columns of the `tables`.

    Passes over the rows read `compact`, which is `plain` and a strip for each table, as if its
    number were a factor. Only a reader of `dense` has all the columns written out.
    """

    def __init__(self, plain: RawRows, tables: Sequence[Table]) -> None:
        self._plain, self._tables, self.codes = plain, tables, plain.codes
        self.width = plain.width + sum(len(table.values) for table in tables)
        self._places = np.delete(np.arange(self.width), np.r_[*(t.columns for t in tables)])
        self.strips = np.column_stack([plain.strips[:, 0], self._places[plain.strips[:, 1:]]])
        self._edges = np.cumsum([plain.width, *(table.values.shape[1] for table in tables)])
        strips = [(len(plain.codes) + k, 0, start) for k, start in enumerate(self._edges[:-1])]
        self._compact = RawRows(
            plain.dense,
            np.vstack([plain.codes, *(table.codes for table in tables)], dtype=np.int32),
            np.vstack([plain.strips, strips]),
            int(self._edges[-1]),
        )

    @functools.cached_property
    def dense(self) -> np.ndarray:  # type: ignore[override]
        return self.numeric_columns(np.arange(self.numeric))

    @property
    def numeric(self) -> int:
        return self._plain.numeric + self.width - self._plain.width

    @property
    def compact(self) -> RawRows:
        return self._compact

    def apart(self) -> tuple[RawRows, np.ndarray, Sequence[Table]]:
        return self._plain, self._places, self._tables

    def to_compact(self, coefficients: np.ndarray) -> np.ndarray:
        effects = (coefficients[:, table.columns] @ table.values for table in self._tables)
        return np.hstack([coefficients.take(self._places, axis=1), *effects])

    def from_compact(self, sums: np.ndarray) -> np.ndarray:
        found = np.empty((len(sums), self.width))
        found[:, self._places], *by_value = np.split(sums, self._edges[:-1], axis=1)
        for table, own in zip(self._tables, by_value, strict=True):
            found[:, table.columns] = own @ table.values.T
        return found

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        return self._compact.times(self.to_compact(coefficients))

    def numeric_columns(self, which: np.ndarray, rows: slice = slice(None)) -> np.ndarray:
        stored = self._plain.dense[:, rows]
        found, is_stored = np.empty((len(which), stored.shape[1])), np.isin(which, self._places)
        found[is_stored] = stored[np.searchsorted(self._places, which[is_stored])]
        for columns, codes, values in self._tables:
            own = (which >= columns.start) & (which < columns.stop)
            found[own] = values[which[own] - columns.start].take(codes[rows], axis=1)
        return found

    def sliced(self, rows: slice) -> RawRows:
        dense = self.numeric_columns(np.arange(self.numeric), rows)
        return RawRows(dense, self.codes[:, rows], self.strips, self.width)
