"""A compact table for many factors: each one's levels run across the page."""

from collections.abc import Iterator, Sequence

import numpy as np

from formpen.coding.units import Effect
from formpen.results.report.conditional_lines import ConditionalLines
from formpen.results.report.figures import number, shorten
from formpen.results.report.text import WIDTH, pad, table
from formpen.text.display import display_width

_ARROWS = {"increasing": " ↑", "decreasing": " ↓", "": ""}
# More levels would wrap over so many rows that an abridged list is clearer.
_MOST_LEVELS = 30
# With others, a cell would be mostly zeros.
_FIXED_DECIMALS = range(-3, 6)


def sideways(lines: ConditionalLines, effects: Sequence[Effect], most: float) -> list[str] | None:
    """The table's rows, or None if even this way there are more than `most`."""
    if len(effects) > most or len(lines.model.beta) > 1:
        return None
    upright, by_levels = [], dict[tuple[str, ...], list[Effect]]()
    implied = lines.model.implied[0]
    for effect in effects:
        if lines.length(effect) > _MOST_LEVELS + 1:
            upright += lines.brief(effect)
        elif effect.factor and not (
            lines.merges(effect) or lines.where(effect) or implied[effect.start : effect.stop].any()
        ):
            by_levels.setdefault(tuple(effect.factor.levels), []).append(effect)
        else:
            upright += lines.whole(effect)
    factors = [effect for alike in by_levels.values() for effect in alike]
    titles = {effect.start: effect.label + _ARROWS[lines.shape(effect)] for effect in factors}
    room = min(max(map(display_width, titles.values()), default=0), 29)
    rows = table(lines.columns, upright)
    for levels, alike in by_levels.items():
        values = np.array([lines.beta[0, effect.start : effect.stop] for effect in alike])
        rows += ["", *_grid(levels, [titles[effect.start] for effect in alike], values, room)]
    legend = "↑ increasing, ↓ decreasing; " * any(map(lines.shape, factors))
    rows.append(f"{legend}summary(full=True) shows all, with row counts.")
    return rows if len(rows) <= most else None


def _grid(levels: Sequence[str], titles: list[str], values: np.ndarray, room: int) -> Iterator[str]:
    """Factors with the same levels, under one header and with the same decimals."""
    decimals = int(2 - np.floor(np.log10(np.abs(values).max())))
    cells = [[shorten(level, 14) for level in levels]]
    cells += [[_fixed(value, decimals) for value in row] for row in values]
    widths = [max(map(display_width, column)) for column in zip(*cells, strict=True)]
    tight = room + sum(widths) + len(widths)
    gap = 1 if tight <= WIDTH < tight + len(widths) else 2
    widths = [width + gap for width in widths]
    for part in _runs(widths, WIDTH - room):
        for title, row in zip(["", *titles], cells, strict=True):
            yield pad(shorten(title, room), room, left=True) + "".join(
                map(pad, row[part], widths[part], strict=True)
            )


def _fixed(value: float, decimals: int) -> str:
    if decimals not in _FIXED_DECIMALS:
        return number(value, 3)
    if abs(value) < 10.0**-decimals / 2:
        return number(value, 1)
    return f"{value:,.{max(decimals, 0)}f}"


def _runs(widths: list[int], room: int) -> list[slice]:
    starts, used = [0], 0
    for k, width in enumerate(widths):
        if used + width > room:
            starts.append(k)
            used = 0
        used += width
    return [slice(a, b) for a, b in zip(starts, [*starts[1:], len(widths)], strict=True)]
