"""The panels of the effects plot: curves along a number, points at levels, or a heat map."""

import math
from collections.abc import Iterator

import matplotlib.dates as mdates
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LogNorm, Normalize
from matplotlib.ticker import MaxNLocator

from formpen.results.report.plots.canvas import COLOURS, FAINT, GREY, SMALL, add_legend, literal
from formpen.results.report.plots.effect_scale import EffectScale
from formpen.results.report.plots.profiles import Profile
from formpen.results.sweeps import Sweep

# The share of a panel's height that the tallest bar of row counts takes, and the shortest.
_BAR_HEIGHT, _LEAST_HEIGHT = 0.13, 0.012
# What can be read along an axis in the small type used here.
_CHARACTERS_PER_INCH, _LABELS_PER_INCH, _COUNTS_PER_INCH = 13, 8, 5
# Between more bars than this, gaps would show as stripes.
_MOST_GAPS = 30
# More dots than this would hide a heat map.
_MOST_DOTS = 500
# A longer legend would cover the lines.
_NAMES_INSIDE = 3


def draw_profile(
    ax: Axes, profile: Profile, sets: list[int], group: int, scale: EffectScale
) -> str:
    """`group` picks among the heat maps of a factor's levels. Returns a remark for the title."""
    if profile.is_surface:
        _draw_surface(ax, profile, sets[0], group, scale)
        others = ", ".join(literal(side.label, 16) for side in profile.averaged)
        return literal(profile.group_names[group]) or (others and f"averaged over {others}")
    ax.axhline(float(scale.shown(np.zeros(()))), color=FAINT, linewidth=0.8, zorder=0)
    remark = (_draw_levels if profile.x.levels else _draw_curves)(ax, profile, sets, scale)
    if len(profile.sides) == 1:
        return remark
    names = [literal(name, 24) for name in profile.group_names]
    # Among points, a legend's own would pass for estimates.
    beside = len(names) > _NAMES_INSIDE or bool(profile.x.levels)
    add_legend(ax, ax.get_legend_handles_labels()[0], names, beside)
    ax.set_xlabel(literal(profile.x.label), fontsize=9)
    count = math.prod(len(side.points) for side in profile.sides[1:])
    return f"the {len(names)} largest of {count:,} groups" if len(names) < count else remark


def _series(
    profile: Profile, sets: list[int], scale: EffectScale
) -> Iterator[tuple[str, np.ndarray, np.ndarray | None]]:
    """A colour, values and a band for each class or group."""

    def by_line(values: np.ndarray) -> np.ndarray:
        shown = scale.shown(np.where(profile.inside, values[sets], np.nan))
        return np.moveaxis(shown, 1, -1).reshape(-1, len(profile.x.points))

    bands = None if profile.band is None else np.stack([*map(by_line, profile.band)], axis=1)
    for k, values in enumerate(by_line(profile.values)):
        yield COLOURS[k % len(COLOURS)], values, None if bands is None else bands[k]


def _draw_curves(ax: Axes, profile: Profile, sets: list[int], scale: EffectScale) -> str:
    x = _along(ax.xaxis, profile.x)
    for k, (colour, values, band) in enumerate(_series(profile, sets, scale)):
        ax.plot(x, values, color=colour, linewidth=2, label=str(k))
        if band is not None:
            ax.fill_between(x, *band, color=colour, alpha=0.15, linewidth=0)
    _draw_gap(ax, profile, sets, scale)
    if (counts := profile.x.counts) is not None:
        _draw_rows(ax, np.linspace(x[0], x[-1], len(counts) + 1), counts)
    return ""


