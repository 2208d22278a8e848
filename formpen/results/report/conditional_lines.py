"""The lines of a term that is also in an interaction: where they hold, and their average."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from formpen.coding.units import Effect
from formpen.model.interactions import Interactions
from formpen.model.model import Model
from formpen.results.report.lines import Line, Lines
from formpen.text.display import display_width
from formpen.text.phrases import listing

# A longer label would be cut short by the columns of numbers.
_LONGEST_LABEL = 30
# The averages of more levels would crowd out other terms; `effect` gives them.
_MOST_LEVELS = 6
_MOST_PARTNERS = 3
# With less than this share of its parts left, a sum is rounding.
_CANCELLED = 1e-12


class ConditionalLines(Lines):
    def __init__(self, model: Model, sets: Sequence[int] | None = None, full: bool = False) -> None:
        super().__init__(model, sets, full)
        self._interactions = Interactions(model)

    def length(self, effect: Effect) -> int:
        where = self.where(effect)
        if not where:
            return super().length(effect)
        return super().length(effect) + self._is_long(effect, where) + len(self._averages(effect))

    def whole(self, effect: Effect) -> list[Line]:
        return [*self._placed(effect, super().whole(effect)), *self._averages(effect)]

    def brief(self, effect: Effect) -> list[Line]:
        return self._placed(effect, super().brief(effect))

    def where(self, effect: Effect) -> str:
        """Empty if its lines hold everywhere."""
        if effect.is_smoothed or not self._interactions.above(effect) or self.is_dropped(effect):
            return ""
        variables = self.model.design.design_spec.layout.variables
        partners = [
            (variables[i].label, at) for i, at in self._interactions.partners(effect).items()
        ]
        values = listing((f"{name} = {at}" for name, at in partners if at), _MOST_PARTNERS)
        others = listing((name for name, at in partners if not at), _MOST_PARTNERS)
        pieces = [f"at {values}"] * bool(values) + [
            f"without its interaction with {others}"
        ] * bool(others)
        return ", ".join(pieces)

    def _is_long(self, effect: Effect, where: str) -> bool:
        is_one_line = effect.value_width == 1 and not effect.factor
        return is_one_line and display_width(f"{effect.label} {where}") > _LONGEST_LABEL

    def _placed(self, effect: Effect, lines: list[Line]) -> list[Line]:
        if not lines or not (where := self.where(effect)):
            return lines
        first, *rest = lines
        if not first.cells:
            return [replace(first, remark=", ".join(filter(None, [where, first.remark]))), *rest]
        if self._is_long(effect, where):
            title = Line(first.label, remark=where)
            label = "at these values" if where.startswith("at ") else "without it"
            return [title, replace(first, label=label, is_level=True), *rest]
        return [replace(first, label=f"{first.label} {where}"), *rest]

    def _averages(self, effect: Effect) -> list[Line]:
        model, factor = self.model, effect.factor
        if len(effect.indices) != 1 or effect.is_curve or not self.where(effect):
            return []
        if factor and factor.width > _MOST_LEVELS and not self._full:
            return []
        # An empty cell has no coefficient to average.
        if any(effect.indices[0] in block for block in model.cells):
            return []
        is_exact = all(len(product.indices) == 2 for product in self._interactions.above(effect))
        words, labels = "on average" if is_exact else "at the means", [""]
        contrasts = np.eye(effect.stop - effect.start)[:, :1]
        if factor:
            seen = np.flatnonzero(factor.rows > 0).tolist()
            is_zero = ~model.beta[:, effect.start : effect.stop].any(axis=0)
            base, *others = sorted(seen, key=lambda k: not is_zero[k])
            others.sort()
            each = np.eye(factor.width)
            contrasts = each[:, others] - each[:, [base]]
            labels = [f"{factor.levels[k]} - {factor.levels[base]}, " for k in others]
        estimates, errors = self._estimated(effect, contrasts)
        return [
            Line(label + words, self._cells.of_combination(values, error, effect), is_level=True)
            for label, values, error in zip(labels, estimates.T, errors, strict=True)
            if not np.isinf(error)
        ]

    def _estimated(self, effect: Effect, contrasts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(sets, contrasts), and the first set's errors: NaN if it has none, inf if it is open."""
        model, averaged = self.model, self._interactions.averaged
        sets = np.linalg.pinv(model.family.loadings.T)
        if len(sets) > 1 and not model.is_shrunk:
            sets = sets - sets[0]
        sets, errors = sets[self._sets], np.full(contrasts.shape[1], np.nan)
        terms = (t for e in [effect, *self._interactions.above(effect)] for t in e.terms)
        is_tested = all(t.has_own_lambda or not model.is_penalized(t) for t in terms)
        if (inference := model.inference) and len(inference.root) and is_tested:
            moves = sets[0] @ averaged(effect, inference.root.reshape(-1, *model.raw.shape))
            errors = np.sqrt(((moves @ contrasts) ** 2).sum(axis=0) * inference.dispersion)
        if (directions := model.open_directions) is not None:
            errors[(np.abs(averaged(effect, directions) @ contrasts) > 1).any(axis=0)] = np.inf
        estimates = sets @ averaged(effect, model.raw) @ contrasts
        # Where centring alone gives the main effect, the products take all of it back.
        own = model.raw[:, model.design.design_spec.layout.span(effect.indices)]
        sizes = np.abs(sets) @ np.abs(own) @ np.abs(contrasts)
        return np.where(np.abs(estimates) < _CANCELLED * sizes, 0.0, estimates), errors
