"""Z, the data in their own units: numeric columns, and a code per row for each factor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from scipy import sparse


class Table(NamedTuple):
    """Numeric `columns` of Z that have few distinct rows: row i is `values[:, codes[i]]`."""

    columns: slice
    codes: np.ndarray
    values: np.ndarray

    def totals(self, weights: np.ndarray, rows: slice = slice(None)) -> np.ndarray:
        """The weight of each distinct row."""
        return np.bincount(self.codes[rows], weights[rows], self.values.shape[1])


@dataclass
class RawRows:
    """Z. Its first columns are the rows of `dense`, of which the first is all ones.

    Each of the `strips` (c, v, start) adds indicator columns: row i has `dense[v, i]` in
    column `start + codes[c, i]`.
    """

    dense: np.ndarray
    codes: np.ndarray
    strips: np.ndarray
    width: int

    @property
    def numeric(self) -> int:
        """How many columns are numeric."""
        return len(self.dense)

    @property
    def compact(self) -> RawRows:
        """What a pass over the rows reads: Z itself, unless it has tables."""
        return self

    def apart(self) -> tuple[RawRows, np.ndarray, Sequence[Table]]:
        """Z without its tables, the places of those columns in Z, and the tables."""
        return self, np.arange(self.width), ()

    def to_compact(self, coefficients: np.ndarray) -> np.ndarray:
        """For (k, width) coefficients, those of `compact` that give the same predictors."""
        return coefficients

    def from_compact(self, sums: np.ndarray) -> np.ndarray:
        """From products with `compact`, the (k, width) products with Z."""
        return sums

    def numeric_columns(self, which: np.ndarray, rows: slice = slice(None)) -> np.ndarray:
        return self.dense[which, rows]

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        """(k, width) coefficients to (k, rows) linear predictors."""
        result = coefficients[:, : len(self.dense)] @ self.dense
        for code, value, start in self.strips.tolist():
            effects = coefficients[:, start:].take(self.codes[code], axis=1)
            result += effects * self.dense[value] if value else effects
        return result

    def totals(self, weights: np.ndarray) -> np.ndarray:
        """Each column's weighted sum."""
        z = self.compact
        sums = np.append(z.dense @ weights, np.zeros(z.width - z.numeric))
        for code, value, start in z.strips.tolist():
            by_level = np.bincount(z.codes[code], weights * z.dense[value])
            sums[start : start + len(by_level)] += by_level
        return self.from_compact(sums[None])[0]

    def as_sparse(self) -> sparse.csr_array:
        from scipy import sparse

        (count, rows), (code, value, start) = self.dense.shape, self.strips.T
        numeric = np.broadcast_to(np.arange(count)[:, None], self.dense.shape)
        columns = np.vstack([numeric, self.codes[code] + start[:, None]])
        values = np.vstack([self.dense, self.dense[value]])
        pointers = np.arange(rows + 1) * len(values)
        return sparse.csr_array((values.T.ravel(), columns.T.ravel(), pointers), (rows, self.width))

    def levels(self) -> sparse.csr_array:
        """The columns after the numeric ones."""
        from scipy import sparse

        (count, rows), (code, value, start) = self.dense.shape, self.strips.T
        columns, pointers = self.codes[code].T + (start - count), np.arange(rows + 1) * len(code)
        entries = (self.dense[value].T.ravel(), columns.ravel(), pointers)
        return sparse.csr_array(entries, (rows, self.width - count))

    def sliced(self, rows: slice) -> RawRows:
        return RawRows(self.dense[:, rows], self.codes[:, rows], self.strips, self.width)
