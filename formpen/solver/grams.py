"""The curvature held as a matrix, dense or sparse, built from cross-tabulations."""

from typing import Any

import numpy as np

from formpen.folding import training_sums
from formpen.solver.curvature import Curvature, Weigher
from formpen.solver.rows import Rows, even_slices

_SMALL_COST = 3e6
# Multiplications for a refresh from the coded rows.
_MOST_SHARP_COST = 5e8


class Gram(Curvature):
    """H = Tᵀ(ZᵀWZ)T. While the lanes' fits are alike, they share lane 0's W and one pass."""

    def __init__(self, rows: Rows) -> None:
        super().__init__(rows)
        z, problem = rows.problem.rows, rows.problem
        per_row = len(z.dense) ** 2 / 16 + len(z.strips) * (len(z.dense) + len(z.strips) / 2)
        cost = len(problem.y) * per_row * rows.predictors**2
        self.large = cost > _SMALL_COST / (1 if problem.family.quadratic else 3)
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
    _is_sharp = False

    def sharpen(self) -> bool:
        problem = self.rows.problem
        cost = len(problem.y) * problem.lanes * self.rows.predictors * self.state_size**2
        was_sharp, self._is_sharp = self._is_sharp, cost < _MOST_SHARP_COST
        return self._is_sharp and not was_sharp

    def refresh(self, theta: np.ndarray, separately: bool = False) -> None:
        if not self._is_sharp:
            return super().refresh(theta, separately)
        # Where the rows with curvature lie close together far from Z's origin, T cancels digits
        # of ZᵀWZ. Applied to the rows first, it cancels half as many.
        problem, size, weigher = self.rows.problem, self.state_size, self._weigher(theta)
        maps = [problem.transform.as_sparse(lane).T.toarray() for lane in range(len(theta))]
        matrices = np.zeros((len(theta), size, size))
        for chunk in self.rows.chunks(slice(0, len(problem.y)), size):
            z = problem.rows.sliced(chunk)
            for matrix, t, weights in zip(matrices, maps, weigher(chunk), strict=True):
                x = z.times(t.reshape(-1, z.width)).reshape(size, self.rows.predictors, -1)
                weighted = np.einsum("abn,jbn->jan", weights, x)
                matrix += x.reshape(size, -1) @ weighted.reshape(size, -1).T
        return self._hold(matrices)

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
        self._hold(self.rows.to_coded(half))

    def _hold(self, matrices: np.ndarray) -> None:
        self._matrices = matrices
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
        positions = np.concatenate([matrix.indices for matrix in self._matrices], dtype=np.int32)
        self.position, stop = positions.view(np.uint32), 0
        # With one copy for scipy and the kernels, far more of it stays in the cache.
        for matrix in self._matrices:
            own = slice(stop, stop := stop + matrix.nnz)
            matrix.data, matrix.indices = self.value[own], positions[own]
            matrix.indptr = matrix.indptr.astype(np.int32)
        self.diagonal = np.maximum([matrix.diagonal() for matrix in self._matrices], 0)
        self.length[:] = [np.diff(matrix.indptr) for matrix in self._matrices]
        self.begin[:] = self.length.cumsum().reshape(self.length.shape) - self.length

    def matrix(self, lane: int, columns: np.ndarray) -> np.ndarray:
        return self._matrices[lane][columns][:, columns].toarray()

    def multiply(self, theta: np.ndarray) -> np.ndarray:
        lanes = range(len(theta))
        return np.array(self.rows.workers.map(lambda k: self._matrices[k] @ theta[k], lanes))
