"""The link on a grid of some data columns, with all other variables at their averages."""

import functools
from collections.abc import Sequence

import numpy as np

from formpen.coding.variables import Factor, Smooth
from formpen.data.columns import read_labels, read_numbers
from formpen.data.frame import Frame
from formpen.results.sweeps import Sweeps
from formpen.syntax import tree


class Grid:
    def __init__(self, sweeps: Sweeps, names: Sequence[str], points: Sequence[np.ndarray]) -> None:
        """Every combination of the points; NaN among a number's stands for a gap."""
        self._sweeps, self._design = sweeps, sweeps.model.design
        self._layout, self.shape = self._design.design_spec.layout, tuple(map(len, points))
        mesh = (side.ravel() for side in np.meshgrid(*points, indexing="ij"))
        self._at = dict(zip(names, mesh, strict=True))
        self._undefined = np.zeros(np.prod(self.shape), bool)
        self._sides = {index: self._side(index) for name in names for index in sweeps.moved[name]}
        self.blocks = sorted({block for index in self._sides for block in sweeps.blocks[index]})

    def times(self, raw: np.ndarray) -> np.ndarray:
        """(..., columns of Z) to (..., *shape), up to a constant; NaN where it is not defined."""
        layout, flat = self._layout, raw.reshape(-1, raw.shape[-1])
        total = np.zeros((len(flat), len(self._undefined)))
        for block in self.blocks:
            table = flat[:, layout.span(block)].reshape(-1, *(layout.widths[i] for i in block))
            for axis, index in reversed(list(enumerate(block, 1))):
                if index not in self._sides:
                    table = np.tensordot(table, self._average(index), (axis, 0))
            sides = [self._sides[index] for index in block if index in self._sides]
            total += _contracted(table, sides)
        total[:, self._undefined] = np.nan
        return total.reshape(*raw.shape[:-1], *self.shape)

    def _average(self, index: int) -> np.ndarray:
        variable = self._layout.variables[index]
        if isinstance(variable, Factor):
            # The average of a random effect is the population's, 0, and not that of these groups.
            is_random = any(
                t.is_random and t.parts[-1].index == index for t in self._design.design_spec.terms
            )
            is_random = is_random and index in self._sweeps.model.support.random
            return variable.weights / variable.weights.sum() * (not is_random)
        means = self._design.statistics.mean[0, self._layout.value_span(index)]
        return np.pad(means, (0, int(variable.has_missing)))

    def _side(self, index: int) -> np.ndarray:
        """A factor's level at each point, or a number's (columns, points) of Z."""
        variable, names = self._layout.variables[index], self._sweeps.sources[index]
        first = self._sweeps.named(names[0])
        if first.factor is variable:
            return self._at[names[0]].astype(int)
        if isinstance(variable, Factor):
            found = read_labels(self._frame(names), variable.node)
            codes = variable.recoding(found)[found.codes]
            self._undefined |= (codes < 0) | (codes == variable.width)
            return codes % variable.width
        if isinstance(variable.node, tree.Name) or not isinstance(first.node, tree.Name):
            x = first.as_column(self._at[names[0]]).astype(float)
        else:
            x = read_numbers(self._frame(names), variable.node)
        self._undefined |= np.isinf(x)
        known, side = np.isfinite(x), np.zeros((variable.width, len(x)))
        side[: variable.value_width, known] = (
            variable.basis.evaluate(x[known])
            if isinstance(variable, Smooth)
            else x[known] - variable.shift
        )
        gap = np.eye(variable.width)[-1] if variable.has_missing else self._average(index)
        side[:, ~known] = gap[:, None]
        return side

    def _frame(self, names: Sequence[str]) -> Frame:
        """An expression's columns; those that the grid does not vary have a typical value."""
        columns = {}
        for name in names:
            sweep = self._sweeps.named(name)
            assert isinstance(sweep.node, tree.Name)
            at = self._at.get(name, np.full(len(self._undefined), sweep.typical))
            columns[sweep.node.name] = sweep.as_column(at)
        return Frame(columns)


def _contracted(table: np.ndarray, sides: list[np.ndarray]) -> np.ndarray:
    """(k, points) from (k, *widths) coefficients, whose numbers come before their factors."""
    numbers, codes = [s for s in sides if s.ndim == 2], [s for s in sides if s.ndim == 1]
    cells = np.ravel_multi_index(codes, table.shape[-len(codes) :]) if codes else 0
    if not numbers:
        return table.reshape(len(table), -1)[:, cells]
    columns = functools.reduce(lambda a, b: (a[:, None] * b).reshape(-1, a.shape[-1]), numbers)
    table = table.reshape(len(table), len(columns), -1)
    values = np.zeros((len(table), columns.shape[1]))
    for cell in np.unique(cells):
        own = np.broadcast_to(cells == cell, columns.shape[1])
        values[:, own] = table[..., cell] @ columns[:, own]
    return values
