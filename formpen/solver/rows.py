"""The source of rows: chunks of them, their products with Z, and sums over those."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from formpen.matrices.lanes import left_out
from formpen.solver.kernels import passes
from formpen.solver.problem import Problem
from formpen.solver.workers import Workers

# A chunk's predictors, losses and residuals should stay in the core's own cache.
_CHUNK_CELLS = 1 << 15
# With fewer rows in a chunk, the time goes to calling NumPy.
_LEAST_CHUNK = 256
# The cost of a pass from which threads pay. For squared error, tall data are read so seldom that
# starting a thread counts too.
_WORTH_SHARING, _WORTH_STARTING = 400_000, 16_000_000
# Among more numeric columns than this, it pays to pick out the few whose coefficients are not 0.
_WORTH_PICKING = 50

# Arrays, sparse matrices or numbers.
Sums = list[Any]


def even_slices(rows: slice, count: int) -> list[slice]:
    cuts = [rows.start + (rows.stop - rows.start) * k // count for k in range(count + 1)]
    return [slice(a, b) for a, b in itertools.pairwise(cuts) if b > a]


class Rows:
    def __init__(self, problem: Problem, workers: Workers) -> None:
        self.problem, self.workers = problem, workers
        z, transform = problem.rows, problem.transform
        self.predictors = problem.family.predictors
        read = z.compact
        self._z = (read.dense, read.codes.view(np.uint32), read.strips.astype(np.uint64))
        self._t = (
            transform.starts.astype(np.uint64),
            transform.rows.astype(np.uint64),
            transform.values,
            transform.chain,
        )
        self._weighted = bool(problem.weights.min() != 1 or problem.weights.max() != 1)
        cost_per_row = read.numeric / 4 + 3 * len(read.strips) + 10
        self.cost = len(problem.y) * problem.lanes * self.predictors * cost_per_row
        is_seldom = problem.family.quadratic and z.width < len(problem.y)
        self.large = self.cost > (_WORTH_STARTING if is_seldom else _WORTH_SHARING)
        # Wide data are split alike for any number of workers: in single precision, sums that
        # differ in their last digit soon lead to visibly different steps.
        pieces = 1 if not self.large else 2 if z.width > len(problem.y) else workers.count
        self.all_chunks = {
            lanes: self.chunks(slice(0, len(problem.y)), lanes * self.predictors, pieces)
            for lanes in (1, problem.lanes)
        }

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

        if ordered:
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
        return even_slices(rows, -(-count // pieces) * pieces)

    def to_raw(self, theta: np.ndarray) -> np.ndarray:
        """(lanes, coded) to (lanes, predictors, width)."""
        raw = np.zeros((len(theta), self.problem.transform.height))
        passes.to_raw(*self._t, theta, np.zeros(theta.shape[1]), raw)
        return raw.reshape(len(theta), self.predictors, -1)

    def to_coded(self, raw: np.ndarray, lanes: np.ndarray | None = None) -> np.ndarray:
        """(lanes, predictors · width, k) to (lanes, coded, k); by default the first lanes."""
        starts, rows, values, chain = self._t
        values = values if lanes is None else values[lanes]
        coded = np.zeros((len(raw), self.problem.transform.width, raw.shape[2]))
        passes.to_coded(starts, rows, values, chain, np.ascontiguousarray(raw), coded)
        return coded

    def predictor(self, raw: np.ndarray) -> Callable[[slice], np.ndarray]:
        """For (k, predictors, width) coefficients, a chunk's (k, predictors, rows) predictors."""
        problem, dense = self.problem, self.problem.rows.compact.dense
        flat = problem.rows.to_compact(np.ascontiguousarray(raw).reshape(-1, raw.shape[2]))
        used: slice | np.ndarray = slice(len(dense))
        if (
            len(dense) > _WORTH_PICKING
            and len(active := np.flatnonzero(flat[:, used].any(axis=0))) < len(dense) / 3
        ):
            used = active
        numeric = flat[:, used]

        def predict(chunk: slice) -> np.ndarray:
            eta = numeric @ dense[used, chunk]
            passes.add_effects(*self._z, chunk.start, flat, eta)
            if problem.offset is not None:
                eta += problem.offset[chunk]
            return eta.reshape(len(raw), self.predictors, -1)

        return predict

    def predictor_at(self, theta: np.ndarray) -> Callable[[slice], np.ndarray]:
        return self.predictor(self.to_raw(theta))

    def weigh(
        self, chunk: slice, values: np.ndarray, lanes: Iterable[int] | None = None
    ) -> np.ndarray:
        """Multiplies (lanes, ..., rows) values, in place, by each lane's weights."""
        edges, start, stop = self.problem.edges, chunk.start, chunk.stop
        if self._weighted:
            values *= self.problem.weights[chunk]
        for k, lane in enumerate(range(len(values)) if lanes is None else lanes):
            first, last = left_out(edges, lane, self.problem.forward)
            if first < stop and last > start:
                values[k, ..., max(first - start, 0) : last - start] = 0
        return values

    def add_products(self, chunk: slice, values: np.ndarray, sums: np.ndarray) -> None:
        """sums += values (k, rows) · Z in its compact form; see `from_compact`."""
        dense = self.problem.rows.compact.dense
        sums[:, : len(dense)] += values @ dense[:, chunk].T
        passes.sum_by_level(*self._z, chunk.start, values, sums)
