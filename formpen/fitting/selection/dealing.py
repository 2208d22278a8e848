"""Dealing rows, their cases or their clusters at random, evenly within each class."""

import functools
from collections.abc import Callable

import numpy as np

from formpen.fitting.frame_rows import FrameRows
from formpen.fitting.model_frame import ModelFrame
from formpen.fitting.selection.arrangement import Arrangement
from formpen.fitting.selection.clusters import Clusters
from formpen.fitting.selection.folds import Partition
from formpen.fitting.selection.shuffling import Strata
from formpen.shards.base import Shards
from formpen.syntax import tree

# Up to this many, counted cases are dealt exactly as repeated rows would be.
_CASES_DEALT_SINGLY = 5_000_000
# Clusters that are too many to list are dealt in so many lots, by the hash of their labels.
_LOTS = 100_003


class Splitter:
    """A `size` is a number of folds; or a share, which parts that share from the rest."""

    def __init__(self, model_frame: ModelFrame, by: tree.Node | None) -> None:
        self._shards, self._count = model_frame.shards, model_frame.count
        self._by_case = "cases" in model_frame.given
        family = model_frame.family
        self._classes = 2 if family.is_survival else len(family.classes)
        self._clusters = Clusters.of(model_frame, by) if by else None
        self.units = int(model_frame.case_count)
        if self._clusters:
            self.units = _LOTS if self._clusters.sizes is None else self._clusters.count

    @functools.cached_property
    def strata(self) -> Strata:
        return Strata.of(self._shards, self._count, self._classes, self._by_case)

    def split(self, size: int | float, generator: np.random.Generator) -> Partition:
        held_out = size if isinstance(size, int) else 1
        if clusters := self._clusters:
            means = clusters.means if self._classes else None
            parts = _deal(self.units, None if means is None else means.round(), size, generator)
            return by_cluster(self._shards, clusters, parts, held_out)
        if self._shards.is_local:
            # One piece can be shuffled outright, which is quicker.
            arrange = functools.partial(self._outright, size, generator)
            return Partition.over(self._shards, arrange, held_out)
        seed = int(generator.integers(2**63))
        if self._by_case and self.units > _CASES_DEALT_SINGLY:
            return Partition.over(self._shards, functools.partial(_scattered, size, seed), held_out)
        sizes = None if self._by_case else _sizes(self.units, size)
        arrange = functools.partial(_in_turn, self.strata, size, seed)
        return Partition.over(self._shards, arrange, held_out, sizes)

    def _outright(
        self, size: int | float, generator: np.random.Generator, rows: FrameRows
    ) -> Arrangement:
        strata = rows.y if self._classes else None
        if rows.cases is not None:
            cases = rows.cases.astype(np.int64)
            if self.units > _CASES_DEALT_SINGLY:
                return _from_table(generator.multinomial(cases, _shares(size)))
            strata = None if strata is None else strata.repeat(cases)
        return _from_turns(_deal(self.units, strata, size, generator), size, rows)


def by_cluster(
    shards: Shards[FrameRows], clusters: Clusters, parts: np.ndarray, held_out: int
) -> Partition:
    """`parts` has the part of each cluster."""
    sizes = None if clusters.sizes is None else np.bincount(parts, clusters.sizes)
    arrange = functools.partial(_by_cluster, clusters.numbers, parts)
    return Partition.over(shards, arrange, held_out, sizes)


def _by_cluster(
    numbers: Callable[[FrameRows], np.ndarray], parts: np.ndarray, rows: FrameRows
) -> Arrangement:
    own = parts[numbers(rows) % len(parts)]
    return Arrangement.by_part(own, int(parts.max()) + 1, rows.cases)


def _in_turn(strata: Strata, size: int | float, seed: int, rows: FrameRows) -> Arrangement:
    own, places = strata.shuffled(rows, seed)
    places += (strata.sizes.cumsum() - strata.sizes)[own]
    return _from_turns(_turns(places, int(strata.sizes.sum()), size), size, rows)


def _scattered(size: int | float, seed: int, rows: FrameRows) -> Arrangement:
    """A multinomial draw for each row, from random numbers that are its own in any piece."""
    from scipy.stats import binom

    assert rows.cases is not None
    shares, left = _shares(size), rows.cases.copy()
    table = np.zeros((len(left), len(shares)))
    for part, share in enumerate(shares[:-1]):
        stream = np.random.PCG64([seed, part]).advance(rows.first_kept)
        chances, some = 1 - np.random.Generator(stream).random(len(left)), left > 0
        table[some, part] = binom.ppf(chances[some], left[some], share / shares[part:].sum())
        left -= table[:, part]
    table[:, -1] = left
    return _from_table(table)


def _from_table(table: np.ndarray) -> Arrangement:
    """From (rows, parts) of cases."""
    rows, parts = np.nonzero(table)
    return Arrangement.by_part(parts, table.shape[1], table[rows, parts], rows)


def _from_turns(turns: np.ndarray, size: int | float, rows: FrameRows) -> Arrangement:
    """From the part of each row, or of each of its cases."""
    count = len(_shares(size))
    if rows.cases is None:
        return Arrangement.by_part(turns, count, None)
    owners = np.arange(len(rows.y)).repeat(rows.cases.astype(int))
    cells, cases = np.unique(owners * count + turns, return_counts=True)
    return Arrangement.by_part(cells % count, count, cases, cells // count)


def _deal(
    count: int, strata: np.ndarray | None, size: int | float, generator: np.random.Generator
) -> np.ndarray:
    order = generator.permutation(count)
    if strata is not None:
        order = order[np.argsort(strata.astype(np.uint16)[order], kind="stable")]
    parts = np.empty(count, np.min_scalar_type(max(int(size), 1)))
    parts[order] = _turns(np.arange(count), count, size)
    return parts


def _turns(places: np.ndarray, count: int, size: int | float) -> np.ndarray:
    """The part that is dealt each of these places among `count`."""
    if isinstance(size, int):
        return places % size
    held = int(_sizes(count, size)[0])
    # Modulo `count`, this is places * held, which would overflow from some 4e9 rows.
    product = (places >> 20) * ((held << 20) % count) + (places & 0xFFFFF) * held
    return ((product + count // 2) % count + held < count).view(np.uint8)


def _sizes(count: int, size: int | float) -> np.ndarray:
    if isinstance(size, int):
        return count // size + (np.arange(size) < count % size)
    held = min(max(round(size * count), 1), count - 1)
    return np.array([held, count - held])


def _shares(size: int | float) -> np.ndarray:
    return np.full(size, 1 / size) if isinstance(size, int) else np.array([size, 1 - size])
