"""The Hessian as a full matrix for each lane, which suits most data."""

from typing import Any

import numpy as np

from formpen.solver.cross_products import add_cross_products
from formpen.solver.loss import ChunkCurvature, Curvature, Loss
from formpen.solver.reader import Reader, Sums, even_slices
from formpen.solver.stored_hessian import Cross, StoredHessian

# A refresh from the coded rows may take so many multiplications, and leaves this much rounding.
_MOST_SHARP_COST, _SHARP_ROUNDING = 5e8, 1e-14
# Lanes are coded a few at a time: temporaries this small stay in the cache and their memory is
# reused, where larger ones are fetched from the system page by page at each refresh.
_PIECE_CELLS = 1 << 14
# A smaller matrix is coded in less time than it takes to wake a thread.
_SIZE_WORTH_SHARING = 200
# Each chunk goes through all of ZᵀWZ once. From this width, that costs more than leaving the cache.
_WIDTH_FOR_LONG_CHUNKS, _LONG_CHUNK_CELLS = 300, 1 << 18


class DenseHessian(StoredHessian):
    def __init__(self, loss: Loss) -> None:
        super().__init__(loss)
        self._is_sharp, self._matrices = False, np.zeros((*self.begin.shape, self.state_size))
        self.value, self.length[:] = self._matrices.reshape(-1), self.state_size
        self.begin[:] = np.arange(self.begin.size).reshape(self.begin.shape) * self.state_size
        # Each lane's ZᵀWZ, while the lanes are alike and have theirs from one refresh.
        self.grams: Any = None

    def sharpen(self) -> bool:
        problem = self.rows.problem
        cost = problem.count * problem.lanes * self.rows.predictors * self.state_size**2
        is_by_row = not (problem.family.quadratic or self.loss.partial)
        if self._is_sharp or not is_by_row or cost > _MOST_SHARP_COST:
            return False
        self._is_sharp, self.rounding = True, _SHARP_ROUNDING
        return True

    def refresh(self, theta: np.ndarray, lanes: np.ndarray | None = None) -> None:
        self.grams = None
        if not self._is_sharp:
            return super().refresh(theta, lanes)
        # Where the rows with curvature lie close together far from Z's origin, T cancels digits
        # of ZᵀWZ. Applied to the rows first, it cancels half as many.
        transform = self.rows.problem.transform
        maps = [transform.as_sparse(lane).T.toarray() for lane in range(len(theta))]
        matrices = self.rows.total(_from_coded_rows, self._curvature(theta), maps)
        return self._hold(matrices, np.arange(len(theta)))

    @property
    def cross(self) -> Cross:
        return _cross

    def less_excess(self, gram: Any, theta: np.ndarray, lane: int) -> np.ndarray:
        assert self.loss.partial
        excess = self.loss.partial.excess(theta, lane, np.arange(len(gram)))
        return np.asarray(gram - (excess + excess.T) / 2)

    def store(self, grams: Any, lanes: np.ndarray) -> None:
        if self.is_shared and len(lanes) == len(self._matrices):
            self.grams = grams

        def code(some: slice) -> None:
            half = self.rows.to_coded(np.asarray(grams[some]), lanes[some])
            self._hold(self.rows.to_coded(half.swapaxes(1, 2), lanes[some]), lanes[some])

        pieces = min(len(lanes), -(-len(lanes) * self.state_size**2 // _PIECE_CELLS))
        is_large = self.state_size > _SIZE_WORTH_SHARING
        self.rows.workers.map(code, even_slices(slice(0, len(lanes)), pieces), is_large)

    def _hold(self, matrices: np.ndarray, lanes: np.ndarray) -> None:
        self._matrices[lanes] = matrices
        self.diagonal[lanes] = np.maximum(np.einsum("lii->li", matrices), 0)

    def matrix(self, lane: int, columns: np.ndarray) -> np.ndarray:
        return self._matrices[lane][np.ix_(columns, columns)]

    def multiply(self, theta: np.ndarray) -> np.ndarray:
        return (self._matrices @ theta[:, :, None])[:, :, 0]


def _cross(reader: Reader, curvature: ChunkCurvature, lanes: int, part: slice) -> np.ndarray:
    z = reader.z
    count, width = reader.predictors, z.width
    a, b = np.tril_indices(count) if count > 1 else np.zeros((2, 1), int)

    def add(chunk: slice, sums: Sums) -> None:
        weights = np.abs(curvature(chunk)[:, a, b], order="C")
        add_cross_products(z, chunk, weights.reshape(len(sums[0]), -1), sums[0])

    arrays = lanes * count**2
    if z.compact.width > _WIDTH_FOR_LONG_CHUNKS:
        chunks = even_slices(part, (part.stop - part.start) * arrays // _LONG_CHUNK_CELLS + 1)
    else:
        chunks = reader.chunks(part, max(arrays, 8))
    (tables,) = reader.reduce(add, lambda: [np.zeros((lanes * len(a), width, width))], chunks)
    if count == 1:
        return tables
    # Every family's curvature between two of its predictors is negative or zero.
    tables = tables.reshape(lanes, -1, width, width) * np.where(a == b, 1, -1)[:, None, None]
    grams = np.empty((lanes, count, width, count, width))
    grams[:, a, :, b] = grams[:, b, :, a] = tables.swapaxes(0, 1)
    return grams.reshape(lanes, count * width, -1)


def _from_coded_rows(reader: Reader, curvature: Curvature, maps: list[np.ndarray]) -> np.ndarray:
    """Each lane's H, given its Tᵀ."""
    size, of_chunk = len(maps[0]), curvature(reader)

    def add(chunk: slice, sums: Sums) -> None:
        z = reader.z.sliced(chunk)
        for matrix, t, weights in zip(sums[0], maps, of_chunk(chunk), strict=True):
            x = z.times(t.reshape(-1, z.width)).reshape(size, reader.predictors, -1)
            weighted = np.einsum("abn,jbn->jan", weights, x)
            matrix += x.reshape(size, -1) @ weighted.reshape(size, -1).T

    chunks = reader.chunks(reader.all, size)
    return reader.reduce(add, lambda: [np.zeros((len(maps), size, size))], chunks)[0]
