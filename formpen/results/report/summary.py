"""The summary: what to show of a model so that it fits one screen."""

import numpy as np

from formpen.coding.units import Effect
from formpen.model.model import Model
from formpen.results.report import html, remarks, text
from formpen.results.report.conditional_lines import ConditionalLines
from formpen.results.report.lines import Line, Lines
from formpen.results.report.overview import COLUMNS, Overview, overview
from formpen.results.report.sideways import sideways
from formpen.results.report.variances import VARIANCE_COLUMNS, variance_lines
from formpen.text.phrases import counted, listing

# With the heading and the footer, these fill one screen.
_TABLE_LINES = 36
_DROPPED_LINES = 5
# What a model is about is usually written first, so these many terms always show.
_LEADING_TERMS = 3
_CLASSES_ACROSS = 6
_MOST_TABLES = 3
# An abridged term takes three lines, which is worth it only if it saves more than half.
_BRIEF_LINES = 3
# Where terms are left out, the rest take this share, leaving room for pinned terms and remarks.
_SHARE_FILLED = 0.8
_SEE_ALL = "summary(full=True) shows all."


class Summary:
    """Prints as text, and shows as HTML in a notebook."""

    def __init__(self, model: Model, full: bool) -> None:
        self._model, self._full = model, full
        # Tests and ranges need a table for each class, but the reference class has neither.
        across = 1 if model.inference or model.resampled else _CLASSES_ACROSS
        sets = range(int(len(model.beta) > 1 and not model.is_shrunk), len(model.beta))
        count = -(-len(sets) // across)
        self._pages = [part.tolist() for part in np.array_split(sets, count)]

    def __str__(self) -> str:
        if brief := self._overview():
            return text.page(*brief[:3], text.table(COLUMNS, brief.lines))
        tables, omitted = self._tables(_TABLE_LINES, may_turn=True)
        body = [
            row
            for lines, shown in tables
            for row in ["", *(shown if lines is None else text.table(lines.columns, shown))]
        ]
        if variances := variance_lines(self._model, self._full):
            body += ["", *text.table(VARIANCE_COLUMNS, variances)]
        return text.page(*self._around(omitted), body[1:])

    __repr__ = __str__

    def to_html(self) -> str:
        if brief := self._overview():
            return html.page(*brief[:3], [(COLUMNS, brief.lines)])
        tables, omitted = self._tables(3 * _TABLE_LINES, may_turn=False)
        pages = [(lines.columns, shown) for lines, shown in tables if lines]
        if variances := variance_lines(self._model, self._full):
            pages.append((VARIANCE_COLUMNS, variances))
        return html.page(*self._around(omitted), pages)

    _repr_html_ = to_html

    def _overview(self) -> Overview | None:
        model, choice = self._model, self._model.choice
        is_brief = choice and choice.contributions and not (self._full or model.resampled)
        return overview(model, choice) if choice and is_brief else None

    def _around(self, omitted: list[str]) -> tuple[list[str], list[str], list[str]]:
        model, full = self._model, self._full
        return remarks.heading(model, full), omitted, remarks.footer(model, full)

    def _tables(
        self, room: int, may_turn: bool
    ) -> tuple[list[tuple[Lines | None, list]], list[str]]:
        """Each table's lines, or its finished rows if it is turned; and what is not shown."""
        model, full = self._model, self._full
        pages = self._pages if full else self._pages[:_MOST_TABLES]
        tables: list[tuple[Lines | None, list]] = []
        omitted: list[str] = []
        for sets in pages:
            table = _Table(
                ConditionalLines(model, sets, full), np.inf if full else room // len(pages)
            )
            turned = table.turned() if may_turn and model.lam and not model.resampled else None
            shown, sentences = (
                table.upright() if turned is None else (turned, table.dropped_sentence())
            )
            tables.append((table.lines if turned is None else None, shown))
            omitted = sentences if len(pages) == 1 else [_SEE_ALL] * bool(omitted or sentences)
        if hidden := sum(map(len, self._pages[len(pages) :])):
            classes = "class" if hidden == 1 else "classes"
            omitted = [f"{hidden:,} more {classes} not shown; {_SEE_ALL}"]
        return tables, omitted


class _Table:
    def __init__(self, lines: ConditionalLines, room: float) -> None:
        self.lines, self._room, effects = lines, room, lines.model.units.effects
        effects = effects[lines.model.listed]
        if room < np.inf and lines.model.components:
            effects = [e for e in effects if not (e.terms and all(t.is_random for t in e.terms))]
        nonzero = np.append(0, np.cumsum(lines.beta.any(axis=0))).tolist()
        zero = {e.start for e in effects if nonzero[e.stop] == nonzero[e.start] and e.variables}
        if lines.model.resampled:
            zero = {e.start for e in effects if lines.is_dropped(e)}
        self._kept = [e for e in effects if e.start not in zero]
        self._dropped = [e for e in effects if e.start in zero and e.terms]
        model = lines.model
        leading = model.design.design_spec.terms[:_LEADING_TERMS]
        has_penalty = model.is_shrunk or model.refit_of is not None
        self._pinned = {
            e.start
            for e in effects
            if any(t in leading or (has_penalty and not t.penalized) for t in e.terms)
        }
        self._excess = sum(map(lines.length, self._kept)) - room

    def turned(self) -> list[str] | None:
        return sideways(self.lines, self._kept, self._room) if self._excess > 0 else None

    def upright(self) -> tuple[list[Line], list[str]]:
        """The lines to show, and sentences on the terms that are not among them."""
        lines, most = self.lines, self._room // (_TABLE_LINES // _DROPPED_LINES)
        listed = len(self._dropped) <= min(_DROPPED_LINES, most) or self._room == np.inf
        brief, kept = self._shortened()
        omitted = [] if listed else self.dropped_sentence()
        if self._excess > 0:
            left_out = f"{counted(len(self._kept) - len(kept), 'smaller term')} not shown; "
            omitted.insert(0, left_out * (len(kept) < len(self._kept)) + _SEE_ALL)
        shown = sorted(kept + self._dropped * listed, key=lambda effect: effect.start)
        rows = [(lines.brief if effect.start in brief else lines.whole)(effect) for effect in shown]
        return [line for group in rows for line in group], omitted

    def dropped_sentence(self) -> list[str]:
        named = [effect.label for effect in self._dropped[: _DROPPED_LINES + 1]]
        rest = len(self._dropped) - len(named)
        names, more = listing(named), f" and {rest:,} more" * (rest > 0)
        sentence = f"{counted(len(self._dropped), 'term')} dropped: {names}{more}."
        return [sentence] if self._dropped else []

    def _shortened(self) -> tuple[set[int], list[Effect]]:
        """Abridges the longest terms, and then leaves out the least important."""
        lines, brief, excess = self.lines, set[int](), self._excess
        for effect in sorted(self._kept, key=lines.length, reverse=True) if excess > 0 else ():
            if excess > 0 and lines.length(effect) > 2 * _BRIEF_LINES:
                brief.add(effect.start)
                excess -= lines.length(effect) - _BRIEF_LINES
        if excess <= 0:
            return brief, self._kept
        kept, room = [], self._room * _SHARE_FILLED
        ranked = sorted(self._kept, key=lines.importance, reverse=True)
        for effect in sorted(
            ranked, key=lambda e: bool(e.variables) and e.start not in self._pinned
        ):
            room -= _BRIEF_LINES if effect.start in brief else lines.length(effect)
            if room < 0 and effect.start not in self._pinned:
                break
            kept.append(effect)
        return brief, kept
