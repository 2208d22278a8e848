"""The scores of several models over the same splits, the best on top."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from formpen.families.performance import MEASURES
from formpen.results.report.plots import canvas
from formpen.results.report.plots.canvas import COLOURS, GREY

# As many rows as stay legible in one figure.
_MOST_MODELS = 40
# Quartiles of fewer splits than this say less than the splits themselves.
_BOXED_FROM = 20


def plot_scores(scores: pd.DataFrame, order: Sequence[str], ax: Axes | None) -> Figure:
    names = list(order)[:_MOST_MODELS]
    measures = [name for name in scores if name in MEASURES][: 2 if ax is None else 1]
    labels = [canvas.literal(name, 56) for name in names]
    width = 3.2 + 0.07 * max(map(len, labels)) / len(measures)
    size = (width, 1.3 + len(names) * (0.36 if len(names) <= 12 else 0.24))
    axes = canvas.panels(ax, len(measures), len(measures), size)
    by_name, splits = scores.groupby("name"), scores["split"].nunique()
    for panel, measure in zip(axes, measures, strict=True):
        samples = [by_name.get_group(name)[measure].dropna().to_numpy(float) for name in names]
        _draw_samples(panel, samples, boxed=splits >= _BOXED_FROM)
        panel.set_yticks(range(len(names)), labels if panel is axes[0] else [""] * len(names))
        panel.set_ylim(len(names) - 0.4, -0.6)
        title = MEASURES[measure].title
        is_name = title.isupper() or measure in ("brier", "gini")
        panel.set_xlabel(f"Test {title if is_name else title.lower()}")
        if MEASURES[measure].is_share:
            panel.xaxis.set_major_formatter(PercentFormatter(1))
    if ax is None:
        caption = f"Scores in {splits:,} splits; diamonds mark means."
        if len(order) > len(names):
            caption += f" The best {len(names)} of {len(order):,} models."
        canvas.add_caption(axes[0], caption)
    return canvas.finished(axes[0])


def _draw_samples(ax: Axes, samples: list[np.ndarray], boxed: bool) -> None:
    ax.grid(axis="x", color=canvas.FAINT, linewidth=0.5)
    ax.set_axisbelow(True)
    finite = {row: s[np.isfinite(s)] for row, s in enumerate(samples) if np.isfinite(s).any()}
    for row, values in finite.items():
        dots = values
        if boxed:
            low, median, high = np.quantile(values, [0.25, 0.5, 0.75])
            inside = np.abs(values - (low + high) / 2) <= 2 * (high - low)
            dots = values[~inside]
            ax.hlines(row, values[inside].min(), values[inside].max(), GREY, lw=1, zorder=1)
            ax.barh(row, high - low, 0.55, low, color="#BBDDEE", edgecolor=COLOURS[0], zorder=2)
            ax.vlines(median, row - 0.275, row + 0.275, COLOURS[0], linewidth=2, zorder=3)
        size = 2.5 if boxed else 5
        ax.plot(dots, np.full(len(dots), row), "o", ms=size, mew=0, color=COLOURS[0], alpha=0.5)
        ax.plot(samples[row].mean(), row, "D", color=COLOURS[1], markersize=5, zorder=4)
    ax.use_sticky_edges = False
    ax.autoscale_view()
    if boxed and finite:
        _cut_long_tails(ax, samples, list(finite.values()))


def _cut_long_tails(ax: Axes, samples: list[np.ndarray], finite: list[np.ndarray]) -> None:
    """A few separated fits can be so bad that they would squeeze every box into a line."""
    low = min(values.min() for values in finite)
    limit = low + 2.5 * (max(np.quantile(values, 0.75) for values in finite) - low)
    if low < limit < max(values.max() for values in samples if len(values)):
        ax.set_xlim(low - 0.04 * (limit - low), limit)
        for row, values in enumerate(samples):
            if beyond := np.count_nonzero(values > limit):
                ax.text(limit, row - 0.15, f"{beyond:,} more →", ha="right", size=7, color=GREY)
