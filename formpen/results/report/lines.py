"""A summary's table as lines of cells, before they are laid out as text or HTML."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from formpen.coding.units import Effect
from formpen.coding.variables import MISSING, Factor, Numeric
from formpen.data.bands import joined_labels
from formpen.model.covariance import threshold_names
from formpen.model.model import Model
from formpen.model.smooth_effects import joint_effect, smooth_variables
from formpen.results.report.cells import CoefficientCells
from formpen.results.report.curves import Row, points_of, smooth_rows, values_along
from formpen.results.report.figures import number, shorten
from formpen.results.report.splines import is_spline, written_test
from formpen.text.display import display_width
from formpen.text.phrases import counted

# Half the page, which leaves the other half for the numbers.
_SET_WIDTH = 44
# A term that is 0, and in fewer resamples than this share is not, counts as dropped.
_RARELY_KEPT = 0.1


@dataclass
class Line:
    label: str
    cells: dict[str, str] = field(default_factory=dict)
    # Words that follow the label, on a line that has no cells.
    remark: str = ""
    is_level: bool = False


class Lines:
    def __init__(self, model: Model, sets: Sequence[int] | None = None, full: bool = False) -> None:
        self._sets = list(range(len(model.beta)) if sets is None else sets)
        self.model, self.beta, self._full = model, model.beta[self._sets], full
        self._cells = CoefficientCells(model, self._sets)
        self.columns = self._cells.columns
        self._fused = {model.design.design_spec.terms[i] for i in model.fused}
        self._kept = {}
        if model.resampled and model.lam:
            shares = model.resampled.effect_selected.tolist()
            self._kept = dict(zip((e.start for e in model.units.effects), shares, strict=True))

    def is_dropped(self, effect: Effect) -> bool:
        """Also, after a bootstrap, in nearly every resample."""
        is_zero = bool(effect.variables) and not self.beta[:, effect.start : effect.stop].any()
        return is_zero and not self._kept.get(effect.start, 0) >= _RARELY_KEPT

    def length(self, effect: Effect) -> int:
        """How many lines `whole` gives, at most."""
        if not effect.variables and self.model.thresholds is not None:
            return len(self.model.thresholds) + 1
        if is_spline(effect):
            return len(self._smooth(effect))
        count = len(self._merged(effect)) if self.merges(effect) else effect.value_width
        return (
            count
            + (count > 1 or bool(effect.factor))
            + 2 * effect.is_curve
            + (effect.gap is not None)
        )

    def merges(self, effect: Effect) -> bool:
        return bool(effect.factor) and not self._fused.isdisjoint(effect.terms)

    def importance(self, effect: Effect) -> float:
        """The effect's size per standard deviation of its variables; the intercept comes first."""
        if not effect.variables:
            return np.inf
        if effect.gap is None:
            return self._importance_of_values(effect)
        gap = self.model.gap_of(effect)[self._sets]
        design = self.model.design
        deviation = design.statistics.deviations[
            design.design_spec.layout.gap_columns[effect.indices]
        ]
        return float(np.hypot(self._importance_of_values(effect), np.abs(gap).max() * deviation))

    def _importance_of_values(self, effect: Effect) -> float:
        values = self.beta[:, effect.start : effect.start + effect.value_width]
        if effect.is_curve:
            return float(self.model.curve_of(effect, effect.grid).std())
        if is_spline(effect):
            # Along the diagonal of a surface, which costs no more than a curve.
            points = [variable.grid for variable in smooth_variables(effect)]
            return float(joint_effect(self.model, effect, points).std())
        if factor := effect.factor:
            centred = values - np.average(values, 1, factor.weights)[:, None]
            return float(np.sqrt(np.average(centred**2, 1, factor.weights).sum()))
        if len(effect.variables) > 1:
            # A gap's coefficient is not per unit.
            shape = [variable.width for variable in effect.variables]
            own = (
                slice(v.value_width if isinstance(v, Numeric) else None) for v in effect.variables
            )
            values = values.reshape(-1, *shape)[:, *own]
        deviation = np.prod([self._deviation(effect, i) for i in range(len(effect.variables))])
        return float(np.sqrt(np.mean(values**2)) * deviation)

    def whole(self, effect: Effect) -> list[Line]:
        if self.is_dropped(effect):
            return [self.dropped(effect)]
        if is_spline(effect):
            return self._smooth(effect)
        if not effect.variables and self.model.thresholds is not None:
            names = enumerate(threshold_names(self.model))
            cuts = (Line(name, self._cells.of_threshold(k), is_level=True) for k, name in names)
            return [Line("Cut-points"), *cuts]
        if effect.factor:
            levels = self._sets_of_levels if self.merges(effect) else self._levels
            return [self._title(effect, self.shape(effect)), *levels(effect, effect.factor)]
        if effect.value_width == 1:
            cells = self._cells.of(effect.start, is_effect=bool(effect.variables))
            is_plain = len(effect.variables) == 1 and self._cells.is_single and not effect.is_curve
            is_scaled = is_plain and any(term.parts[0].scaled for term in effect.terms)
            if is_scaled and self.model.lam and not self.model.implied[self._sets[0], effect.start]:
                cells["Per SD"] = number(self.beta[0, effect.start] * self._deviation(effect, 0))
            return [Line(effect.label, cells), *self._gap(effect)]
        rows = [
            Line(label, self._cells.of(at), is_level=True)
            for at, label in enumerate(self.cell_labels(effect)[: effect.value_width], effect.start)
            if self.beta[:, at].any()
        ]
        title = self._title(effect, "0 where not listed" * (len(rows) < effect.value_width))
        return [title, *rows, *self._curve(effect), *self._gap(effect)]

    def dropped(self, effect: Effect) -> Line:
        count = 1 if is_spline(effect) else effect.value_width
        unit = "level" if effect.factor else "column" if effect.is_curve else "cell"
        return self._title(effect, "dropped" + f" ({counted(count, unit)})" * (count > 1))

    def brief(self, effect: Effect) -> list[Line]:
        """A term too long to list: its extremes, or its curve."""
        values, labels = self.beta[:, effect.start : effect.stop], self.cell_labels(effect)
        if not effect.variables:
            return [Line("Cut-points", remark="in fit.thresholds")]
        if is_spline(effect):
            return self._smooth(effect)[:1]
        if effect.is_curve:
            title = self._title(effect, counted(effect.value_width, "column"))
            return [title, *self._curve(effect), *self._gap(effect)]
        size = counted(len(labels), "level" if effect.factor else "cell")
        if self.merges(effect):
            size += f" in {counted(len(self._merged(effect)), 'set')}"
        else:
            size += f", {np.count_nonzero(values.any(axis=0)):,} not 0"
        lines = [self._title(effect, self.shape(effect), f"{size}; lowest and highest:")]
        for at in (int(values.min(axis=0).argmin()), int(values.max(axis=0).argmax())):
            rows = {"Rows": f"{effect.factor.rows[at]:,.0f}"} if effect.factor else {}
            lines.append(Line(labels[at], self._cells.of(effect.start + at) | rows, is_level=True))
        return lines

    def cell_labels(self, effect: Effect) -> list[str]:
        varied = [v for v in effect.variables if v.width > 1 or isinstance(v, Factor)]
        sides = [v.levels if isinstance(v, Factor) else v.names for v in varied]
        return [" : ".join(cell) for cell in itertools.product(*sides)]

    def shape(self, effect: Effect) -> str:
        if not effect.factor or not effect.is_stepped:
            return ""
        steps = np.diff(self.beta[:, effect.start : effect.start + len(effect.factor.answers)])
        rises, falls = (steps > 0).any(), (steps < 0).any()
        return "" if rises == falls else "increasing" if rises else "decreasing"

    def _title(self, effect: Effect, *remarks: str) -> Line:
        kept = self._kept.get(effect.start, np.nan)
        words = ["" if np.isnan(kept) else f"kept in {kept:.0%} of resamples", *remarks]
        return Line(effect.title, remark=", ".join(filter(None, words)))

    def _levels(self, effect: Effect, factor: Factor) -> Iterator[Line]:
        values, model = self.beta[0, effect.start : effect.stop], self.model
        has_room = self._cells.is_single and not (model.inference or model.resampled)
        for k, level in enumerate(factor.levels):
            cells = self._cells.of(effect.start + k) | {"Rows": f"{factor.rows[k]:,.0f}"}
            if effect.is_stepped and has_room and 0 < k < len(factor.answers):
                step = values[k] - values[k - 1]
                signed = "+" * bool(step > 0) + number(step)
                cells["Step"] = signed if step else f"= {shorten(factor.levels[k - 1], 8)}"
            yield Line(level, cells, is_level=True)

    def _merged(self, effect: Effect) -> list[list[int]]:
        """Levels with equal effects: neighbours in their order, or otherwise by rising effect."""
        values = list(map(tuple, self.beta[:, effect.start : effect.stop].T.tolist()))
        if self.model.resampled:
            return [[k] for k in range(len(values))]
        order = list(range(len(values)))
        if not effect.is_stepped:
            order.sort(key=values.__getitem__)
        return [list(run) for _, run in itertools.groupby(order, values.__getitem__)]

    def _sets_of_levels(self, effect: Effect, factor: Factor) -> Iterator[Line]:
        for members in self._merged(effect):
            joined = joined_labels(factor.node, factor.levels, members)
            names = [shorten(label, _SET_WIDTH - 14) for label in joined]
            rows = [names[:1]]
            for done, name in enumerate(names[1:], 1):
                room = _SET_WIDTH - 14 * (not self._full and done < len(names) - 1)
                if display_width(", ".join([*rows[-1], name])) <= room:
                    rows[-1].append(name)
                elif self._full:
                    rows.append([name])
                else:
                    rows[-1].append(f"… {len(names) - done:,} more")
                    break
            labels = ",\n ".join(map(", ".join, rows))
            *above, last = (f"{{{labels}}}" if len(names) > 1 else labels).split("\n")
            cells = self._cells.of(effect.start + members[0])
            cells["Rows"] = f"{factor.rows[members].sum():,.0f}"
            yield from (Line(label, is_level=True) for label in above)
            yield Line(last, cells, is_level=True)

    def _gap(self, effect: Effect) -> list[Line]:
        if not (effect.number and effect.gap is not None):
            return []
        # Like an intercept it is measured from 0, where the number may never be: it has no ratio.
        cells = self._cells.of(effect.gap, is_effect=False)
        return [
            Line(MISSING, cells | {"Rows": f"{effect.number.missing_rows:,.0f}"}, is_level=True)
        ]

    def _curve(self, effect: Effect) -> list[Line]:
        if not effect.is_curve or not self._cells.is_single:
            return []
        x = effect.grid[::25]
        curve = self.model.curve_of(effect, x)[self._sets[0]]
        points = points_of(smooth_variables(effect)[0], x)
        return _as_lines(values_along("curve at", points, [("effect", curve - curve[0])]))

    def _smooth(self, effect: Effect) -> list[Line]:
        if not effect.terms:
            return []
        remark, rows = smooth_rows(self.model, effect, self._sets)
        title = self._title(effect, remark, written_test(self.model, effect, self._sets))
        return [title, *_as_lines(rows), *self._gap(effect)]

    def _deviation(self, effect: Effect, side: int) -> float:
        if isinstance(effect.variables[side], Factor):
            return 1.0
        design = self.model.design
        columns = design.design_spec.layout.value_span(effect.indices[side])
        return float(design.statistics.deviations[columns].mean())


def _as_lines(rows: list[Row]) -> list[Line]:
    return [Line(label, remark=text, is_level=True) for label, text in rows]
