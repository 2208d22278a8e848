"""The Hessian for factors with thousands of levels, most pairs of which share no row."""

import functools
import itertools
from typing import Any

import numpy as np

from formpen.solver.largest_factor import WORTH_ELIMINATING
from formpen.solver.loss import ChunkCurvature, Loss
from formpen.solver.reader import Reader, Sums, even_slices
from formpen.solver.stored_hessian import Cross, StoredHessian

# Each chunk costs a sum of sparse matrices, so chunks are far larger than the cache.
_CHUNK_CELLS = 1 << 18
# With more numeric columns than this, they are multiplied apart, so many numbers at a time.
_WORTH_BLAS, _BLOCK_CELLS = 8, 1 << 20


class SparseHessian(StoredHessian):
    def __init__(self, loss: Loss) -> None:
        super().__init__(loss)
        self._matrices: list[Any] = [None] * loss.problem.lanes
        self._buffers = [(np.empty(0), np.empty(0, np.int32))] * 2
        self.cover(np.ones(self.state_size, bool))

    def cover(self, columns: np.ndarray) -> None:
        """From the next refresh on, H is 0 but among the marked columns."""
        self.covered = columns
        self.__dict__.pop("_covering", None)

    @functools.cached_property
    def _covering(self) -> tuple[list[tuple[Any, Any]], np.ndarray]:
        """Each lane's Tᵀ and T for the covered coefficients, and marks of Z's columns in them."""
        problem, columns = self.rows.problem, self.covered
        plain, count = problem.transform.unchained(), self.rows.predictors
        # In ZᵀWZ, a column's predictors lie together.
        predictor, raw = np.divmod(plain.rows, problem.columns.width)
        entries = (raw * count + predictor, plain.columns, plain.values * columns[plain.columns])
        part = plain.from_entries(*entries, (plain.height, plain.width), plain.chain)
        maps = [(t.T, t.tocsr()) for t in map(part.as_sparse, range(problem.lanes))]
        return maps, np.bincount(part.rows // count, minlength=problem.columns.width) > 0

    @property
    def cross(self) -> Cross:
        if not self.covered.all():
            return functools.partial(_cross, used=self._covering[1])
        is_blocked = self.rows.predictors == 1 and self.rows.problem.columns.numeric > _WORTH_BLAS
        return _cross_by_blocks if is_blocked else _cross

    @property
    def levels_meet(self) -> bool:
        return False

    def less_excess(self, gram: Any, theta: np.ndarray, lane: int) -> Any:
        """Among the levels of large factors it would fill the matrix, and is left in."""
        from scipy import sparse

        assert self.loss.partial
        z = self.rows.problem.columns
        sizes = np.diff([*z.strips[:, 2], z.width])
        few = np.append(np.ones(z.numeric, bool), np.repeat(sizes < WORTH_ELIMINATING, sizes))
        if not self.covered.all():
            return gram
        columns = np.flatnonzero(few)
        halves = self.loss.partial.excess(theta, lane, columns) * np.where(few, 0.5, 1)
        placed = sparse.eye_array(z.width, format="csc")[:, columns] @ sparse.csr_array(halves)
        return (gram - placed - placed.T).tocsr()

    def store(self, grams: Any, lanes: np.ndarray) -> None:
        maps = self._covering[0]

        def code(k: int) -> Any:
            transposed, t = maps[lanes[k]]
            # H is symmetric, so its columns, which come out sorted, serve as its rows.
            return (transposed @ (grams[k] @ t)).tocsc().T

        matrices = self.rows.workers.map(code, range(len(lanes)))
        self.hold(dict(zip(lanes.tolist(), matrices, strict=True)))

    def hold(self, matrices: dict[int, Any]) -> None:
        """Takes the H of some lanes, compressed by row and sorted."""
        for lane, matrix in matrices.items():
            self._matrices[lane], self.diagonal[lane] = matrix, np.maximum(matrix.diagonal(), 0)
        self.value, positions = self._next_buffers(sum(matrix.nnz for matrix in self._matrices))
        np.concatenate([matrix.data for matrix in self._matrices], out=self.value)
        np.concatenate([matrix.indices for matrix in self._matrices], out=positions)
        self.position, stop = positions.view(np.uint32), 0
        # With one copy for scipy and the kernels, far more of it stays in the cache.
        for matrix in self._matrices:
            own = slice(stop, stop := stop + matrix.nnz)
            matrix.data, matrix.indices = self.value[own], positions[own]
            matrix.indptr = matrix.indptr.astype(np.int32)
        self.length[:] = [np.diff(matrix.indptr) for matrix in self._matrices]
        self.begin[:] = self.length.cumsum().reshape(self.length.shape) - self.length

    def _next_buffers(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Room for all lanes' values and positions, reused since fresh memory is slow to touch.

        Two buffers take turns: the lanes that were not refreshed are copied out of the other.
        """
        self._buffers.reverse()
        if len(self._buffers[0][0]) < size:
            self._buffers[0] = np.empty(size), np.empty(size, np.int32)
        values, positions = self._buffers[0]
        return values[:size], positions[:size]

    def whole(self, lane: int) -> Any:
        """The lane's H, until the next refresh."""
        return self._matrices[lane]

    def matrix(self, lane: int, columns: np.ndarray) -> np.ndarray:
        return self._matrices[lane][columns][:, columns].toarray()

    def multiply(self, theta: np.ndarray) -> np.ndarray:
        lanes = range(len(theta))
        return np.array(self.rows.workers.map(lambda k: self._matrices[k] @ theta[k], lanes))


def _cross(
    reader: Reader,
    curvature: ChunkCurvature,
    lanes: int,
    part: slice,
    used: np.ndarray | None = None,
) -> list[Any]:
    """Among the `used` columns of Z, by default all."""
    from scipy import sparse

    count, size = reader.predictors, reader.predictors * reader.z.width
    if part.stop == part.start:
        return [sparse.csr_array((size, size))] * lanes
    a, b = np.tril_indices(count)

    def add(chunk: slice, sums: Sums) -> None:
        z = reader.z.sliced(chunk).as_sparse()
        if used is not None:
            z.data *= used[z.indices]
            z.eliminate_zeros()
        transposed, shape = z.T.tocsr().tobsr((1, 1)), (z.shape[0], z.shape[1] * len(a))
        for lane, weights in enumerate(curvature(chunk)):
            # A cell of W·Z is a block, with a number for each pair of predictors.
            cells = np.repeat(weights[a, b].T, np.diff(z.indptr), axis=0) * z.data[:, None]
            blocks = (cells[:, None], z.indices, z.indptr)
            product = transposed @ sparse.bsr_array(blocks, shape)
            sums[lane] = product if sums[lane] is None else sums[lane] + product

    chunks = even_slices(part, (part.stop - part.start) * len(a) // _CHUNK_CELLS + 1)
    sums = reader.reduce(add, lambda: [None] * lanes, chunks)
    pair = np.empty((count, count), int)
    pair[a, b] = pair[b, a] = np.arange(len(a))
    return [
        sparse.bsr_array((g.data[:, 0, pair], g.indices, g.indptr), (size, size)).tocsr()
        for g in sums
    ]


def _cross_by_blocks(
    reader: Reader, curvature: ChunkCurvature, lanes: int, part: slice
) -> list[Any]:
    """For one predictor, with the numeric columns multiplied as dense arrays."""
    from scipy import sparse

    if part.stop == part.start:
        return _cross(reader, curvature, lanes, part)
    whole = reader.z
    count = whole.numeric

    def add(chunk: slice, sums: Sums) -> None:
        z = whole.sliced(chunk)
        numeric, levels = np.ascontiguousarray(z.dense.T), z.levels()
        for lane, weights in enumerate(curvature(chunk)[:, 0, 0]):
            roots = np.sqrt(np.abs(weights))[:, None]
            left, right = numeric * roots, (levels * roots).tocsr()
            sums[3 * lane] += left.T @ left
            sums[3 * lane + 1] += right.T @ left
            sums[3 * lane + 2] += right.T @ right

    def zeros() -> Sums:
        return [0] * 3 * lanes

    chunks = even_slices(part, (part.stop - part.start) * count // _BLOCK_CELLS + 1)
    return [
        sparse.block_array([[numeric, mixed.T], [mixed, levels]], format="csr")
        for numeric, mixed, levels in itertools.batched(
            reader.reduce(add, zeros, chunks), 3, strict=True
        )
    ]
