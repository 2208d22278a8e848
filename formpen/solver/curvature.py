"""The loss's second derivative in each lane, in whichever of three forms suits the data."""

from collections.abc import Callable
from typing import Any

import numpy as np

from formpen import limits
from formpen.errors import DataError
from formpen.folding import training_sums
from formpen.solver.rows import Rows, even_slices

_NO_POSITIONS = np.zeros(0, np.uint32)
_NO_STORAGE = np.zeros((0, 0), np.float32)
_NO_FACTOR = (_NO_STORAGE, np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros((0, 0)))
_SMALL_COST = 3e6

# For a chunk, its (lanes, predictors, predictors, rows) second derivatives times the weights.
Weigher = Callable[[slice], np.ndarray]


class TooLarge(DataError):
    """The curvature would not fit in memory."""


class Curvature:
    """Holds the arrays that `kernels.quadratic.Quadratic` describes, a row for each lane."""

    # Whether a refresh costs so little that every step should have one.
    cheap = False
    # What a refresh costs, in readings of the rows.
    cost = 1.0

    def __init__(self, rows: Rows) -> None:
        self.rows, problem = rows, rows.problem
        shape = (problem.lanes, problem.transform.width)
        self.begin, self.length = np.zeros((2, *shape), np.int64)
        self.diagonal, self.position, self.value = np.zeros(shape), _NO_POSITIONS, np.zeros(0)
        self.factor, self.roots = _NO_FACTOR, np.zeros((0, 0, 0, 0))
        self.state_size = shape[1]
        # By lane, curvature that every row gets besides its own, relative to that at the start.
        self.damping = np.zeros(problem.lanes)

    def refresh(self, theta: np.ndarray, separately: bool = False) -> None:
        """Takes the curvature at θ; `separately` insists on each lane's own."""
        raise NotImplementedError

    def storage(self, worker: int) -> np.ndarray:
        """Room for the columns of F."""
        return _NO_STORAGE

    def _weigher(self, theta: np.ndarray) -> Weigher:
        """The curvature at θ in the first `len(θ)` lanes."""
        rows = self.rows
        predict = rows.predictor(rows.to_raw(theta))

        extra = self.damping if len(theta) > 1 else self.damping.max(keepdims=True)
        if extra.any():
            start = rows.predictor(rows.to_raw(rows.problem.start[None]))(
                some := slice(0, min(len(rows.problem.y), 1000))
            )
            extra = (
                extra * np.abs(rows.problem.family.curvature(start, rows.problem.y[some])).mean()
            )

        def weights(chunk: slice) -> np.ndarray:
            bend = rows.problem.family.curvature(predict(chunk), rows.problem.y[chunk])
            bend = bend.reshape(len(theta), rows.predictors, rows.predictors, -1)
            if self.damping.any():
                bend += extra[:, None, None, None] * np.eye(rows.predictors)[:, :, None]
            return rows.weigh(chunk, bend)

        return weights


class Gram(Curvature):
    """H = Tᵀ(ZᵀWZ)T. While the lanes' fits are alike, they share lane 0's W and one pass."""

    def __init__(self, rows: Rows) -> None:
        super().__init__(rows)
        z, problem = rows.problem.rows, rows.problem
        per_row = len(z.dense) ** 2 / 16 + len(z.strips) * (len(z.dense) + len(z.strips) / 2)
        cost = len(problem.y) * per_row * rows.predictors**2
        self.large = cost > _SMALL_COST / 3
        self._shared = cost * problem.lanes > _SMALL_COST and problem.lanes > 1
        self.cost = 3 * cost * (1 if self._shared else problem.lanes) / rows.cost

    def refresh(self, theta: np.ndarray, separately: bool = False) -> None:
        shared = self._shared and not separately
        problem, count = self.rows.problem, 1 if shared else len(theta)
        weigher = self._weigher(theta[:count])
        parts = problem.parts if shared else self.pieces()
        sums = self.rows.workers.map(
            lambda part: self.cross(weigher, count, part), parts, self.large
        )
        if shared:
            self.store(training_sums([grams[0] for grams in sums], problem.lanes - 1))
        else:
            self.store(
                sums[0] if len(sums) == 1 else [sum(g[1:], g[0]) for g in zip(*sums, strict=True)]
            )

    def pieces(self) -> list[slice]:
        """All the rows, in a piece for each worker if they are worth sharing."""
        count = len(self.rows.problem.y)
        return even_slices(slice(0, count), self.rows.workers.count if self.large else 1)

    def cross(self, weigher: Weigher, lanes: int, part: slice) -> Any:
        """ZᵀWZ over some rows, for each lane."""
        raise NotImplementedError

    def store(self, grams: Any) -> None:
        """Takes each lane's ZᵀWZ."""
        raise NotImplementedError

    def matrix(self, lane: int, columns: np.ndarray) -> np.ndarray:
        """The lane's H among some columns."""
        raise NotImplementedError

    def multiply(self, theta: np.ndarray) -> np.ndarray:
        raise NotImplementedError


