"""What a coefficient means beside an interaction: where it holds, and what it is on average."""

import numpy as np

from formpen.coding.bases import Polynomials
from formpen.coding.units import Effect
from formpen.coding.variables import Factor, Numeric, Smooth
from formpen.model.model import Model


class Interactions:
    """It needs no rows: the design keeps each variable's means, and its levels' weights."""

    def __init__(self, model: Model) -> None:
        self._model, spec = model, model.design.design_spec
        self._layout = spec.layout
        self._products: dict[int, list[Effect]] = {}
        for effect in (e for e in model.units.effects if len(e.indices) > 1):
            is_random = bool(effect.terms) and all(term.is_random for term in effect.terms)
            if not is_random and model.beta[:, effect.start : effect.stop].any():
                for index in effect.indices:
                    self._products.setdefault(index, []).append(effect)

    def above(self, effect: Effect) -> list[Effect]:
        """The products of its variables with others."""
        products = self._products.get(effect.indices[0], []) if effect.indices else []
        return [product for product in products if set(effect.indices) < set(product.indices)]

    def partners(self, effect: Effect) -> dict[int, str | None]:
        """The other variables of those products, each with the value at which they all vanish.

        None where there is no such value, as for a spline or a factor with no reference.
        """
        vanishes: dict[int, np.ndarray] = {}
        for product in self.above(effect):
            cells = self._model.beta[:, product.start : product.stop] == 0
            cells = cells.all(axis=0).reshape([variable.width for variable in product.variables])
            for axis, index in enumerate(product.indices):
                own = np.moveaxis(cells, axis, 0).reshape(cells.shape[axis], -1).all(axis=1)
                vanishes[index] = own & vanishes.get(index, True)
        return {i: self._origin(i, own) for i, own in vanishes.items() if i not in effect.indices}

    def _origin(self, index: int, vanishes: np.ndarray) -> str | None:
        variable = self._layout.variables[index]
        if isinstance(variable, Factor):
            found = np.flatnonzero(vanishes & (variable.rows > 0))
            return variable.levels[found[0]] if found.size else None
        if isinstance(variable, Smooth) and not isinstance(variable.basis, Polynomials):
            return None
        return "1970-01-01" if variable.in_days else "0"

    def averaged(self, effect: Effect, raw: np.ndarray) -> np.ndarray:
        """(..., Z's columns) to (..., a main effect's), with its partners at their means.

        For products of two variables, that is the average over the rows.
        """
        (index,), layout = effect.indices, self._layout
        known = {index, *self.partners(effect)}
        total = np.zeros((*raw.shape[:-1], layout.widths[index]))
        for block in ((index,), *(b for b in layout.starts if len(b) > 1 and index in b)):
            if block in layout.starts and known.issuperset(block):
                shape = (*raw.shape[:-1], *(layout.widths[i] for i in block))
                table = raw[..., layout.span(block)].reshape(shape)
                table = np.moveaxis(table, block.index(index) - len(block), -len(block))
                for partner in reversed([i for i in block if i != index]):
                    table = table @ self._means(partner)
                total += table
        return total

    def _means(self, index: int) -> np.ndarray:
        variable = self._layout.variables[index]
        if not isinstance(variable, Numeric):
            return variable.weights / variable.weights.sum()
        means = self._model.design.statistics.mean[0, self._layout.span((index,))].copy()
        if variable.has_missing:
            # Z holds 0 in the gaps, which the recorded means leave out.
            means[:-1] *= 1 - means[-1]
        return means
