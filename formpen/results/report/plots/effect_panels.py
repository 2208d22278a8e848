"""The panels of the effects plot: a way to draw each sort of term."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from formpen.coding.units import Effect
from formpen.coding.variables import MISSING, Factor, Numeric, Smooth
from formpen.model.model import Model
from formpen.results.report.figures import number
from formpen.results.report.lines import Lines
from formpen.results.report.plots.canvas import COLOURS, FAINT, GREY, SMALL, add_title, literal
from formpen.results.report.plots.smooth_panels import draw_smooth_product
from formpen.results.report.plots.terms import (
    from_mean_effects,
    has_order,
    line_beside,
    ordinary_changes,
)
from formpen.results.report.table import tests

# The share of a panel's height that the tallest bar of row counts takes.
_BAR_HEIGHT = 0.13
# What can be read along an axis in the small type used here.
_CHARACTERS_PER_INCH, _LABELS_PER_INCH, _COUNTS_PER_INCH = 13, 8, 5
# Between more bars than this, gaps would show as stripes.
_MOST_GAPS = 60
# The smallest panel has room for a ranking of this many.
_BARS = 12


def draw_effect(ax: Axes, lines: Lines, effect: Effect) -> None:
    ax.axhline(0, color=FAINT, linewidth=0.8, zorder=0)
    ax.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    first, *others = effect.variables
    if effect.is_curve:
        remark = _draw_curve(ax, lines.model, effect)
    elif effect.is_smoothed:
        remark = draw_smooth_product(ax, lines.model, effect)
    elif not others and isinstance(first, Numeric) and not first.indicator:
        remark = _draw_line(ax, lines.model, effect, first)
    elif not others and isinstance(first, Numeric):
        remark = _draw_indicator(ax, lines.model, effect)
    else:
        remark = _draw_cells(ax, lines, effect)
    if effect.number and effect.gap is not None:
        _draw_gap(ax, lines.model, effect, effect.number)
    if (resampled := lines.model.resampled) and lines.model.lam and effect.terms:
        kept = resampled.effect_selected[lines.model.units.effects.index(effect)]
        remark = f"kept in {kept:.0%} of resamples"
    add_title(ax, literal(effect.title, 28), remark)


def draw_ranking(ax: Axes, model: Model, effects: list[Effect], label: str, roomy: bool) -> None:
    """Lone coefficients as bars; with room, each has its value in original units beside it."""
    sizes = from_mean_effects(model, model.beta) * ordinary_changes(model)
    room = 32 if roomy else 12
    labels = {effect.start: literal(effect.label, room) for effect in effects}
    gaps = {e.gap: e.start for e in effects if e.gap is not None and sizes[:, e.gap].any()}
    labels |= {gap: f"{labels[start]} {MISSING}" for gap, start in gaps.items()}
    at = sorted(labels, key=lambda k: -np.abs(sizes[:, k]).max())[: max(len(effects), _BARS)]
    rows = np.arange(len(at))
    height = 0.7 / len(model.beta)
    for k, values in enumerate(sizes[:, at]):
        places = rows + height * (k + 0.5) - 0.35
        ax.barh(places, values, height, color=COLOURS[k % len(COLOURS)], label=str(k))
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.set_yticks(rows, [labels[k] for k in at])
    ax.set_ylim(len(rows) - 0.4, -0.6)
    ax.set_xlabel(label, fontsize=9)
    add_title(ax, "Largest coefficients", "numbers per SD, indicators 0 to 1")
    if roomy and len(model.beta) == 1:
        side = ax.secondary_yaxis("right")
        side.set_yticks(
            rows, [number(model.beta[0, k], 3) + " per unit" * (k not in gaps) for k in at]
        )
        side.tick_params(length=0, labelsize=SMALL, labelcolor=GREY)
        side.spines["right"].set_visible(False)


def _draw_line(ax: Axes, model: Model, effect: Effect, variable: Numeric) -> str:
    statistics = model.design.statistics
    at = model.design.design_spec.layout.starts[effect.indices]
    # A model keeps no range, and further out a skewed variable would take impossible values.
    reach = np.array([-1, 1]) * (statistics.deviations[at] or 1.0)
    x = variable.shift + statistics.mean[0, at] + reach
    slopes, ranges = model.beta[:, effect.start], _ranges(model, effect)
    for k, slope in enumerate(slopes):
        colour = COLOURS[k % len(COLOURS)]
        ax.plot(x, slope * reach, color=colour, linewidth=2, label=str(k))
        if ranges is not None:
            low, high = (np.insert(end * reach, 1, 0) for end in ranges[:, k, 0])
            ax.fill_between(np.insert(x, 1, x.mean()), low, high, color=colour, alpha=0.15, lw=0)
    ax.xaxis.set_major_locator(MaxNLocator(4))
    return f"{number(slopes[0], 3)} per unit, " * (len(slopes) == 1) + "over mean ± SD"


def _whole_curve(model: Model, effect: Effect, raw: np.ndarray) -> np.ndarray:
    x = effect.grid
    curves = model.curve_of(effect, x, raw)
    if line := line_beside(model, effect):
        slopes = raw[..., model.design.design_spec.layout.value_span(*line.indices)]
        curves += np.linalg.pinv(model.family.loadings.T) @ slopes * (x - x.mean())
    return curves


def _draw_curve(ax: Axes, model: Model, effect: Effect) -> str:
    x, band = effect.grid, None
    curves = _whole_curve(model, effect, model.raw)
    if model.resampled:
        band = model.resampled.bands[effect.start]
    elif model.inference and len(model.inference.root):
        errors = np.linalg.norm(_whole_curve(model, effect, model.inference.root[:, None]), axis=0)
        band = curves + np.array([[[-2]], [[2]]]) * errors * np.sqrt(model.inference.dispersion)
    for k, curve in enumerate(curves):
        colour = COLOURS[k % len(COLOURS)]
        ax.plot(x, curve, color=colour, linewidth=2, label=str(k))
        if band is not None:
            ax.fill_between(x, *band[:, k], color=colour, alpha=0.15, lw=0)
    ax.xaxis.set_major_locator(MaxNLocator(4))
    return "relative to its average over the range"


def _draw_gap(ax: Axes, model: Model, effect: Effect, variable: Numeric) -> None:
    """A level line, measured from the same 0 as the number's own effect."""
    heights = model.beta[:, effect.stop - 1]
    if effect.is_curve:
        assert isinstance(variable, Smooth)
        average = variable.in_own_units(variable.basis.evaluate(effect.grid).mean(axis=1))
        heights = heights - model.beta[:, effect.start : effect.gap] @ average
        if line := line_beside(model, effect):
            slope, gap = model.beta[:, line.start : line.stop].T
            heights = heights + gap - slope * effect.grid.mean()
    elif not variable.indicator:
        heights = model.gap_of(effect)
    for k, height in enumerate(heights):
        ax.axhline(height, color=COLOURS[k % len(COLOURS)], linewidth=1, linestyle="--")