class DenseGram(Gram):
    def cross(self, weigher: Weigher, lanes: int, part: slice) -> np.ndarray:
        count, width = self.rows.predictors, self.rows.problem.rows.width
        a, b = np.tril_indices(count) if count > 1 else np.zeros((2, 1), int)
        tables = np.zeros((lanes * len(a), width, width))
        for chunk in self.rows.chunks(part, max(lanes * count**2, 8)):
            weights = np.abs(weigher(chunk)[:, a, b], order="C")
            self.rows.add_cross_products(chunk, weights.reshape(len(tables), -1), tables)
        if count == 1:
            return tables
        # Every family's curvature between two of its predictors is negative or zero.
        tables = tables.reshape(lanes, -1, width, width) * np.where(a == b, 1, -1)[:, None, None]
        grams = np.empty((lanes, count, width, count, width))
        grams[:, a, :, b] = grams[:, b, :, a] = tables.swapaxes(0, 1)
        return grams.reshape(lanes, count * width, -1)

    def store(self, grams: Any) -> None:
        half = np.ascontiguousarray(self.rows.to_coded(np.asarray(grams)).swapaxes(1, 2))
        self._matrices = self.rows.to_coded(half)
        self.value = self._matrices.reshape(-1)
        self.diagonal = np.maximum(np.einsum("lii->li", self._matrices), 0, order="C")
        self.length[:] = self.state_size
        self.begin[:] = np.arange(self.begin.size).reshape(self.begin.shape) * self.state_size

    def matrix(self, lane: int, columns: np.ndarray) -> np.ndarray:
        return self._matrices[lane][np.ix_(columns, columns)]

    def multiply(self, theta: np.ndarray) -> np.ndarray:
        return (self._matrices @ theta[:, :, None])[:, :, 0]


class SparseGram(Gram):
    """For factors with thousands of levels, most pairs of which share no row."""

    def cross(self, weigher: Weigher, lanes: int, part: slice) -> list[Any]:
        from scipy import sparse

        height, count = self.rows.problem.transform.height, self.rows.predictors
        grams: list[Any] = [None] * lanes
        for chunk in even_slices(part, ((part.stop - part.start) * count**2 >> 18) + 1):
            z = self.rows.problem.rows.sliced(chunk).as_sparse()
            size, per_row = z.shape[0], z.indptr[1]
            # W·Z for all predictors at once: row (a, i) has weight[a, b, i] · Z[i] in each block b.
            columns = z.indices.reshape(size, 1, per_row) + z.shape[1] * np.arange(count)[:, None]
            pattern = (
                np.tile(columns.ravel(), count),
                np.arange(count * size + 1) * count * per_row,
            )
            transposed = sparse.block_diag([z.T] * count, "csr") if count > 1 else z.T.tocsr()
            for lane, weights in enumerate(weigher(chunk)):
                values = weights.swapaxes(1, 2)[..., None] * z.data.reshape(size, 1, per_row)
                product = transposed @ sparse.csr_array(
                    (values.ravel(), *pattern), (count * size, height)
                )
                grams[lane] = product if chunk.start == part.start else grams[lane] + product
        return grams

    def store(self, grams: Any) -> None:
        transform = self.rows.problem.transform.unchained()

        def code(lane: int) -> Any:
            t = transform.as_sparse(lane)
            # H is symmetric, so its columns, which come out sorted, serve as its rows.
            return (t.T @ (grams[lane] @ t.tocsr())).tocsc().T

        self._matrices = self.rows.workers.map(code, range(len(grams)))
        self.value = np.concatenate([matrix.data for matrix in self._matrices])
        self.position = np.concatenate([m.indices.astype(np.uint32) for m in self._matrices])
        self.diagonal = np.maximum([matrix.diagonal() for matrix in self._matrices], 0)
        self.length[:] = [np.diff(matrix.indptr) for matrix in self._matrices]
        self.begin[:] = self.length.cumsum().reshape(self.length.shape) - self.length

    def matrix(self, lane: int, columns: np.ndarray) -> np.ndarray:
        return self._matrices[lane][columns][:, columns].toarray()

    def multiply(self, theta: np.ndarray) -> np.ndarray:
        lanes = range(len(theta))
        return np.array(self.rows.workers.map(lambda k: self._matrices[k] @ theta[k], lanes))