def _draw_levels(ax: Axes, profile: Profile, sets: list[int], scale: EffectScale) -> str:
    labels, factor, series = profile.x.levels, profile.x.factor, [*_series(profile, sets, scale)]
    assert labels is not None
    count, inches = len(labels), ax.get_position().width * ax.figure.figure.get_figwidth()
    is_crowded = count > _LABELS_PER_INCH * max(inches, 2)
    is_sorted = is_crowded and not profile.x.is_ordered
    order = np.argsort(series[0][1], kind="stable") if is_sorted else np.arange(count)
    # The level of missing answers stands outside any order.
    joined = len(factor.answers) if factor and profile.x.is_ordered else 0
    for k, (colour, values, band) in enumerate(series):
        x = np.arange(count) + (k - (len(series) - 1) / 2) * min(0.15, 0.6 / len(series))
        if joined:
            ax.plot(x[:joined], values[:joined], color=colour, linewidth=1.5)
        size = 2 if is_crowded else 4.5
        ax.plot(x, values[order], "o", color=colour, markersize=size, label=str(k))
        if band is not None:
            ax.vlines(x, *band[:, order], color=colour, alpha=0.15 if is_crowded else 0.6)
    _draw_gap(ax, profile, sets, scale)
    ax.set_xlim(-0.5 - 0.02 * count, count - 0.5 + 0.02 * count)
    if (counts := profile.x.counts) is not None:
        is_numbered = count <= _COUNTS_PER_INCH * inches
        _draw_rows(ax, np.arange(count + 1) - 0.5, counts[order], is_numbered)
    ticks = np.arange(count)[:: math.ceil(count / 8) if is_crowded else 1]
    ticks = np.array([0, count - 1]) if is_sorted else ticks
    _name_ticks(ax, ticks, [labels[i] for i in order[ticks]], inches)
    return f"{count:,} levels, sorted" if is_sorted else ""


def _draw_gap(ax: Axes, profile: Profile, sets: list[int], scale: EffectScale) -> None:
    for k, height in enumerate(() if profile.gap is None else scale.shown(profile.gap[sets])):
        ax.axhline(height, color=COLOURS[k % len(COLOURS)], linewidth=1, linestyle="--")


def _draw_surface(ax: Axes, profile: Profile, which: int, group: int, scale: EffectScale) -> None:
    x, z = map(_along, (ax.xaxis, ax.yaxis), profile.sides[:2], strict=True)
    maps = np.ma.masked_invalid(np.where(profile.inside, profile.values[which], np.nan))
    values = maps.reshape(len(x), len(z), -1)[..., group].T
    ends = np.array([-1, 1]) * (np.abs(maps).max() or 1.0)
    norm = (LogNorm if scale.is_ratio else Normalize)(*scale.shown(ends))
    mesh = ax.pcolormesh(x, z, scale.shown(values), cmap="RdBu_r", norm=norm, rasterized=True)
    if values.max() > values.min():
        ax.contour(x, z, values, colors=GREY, linewidths=0.5, negative_linestyles="solid")
    if len(profile.rows) == 2:
        step = math.ceil(len(profile.rows[0]) / _MOST_DOTS)
        dots = map(_placed, profile.sides, (values[::step] for values in profile.rows), strict=True)
        ax.plot(*dots, ".", color="black", markersize=1.5, alpha=0.35)
    ax.set(xlim=x[[0, -1]], ylim=z[[0, -1]])
    ax.set_xlabel(literal(profile.x.label), fontsize=9)
    ax.set_ylabel(literal(profile.sides[1].label, 24), fontsize=9)
    bar = ax.figure.colorbar(mesh, cax=ax.inset_axes((1.03, 0, 0.04, 1)))
    scale.mark(bar.ax.yaxis, *ends)
    bar.set_label(scale.label, fontsize=SMALL)
    bar.ax.tick_params(labelsize=SMALL, color=GREY)
    bar.ax.spines[:].set_visible(False)


def _along(axis: Axis, sweep: Sweep) -> np.ndarray:
    """Marks an axis for a number, and gives the places of its points."""
    if sweep.of_dates:
        locator = mdates.AutoDateLocator(minticks=3, maxticks=7)
        axis.set_major_locator(locator)
        axis.set_major_formatter(mdates.ConciseDateFormatter(locator))
    else:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    return _placed(sweep, sweep.points)


def _placed(sweep: Sweep, x: np.ndarray) -> np.ndarray:
    """Dates count in days from 1970, whatever Matplotlib's epoch is set to."""
    return x + mdates.date2num(np.datetime64(0, "D")) if sweep.of_dates else x


def _draw_rows(ax: Axes, edges: np.ndarray, rows: np.ndarray, numbered: bool = False) -> None:
    heights = np.maximum(_BAR_HEIGHT * rows / max(rows.max(), 1), _LEAST_HEIGHT * (rows > 0))
    # One outline for all bars, since thousands of rectangles take seconds to draw.
    half = (edges[1] - edges[0]) * (0.38 if len(rows) <= _MOST_GAPS else 0.5)
    middles, along = (edges[1:] + edges[:-1]) / 2, ax.get_xaxis_transform()
    corners = (middles[:, None] + [-half, -half, half, half]).ravel()
    tops = (heights[:, None] * [0, 1, 1, 0]).ravel()
    ax.fill(corners, tops, color=FAINT, linewidth=0, transform=along)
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
