"""A squared-error loss as each part's cross-products, so that the rows are read only once."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from formpen.matrices.lanes import training_sums
from formpen.solver.reader import Reader, Sums
from formpen.solver.steps import Point
from formpen.solver.stored_hessian import Cross, StoredHessian


@dataclass
class Moments:
    """ZᵀWZ, ZᵀWy and yᵀWy, for each part of the rows."""

    grams: list[Any]
    products: list[np.ndarray]
    squares: list[float]

    @classmethod
    def of(cls, hessian: StoredHessian) -> Moments:
        return cls(*hessian.rows.total(_moments, hessian.cross, hessian.large))

    def first_lane(self) -> Moments:
        return Moments(
            *(
                training_sums(side, 0, forward=False)
                for side in (self.grams, self.products, self.squares)
            )
        )

    def install(self, hessian: StoredHessian) -> Point:
        """Gives the Hessian its values; returns the loss and gradient at θ = 0."""
        problem = hessian.rows.problem
        hessian.store(problem.by_lane(self.grams), np.arange(problem.lanes))
        pull = hessian.rows.to_coded(np.array(problem.by_lane(self.products)))[:, :, 0]
        return Point(np.zeros_like(pull), np.array(problem.by_lane(self.squares)) / 2, -pull)

    def squared_error(self, part: int, raw: np.ndarray) -> np.ndarray:
        """The part's weighted sum of squared errors, for each row of (k, width) coefficients."""
        pull = self.grams[part] @ raw.T - 2 * self.products[part]
        return np.maximum(self.squares[part] + (raw.T * pull).sum(axis=0), 0)


def _moments(reader: Reader, cross: Cross, large: bool) -> list[list[Any]]:
    z, y, weights = reader.z, reader.y, reader.weights

    def add(chunk: slice, sums: Sums) -> None:
        weighted = y[chunk] * weights[chunk]
        reader.add_products(chunk, weighted[None], sums[0])
        sums[1] += weighted @ y[chunk]

    def of_part(part: slice) -> tuple[Any, np.ndarray, float]:
        products, squares = reader.reduce(
            add, lambda: [np.zeros((1, z.compact.width)), 0.0], reader.chunks(part, 2)
        )
        grams = cross(reader, lambda chunk: weights[None, None, None, chunk], 1, part)
        return grams[0], z.from_compact(products).T, squares

    parts = reader.parts if len(reader.parts) > 1 else reader.pieces(large)
    return list(map(list, zip(*reader.workers.map(of_part, parts, large), strict=True)))
