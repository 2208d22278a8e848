"""The held-out error along the path, with the number of terms kept."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from formpen.model.model import Model
from formpen.results.report.figures import number
from formpen.results.report.plots.canvas import COLOURS, GREY, SMALL, add_legend, finished, one_axes
from formpen.results.report.plots.path_axis import PathAxis
from formpen.results.report.remarks import relax_remark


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
    if curve.blends and len(curve.blends.shares) > 1:
        labels[0] = f"best blend by {labels[0]}"
        # A poor refit's error may be far above the rest, and must not set the scale.
        ax.set_ylim(ax.get_ylim())
        for share, style in ((0.0, ":"), (1.0, "-.")):
            means = curve.of_blend(share).mean
            handles += ax.plot(places, means, style, color=GREY, linewidth=1.2)
            labels.append(f"relax = {share:g}: " + ("the refit" if share else "the penalized fit"))
    marks = [("best", "min", curve.best, "o"), ("1-SE rule", "1se", curve.within_one_se, "D")]
    for name, rule, at, marker in marks[: 1 + has_errors]:
        lam, relax = curve.pick(rule)
        height = curve.of_blend(relax).mean[at]
        handles += ax.plot(places[at], height, marker, color=COLOURS[1], zorder=3)
        labels.append(f"{name}: λ = {number(lam, 3)}{relax_remark(relax)}")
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
