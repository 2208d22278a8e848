"""A piece of a problem's rows, and what the solver knows of all the pieces without reading them."""

import functools
import itertools
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from formpen.matrices.raw_rows import RawRows


@dataclass
class Shard:
    """The rows are sorted into parts at `edges`. Every shard has every part, perhaps empty."""

    rows: RawRows
    y: np.ndarray
    weights: np.ndarray
    offset: np.ndarray | None
    edges: list[int]
    # How many cases each row stands for, if not one. The solver does not read it.
    cases: np.ndarray | None = None

    @property
    def parts(self) -> list[slice]:
        return list(itertools.starmap(slice, itertools.pairwise(self.edges)))

    @functools.cached_property
    def is_weighted(self) -> bool:
        return bool((self.weights != 1).any())

    def linear_predictors(self, raw: np.ndarray) -> np.ndarray:
        """(predictors, rows) from the coefficients of Z, with the offset."""
        eta = self.rows.times(raw)
        return eta if self.offset is None else eta + self.offset

    def __sizeof__(self) -> int:
        """By which Dask's workers know when to spill."""
        z = self.rows.compact
        arrays = [z.dense, z.codes, *vars(self).values()]
        return sum(array.nbytes for array in arrays if isinstance(array, np.ndarray))


class Columns(NamedTuple):
    """The shape of Z, in the words of `RawRows`."""

    width: int
    numeric: int
    strips: np.ndarray
    # How many numeric columns and strips a pass reads, which tables change.
    read_numeric: int
    read_strips: int

    @classmethod
    def of(cls, z: RawRows) -> Columns:
        return cls(z.width, z.numeric, z.strips, z.compact.numeric, len(z.compact.strips))


class Extent(NamedTuple):
    """Of one shard, or `merged`, of them all."""

    columns: Columns
    # Each part's number of rows, and their weight.
    counts: np.ndarray
    weights: np.ndarray
    # Σ weight · y²
    squares: float
    has_offset: bool

    @classmethod
    def of(cls, shard: Shard) -> Extent:
        return cls(
            Columns.of(shard.rows),
            np.diff(shard.edges),
            np.array([shard.weights[part].sum() for part in shard.parts]),
            float(np.einsum("i,i,i", shard.y, shard.y, shard.weights)),
            shard.offset is not None,
        )

    @classmethod
    def merged(cls, extents: Sequence[Extent]) -> Extent:
        largest = max(extents, key=lambda extent: extent.counts.sum())
        counts, weights, squares = (
            functools.reduce(operator.add, side) for side in list(zip(*extents, strict=True))[1:4]
        )
        return largest._replace(counts=counts, weights=weights, squares=squares)

    def pooled(self) -> Extent:
        """With all the rows in one part."""
        counts, weights = self.counts.sum(keepdims=True), self.weights.sum(keepdims=True)
        return self._replace(counts=counts, weights=weights)
