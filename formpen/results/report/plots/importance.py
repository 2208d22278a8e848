"""Each term's importance along the path: the most that one step in it moves the predictor."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from formpen.coding.units import Effect
from formpen.model.model import Model
from formpen.results.report.plots.canvas import add_title, finished, literal, one_axes
from formpen.results.report.plots.path_axis import PathAxis
from formpen.results.report.plots.terms import (
    effects_of,
    from_mean_effects,
    has_order,
    ordinary_changes,
    scale_name,
)
from formpen.results.report.plots.traces import draw_traces


def plot_importance(model: Model, ax: Axes | None, x: str) -> Figure:
    axis, effects = PathAxis.of(model, "importance", x), effects_of(model)
    changes = ordinary_changes(model)
    values = from_mean_effects(model, axis.coefficients()) * changes
    steps = np.stack([_largest_step(e, values[:, :, e.start : e.stop]) for e in effects], axis=-1)
    ax = one_axes(ax, (7.4, 4.2))
    draw_traces(ax, axis, steps, np.arange(len(effects)), [effect.label for effect in effects])
    add_title(ax, "Importance", "a number's step is its SD; " * any(changes != 1) + axis.remark)
    ax.set_ylabel(f"Largest step in {literal(scale_name(model))}")
    return finished(ax)


def _largest_step(effect: Effect, values: np.ndarray) -> np.ndarray:
    if effect.is_curve:
        # A curve has no steps, so it counts with its whole rise or fall.
        curve, gap = np.split(values, [effect.value_width], axis=-1)
        rise = np.ptp(curve @ effect.listed_columns(effect.grid), axis=-1)
        return np.maximum(rise, np.abs(gap).max(axis=-1, initial=0))
    factor = effect.factor
    if factor is None:
        return np.abs(values).max(axis=-1)
    if has_order(effect):
        return np.abs(np.diff(values[:, :, : len(factor.answers)])).max(axis=-1, initial=0)
    # With no order, any two levels are neighbours.
    return np.ptp(values, axis=-1)
