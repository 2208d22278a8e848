"""Everything that is read from the rows, as sums over chunks of them."""

import functools
import itertools
from collections.abc import Callable, Iterable

import numpy as np

from formpen.matrices.lanes import training_sums
from formpen.solver.kernels import passes
from formpen.solver.problem import Problem
from formpen.solver.workers import Workers

# A chunk's predictors, losses and residuals should stay in the core's own cache.
_CHUNK_CELLS = 1 << 15
_WORTH_SHARING = 400_000
# BLAS multiplies this many columns where they lie; more, it first copies.
_PANEL = 128


def even_slices(rows: slice, count: int) -> list[slice]:
    cuts = [rows.start + (rows.stop - rows.start) * k // count for k in range(count + 1)]
    return [slice(a, b) for a, b in itertools.pairwise(cuts) if b > a]


class Rows:
    def __init__(self, problem: Problem, workers: Workers) -> None:
        self.problem, self.workers = problem, workers
        z, transform = problem.rows, problem.transform
        self.predictors = problem.family.predictors
        self._z = (z.dense, z.codes.view(np.uint32), z.strips.astype(np.uint64))
        self._t = (
            transform.starts.astype(np.uint64),
            transform.rows.astype(np.uint64),
            transform.values,
            transform.chain,
        )
        self._weighted = bool(problem.weights.min() != 1 or problem.weights.max() != 1)
        cost_per_row = len(z.dense) / 4 + 3 * len(z.strips) + 10
        self.cost = len(problem.y) * problem.lanes * self.predictors * cost_per_row
        # For squared error, tall data are read so seldom that starting a thread counts too.
        is_seldom = problem.family.quadratic and z.width < len(problem.y)
        self.large = self.cost > _WORTH_SHARING * (40 if is_seldom else 1)
        # Wide data are split alike for any number of workers: in single precision, sums that
        # differ in their last digit soon lead to visibly different steps.
        pieces = 1 if not self.large else 2 if z.width > len(problem.y) else workers.count
        self._all_chunks = {
            lanes: self.chunks(slice(0, len(problem.y)), lanes * self.predictors, pieces)
            for lanes in (1, problem.lanes)
        }
        self._kept: tuple[np.ndarray, np.ndarray] | None = None

    @property
    def _is_wide(self) -> bool:
        return "single" in vars(self)

    def chunks(self, rows: slice, arrays: int, pieces: int = 1) -> list[slice]:
        """Even slices of the rows, a multiple of `pieces`, for work on `arrays` numbers a row."""
        count = -(-(rows.stop - rows.start) // max(_CHUNK_CELLS // arrays, 256))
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
        problem, dense = self.problem, self.problem.rows.dense
        flat = np.ascontiguousarray(raw).reshape(-1, raw.shape[2])
        used: slice | np.ndarray = slice(len(dense))
        if (
            len(dense) > 50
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
        """The same from θ. Wide data have few predictors, and dear ones, so the last are kept."""
        if not self._is_wide:
            return self.predictor(self.to_raw(theta))
        if self._kept is None or self._kept[0] is not theta:
            predict = self.predictor(self.to_raw(theta))
            pieces = self.workers.map(predict, self._all_chunks[len(theta)], self.large)
            self._kept = theta, np.concatenate(pieces, axis=2)
        eta = self._kept[1]
        return lambda chunk: eta[..., chunk].copy()

    def weigh(
        self, chunk: slice, values: np.ndarray, lanes: Iterable[int] | None = None
    ) -> np.ndarray:
        """Multiplies (lanes, ..., rows) values, in place, by each lane's weights."""
        edges, start, stop = self.problem.edges, chunk.start, chunk.stop
        if self._weighted:
            values *= self.problem.weights[chunk]
        for k, lane in enumerate(range(len(values)) if lanes is None else lanes):
            if lane and edges[lane - 1] < stop and edges[lane] > start:
                values[k, ..., max(edges[lane - 1] - start, 0) : edges[lane] - start] = 0
        return values

    def add_products(self, chunk: slice, values: np.ndarray, sums: np.ndarray) -> None:
        """sums (k, width) += values (k, rows) · Z"""
        dense = self.problem.rows.dense
        sums[:, : len(dense)] += values @ dense[:, chunk].T
        passes.sum_by_level(*self._z, chunk.start, values, sums)

    def _rough_products(self, values: np.ndarray) -> np.ndarray:
        """values (k, all rows) · Z in single precision, with the columns shared among workers."""
        (z, sizes), count = self.single, len(values)
        largest = np.abs(values).max() or 1.0
        # BLAS works on four at a time, and is slow with those left over.
        scaled = np.zeros((z.shape[1], count + (-count % 4 if count > 4 else 0)), np.float32)
        scaled[:, :count] = values.T / largest
        panels, sums = z.reshape(-1, _PANEL, z.shape[1]), np.empty((count, len(sizes)))

        def multiply(some: slice) -> None:
            columns = slice(some.start * _PANEL, some.stop * _PANEL)
            units = sizes[columns] * largest
            products = (panels[some] @ scaled).reshape(-1, scaled.shape[1])
            np.multiply(products[: len(units), :count].T, units, out=sums[:, columns])

        self.workers.map(
            multiply, even_slices(slice(0, len(panels)), self.workers.count), self.large
        )
        return sums

    @functools.cached_property
    def single(self) -> tuple[np.ndarray, np.ndarray]:
        """Zᵀ written out in single precision, with the size that each column was divided by.

        Passes over wide data wait on memory, so once this exists they use it where they may.
        """
        z = self.problem.rows
        columns = z.as_sparse().T.toarray(order="C") if len(z.strips) else z.dense
        sizes = np.sqrt(np.einsum("ij,ij->i", columns, columns)) + 1e-300
        # A power of two changes no digits, so indicators still add up exactly.
        sizes = np.exp2(np.round(np.log2(sizes)))
        single = np.zeros((-(-len(columns) // _PANEL) * _PANEL, columns.shape[1]), np.float32)
        np.multiply(columns, 1 / sizes[:, None], out=single[: len(columns)])
        return single, sizes

    def add_cross_products(self, chunk: slice, weights: np.ndarray, tables: np.ndarray) -> None:
        """Adds ZᵀWZ to (k, width, width) tables, for weights ≥ 0."""
        dense = self.problem.rows.dense
        for weight, table in zip(weights, tables, strict=True):
            scaled = dense[:, chunk] * np.sqrt(weight)
            table[: len(dense), : len(dense)] += scaled @ scaled.T
        passes.cross_tabulate(*self._z, chunk.start, weights, tables)

    def loss_and_gradient(
        self, theta: np.ndarray, rough: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Half of each lane's deviance, and its gradient in θ; `rough` allows six digits."""
        problem, lanes = self.problem, len(theta)
        predict = self.predictor_at(theta)
        rough, count = rough and self._is_wide, lanes * self.predictors
        slopes = np.empty((count, len(problem.y) * rough))

        def add_up(chunks: Iterable[slice], _: int = 0) -> tuple[np.ndarray, np.ndarray]:
            total, sums = np.zeros(lanes), np.zeros((count, 0 if rough else problem.rows.width))
            for chunk in chunks:
                loss, slope = problem.family.evaluate(predict(chunk), problem.y[chunk])
                total += self.weigh(chunk, loss).reshape(lanes, -1).sum(axis=1)
                slope = self.weigh(chunk, slope).reshape(count, -1)
                if rough:
                    slopes[:, chunk] = slope
                else:
                    self.add_products(chunk, slope, sums)
            return total, sums

        chunks, worth_it = self._all_chunks[lanes], self.large and not rough
        if self._is_wide:
            shares = self.workers.map(add_up, [[chunk] for chunk in chunks], worth_it)
        else:
            shares = self.workers.share(add_up, chunks, worth_it)
        total, sums = shares[0]
        for more in shares[1:]:
            total += more[0]
            sums += more[1]
        if rough:
            sums = self._rough_products(slopes)
        return total - self.saturated[:lanes], self.to_coded(sums.reshape(lanes, -1, 1))[:, :, 0]

    @functools.cached_property
    def saturated(self) -> np.ndarray:
        """Each lane's loss, were every row fitted exactly."""
        problem = self.problem
        parts = [problem.family.saturated(problem.y[p]) @ problem.weights[p] for p in problem.parts]
        return np.array(training_sums(parts, problem.lanes - 1))
