"""One shard as a task reads it: in chunks, their products with Z, and sums over those."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from formpen.families.base import Family
from formpen.matrices.lanes import left_out
from formpen.solver.kernels import passes
from formpen.solver.shard import Shard
from formpen.solver.workers import Workers

# A chunk's predictors, losses and residuals should stay in the core's own cache.
_CHUNK_CELLS = 1 << 15
# With fewer rows in a chunk, the time goes to calling NumPy.
_LEAST_CHUNK = 256
# Among more numeric columns than this, it pays to pick out the few whose coefficients are not 0.
_WORTH_PICKING = 50

# Arrays, sparse matrices or numbers.
Sums = list[Any]
# For a chunk, its (lanes, predictors, rows) linear predictors.
Predictor = Callable[[slice], np.ndarray]


def even_slices(rows: slice, count: int) -> list[slice]:
    cuts = [rows.start + (rows.stop - rows.start) * k // count for k in range(count + 1)]
    return [slice(a, b) for a, b in itertools.pairwise(cuts) if b > a]


class Plan(NamedTuple):
    """What a task must know of the problem, beyond its shard."""

    family: Family
    forward: bool
    # Whether all the parts count as one.
    is_pooled: bool
    has_offset: bool
    workers: Workers
    # Whether a pass is worth threads, and a number that divides its count of chunks.
    large: bool
    pieces: int


class Reader:
    def __init__(self, shard: Shard, plan: Plan) -> None:
        self.shard, self.z, self.y, self.weights = shard, shard.rows, shard.y, shard.weights
        self.family, self.workers, self.large = plan.family, plan.workers, plan.large
        self.offset = shard.offset if plan.has_offset else None
        self.predictors, self.all = plan.family.predictors, slice(0, len(shard.y))
        self._plan, self._chunks = plan, dict[int, list[slice]]()
        read = shard.rows.compact
        self._z = (read.dense, read.codes.view(np.uint32), read.strips.astype(np.uint64))

    @property
    def parts(self) -> list[slice]:
        return [self.all] if self._plan.is_pooled else self.shard.parts

    def reduce(
        self,
        add: Callable[[slice, Sums], None],
        zeros: Callable[[], Sums],
        chunks: Sequence[slice],
        in_threads: bool = False,
        ordered: bool = False,
    ) -> Sums:
        """Sums over the chunks, to which `add(chunk, sums)` adds one chunk's part.

        It adds in place, as a table of levels may be far larger than a chunk. `ordered` sums are
        the same to the last digit for any number of threads, at the cost of zeros for each chunk.
        """

        def add_up(own: Iterable[slice], _: int = 0) -> Sums:
            sums = zeros()
            for chunk in own:
                add(chunk, sums)
            return sums

        if ordered and chunks:
            total, *others = self.workers.map(add_up, [[chunk] for chunk in chunks], in_threads)
        else:
            total, *others = self.workers.share(add_up, chunks, in_threads)
        for sums in others:
            for k, more in enumerate(sums):
                total[k] += more
        return total

    def chunks(self, rows: slice, arrays: int, pieces: int = 1) -> list[slice]:
        """Even slices of the rows, a multiple of `pieces`, for work on `arrays` numbers a row."""
        count = -(-(rows.stop - rows.start) // max(_CHUNK_CELLS // arrays, _LEAST_CHUNK))
        return even_slices(rows, max(-(-count // pieces), 1) * pieces)

    def pieces(self, worth_it: bool) -> list[slice]:
        """All the rows, in a piece for each thread if they are worth sharing."""
        return even_slices(self.all, self.workers.count if worth_it else 1) or [self.all]

    def all_chunks(self, lanes: int) -> list[slice]:
        if lanes not in self._chunks:
            self._chunks[lanes] = self.chunks(self.all, lanes * self.predictors, self._plan.pieces)
        return self._chunks[lanes]

    def predictor(self, raw: np.ndarray) -> Predictor:
        """For (k, predictors, width) coefficients, a chunk's (k, predictors, rows) predictors."""
        dense, offset = self.z.compact.dense, self.offset
        flat = self.z.to_compact(np.ascontiguousarray(raw).reshape(-1, raw.shape[2]))
        used: slice | np.ndarray = slice(len(dense))
        if (
            len(dense) > _WORTH_PICKING
            and len(active := np.flatnonzero(flat[:, used].any(axis=0))) < len(dense) / 3
        ):
            used = active
        numeric, (_, codes, strips) = flat[:, used], self._z
        if self.large and len(strips):
            # Early on a path, most factors have no effect.
            strips = strips[np.logical_or.reduceat(flat.any(axis=0), self.z.compact.strips[:, 2])]

        def predict(chunk: slice) -> np.ndarray:
            eta = numeric @ dense[used, chunk]
            passes.add_effects(dense, codes, strips, chunk.start, flat, eta)
            if offset is not None:
                eta += offset[chunk]
            return eta.reshape(len(raw), self.predictors, -1)

        return predict

    def weigh(
        self, chunk: slice, values: np.ndarray, lanes: Iterable[int] | None = None
    ) -> np.ndarray:
        """Multiplies (lanes, ..., rows) values, in place, by each lane's weights."""
        edges, start, stop = self.shard.edges, chunk.start, chunk.stop
        if self.shard.is_weighted:
            values *= self.weights[chunk]
        for k, lane in enumerate(range(len(values)) if lanes is None else lanes):
            first, last = left_out(edges, lane, self._plan.forward)
            if first < stop and last > start:
                values[k, ..., max(first - start, 0) : last - start] = 0
        return values

    def add_products(self, chunk: slice, values: np.ndarray, sums: np.ndarray) -> None:
        """sums += values (k, rows) · Z in its compact form; see `from_compact`."""
        dense = self.z.compact.dense
        sums[:, : len(dense)] += values @ dense[:, chunk].T
        passes.sum_by_level(*self._z, chunk.start, values, sums)
