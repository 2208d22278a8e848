"""A random order of all rows, of which each piece works out its own share.

A row's place follows from its rank in its stratum, so it does not matter where the pieces end.
"""

import math
from dataclasses import dataclass

import numpy as np

from formpen.fitting.frame_rows import FrameRows
from formpen.shards.base import Shards

# Four make Feistel's network a random permutation (Luby and Rackoff); small ones gain from more.
_ROUNDS = 6


@dataclass(frozen=True)
class Strata:
    """The classes, or else all rows as one. The units are rows, or their cases."""

    # Of each stratum.
    sizes: np.ndarray
    # (pieces, strata): the units in earlier pieces. None where `first_kept` says so.
    before: np.ndarray | None = None
    by_case: bool = False

    @classmethod
    def of(cls, shards: Shards[FrameRows], count: int, classes: int, by_case: bool) -> Strata:
        if classes < 2 and not by_case:
            return cls(np.array([count]))
        table = np.array(shards.each(_sizes, max(classes, 1), by_case), np.int64)
        return cls(table.sum(axis=0), table.cumsum(axis=0) - table, by_case)

    def shuffled(self, rows: FrameRows, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The stratum of each of the piece's units, and its place among all of that stratum."""
        strata = _strata(rows, len(self.sizes))
        if self.by_case:
            assert rows.cases is not None
            strata = strata.repeat(rows.cases.astype(int))
        before = [rows.first_kept] if self.before is None else self.before[rows.number]
        places, generator = np.empty(len(strata), np.int64), np.random.default_rng(seed)
        for stratum, (first, size) in enumerate(zip(before, self.sizes, strict=True)):
            own = strata == stratum
            places[own] = _permuted(first + np.arange(np.count_nonzero(own)), size, generator)
        return strata, places

    def sampled(self, rows: FrameRows, most: int) -> np.ndarray:
        """Which of the piece's rows are in a sample that has up to `most` of each stratum."""
        if self.sizes.max() <= most:
            return np.arange(len(rows.y))
        return np.flatnonzero(self.shuffled(rows, 0)[1] < most)


def _strata(rows: FrameRows, count: int) -> np.ndarray:
    return rows.y.astype(np.uint16) if count > 1 else np.zeros(len(rows.y), np.uint16)


def _sizes(rows: FrameRows, count: int, by_case: bool) -> np.ndarray:
    return np.bincount(_strata(rows, count), rows.cases if by_case else None, count)


def _permuted(ranks: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
    """Where a random permutation of `count` things takes some of them.

    It is Feistel's network on a square that holds them all, applied again to any that leave.
    """
    side = math.isqrt(count) + 1
    shifts = generator.integers(side, size=(_ROUNDS, side), dtype=np.uint32)

    def step(values: np.ndarray) -> np.ndarray:
        left, right = (half.astype(np.uint32) for half in np.divmod(values, side))
        for shift in shifts:
            left += shift.take(right)
            # Unsigned, the lesser is the remainder, at a fraction of a division's cost.
            left, right = right, np.minimum(left, left - np.uint32(side))
        return left.astype(np.int64) * side + right

    places = step(ranks)
    outside = np.flatnonzero(places >= count)
    while outside.size:
        places[outside] = step(places[outside])
        outside = outside[places[outside] >= count]
    return places
