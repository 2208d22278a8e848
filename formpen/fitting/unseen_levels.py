"""Held-out rows of a level or a cell that the training rows lack, in a term with no penalty.

The fit leaves such an effect open, and what the solver has there depends on the reference. It gets
what `unseen="average"` would give.
"""

import numpy as np

from formpen.coding import unseen
from formpen.coding.layout import Block
from formpen.coding.variables import Factor
from formpen.fitting.setup import Setup


def cell_weights(setup: Setup, factors: Block) -> np.ndarray:
    """(lanes, levels of each factor...) sums of the rows' weights."""
    model_frame, problem = setup.model_frame, setup.problem
    design_spec, order = model_frame.design_spec, setup.partition.within(model_frame.positions)
    shape = [design_spec.layout.widths[i] for i in factors]
    levels = [design_spec.level_codes(model_frame.column_values, i, order) for i in factors]
    cells, count = np.ravel_multi_index(levels, shape), design_spec.layout.size(factors)
    parts = [np.bincount(cells[p], problem.weights[p], count) for p in problem.parts]
    return np.array(problem.by_lane(parts)).reshape(-1, *shape)


class UnseenLevels:
    def __init__(self, setup: Setup) -> None:
        design_spec = setup.design_spec
        free = [term for term in design_spec.terms if not term.penalized]
        factors = {p.index for t in free for p in t.parts if unseen.has_an_effect_per_level(p)}
        by_level = {index: cell_weights(setup, (index,)) for index in factors}
        by_cell = {block: cell_weights(setup, block) for block in unseen.crossed_factors(free)}
        self._layout, self._ordered = design_spec.layout, unseen.ordered_factors(free)
        self._weights = {index: weights for index, weights in by_level.items() if not weights.all()}
        self._fillers = [
            {
                block: unseen.cell_filler(weights[lane])
                for block, weights in by_cell.items()
                if unseen.empty_cells(weights[lane]).any()
            }
            for lane in range(setup.problem.lanes)
        ]

    def averaged(self, raw: np.ndarray) -> np.ndarray:
        """The first lanes' (predictors, width) coefficients of Z, with those effects filled in."""
        if not self._weights and not any(self._fillers):
            return raw
        layout, lanes = self._layout, zip(raw, self._fillers, strict=False)
        raw = np.array([unseen.with_cells_filled(own, layout, fillers) for own, fillers in lanes])
        for index, by_lane in self._weights.items():
            for block in (block for block in layout.products if index in block):
                shape = (-1, layout.widths[index], layout.strides(block)[index])
                for own, weights in zip(raw[..., layout.span(block)], by_lane, strict=False):
                    own[:] = self._filled(own.reshape(shape), index, weights).reshape(own.shape)
        return raw

    def _filled(self, table: np.ndarray, index: int, weights: np.ndarray) -> np.ndarray:
        table = np.where(weights[:, None] > 0, table, np.average(table, 1, weights, keepdims=True))
        factor = self._layout.variables[index]
        if index in self._ordered and isinstance(factor, Factor):
            answers = len(factor.answers)
            table[:, :answers] = table[:, unseen.level_below(weights[:answers] > 0)]
        return table
