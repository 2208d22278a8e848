"""A summary's table as lines of cells, before they are laid out as text or HTML."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from formpen.coding.codings import FactorCoding
from formpen.coding.units import Effect
from formpen.coding.variables import Factor
from formpen.errors import counted
from formpen.model import Model
from formpen.report.figures import number, p_value, shorten, stars
from formpen.report.table import tests


@dataclass
class Line:
    label: str
    cells: dict[str, str] = field(default_factory=dict)
    # Words that follow the label, on a line that has no cells.
    remark: str = ""
    is_level: bool = False


class Lines:
    def __init__(self, model: Model) -> None:
        self.model, self.beta, self._tests = model, model.beta, tests(model)
        statistic = "t" if model.family.has_dispersion else "z"
        self._ratio = model.family.ratio_name
        self._statistic = statistic
        self.columns = [
            "Estimate",
            *([self._ratio] if self._ratio else []),
            *("Std. error", statistic, "p", "", "Per SD", "Step", "Rows"),
        ]

    def is_dropped(self, effect: Effect) -> bool:
        return bool(effect.variables) and not self.beta[:, effect.start : effect.stop].any()

    def length(self, effect: Effect) -> int:
        """How many lines `whole` gives, at most."""
        count = effect.stop - effect.start
        return count + (count > 1)

    def importance(self, effect: Effect) -> float:
        """The effect's size over the variables' ordinary spread; the intercept comes first."""
        if not effect.variables:
            return np.inf
        values = self.beta[:, effect.start : effect.stop]
        deviation = np.prod([self._deviation(effect, i) for i in range(len(effect.variables))])
        factor = effect.variables[0]
        if len(effect.variables) == 1 and isinstance(factor, Factor):
            centred = values - np.average(values, 1, factor.weights)[:, None]
            return float(np.sqrt(np.average(centred**2, 1, factor.weights).sum()))
        return float(np.sqrt(np.mean(values**2)) * deviation)

    def whole(self, effect: Effect) -> list[Line]:
        if self.is_dropped(effect):
            return [self.dropped(effect)]
        first = effect.variables[0] if len(effect.variables) == 1 else None
        if isinstance(first, Factor):
            return [Line(effect.label, remark=self.shape(effect)), *self._levels(effect, first)]
        if effect.stop - effect.start == 1:
            cells = self._cells(effect.start, is_effect=bool(effect.variables))
            if first and self.model.lam and any(term.parts[0].scaled for term in effect.terms):
                cells["Per SD"] = number(self.beta[0, effect.start] * self._deviation(effect, 0))
            return [Line(effect.label, cells)]
        rows = [
            Line(label, self._cells(at), is_level=True)
            for at, label in enumerate(self.cell_labels(effect), effect.start)
            if self.beta[:, at].any()
        ]
        some_hidden = len(rows) < effect.stop - effect.start
        return [Line(effect.label, remark="(0 where not listed)" * some_hidden), *rows]

    def dropped(self, effect: Effect) -> Line:
        count = effect.stop - effect.start
        unit = (
            "level"
            if len(effect.variables) == 1 and isinstance(effect.variables[0], Factor)
            else "cell"
        )
        return Line(effect.label, remark="dropped" + f" ({counted(count, unit)})" * (count > 1))

    def brief(self, effect: Effect) -> list[Line]:
        """A term too long to list: its extremes."""
        values, labels = self.beta[0, effect.start : effect.stop], self.cell_labels(effect)
        unit = "level" if len(effect.variables) == 1 else "cell"
        words = [
            self.shape(effect),
            f"{counted(len(values), unit)}, {np.count_nonzero(values):,} not 0",
        ]
        lines = [
            Line(effect.label, remark=", ".join(filter(None, words)) + "; lowest and highest:")
        ]
        whole = effect.variables[0] if len(effect.variables) == 1 else None
        for at in (int(values.argmin()), int(values.argmax())):
            cells = self._cells(effect.start + at)
            if isinstance(whole, Factor):
                cells["Rows"] = f"{whole.rows[at]:,.0f}"
            lines.append(Line(labels[at], cells, is_level=True))
        return lines

    def cell_labels(self, effect: Effect) -> list[str]:
        sides = [
            v.levels if isinstance(v, Factor) else v.names
            for v in effect.variables
            if v.width > 1 or isinstance(v, Factor)
        ]
        return [" : ".join(cell) for cell in itertools.product(*sides)]

    def shape(self, effect: Effect) -> str:
        factor = effect.variables[0]
        if len(effect.variables) > 1 or not isinstance(factor, Factor) or not _is_stepped(effect):
            return ""
        steps = np.diff(self.beta[:, effect.start : effect.start + len(factor.answers)])
        rises, falls = (steps > 0).any(), (steps < 0).any()
        return "" if rises == falls else "increasing" if rises else "decreasing"

    def _levels(self, effect: Effect, factor: Factor) -> Iterator[Line]:
        values = self.beta[0, effect.start : effect.stop]
        for k, level in enumerate(factor.levels):
            cells = self._cells(effect.start + k) | {"Rows": f"{factor.rows[k]:,.0f}"}
            if _is_stepped(effect) and 0 < k < len(factor.answers) and self.model.lam:
                step = values[k] - values[k - 1]
                signed = "+" * bool(step > 0) + number(step)
                cells["Step"] = signed if step else f"= {shorten(factor.levels[k - 1], 8)}"
            yield Line(level, cells, is_level=True)

    def _cells(self, at: int, is_effect: bool = True) -> dict[str, str]:
        value = self.beta[0, at]
        cells = {"Estimate": number(value)}
        if self._ratio and is_effect:
            # More digits, where three would show a real effect as 1.00.
            digits = 3 if not 0 < abs(value) < 0.01 else 5
            cells[self._ratio] = number(np.exp(value), digits) if value < 700 else "inf"
        if self._tests:
            error, statistic, p = (values[0, at] for values in self._tests.values())
            cells |= {"Std. error": number(error), "p": p_value(p), "": stars(p)}
            cells[self._statistic] = (
                f"{statistic:.2f}" if abs(statistic) < 1e4 else number(statistic, 2)
            )
        return cells

    def _deviation(self, effect: Effect, side: int) -> float:
        if isinstance(effect.variables[side], Factor):
            return 1.0
        design = self.model.design
        variance = design.spread.variance[:, design.structure.layout.span((effect.indices[side],))]
        return float(design.spread.deviation(variance, 1).mean())


def _is_stepped(effect: Effect) -> bool:
    codings = (term.parts[0].coding for term in effect.terms)
    return any(isinstance(coding, FactorCoding) and coding.step for coding in codings)
