"""The summary as plain text, 88 columns wide."""

import re
from collections.abc import Sequence

import numpy as np

from formpen.coding.units import Effect
from formpen.coding.variables import Factor
from formpen.errors import display_width, printable
from formpen.report.figures import number, shorten
from formpen.report.lines import Line, Lines

WIDTH = 88


def page(heading: list[str], omitted: list[str], footer: list[str], body: list[str]) -> str:
    top, rest, bottom = (
        [row for line in part for row in wrap(line)] for part in (heading, omitted, footer)
    )
    return "\n".join([*top, "", *body, *rest, "", *bottom])


def wrap(sentence: str) -> list[str]:
    """Breaks between the items of a line that has them, and otherwise between words."""
    rows = [""]
    for item in re.split(r"(?<= ·) ", printable(sentence)):
        words = [item] if display_width(item) <= WIDTH - 2 else item.split(" ")
        for word in (shorten(word, WIDTH - 2) for word in words):
            if rows[-1] and display_width(f"{rows[-1]} {word}") > WIDTH:
                rows[-1] = rows[-1].removesuffix(" ·")
                rows.append(" ")
            rows[-1] += f" {word}" if rows[-1] else word
    return rows if sentence else []


def table(columns: Sequence[str], lines: Sequence[Line]) -> list[str]:
    widths = {
        column: max(display_width(column), widest)
        for column in columns
        if (widest := max((display_width(line.cells.get(column, "")) for line in lines), default=0))
    }
    labels = ["  " * line.is_level + printable(line.label) for line in lines]
    needed = max(
        (display_width(a) for a, line in zip(labels, lines, strict=True) if line.cells), default=0
    )
    room = max(min(needed, WIDTH - sum(width + 2 for width in widths.values())), 9)

    def row(label: str, cells: dict[str, str]) -> str:
        values = (_pad(cells.get(c, ""), width, left=not c) for c, width in widths.items())
        return "  ".join([_pad(shorten(label, room), room, left=True), *values]).rstrip()

    rows = [row("", {column: column for column in widths})] if widths else []
    for label, line in zip(labels, lines, strict=True):
        remark = shorten(line.remark, WIDTH - 22)
        remarked = f"{shorten(label, WIDTH - 2 - display_width(remark))}  {remark}".rstrip()
        rows.append(row(label, line.cells) if line.cells else remarked)
    return rows


def sideways(lines: Lines, effects: Sequence[Effect], most: int) -> list[str] | None:
    """Each factor's levels across the page, or None if even that takes over `most` lines."""
    if len(effects) > most or len(lines.beta) > 1 or sum(map(lines.length, effects)) > 12 * most:
        return None
    factors = [e for e in effects if len(e.variables) == 1 and isinstance(e.variables[0], Factor)]
    others = [line for effect in effects if effect not in factors for line in lines.whole(effect)]
    rows, above = table(lines.columns, others), None
    titles = [f"{effect.label}{_ARROWS[lines.shape(effect)]}" for effect in factors]
    room = min(max(map(display_width, titles), default=0), 29)
    values = [lines.beta[0, effect.start : effect.stop] for effect in factors]
    for effect, title, effects_by_level in zip(factors, titles, values, strict=True):
        levels = [shorten(level, 14) for level in lines.cell_labels(effect)]
        alike = [
            v
            for e, v in zip(factors, values, strict=True)
            if lines.cell_labels(e) == lines.cell_labels(effect)
        ]
        decimals = _decimals(np.abs(alike).max())
        cells = [_fixed(value, decimals) for value in effects_by_level]
        widest = np.vectorize(lambda value, d=decimals: len(_fixed(value, d)))(alike).max(axis=0)
        widths = [
            max(int(w), display_width(level)) for w, level in zip(widest, levels, strict=True)
        ]
        gap = (
            2
            if room + sum(widths) + 2 * len(widths) <= WIDTH
            or room + sum(widths) + len(widths) > WIDTH
            else 1
        )
        for part in _runs([width + gap for width in widths], WIDTH - room):
            header, body = (
                "".join(
                    _pad(item, width + gap)
                    for item, width in zip(items[part], widths[part], strict=True)
                )
                for items in (levels, cells)
            )
            if header != above:
                rows += [""] * (part.start == 0) + [" " * room + header]
            rows.append(
                _pad(shorten(title, room) if part.start == 0 else "", room, left=True) + body
            )
            above = header
    if any(map(lines.shape, factors)):
        rows.append("↑ increasing, ↓ decreasing; summary(full=True) adds steps and row counts.")
    return rows if len(rows) <= most else None


_ARROWS = {"increasing": " ↑", "decreasing": " ↓", "": ""}


def _decimals(largest: float) -> int:
    return int(2 - np.floor(np.log10(largest)))


def _fixed(value: float, decimals: int) -> str:
    if value == 0 or not -4 < decimals < 6:
        return number(value, 3)
    return f"{value:,.{max(decimals, 0)}f}"


def _runs(widths: list[int], room: int) -> list[slice]:
    starts, used = [0], 0
    for k, width in enumerate(widths):
        if used + width > room:
            starts.append(k)
            used = 0
        used += width
    return [slice(a, b) for a, b in zip(starts, [*starts[1:], len(widths)], strict=True)]


def _pad(cell: str, width: int, left: bool = False) -> str:
    spaces = " " * (width - display_width(cell))
    return cell + spaces if left else spaces + cell