def _draw_indicator(ax: Axes, model: Model, effect: Effect) -> str:
    steps, ranges = model.beta[:, effect.start], _ranges(model, effect)
    for k, step in enumerate(steps):
        colour = COLOURS[k % len(COLOURS)]
        ax.plot([0, 1], [0, step], "o", color=colour, markersize=4.5, label=str(k))
        if ranges is not None:
            ax.vlines(1, *ranges[:, k, 0], color=colour, alpha=0.6)
    ax.set(xlim=(-0.5, 1.5), xticks=[0, 1])
    return f"{number(steps[0], 3)} " * (len(steps) == 1) + "from 0 to 1"


def _draw_cells(ax: Axes, lines: Lines, effect: Effect) -> str:
    values, ranges = lines.beta[:, effect.start : effect.stop], _ranges(lines.model, effect)
    factor, ordered = effect.factor, has_order(effect)
    labels, count = lines.cell_labels(effect), values.shape[1]
    inches = ax.get_position().width * ax.figure.figure.get_figwidth()
    is_crowded = count > _LABELS_PER_INCH * max(inches, 2)
    is_sorted = is_crowded and not ordered
    order = np.argsort(values[0], kind="stable") if is_sorted else np.arange(count)
    # The level of missing answers stands outside any order.
    joined = len(factor.answers) if factor and ordered else count if is_sorted else 0
    x = np.arange(count)
    for k, row in enumerate(values[:, order]):
        colour = COLOURS[k % len(COLOURS)]
        ax.plot(x[:joined], row[:joined], color=colour, linewidth=1.5)
        dotted = slice(joined if is_crowded else 0, None)
        ax.plot(x[dotted], row[dotted], "o", color=colour, markersize=4.5, label=str(k))
        if ranges is not None:
            ax.vlines(x, *ranges[:, k][:, order], color=colour, alpha=0.15 if is_crowded else 0.6)
    ax.set_xlim(-0.5 - 0.02 * count, count - 0.5 + 0.02 * count)
    if factor:
        _draw_rows(ax, factor.rows[order], numbered=count <= _COUNTS_PER_INCH * inches)
    ticks = x[:: math.ceil(count / 8)] if is_crowded else x
    ticks = x[[0, -1]] if is_sorted else ticks
    _name_ticks(ax, ticks, [labels[i] for i in order[ticks]], inches)
    if is_sorted:
        return f"{count:,} {'levels' if factor else 'coefficients'}, sorted by effect"
    if any(not isinstance(variable, Factor) for variable in effect.variables):
        return "per unit"
    return lines.shape(effect) or " "


