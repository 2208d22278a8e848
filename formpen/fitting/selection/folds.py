"""Splitting rows into folds."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from formpen.fitting.frame_rows import FrameRows
from formpen.fitting.selection.arrangement import Arrangement
from formpen.shards.base import Shards

# Up to this many, counted cases are dealt exactly as repeated rows would be.
_CASES_DEALT_SINGLY = 5_000_000

type Arrange = Callable[[FrameRows], Arrangement]


@dataclass(frozen=True)
class Partition:
    """All the rows in parts, of which the first `held_out` are each left out once.

    It can be sent with a task, which has it `arrange` the rows of its piece.
    """

    arrange: Arrange
    # Where the parts would start and end if all the pieces were one. None is empty.
    edges: list[int]
    held_out: int
    # Whether the parts are periods, latest first, each predicted from the earlier ones alone.
    forward: bool = False

    @classmethod
    def whole(cls, count: int, cases: np.ndarray | None = None) -> Partition:
        if cases is not None:
            return cls.of(Arrangement.whole(count, cases))
        return cls(_as_they_are, [0, count], 0)

    @classmethod
    def of(cls, arrangement: Arrangement) -> Partition:
        """For rows that are all in one piece."""
        arrange = functools.partial(_given, arrangement)
        return cls(arrange, arrangement.edges, arrangement.held_out, arrangement.forward)

    def only(self, part: int) -> Partition:
        size = self.edges[part + 1] - self.edges[part]
        return Partition(functools.partial(_only, self.arrange, part), [0, size], 0)

    def without(self, part: int, shards: Shards[FrameRows]) -> Partition:
        """The parts that are learned from while this one is held out, in the rows' own order."""
        arrange = functools.partial(_without, self.arrange, part)
        return Partition(arrange, shards.total(_edges, arrange), 0)

    # What follows is for code that does not yet work piece by piece.
    @property
    def in_memory(self) -> Arrangement:
        if self.arrange is _as_they_are:
            return Arrangement.whole(self.edges[-1], None)
        return self.arrange(None)  # type: ignore[arg-type]

    @property
    def order(self) -> np.ndarray | None:
        return self.in_memory.order

    @property
    def cases(self) -> np.ndarray | None:
        return self.in_memory.cases

    def take[T: (np.ndarray, np.ndarray | None)](self, values: T) -> T:
        return self.in_memory.take(values)

    def within(self, positions: np.ndarray | None) -> np.ndarray | None:
        return self.in_memory.within(positions)


def _as_they_are(rows: FrameRows) -> Arrangement:
    return Arrangement.whole(len(rows.y), rows.cases)


def _given(arrangement: Arrangement, rows: FrameRows) -> Arrangement:
    return arrangement


def _only(arrange: Arrange, part: int, rows: FrameRows) -> Arrangement:
    return arrange(rows).only(part)


def _without(arrange: Arrange, part: int, rows: FrameRows) -> Arrangement:
    return arrange(rows).without(part)


def _edges(rows: FrameRows, arrange: Arrange) -> list[int]:
    return arrange(rows).edges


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

    def draw(self, generator: np.random.Generator) -> Arrangement:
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
        return Arrangement(order, cases[order], [0, len(order)], 0)

    def split(self, size: int | float, generator: np.random.Generator) -> Arrangement:
        """Into `size` folds; or, if it is a share, into that share and the rest."""
        if self.clusters is not None:
            strata = None
            if self.strata is not None:
                strata = np.round(
                    np.bincount(self.clusters, self.strata) / np.bincount(self.clusters)
                )
            parts = _deal(self.units, strata, size, generator)
            return Arrangement.by_part(parts[self.clusters], self.cases)
        if self.cases is None:
            return Arrangement.by_part(_deal(self.count, self.strata, size, generator), None)
        shares = np.full(size, 1 / size) if isinstance(size, int) else np.array([size, 1 - size])
        if self.units <= _CASES_DEALT_SINGLY:
            rows = np.repeat(np.arange(self.count), self.cases.astype(int))
            strata = None if self.strata is None else self.strata[rows]
            dealt = rows * len(shares) + _deal(len(rows), strata, size, generator)
            cells, cases = np.unique(dealt, return_counts=True)
        else:
            table = generator.multinomial(self.cases.astype(np.int64), shares).ravel()
            cells, cases = np.flatnonzero(table), table[table > 0]
        return Arrangement.by_part(cells % len(shares), cases, cells // len(shares))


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
