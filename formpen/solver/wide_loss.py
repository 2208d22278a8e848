"""The loss for more columns than rows, where passes wait on memory and so use single precision."""

from collections.abc import Callable

import numpy as np

from formpen.solver.kernels import wide_passes
from formpen.solver.loss import Loss, Predictors, slopes
from formpen.solver.reader import Sums, even_slices
from formpen.solver.rows import Rows
from formpen.solver.tolerances import TINY

# BLAS multiplies this many columns where they lie; more, it first copies.
_PANEL = 128
# While at most this share of the coefficients is not 0, going through them is quicker than BLAS.
_FEW = 0.1


class WideLoss(Loss):
    """Holds Zᵀ written out in `single` precision, each column divided by its one of the `sizes`."""

    def __init__(self, rows: Rows) -> None:
        super().__init__(rows)
        z = rows.in_memory.z
        columns = z.as_sparse().T.toarray(order="C") if len(z.strips) else z.dense
        sizes = np.sqrt(np.einsum("ij,ij->i", columns, columns)) + TINY
        # A power of two changes no digits, so indicators still add up exactly.
        self.sizes = np.exp2(np.round(np.log2(sizes)))
        self.single = np.zeros((-(-len(columns) // _PANEL) * _PANEL, columns.shape[1]), np.float32)
        np.multiply(columns, 1 / self.sizes[:, None], out=self.single[: len(columns)])
        self.transform = t = self.problem.transform.unchained()
        predictors, sources = np.divmod(t.rows, len(columns))
        self._entries = tuple(part.astype(np.uint32) for part in (t.starts, sources, predictors))
        # T's values for the columns of `single`.
        self.sized_values = t.values * self.sizes[sources]
        self._kept: tuple[np.ndarray, np.ndarray] | None = None

    def evaluate(self, theta: np.ndarray, rough: bool = False) -> tuple[np.ndarray, np.ndarray]:
        if not rough:
            return super().evaluate(theta)
        reader, predict, lanes = self.rows.in_memory, self.predictor_at(theta), len(theta)
        derivatives = np.empty((lanes * reader.predictors, self.problem.count))
        of_chunk = slopes(reader, predict, lanes, self.partial)

        def add(chunk: slice, sums: Sums) -> None:
            loss, derivatives[:, chunk] = of_chunk(chunk)
            sums[0] += loss

        loss = reader.reduce(add, lambda: [np.zeros(lanes)], reader.all_chunks(lanes))[0]
        return loss - self.saturated[:lanes], self._rough_gradient(derivatives)

    def predictor_at(self, theta: np.ndarray) -> Callable[[slice], np.ndarray]:
        """The linear predictors are few and dear, so the last are kept."""
        if self._kept is None or self._kept[0] is not theta:
            self._kept = theta, self._all_predictors(theta)
        eta = self._kept[1]
        return lambda chunk: eta[..., chunk].copy()

    def _all_predictors(self, theta: np.ndarray) -> np.ndarray:
        rows, reader, lanes = self.rows, self.rows.in_memory, len(theta)
        if len(reader.z.strips) or np.count_nonzero(theta[0]) > _FEW * theta.shape[1]:
            predict = super().predictor_at(theta)
            pieces = rows.workers.map(predict, reader.all_chunks(lanes), rows.large)
            return np.concatenate(pieces, axis=2)
        eta = np.zeros((lanes, rows.predictors, self.problem.count))
        given = self.transform.values, reader.z.dense, theta, eta
        self._by_lanes(wide_passes.add_predictors, lanes, *given)
        return eta if reader.offset is None else eta + reader.offset

    def _predictors(self, theta: np.ndarray) -> Predictors:
        return lambda _: self.predictor_at(theta)

    def _sums(self, theta: np.ndarray, rough: bool, ordered: bool = True) -> Sums:
        return super()._sums(theta, rough, ordered)

    def _rough_gradient(self, derivatives: np.ndarray) -> np.ndarray:
        """(lanes · predictors, rows) · Z·T in single precision."""
        z, rows, count = self.single, self.rows, len(derivatives)
        largest, lanes = np.abs(derivatives).max() or 1.0, count // rows.predictors
        # BLAS works on four at a time, and is slow with those left over.
        scaled = np.zeros((z.shape[1], count + (-count % 4 if count > 4 else 0)), np.float32)
        scaled[:, :count] = derivatives.T / largest
        panels = z.reshape(-1, _PANEL, z.shape[1])
        products = np.empty((len(panels), _PANEL, scaled.shape[1]), np.float32)
        rows.workers.map(
            lambda some: np.matmul(panels[some], scaled, out=products[some]),
            even_slices(slice(0, len(panels)), rows.workers.count),
            rows.large,
        )
        gradient = np.empty((lanes, self.transform.width))
        given = self.sized_values, products.reshape(len(z), -1), rows.predictors, largest, gradient
        self._by_lanes(wide_passes.code_products, lanes, *given)
        return gradient

    def _by_lanes(self, kernel: Callable[..., None], lanes: int, *given: object) -> None:
        workers = self.rows.workers
        workers.map(
            lambda some: kernel(*self._entries, *given, some.start, some.stop),
            even_slices(slice(0, lanes), workers.count),
            self.rows.large,
        )
