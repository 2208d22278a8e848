"""The loss for more columns than rows, where passes wait on memory and so use single precision."""

from collections.abc import Callable

import numpy as np

from formpen.solver.loss import Loss, Predictors, slopes
from formpen.solver.reader import Sums, even_slices
from formpen.solver.rows import Rows
from formpen.solver.tolerances import TINY

# BLAS multiplies this many columns where they lie; more, it first copies.
_PANEL = 128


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
        self._kept: tuple[np.ndarray, np.ndarray] | None = None

    def predictor_at(self, theta: np.ndarray) -> Callable[[slice], np.ndarray]:
        """The linear predictors are few and dear, so the last are kept."""
        if self._kept is None or self._kept[0] is not theta:
            rows = self.rows
            pieces = rows.workers.map(
                super().predictor_at(theta), rows.in_memory.all_chunks(len(theta)), rows.large
            )
            self._kept = theta, np.concatenate(pieces, axis=2)
        eta = self._kept[1]
        return lambda chunk: eta[..., chunk].copy()

    def _predictors(self, theta: np.ndarray) -> Predictors:
        return lambda _: self.predictor_at(theta)

    def _sums(self, theta: np.ndarray, rough: bool, ordered: bool = True) -> Sums:
        if not rough:
            return super()._sums(theta, rough, ordered)
        reader, predict, lanes = self.rows.in_memory, self.predictor_at(theta), len(theta)
        derivatives = np.empty((lanes * reader.predictors, self.problem.count))
        of_chunk = slopes(reader, predict, lanes, self.partial)

        def add(chunk: slice, sums: Sums) -> None:
            loss, derivatives[:, chunk] = of_chunk(chunk)
            sums[0] += loss

        loss = reader.reduce(add, lambda: [np.zeros(lanes)], reader.all_chunks(lanes))[0]
        return [loss, self._rough_products(derivatives)]

    def _rough_products(self, values: np.ndarray) -> np.ndarray:
        """values (k, all rows) · Z in single precision, with the columns shared among workers."""
        z, sizes, count = self.single, self.sizes, len(values)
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

        self.rows.workers.map(
            multiply, even_slices(slice(0, len(panels)), self.rows.workers.count), self.rows.large
        )
        return sums
