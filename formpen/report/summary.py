"""The summary: what to show of a model so that it fits one screen."""

import numpy as np

from formpen.coding.units import Effect
from formpen.errors import counted, listing
from formpen.model import Model
from formpen.report import html, remarks, text
from formpen.report.lines import Line, Lines
from formpen.report.sideways import sideways

_TABLE_LINES = 36
_DROPPED_LINES = 5
_LISTED_LEVELS = 12


class Summary:
    """Prints as text, and shows as HTML in a notebook."""

    def __init__(self, model: Model, full: bool) -> None:
        self._model, self._full, self._lines = model, full, Lines(model)
        effects = model.units.effects
        nonzero = np.append(0, np.cumsum(model.beta.any(axis=0))).tolist()
        self._kept = [e for e in effects if nonzero[e.stop] > nonzero[e.start] or not e.variables]
        self._dropped = [e for e in effects if nonzero[e.stop] == nonzero[e.start] and e.terms]

    def __str__(self) -> str:
        lines, table = self._lines, None
        too_long = sum(map(lines.length, self._kept)) > _TABLE_LINES
        if too_long and not self._full and self._model.lam:
            table = sideways(lines, self._kept, _TABLE_LINES)
        if table is None:
            shown, omitted = self._table(_TABLE_LINES)
            table = text.table(lines.columns, shown)
        else:
            omitted = self._dropped_sentence()
        return text.page(*self._around(omitted), table)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        shown, omitted = self._table(3 * _TABLE_LINES)
        return html.page(*self._around(omitted), self._lines.columns, shown)

    def to_html(self) -> str:
        return self._repr_html_()

    def _around(self, omitted: list[str]) -> tuple[list[str], list[str], list[str]]:
        model, full = self._model, self._full
        return remarks.heading(model, full), omitted, remarks.footer(model, full)

    def _table(self, room: int) -> tuple[list[Line], list[str]]:
        """The lines to show, and sentences on the terms that are not among them."""
        lines, listed = self._lines, self._full or len(self._dropped) <= _DROPPED_LINES
        brief: set[int] = set()
        kept, omitted = self._kept, [] if listed else self._dropped_sentence()
        excess = 0 if self._full else sum(map(lines.length, kept)) - room
        if excess > 0:
            brief, kept = self._shortened(excess, room)
            left_out = f"{counted(len(self._kept) - len(kept), 'smaller term')} not shown; "
            omitted = [
                left_out * (len(kept) < len(self._kept)) + "summary(full=True) shows all.",
                *omitted,
            ]
        shown = sorted(kept + self._dropped * listed, key=lambda effect: effect.start)
        rows = [(lines.brief if effect.start in brief else lines.whole)(effect) for effect in shown]
        return [line for group in rows for line in group], omitted

    def _shortened(self, excess: int, room: int) -> tuple[set[int], list[Effect]]:
        """Abridges the longest terms, and then leaves out the least important."""
        lines, brief = self._lines, set()
        for effect in sorted(self._kept, key=lines.length, reverse=True):
            if excess > 0 and lines.length(effect) > _LISTED_LEVELS // 2:
                brief.add(effect.start)
                excess -= lines.length(effect) - 3
        if excess <= 0:
            return brief, self._kept
        kept = []
        for effect in sorted(self._kept, key=lines.importance, reverse=True):
            room -= 3 if effect.start in brief else lines.length(effect)
            if room < 8:
                break
            kept.append(effect)
        return brief, kept

    def _dropped_sentence(self) -> list[str]:
        names = (effect.label for effect in self._dropped[:6])
        more = f" and {len(self._dropped) - 6:,} more" * (len(self._dropped) > 6)
        return [f"{counted(len(self._dropped), 'term')} dropped: {listing(names)}{more}."] * bool(
            self._dropped
        )
