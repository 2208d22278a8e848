"""Splitting rows into folds."""

from dataclasses import dataclass, field

import numpy as np

from formpen.matrices.lanes import left_out

# Up to this many, counted cases are dealt exactly as repeated rows would be.
_CASES_DEALT_SINGLY = 5_000_000


@dataclass(frozen=True)
class Partition:
    """Rows sorted into parts at `edges`, of which the first `held_out` are each left out once.

    A row that stands for several cases may be in several parts.
    """

    order: np.ndarray | None
    cases: np.ndarray | None
    edges: list[int]
    held_out: int
    # Whether the parts are periods, latest first, each predicted from the earlier ones alone.
    forward: bool = False

    @classmethod
    def whole(cls, count: int, cases: np.ndarray | None) -> Partition:
        return cls(None, cases, [0, count], 0)

    @classmethod
    def by_part(
        cls, parts: np.ndarray, cases: np.ndarray | None, rows: np.ndarray | None = None
    ) -> Partition:
        """`parts` numbers the parts from 0, for each row or for each of `rows`."""
        sizes = np.bincount(parts)
        order = np.argsort(parts.astype(np.min_scalar_type(len(sizes))), kind="stable")
        edges = [0, *np.cumsum(sizes[sizes > 0]).tolist()]
        sorted_cases = None if cases is None else cases[order].astype(float)
        return cls(order if rows is None else rows[order], sorted_cases, edges, len(edges) - 1)

    def take[T: (np.ndarray, np.ndarray | None)](self, values: T) -> T:
        return values if values is None or self.order is None else values[self.order]

    def within(self, positions: np.ndarray | None) -> np.ndarray | None:
        """The order in a frame, given where the rows are in it."""
        return self.order if positions is None else self.take(positions)

    def only(self, part: int) -> Partition:
        rows = slice(self.edges[part], self.edges[part + 1])
        order = np.arange(rows.start, rows.stop) if self.order is None else self.order[rows]
        return Partition(
            order, None if self.cases is None else self.cases[rows], [0, len(order)], 0
        )

    def followed_by(self, other: Partition) -> Partition:
        """The two parts that `only` gave, with this one held out."""
        assert self.order is not None
        assert other.order is not None
        order = np.append(self.order, other.order)
        cases = (
            None
            if self.cases is None or other.cases is None
            else np.append(self.cases, other.cases)
        )
        return Partition(order, cases, [0, len(self.order), len(order)], 1)

    def without(self, part: int) -> Partition:
        """The parts that are learned from while this one is held out, in the rows' own order."""
        assert self.order is not None
        rows = slice(*left_out(self.edges, part + 1, self.forward))
        cases = None if self.cases is None else np.delete(self.cases, rows)
        totals = np.bincount(np.delete(self.order, rows), cases)
        order = np.flatnonzero(totals)
        return Partition(order, None if cases is None else totals[order], [0, len(order)], 0)

    def labels(self) -> np.ndarray:
        """Each row's part, where no row is in two."""
        parts = np.arange(len(self.edges) - 1, dtype=np.min_scalar_type(-len(self.edges)))
        labels = np.empty(self.edges[-1], parts.dtype)
        labels[self.order] = np.repeat(parts, np.diff(self.edges))
        return labels


@dataclass(frozen=True)
class Splits:
    """The partitions on which λ is chosen: one for each repeat, or all rows in one part."""

    partitions: list[Partition]
    method: str = ""
    notes: list[str] = field(default_factory=list)
    # For each repeat, the fold of each row of the data, or -1: an updated fit keeps these.
    labels: list[np.ndarray] = field(default_factory=list)


@dataclass(frozen=True)
class Splitter:
    """Deals rows, their cases or their clusters at random, evenly within each stratum."""

    count: int
    strata: np.ndarray | None
    cases: np.ndarray | None
    clusters: np.ndarray | None

    @property
    def units(self) -> int:
        if self.clusters is not None:
            return int(self.clusters.max()) + 1
        return self.count if self.cases is None else int(self.cases.sum())

    def draw(self, generator: np.random.Generator) -> Partition:
        """As many rows, cases or clusters as there are, with replacement."""
        cases = np.ones(self.count) if self.cases is None else self.cases
        if self.clusters is not None:
            times = np.bincount(
                generator.integers(self.units, size=self.units), minlength=self.units
            )
            cases = cases * times[self.clusters]
        else:
            cases = generator.multinomial(self.units, cases / cases.sum()).astype(float)
        order = np.flatnonzero(cases)
        return Partition(order, cases[order], [0, len(order)], 0)

    def split(self, size: int | float, generator: np.random.Generator) -> Partition:
        """Into `size` folds; or, if it is a share, into that share and the rest."""
        if self.clusters is not None:
            strata = None
            if self.strata is not None:
                strata = np.round(
                    np.bincount(self.clusters, self.strata) / np.bincount(self.clusters)
                )
            parts = _deal(self.units, strata, size, generator)
            return Partition.by_part(parts[self.clusters], self.cases)
        if self.cases is None:
            return Partition.by_part(_deal(self.count, self.strata, size, generator), None)
        shares = np.full(size, 1 / size) if isinstance(size, int) else np.array([size, 1 - size])
        if self.units <= _CASES_DEALT_SINGLY:
            rows = np.repeat(np.arange(self.count), self.cases.astype(int))
            strata = None if self.strata is None else self.strata[rows]
            dealt = rows * len(shares) + _deal(len(rows), strata, size, generator)
            cells, cases = np.unique(dealt, return_counts=True)
        else:
            table = generator.multinomial(self.cases.astype(np.int64), shares).ravel()
            cells, cases = np.flatnonzero(table), table[table > 0]
        return Partition.by_part(cells % len(shares), cases, cells // len(shares))


def _deal(
    count: int, strata: np.ndarray | None, size: int | float, generator: np.random.Generator
) -> np.ndarray:
    order = generator.permutation(count)
    if strata is not None:
        order = order[np.argsort(strata.astype(np.uint16)[order], kind="stable")]
    if isinstance(size, int):
        turns = np.tile(np.arange(size, dtype=np.min_scalar_type(size)), count // size + 1)[:count]
    else:
        held = min(max(round(size * count), 1), count - 1)
        turns = np.diff((np.arange(count + 1) * held + count // 2) // count) == 0
    parts = np.empty(count, np.min_scalar_type(max(int(size), 1)))
    parts[order] = turns
    return parts
