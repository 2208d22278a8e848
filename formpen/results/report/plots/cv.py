"""The held-out error along the path, with the number of terms kept."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from formpen.model.model import Model
from formpen.results.report.figures import number
from formpen.results.report.plots.canvas import COLOURS, GREY, SMALL, add_legend, finished, one_axes
from formpen.results.report.plots.path_axis import PathAxis


def plot_cv(model: Model, ax: Axes | None, x: str) -> Figure:
    axis = PathAxis.of(model, "cv", x)
    curve, places = axis.curve, axis.places
    ax = one_axes(ax)
    (line,) = ax.plot(places, curve.mean, color=COLOURS[0], linewidth=2)
    low, high = curve.mean - curve.se, curve.mean + curve.se
    band = ax.fill_between(places, low, high, color=COLOURS[0], alpha=0.18, linewidth=0)
    handles: list[object] = [(band, line)]
    has_errors = not np.isnan(curve.se).all()
    labels = [curve.method + ", ± 1 SE" * has_errors]
    marks = [("best", curve.best, "o"), ("1-SE rule", curve.within_one_se, "D")]
    for name, at, marker in marks[: 1 + has_errors]:
        handles += ax.plot(places[at], curve.mean[at], marker, color=COLOURS[1], zorder=3)
        labels.append(f"{name}: λ = {number(curve.lam[at], 3)}")
    axis.draw(ax)
    ax.set_ylabel(curve.measure[0].upper() + curve.measure[1:])
    add_legend(ax, handles, [label.replace("$", r"\$") for label in labels], beside=False)
    # Evenly spaced on the page, which a path's steps are only on the scale of λ.
    along = np.arange(len(places)) if axis.is_lambda else places
    ticks = np.unique(np.abs(along - np.linspace(along[0], along[-1], 8)[:, None]).argmin(axis=1))
    top = ax.secondary_xaxis("top")
    top.set_xticks(places[ticks], [f"{count:,.0f}" for count in curve.terms[ticks]])
    top.minorticks_off()
    top.tick_params(color=GREY, labelsize=SMALL)
    top.spines["top"].set_color(GREY)
    top.set_xlabel("Terms kept")
    return finished(ax)