def _draw_rows(ax: Axes, rows: np.ndarray, numbered: bool) -> None:
    heights, along = _BAR_HEIGHT * rows / max(rows.max(), 1), ax.get_xaxis_transform()
    # One outline for all bars, since thousands of rectangles take seconds to draw.
    half = 0.38 if len(rows) <= _MOST_GAPS else 0.5
    edges = (np.arange(len(rows))[:, None] + [-half, -half, half, half]).ravel()
    tops = (heights[:, None] * [0, 1, 1, 0]).ravel()
    limits = ax.dataLim.frozen()
    ax.fill(edges, tops, color=FAINT, linewidth=0, transform=along)
    ax.dataLim.set(limits)
    for at, count in enumerate(rows.tolist() if numbered else []):
        text = _compact(count)
        ax.text(at, heights[at] + 0.015, text, transform=along, ha="center", size=7, color=GREY)


def _compact(count: float) -> str:
    for unit, mark in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if count >= unit * 0.9995:
            return f"{count / unit:.{int(count < 9.95 * unit)}f}{mark}"
    return f"{count:.0f}"


def _name_ticks(ax: Axes, ticks: np.ndarray, labels: list[str], inches: float) -> None:
    names = [literal(label, 16) for label in labels]
    if max(map(len, names)) * len(names) <= _CHARACTERS_PER_INCH * inches:
        ax.set_xticks(ticks, names)
    elif (room := int(_CHARACTERS_PER_INCH * inches / len(names))) >= 9:
        # Slanted labels take height from every panel in the row.
        ax.set_xticks(ticks, [literal(label, room) for label in labels])
    else:
        ax.set_xticks(ticks, names, rotation=35, ha="right", rotation_mode="anchor")


def _ranges(model: Model, effect: Effect) -> np.ndarray | None:
    """(2, sets, coefficients): a bootstrap's percentiles, or two standard errors each way."""
    own = slice(effect.start, effect.stop)
    if model.resampled:
        return np.array([model.resampled.lower[:, own], model.resampled.upper[:, own]])
    if model.inference:
        return model.beta[:, own] + np.array([[[-2]], [[2]]]) * tests(model)["std_error"][:, own]
    return None
