"""A sparse matrix with a set of values for each lane, in which columns may be running sums."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from scipy import sparse


@dataclass
class LinearMap:
    """Column j has `values[lane, k]` at `rows[k]` for k in `starts[j]:starts[j + 1]`.

    To that is added column `chain[j]`, a later one, unless that is -1. A difference coding of
    K levels so takes 2K numbers rather than K².
    """

    starts: np.ndarray
    rows: np.ndarray
    values: np.ndarray
    chain: np.ndarray
    height: int

    @classmethod
    def from_entries(
        cls,
        rows: np.ndarray,
        columns: np.ndarray,
        values: np.ndarray,
        shape: tuple[int, int],
        chain: np.ndarray,
    ) -> LinearMap:
        used = np.flatnonzero(values.any(axis=0))
        order = used[np.argsort(columns[used], kind="stable")]
        starts = np.searchsorted(columns[order], np.arange(shape[1] + 1))
        return cls(starts, rows[order], values.take(order, axis=1), chain, shape[0])

    @property
    def width(self) -> int:
        return len(self.chain)

    @property
    def columns(self) -> np.ndarray:
        return np.repeat(np.arange(self.width), np.diff(self.starts))

    def first_lane(self) -> LinearMap:
        return replace(self, values=self.values[:1])

    def apply(self, coefficients: np.ndarray) -> np.ndarray:
        """The first lane's matrix times each row of (k, width) coefficients."""
        totals = coefficients.T.copy()
        for column in np.flatnonzero(self.chain >= 0).tolist():
            totals[self.chain[column]] += totals[column]
        columns = self.columns
        result = np.zeros((len(coefficients), self.height))
        for out, row in zip(result, totals.T, strict=True):
            out[:] = np.bincount(self.rows, self.values[0] * row[columns], self.height)
        return result

    def unchained(self) -> LinearMap:
        """The same matrix with every entry written out."""
        owners = targets = np.arange(self.width)
        links = [(owners, targets)]
        while (more := self.chain[targets] >= 0).any():
            owners, targets = owners[more], self.chain[targets[more]]
            links.append((owners, targets))
        if len(links) == 1:
            return self
        owners, targets = (np.concatenate(side) for side in zip(*links, strict=True))
        lengths = np.diff(self.starts)[targets]
        entries = np.arange(lengths.sum()) + np.repeat(
            self.starts[targets] + lengths - np.cumsum(lengths), lengths
        )
        cells, merged = np.unique(
            np.repeat(owners, lengths) * self.height + self.rows[entries], return_inverse=True
        )
        values = np.array([np.bincount(merged, lane[entries]) for lane in self.values])
        columns, rows = np.divmod(cells, self.height)
        no_chain = np.full(self.width, -1)
        return self.from_entries(rows, columns, values, (self.height, self.width), no_chain)

    def as_sparse(self, lane: int = 0) -> sparse.csc_array:
        from scipy import sparse

        plain = self.unchained()
        entries = (plain.values[lane], plain.rows, plain.starts)
        return sparse.csc_array(entries, (self.height, self.width), copy=True)
