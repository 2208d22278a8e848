"""The order in which one piece holds its rows, so that each fold is a slice."""

from dataclasses import dataclass

import numpy as np

from formpen.matrices.lanes import left_out


@dataclass(frozen=True)
class Arrangement:
    """One piece's rows, sorted into parts at `edges`; the first `held_out` are each left out once.

    A row that stands for several cases may be in several parts. A part may have no row here.
    """

    order: np.ndarray | None
    cases: np.ndarray | None
    edges: list[int]
    held_out: int
    # Whether the parts are periods, latest first, each predicted from the earlier ones alone.
    forward: bool = False

    @classmethod
    def whole(cls, count: int, cases: np.ndarray | None) -> Arrangement:
        return cls(None, cases, [0, count], 0)

    @classmethod
    def by_part(
        cls, parts: np.ndarray, count: int, cases: np.ndarray | None, rows: np.ndarray | None = None
    ) -> Arrangement:
        """`parts` numbers `count` parts from 0, for each row or for each of `rows`."""
        order = np.argsort(parts.astype(np.min_scalar_type(count), copy=False), kind="stable")
        edges = [0, *np.bincount(parts, minlength=count).cumsum().tolist()]
        sorted_cases = None if cases is None else cases[order].astype(float)
        return cls(order if rows is None else rows[order], sorted_cases, edges, count)

    def take[T: (np.ndarray, np.ndarray | None)](self, values: T) -> T:
        return values if values is None or self.order is None else values[self.order]

    def within(self, positions: np.ndarray | None) -> np.ndarray | None:
        """The order in a frame, given where the rows are in it."""
        return self.order if positions is None else self.take(positions)

    def only(self, part: int, count: int = 1) -> Arrangement:
        """`count` parts from this one on, as one."""
        rows = slice(self.edges[part], self.edges[part + count])
        order = np.arange(rows.start, rows.stop) if self.order is None else self.order[rows]
        return Arrangement(
            order, None if self.cases is None else self.cases[rows], [0, len(order)], 0
        )

    def followed_by(self, other: Arrangement) -> Arrangement:
        """The two parts that `only` gave, with this one held out."""
        assert self.order is not None
        assert other.order is not None
        order = np.append(self.order, other.order)
        cases = (
            None
            if self.cases is None or other.cases is None
            else np.append(self.cases, other.cases)
        )
        return Arrangement(order, cases, [0, len(self.order), len(order)], 1)

    def without(self, part: int) -> Arrangement:
        """The parts that are learned from while this one is held out, in the rows' own order."""
        assert self.order is not None
        rows = slice(*left_out(self.edges, part + 1, self.forward))
        cases = None if self.cases is None else np.delete(self.cases, rows)
        totals = np.bincount(np.delete(self.order, rows), cases)
        order = np.flatnonzero(totals)
        return Arrangement(order, None if cases is None else totals[order], [0, len(order)], 0)

    def labels(self) -> np.ndarray:
        """Each row's part, where no row is in two."""
        parts = np.arange(len(self.edges) - 1, dtype=np.min_scalar_type(-len(self.edges)))
        labels = np.empty(self.edges[-1], parts.dtype)
        labels[self.order] = np.repeat(parts, np.diff(self.edges))
        return labels
