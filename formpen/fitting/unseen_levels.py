"""Held-out rows of a level or a cell that the training rows lack, in a term with no penalty.

The fit leaves such an effect open, and what the solver has there depends on the reference. It gets
what `unseen="average"` would give.
"""

from collections.abc import Sequence

import numpy as np

from formpen.coding import unseen
from formpen.coding.layout import Block, Layout
from formpen.coding.statistics import weights_by_cell
from formpen.coding.variables import Factor
from formpen.fitting.setup import Setup
from formpen.solver.shard import Shard


def cell_weights(setup: Setup, blocks: Sequence[Block]) -> dict[Block, np.ndarray]:
    """For each block, (lanes, levels of each factor...) sums of the rows' weights."""
    problem, layout = setup.problem, setup.design_spec.layout
    tables = problem.shards.total(_by_part, layout, blocks) if blocks else {}
    return {block: np.array(problem.by_lane(list(table))) for block, table in tables.items()}


def _by_part(shard: Shard, layout: Layout, blocks: Sequence[Block]) -> dict[Block, np.ndarray]:
    return {block: weights_by_cell(shard, layout, block) for block in blocks}


class UnseenLevels:
    def __init__(self, setup: Setup) -> None:
        design_spec = setup.design_spec
        free = [term for term in design_spec.terms if not term.penalized]
        factors = {p.index for t in free for p in t.parts if unseen.has_an_effect_per_level(p)}
        crossed = list(unseen.crossed_factors(free))
        tables = cell_weights(setup, [*zip(factors), *crossed])
        by_level = {index: tables[index,] for index in factors}
        by_cell = {block: tables[block] for block in crossed}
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