class Factored(Curvature):
    """For wide data: each step builds the working set's columns of F, where H = FᵀF."""

    cheap = True

    def __init__(self, rows: Rows) -> None:
        super().__init__(rows)
        (columns, sizes), transform = rows.single, rows.problem.transform.unchained()
        values = transform.values * sizes[transform.rows % len(sizes)]
        self.factor = (columns[: len(sizes)], transform.starts, transform.rows, values)
        self.state_size = columns.shape[1] * rows.predictors
        self._storage: dict[int, np.ndarray] = {}

    def refresh(self, theta: np.ndarray, separately: bool = False) -> None:
        rows = self.rows
        weights = self._weigher(theta)(slice(0, len(rows.problem.y)))
        if rows.predictors == 1:
            self.roots = np.sqrt(weights)
            return
        values, vectors = np.linalg.eigh(np.nan_to_num(np.moveaxis(weights, 3, 1)))
        roots = vectors * np.sqrt(np.maximum(values, 0))[:, :, None]
        self.roots = np.ascontiguousarray(np.moveaxis(roots, 1, 3))

    def columns(self, lane: int, which: np.ndarray) -> np.ndarray:
        """Some columns of the lane's F, as rows."""
        z, t = self.factor[0], self.rows.problem.transform.as_sparse(lane)[:, which].T.tocsr()
        used = np.unique(t.indices % len(z))
        plain = z[used] * self.rows.single[1][used, None]
        coded = np.array([t[:, used + k * len(z)] @ plain for k in range(self.rows.predictors)])
        return np.einsum("ajn,abn->jbn", coded, self.roots[lane]).reshape(len(which), -1)

    def storage(self, worker: int) -> np.ndarray:
        # Only the pages that the working set reaches are ever given memory.
        if worker not in self._storage:
            self._storage[worker] = np.empty((self.begin.shape[1], self.state_size), np.float32)
        return self._storage[worker]


def choose_curvature(rows: Rows, stored: bool = False) -> Curvature:
    """The form with the fewest numbers to go through; with `stored`, one that holds H itself."""
    problem, z, transform = rows.problem, rows.problem.rows, rows.problem.transform
    count, size = len(problem.y), max(transform.width, transform.height)
    # A column that draws on a numeric column or a constant meets every other column.
    full = len(np.unique(transform.columns[transform.rows % z.width < len(z.dense)]))
    full = max(full, len(z.dense) * rows.predictors)
    levels = np.diff([*z.strips[:, 2], z.width])
    # Two factors meet in at most as many cells as there are rows, and one meets itself in few.
    sizes, times = np.unique(levels, return_counts=True)
    met = times @ np.minimum(np.outer(sizes, sizes), count) @ times
    met -= (np.minimum(levels**2, count) - levels).sum()
    entries = min(size**2, 2 * full * size + int(met) * rows.predictors**2)
    is_sparse = size > 400 and entries < size**2 / 4
    gram_cells = 3 * problem.lanes * (entries if is_sparse else size**2)
    factor_cells = count * rows.predictors * max(transform.width, z.width)
    wide = entries > 0.7 * factor_cells and size > 150
    factored = not stored and (wide or gram_cells > max(2e8, 3 * factor_cells))
    cells = (factor_cells if factored else gram_cells) + 8 * problem.lanes * size
    if cells > limits.CELLS:
        raise TooLarge(
            f"{transform.width:,} coefficients in {problem.lanes:,} fits at once need {cells:,.0f} "
            f"numbers, and the limit is {limits.CELLS:,}."
        )
    return Factored(rows) if factored else SparseGram(rows) if is_sparse else DenseGram(rows)
