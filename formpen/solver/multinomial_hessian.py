"""The sparse Hessian of a multinomial, whose classes all have the same coded columns X.

H = Σ x xᵀ ⊗ W over the rows. So it is summed with a block of W's cells for each pair of columns,
and T is applied to the rows once, rather than to ZᵀWZ for each pair of classes.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from formpen.matrices.linear_map import LinearMap
from formpen.shards.base import added
from formpen.solver.kernels.block_products import block_products
from formpen.solver.loss import Curvature, Loss
from formpen.solver.problem import Problem
from formpen.solver.reader import Reader, even_slices
from formpen.solver.sparse_hessian import SparseHessian

# Each chunk costs a sum of sparse matrices, so only memory limits its cells of W, or of Z.
_CHUNK_CELLS = 1 << 22
# With more entries of T than this for each column, X would be far fuller than Z.
_MOST_ENTRIES = 3


class Classes(NamedTuple):
    """T for one class, and the (columns, classes) positions of its coefficients in θ."""

    transform: LinearMap
    positions: np.ndarray

    @classmethod
    def of(cls, problem: Problem) -> Classes | None:
        """None unless T is a sparse map that is repeated for each predictor."""
        plain, count = problem.transform.unchained(), problem.family.predictors
        predictor, raw = np.divmod(plain.rows, problem.columns.width)
        if len(set(np.bincount(predictor, minlength=count))) > 1:
            return None
        entries = np.argsort(predictor, kind="stable").reshape(count, -1)
        owners, values = plain.columns[entries], plain.values[:, entries]
        begins = np.diff(owners, prepend=-1) > 0
        if not all((a == a[..., :1, :]).all() for a in (begins, raw[entries], values)):
            return None
        positions = owners[:, begins[0]].T
        if np.bincount(positions.ravel()).max() > 1 or raw.size > _MOST_ENTRIES * positions.size:
            return None
        starts = np.append(np.flatnonzero(begins[0]), entries.shape[1])
        chain, height = np.full(len(positions), -1), problem.columns.width
        return cls(LinearMap(starts, raw[entries[0]], values[:, 0], chain, height), positions)


class _Layout(NamedTuple):
    """For one pattern of blocks, H with the place of each of its cells among theirs."""

    starts: np.ndarray
    partners: np.ndarray
    places: sparse.csr_array

    def fits(self, blocks: sparse.bsr_array) -> bool:
        same_starts = np.array_equal(self.starts, blocks.indptr)
        return same_starts and np.array_equal(self.partners, blocks.indices)


class MultinomialHessian(SparseHessian):
    def __init__(self, loss: Loss, classes: Classes) -> None:
        self._classes = classes
        super().__init__(loss)

    def cover(self, columns: np.ndarray) -> None:
        transform, positions = self._classes
        used, self.covered = columns[positions].any(axis=1), columns
        self._positions = np.where(columns[positions], positions, -1)[used].astype(np.int32)
        self._codings = [
            transform.as_sparse(lane)[:, used].tocsr() for lane in range(len(transform.values))
        ]
        self._layouts: dict[int, _Layout] = {}

    def refresh(self, theta: np.ndarray, lanes: np.ndarray | None = None) -> None:
        chosen = np.arange(len(theta)) if lanes is None else lanes
        jobs = [(self._curvature(theta, lane), self._codings[lane[0]]) for lane in chosen[:, None]]
        changed = {}
        for lane, blocks in zip(chosen.tolist(), self.rows.total(_blocks, jobs), strict=True):
            known = (layout for layout in self._layouts.values() if layout.fits(blocks))
            layout = next(known, None) or self._lay_out(blocks)
            places, cells = layout.places, blocks.data.ravel()
            if layout is self._layouts.get(lane):
                cells.take(places.data, out=self.whole(lane).data, mode="clip")
                self.diagonal[lane] = np.maximum(self.whole(lane).diagonal(), 0)
            else:
                entries = (cells[places.data], places.indices, places.indptr)
                changed[lane], self._layouts[lane] = sparse.csr_array(entries, places.shape), layout
        if changed:
            self.hold(changed)

    def _lay_out(self, blocks: sparse.bsr_array) -> _Layout:
        positions, count = self._positions, self.rows.predictors
        left, right = positions.repeat(np.diff(blocks.indptr), axis=0), positions[blocks.indices]
        block, a, b = np.nonzero((left >= 0)[:, :, None] & (right >= 0)[:, None])
        high, low = np.maximum(a, b), np.minimum(a, b)
        places = block * (count * (count + 1) // 2) + high * (high + 1) // 2 + low
        # A block of two different columns also stands for its mirror image.
        i, j, twice = left[block, a], right[block, b], (left != right).any(axis=1)[block]
        cells = (np.append(i, j[twice]), np.append(j, i[twice]))
        shape = (self.state_size, self.state_size)
        matrix = sparse.csr_array((np.append(places, places[twice]), cells), shape)
        matrix.sort_indices()
        return _Layout(blocks.indptr, blocks.indices, matrix)


def _blocks(reader: Reader, jobs: list[tuple[Curvature, sparse.csr_array]]) -> list[Any]:
    """For each lane's curvature and T, the upper triangle of XᵀWX in cells of W's lower one."""
    a, b = np.tril_indices(reader.predictors)
    cells = reader.all.stop * max(len(a), reader.z.numeric + len(reader.z.strips))
    sums: list[Any] = []
    if not cells:
        return [_products(t[:0], np.empty((0, len(a)))) for _, t in jobs]
    for chunk in even_slices(reader.all, cells // _CHUNK_CELLS + 1):
        z = reader.z.sliced(chunk).as_sparse()

        def of_lane(job: tuple[Curvature, Any], chunk: slice = chunk, z: Any = z) -> Any:
            of_chunk, weights = job[0](reader), np.empty((z.shape[0], len(a)))
            for some in reader.chunks(chunk, reader.predictors**2):
                own = slice(some.start - chunk.start, some.stop - chunk.start)
                weights[own] = of_chunk(some)[0, a, b].T
            return _products(z @ job[1], weights)

        found = reader.workers.map(of_lane, jobs)
        sums = added([sums, found]) if sums else found
    return sums


def _products(x: sparse.csr_array, weights: np.ndarray) -> sparse.bsr_array:
    x.sort_indices()
    width, count, lengths = x.shape[1], weights.shape[1], np.diff(x.indptr).astype(np.int64)
    # Only the pages that are reached are ever given memory.
    room = min(int(lengths @ (lengths + 1)), width * (width + 1)) // 2
    starts, partners = np.empty(width + 1, np.int64), np.empty(room, np.int32)
    blocks, scratch = np.empty((room, count)), np.full(2 * sum(x.shape), -1)
    rows = (x.indptr.astype(np.int32), x.indices.astype(np.int32), x.data)
    block_products(*rows, weights, scratch, starts, partners, blocks)
    entries = (blocks[: starts[-1], None], partners[: starts[-1]], starts)
    return sparse.bsr_array(entries, (width, width * count), blocksize=(1, count))
