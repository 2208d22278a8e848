"""Residuals against fitted values, with their means in bins to show any trend."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from formpen.fitting.setup import Setup
from formpen.model.model import Model
from formpen.results.report.plots.canvas import (
    COLOURS,
    GREY,
    add_title,
    finished,
    literal,
    one_axes,
)
from formpen.results.residuals import plotted_residuals
from formpen.text.phrases import counted

# More points than this hide each other, so their density is drawn.
_MOST_POINTS = 5000
# From these many points on, a trend is more than noise; and points begin to hide one another.
_TREND_FROM, _CROWDED = 40, 300
# Means that span more than this crowd the left of an even axis.
_WIDE_RATIO = 30


def plot_residuals(model: Model, setup: Setup, ax: Axes | None) -> Figure:
    x, y, kind = plotted_residuals(model, setup)
    usable = np.isfinite(x) & np.isfinite(y)
    x, y = x[usable], y[usable]
    ax = one_axes(ax)
    is_log = model.family.link_name == "log" and len(x) and x.max() > _WIDE_RATIO * x.min() > 0
    ax.set_xscale("log" if is_log else "linear")
    remark = (
        counted(int(model.cases), "row" if model.cases == model.rows else "case")
        + ", a point for each class" * model.family.by_class
    )
    if len(x) <= _MOST_POINTS:
        ax.scatter(
            x, y, s=14, color=COLOURS[0], alpha=0.7 if len(x) < _CROWDED else 0.35, linewidths=0
        )
    else:
        shades = LinearSegmentedColormap.from_list("rows", ["#BBDDEE", COLOURS[0], "#002244"])
        look: dict[str, Any] = {"cmap": shades, "linewidths": 0.2, "xscale": ax.get_xscale()}
        ax.hexbin(x, y, gridsize=70, bins="log", mincnt=1, **look)
        remark += ", darker where denser"
    ax.axhline(0, color=GREY, linewidth=0.8)
    if len(x) >= _TREND_FROM:
        ax.plot(*_binned_means(x, y), "o-", color=COLOURS[1], markersize=3.5, linewidth=1.5)
        remark += "; orange: means in bins"
    add_title(ax, f"Residuals of {literal(model.response, 40)}", remark)
    if is_log:
        ax.xaxis.set_major_formatter("{x:g}")
    fitted = "Relative hazard" if model.family.is_survival else "Fitted value"
    ax.set_xlabel("Fitted probability" if model.family.classes else fitted)
    ax.set_ylabel(kind)
    return finished(ax)


def _binned_means(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Equal fitted values share a bin: splitting them by row order could invent a trend."""
    edges = np.quantile(x, np.linspace(0, 1, min(len(x) // 20, 25) + 1)[1:-1])
    bins = np.searchsorted(edges, x)
    counts = np.bincount(bins)
    used = counts > 0
    return np.bincount(bins, x)[used] / counts[used], np.bincount(bins, y)[used] / counts[used]
