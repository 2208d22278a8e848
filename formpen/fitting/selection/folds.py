"""Splitting rows into folds."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from formpen.fitting.frame_rows import FrameRows
from formpen.fitting.selection.arrangement import Arrangement
from formpen.shards.base import Shards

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
    def whole(cls, count: int) -> Partition:
        return cls(_as_they_are, [0, count], 0)

    @classmethod
    def of(cls, arrangement: Arrangement) -> Partition:
        """For rows that are all in one piece."""
        arrange = functools.partial(_given, arrangement)
        return cls(arrange, arrangement.edges, arrangement.held_out, arrangement.forward)

    @classmethod
    def over(
        cls,
        shards: Shards[FrameRows],
        arrange: Arrange,
        held_out: int,
        sizes: np.ndarray | None = None,
        forward: bool = False,
    ) -> Partition:
        """Less the parts that are empty in every piece. Knowing their `sizes` saves a round."""
        arrange = settled(shards, arrange)
        if sizes is None:
            sizes = np.diff(shards.total(_edges, arrange))
        filled = np.flatnonzero(sizes)
        held_out = int(np.count_nonzero(filled < held_out))
        arrange = functools.partial(_filled, arrange, filled, held_out, forward)
        edges = [0, *sizes[filled].astype(int).cumsum().tolist()]
        return cls(settled(shards, arrange), edges, held_out, forward)

    def only(self, part: int, count: int = 1) -> Partition:
        """`count` parts from this one on, as one."""
        size = self.edges[part + count] - self.edges[part]
        return Partition(functools.partial(_only, self.arrange, part, count), [0, size], 0)

    def holding_out_first(self, shards: Shards[FrameRows]) -> Partition:
        """The first part, and all the others as one."""
        sizes = np.array([self.edges[1], self.edges[-1] - self.edges[1]])
        return Partition.over(shards, functools.partial(_in_two, self.arrange), 1, sizes)

    def for_classes(self, dealt: Sequence[str], own: Sequence[str]) -> Partition:
        """The same parts, for a model frame whose response has its classes in another order."""
        if dealt == own or set(dealt) != set(own):
            return self
        numbers = np.array([dealt.index(label) for label in own], float)
        return replace(self, arrange=functools.partial(_renumbered, self.arrange, numbers))

    def without(self, part: int, shards: Shards[FrameRows]) -> Partition:
        """The parts that are learned from while this one is held out, in the rows' own order."""
        return Partition.over(shards, functools.partial(_without, self.arrange, part), 0)


def settled[Answer](
    shards: Shards[FrameRows], task: Callable[[FrameRows], Answer]
) -> Callable[[FrameRows], Answer]:
    """The task; or, for rows in memory, what gives its answer without working it out again."""
    return functools.partial(_given, shards.each(task)[0]) if shards.is_local else task


def _as_they_are(rows: FrameRows) -> Arrangement:
    return Arrangement.whole(len(rows.y), rows.cases)


def _given[Answer](answer: Answer, rows: FrameRows) -> Answer:
    return answer


def _filled(
    arrange: Arrange, parts: np.ndarray, held_out: int, forward: bool, rows: FrameRows
) -> Arrangement:
    found = arrange(rows)
    edges = [0, *(found.edges[part + 1] for part in parts.tolist())]
    return replace(found, edges=edges, held_out=held_out, forward=forward)


def _renumbered(arrange: Arrange, numbers: np.ndarray, rows: FrameRows) -> Arrangement:
    return arrange(replace(rows, y=numbers[rows.y.astype(int)]))


def _in_two(arrange: Arrange, rows: FrameRows) -> Arrangement:
    found = arrange(rows)
    return replace(found, edges=[*found.edges[:2], found.edges[-1]])


def _only(arrange: Arrange, part: int, count: int, rows: FrameRows) -> Arrangement:
    return arrange(rows).only(part, count)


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
    labels: Shards[list[np.ndarray]] | None = None
    # What was dealt, if dealing the same again gives these folds.
    dealt: object = None
