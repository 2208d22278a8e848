"""The coefficients as the penalty weakens: those of all terms, or one term's levels."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from formpen.model.model import Model
from formpen.results.report.lines import Lines
from formpen.results.report.plots.canvas import add_title, finished, literal, one_axes
from formpen.results.report.plots.path_axis import PathAxis
from formpen.results.report.plots.terms import (
    effects_of,
    find_effect,
    from_mean_effects,
    has_order,
    ordinary_changes,
    scale_name,
)
from formpen.results.report.plots.traces import draw_traces


def plot_path(model: Model, ax: Axes | None, term: str | None, x: str) -> Figure:
    axis = PathAxis.of(model, "path", x)
    effects = effects_of(model) if term is None else [find_effect(model, term)]
    span = np.concatenate([np.arange(effect.start, effect.stop) for effect in effects])
    values, remark = from_mean_effects(model, axis.coefficients())[:, :, span], axis.remark
    ax = one_axes(ax, (7.4, 4.2))
    if term is None:
        changes = ordinary_changes(model)[span]
        owners = np.repeat(np.arange(len(effects)), [e.stop - e.start for e in effects])
        draw_traces(ax, axis, values * changes, owners, [effect.label for effect in effects])
        add_title(ax, "Coefficient paths", "numbers per SD; " * any(changes != 1) + remark)
    else:
        (effect,) = effects
        names = Lines(model).cell_labels(effect) if values.shape[2] > 1 else [effect.label]
        draw_traces(ax, axis, values, np.arange(len(names)), names, has_order(effect))
        add_title(ax, literal(effect.label, 48), remark)
    ax.set_ylabel(f"Effect on {literal(scale_name(model))}")
    return finished(ax)
