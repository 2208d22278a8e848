"""The figure and axes that a plot is drawn on, and the look that all plots share."""

import functools
import math
import textwrap
from typing import Any, cast

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from formpen.errors import FormpenError
from formpen.results.report.figures import shorten

# Paul Tol's colours, which stay apart for colour-blind readers.
COLOURS = (
    *("#0077BB", "#EE7733", "#009988", "#CC3311", "#33BBEE"),
    *("#AA4499", "#999933", "#332288", "#EE99AA", "#663333"),
)
GREY, FAINT = "#777777", "#99999955"
SMALL = 8.5


def literal(text: object, width: int = 32) -> str:
    """Users' text, cut to fit, with no dollar signs that would start mathtext."""
    return shorten(str(text), width).replace("$", r"\$")


def one_axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.0)) -> Axes:
    return panels(ax, 1, 1, size)[0]


def panels(ax: Axes | None, count: int, columns: int, size: tuple[float, float]) -> list[Axes]:
    """A grid of axes, each of `size` inches in a new figure, or sharing the place of `ax`."""
    rows = math.ceil(count / columns)
    if ax is None:
        figure = plt.figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
        grid: Any = figure.add_gridspec(rows, columns)
    elif not isinstance(ax, Axes):
        raise FormpenError(f"ax must be one matplotlib Axes, not {type(ax).__name__}.")
    elif count == 1:
        return [_styled(ax)]
    else:
        figure, place, box = cast(Figure, ax.figure), ax.get_subplotspec(), ax.get_position()
        if place is None:
            place = figure.add_gridspec(left=box.x0, right=box.x1, bottom=box.y0, top=box.y1)[0]
        gap = None if figure.get_constrained_layout() else 0.6
        grid = place.subgridspec(rows, columns, hspace=gap, wspace=gap)
        ax.set_axis_off()
    return [_styled(figure.add_subplot(grid[i])) for i in range(count)]


def add_title(ax: Axes, title: str, remark: str = "") -> None:
    ax.set_title(title, loc="left", fontsize=10, fontweight="bold", pad=15 if remark else 6)
    if remark:
        above: dict[str, Any] = {"xycoords": "axes fraction", "textcoords": "offset points"}
        ax.annotate(remark, (0, 1), (0, 4), fontsize=SMALL, color=GREY, **above)


def add_caption(ax: Axes, text: str) -> None:
    """Small print under the whole figure."""
    figure = _root(ax)
    lines = textwrap.fill(text, int(figure.get_figwidth() * 14))
    figure.supxlabel(lines, x=0.01, ha="left", fontsize=SMALL, color=GREY)


def add_legend(ax: Axes, handles: list[Any], labels: list[str], beside: bool = True) -> None:
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if beside else {}
    legend = ax.legend(handles, ["-"] * len(labels), frameon=False, fontsize=SMALL, **place)
    # Set afterwards, since matplotlib leaves out labels that start with an underscore.
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)


def finished(ax: Axes) -> Figure:
    """The figure, ready to be returned.

    A notebook shows a cell's value and then every open figure, so displaying this one closes it.
    """
    figure = _root(ax)
    if "inline" in plt.get_backend():
        vars(figure)["_repr_mimebundle_"] = functools.partial(_close, figure)
    return figure


def _close(figure: Figure, **_formats: object) -> None:
    plt.close(figure)


def _root(ax: Axes) -> Figure:
    return ax.figure.figure


def _styled(ax: Axes) -> Axes:
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(which="both", color=GREY, labelsize=SMALL)
    return ax
