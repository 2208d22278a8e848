"""Held-out rows of a level that the training rows lack, in a term with no penalty.

The fit leaves such a level's effect open, and what the solver has there depends on the reference.
It gets the mean effect, as under `unseen="average"`.
"""

import numpy as np

from formpen.fitting.setup import Setup
from formpen.folding import training_sums


class AbsentLevels:
    def __init__(self, setup: Setup) -> None:
        structure, problem = setup.sample.structure, setup.problem
        self._layout, order = structure.layout, setup.split.within(setup.sample.positions)
        # A score has fewer columns than that, and knows each level's effect from the others.
        free = {
            part.index
            for term in structure.terms
            if not term.penalized
            for part in term.parts
            if part.contrast and part.width >= part.variable.width - 1
        }
        self._weights: dict[int, np.ndarray] = {}
        for index in free:
            codes = structure.level_codes(setup.sample.reading, index, order)
            count = self._layout.widths[index]
            parts = [np.bincount(codes[p], problem.weights[p], count) for p in problem.parts]
            if not (weights := np.array(training_sums(parts, problem.lanes - 1))).all():
                self._weights[index] = weights

    def averaged(self, raw: np.ndarray) -> np.ndarray:
        """The first lanes' (predictors, width) coefficients of Z, with those levels filled in."""
        layout, raw = self._layout, raw.copy() if self._weights else raw
        for index, by_lane in self._weights.items():
            for block in (block for block in layout.products if index in block):
                shape = (-1, layout.widths[index], layout.strides(block)[index])
                for own, weights in zip(raw[..., layout.span(block)], by_lane, strict=False):
                    table = own.reshape(shape)
                    mean = np.average(table, 1, weights, keepdims=True)
                    own[:] = np.where(weights[:, None] > 0, table, mean).reshape(own.shape)
        return raw
