"""Z, the data in their own units: numeric columns, and a code per row for each factor."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from scipy import sparse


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

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        """(k, width) coefficients to (k, rows) linear predictors."""
        result = coefficients[:, : len(self.dense)] @ self.dense
        for code, value, start in self.strips.tolist():
            effects = coefficients[:, start:].take(self.codes[code], axis=1)
            result += effects * self.dense[value] if value else effects
        return result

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
