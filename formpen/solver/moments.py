"""A squared-error loss from each part's cross-products, so that the rows are read only once."""

import numpy as np

from formpen.folding import training_sums
from formpen.solver.curvature import Gram
from formpen.solver.rows import Rows


class Moments:
    def __init__(self, rows: Rows, gram: Gram) -> None:
        self._gram, problem = gram, rows.problem

        def sums(part: slice) -> tuple[np.ndarray, float]:
            products, squares = np.zeros((problem.rows.width, 1)), 0.0
            for chunk in rows.chunks(part, 2):
                weighted = problem.y[chunk] * problem.weights[chunk]
                rows.add_products(chunk, weighted[None], products)
                squares += weighted @ problem.y[chunk]
            return products, squares

        by_part = rows.workers.map(sums, problem.parts, rows.large)
        self._products, self._squares = zip(*by_part, strict=True)
        held_out = problem.lanes - 1
        self._pull = rows.to_coded(np.array(training_sums(self._products, held_out)))[:, :, 0]
        self._loss_at_zero = np.array(training_sums(self._squares, held_out)) / 2

    def loss_and_gradient(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gradient = self._gram.multiply(theta) - self._pull
        return self._loss_at_zero + ((gradient - self._pull) * theta).sum(axis=1) / 2, gradient

    def squared_error(self, part: int, raw: np.ndarray) -> np.ndarray:
        """The part's weighted sum of squared errors, for each row of (k, width) coefficients."""
        pull = self._gram.by_part[part] @ raw.T - 2 * self._products[part]
        return np.maximum(self._squares[part] + (raw.T * pull).sum(axis=0), 0)
