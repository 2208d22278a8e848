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
        # Folds are alike only where each column has many rows.
        is_tall = len(problem.y) > 30 * z.width
        self.is_shared = is_tall and cost * problem.lanes > _SMALL_COST and problem.lanes > 1
        self.is_piecemeal = self.large or self.state_size > 200
        self.cost = 3 * cost * (1 if self.is_shared else problem.lanes) / rows.cost

    def refresh(self, theta: np.ndarray, lanes: np.ndarray | None = None) -> None:
        problem, workers, every = self.rows.problem, self.rows.workers, np.arange(len(theta))
        if lanes is None and self.is_shared:
            first = self._weigher(theta[:1])
            sums = workers.map(
                lambda part: self.cross(first, 1, part)[0], problem.parts, self.large
            )
            self.store(training_sums(sums, problem.lanes - 1), every)
            return
        chosen = every if lanes is None else lanes
        if self.is_piecemeal and (len(chosen) > 1 or not self.is_shared):
            whole = slice(0, len(problem.y))
            grams = workers.map(
                lambda lane: self.cross(self._weigher(theta, lane), 1, whole)[0],
                list(chosen[:, None]),
            )
        else:
            weigher = self._weigher(theta, chosen)
            sums = workers.map(lambda part: self.cross(weigher, len(chosen), part), self.pieces())
            grams = (
                sums[0] if len(sums) == 1 else [sum(g[1:], g[0]) for g in zip(*sums, strict=True)]
            )
        self.store(grams, chosen)

    def pieces(self) -> list[slice]:
        """All the rows, in a piece for each worker if they are worth sharing."""
        count = len(self.rows.problem.y)
        return even_slices(slice(0, count), self.rows.workers.count if self.large else 1)

    def cross(self, weigher: Weigher, lanes: int, part: slice) -> Any:
        """ZᵀWZ over some rows, for each lane."""
        raise NotImplementedError

    def store(self, grams: Any, lanes: np.ndarray) -> None:
        """Takes the ZᵀWZ of some lanes."""
        raise NotImplementedError

    def matrix(self, lane: int, columns: np.ndarray) -> np.ndarray:
        """The lane's H among some columns."""
        raise NotImplementedError

    def multiply(self, theta: np.ndarray) -> np.ndarray:
        raise NotImplementedError


class DenseGram(Gram):
    def __init__(self, rows: Rows) -> None:
        super().__init__(rows)
        self._is_sharp, self._matrices = False, np.zeros((*self.begin.shape, self.state_size))
        self.value, self.length[:] = self._matrices.reshape(-1), self.state_size
        self.begin[:] = np.arange(self.begin.size).reshape(self.begin.shape) * self.state_size

    def sharpen(self) -> bool:
        problem = self.rows.problem
        cost = len(problem.y) * problem.lanes * self.rows.predictors * self.state_size**2
        if self._is_sharp or problem.family.quadratic or cost > _MOST_SHARP_COST:
            return False
        self._is_sharp, self.rounding = True, 1e-14
        return True

    def refresh(self, theta: np.ndarray, lanes: np.ndarray | None = None) -> None:
        if not self._is_sharp:
            return super().refresh(theta, lanes)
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
        return self._hold(matrices, np.arange(len(theta)))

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

    def store(self, grams: Any, lanes: np.ndarray) -> None:
        def code(some: slice) -> None:
            half = self.rows.to_coded(np.asarray(grams[some]), lanes[some])
            self._hold(self.rows.to_coded(half.swapaxes(1, 2), lanes[some]), lanes[some])

        # A large matrix is taken alone, so that it stays in the cache.
        pieces = len(lanes) if self.state_size > 200 else 1
        self.rows.workers.map(code, even_slices(slice(0, len(lanes)), pieces))

    def _hold(self, matrices: np.ndarray, lanes: np.ndarray) -> None:
        self._matrices[lanes] = matrices
        self.diagonal[lanes] = np.maximum(np.einsum("lii->li", matrices), 0)

    def matrix(self, lane: int, columns: np.ndarray) -> np.ndarray:
        return self._matrices[lane][np.ix_(columns, columns)]

    def multiply(self, theta: np.ndarray) -> np.ndarray:
        return (self._matrices @ theta[:, :, None])[:, :, 0]


class SparseGram(Gram):
    """For factors with thousands of levels, most pairs of which share no row."""

    def __init__(self, rows: Rows) -> None:
        super().__init__(rows)
        maps = map(rows.problem.transform.unchained().as_sparse, range(rows.problem.lanes))
        # In ZᵀWZ, a column's predictors lie together.
        order = np.arange(rows.problem.transform.height).reshape(rows.predictors, -1).T.ravel()
        self._maps = [(t.T.tocsr(), t) for t in (whole.tocsr()[order] for whole in maps)]
        self._matrices: list[Any] = [None] * len(self._maps)

    def cross(self, weigher: Weigher, lanes: int, part: slice) -> list[Any]:
        from scipy import sparse

        count, size = self.rows.predictors, self.rows.problem.transform.height
        a, b = np.tril_indices(count)
        sums: list[Any] = [None] * lanes
        for chunk in even_slices(part, ((part.stop - part.start) * len(a) >> 18) + 1):
            z = self.rows.problem.rows.sliced(chunk).as_sparse()
            transposed, shape = z.T.tocsr().tobsr((1, 1)), (z.shape[0], z.shape[1] * len(a))
            for lane, weights in enumerate(weigher(chunk)):
                # A cell of W·Z is a block, with a number for each pair of predictors.
                cells = z.data.reshape(z.shape[0], -1, 1) * weights[a, b].T.copy()[:, None]
                blocks = (cells.reshape(z.nnz, 1, -1), z.indices, z.indptr)
                product = transposed @ sparse.bsr_array(blocks, shape)
                sums[lane] = product if chunk.start == part.start else sums[lane] + product
        pair = np.empty((count, count), int)
        pair[a, b] = pair[b, a] = np.arange(len(a))
        return [
            sparse.bsr_array((g.data[:, 0, pair], g.indices, g.indptr), (size, size)).tocsr()
            for g in sums
        ]

    def store(self, grams: Any, lanes: np.ndarray) -> None:
        def code(k: int) -> None:
            transposed, t = self._maps[lanes[k]]
            # H is symmetric, so its columns, which come out sorted, serve as its rows.
            self._matrices[lanes[k]] = matrix = (transposed @ (grams[k] @ t)).tocsc().T
            self.diagonal[lanes[k]] = np.maximum(matrix.diagonal(), 0)

        self.rows.workers.map(code, range(len(lanes)))
        self.value = np.concatenate([matrix.data for matrix in self._matrices])
        positions = np.concatenate([matrix.indices for matrix in self._matrices], dtype=np.int32)
        self.position, stop = positions.view(np.uint32), 0
        # With one copy for scipy and the kernels, far more of it stays in the cache.
        for matrix in self._matrices:
            own = slice(stop, stop := stop + matrix.nnz)
            matrix.data, matrix.indices = self.value[own], positions[own]
            matrix.indptr = matrix.indptr.astype(np.int32)
        self.length[:] = [np.diff(matrix.indptr) for matrix in self._matrices]
        self.begin[:] = self.length.cumsum().reshape(self.length.shape) - self.length

    def matrix(self, lane: int, columns: np.ndarray) -> np.ndarray:
        return self._matrices[lane][columns][:, columns].toarray()

    def multiply(self, theta: np.ndarray) -> np.ndarray:
        lanes = range(len(theta))
        return np.array(self.rows.workers.map(lambda k: self._matrices[k] @ theta[k], lanes))
