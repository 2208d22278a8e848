"""Lines along the path, in named bundles: the largest get colours, and the rest are grey."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from formpen.results.report.plots.canvas import COLOURS, FAINT, add_legend, literal
from formpen.results.report.plots.path_axis import PathAxis
from formpen.results.report.plots.terms import class_names

# More lines than this in a bundle only lie on top of each other.
_MOST_LINES = 1000
_DASHES: tuple[Any, ...] = ("-", "--", ":", "-.")
# The eye tells no more shades of one scale apart; and more lines of one colour merge unless thin.
_MOST_SHADES, _BUNDLE = 16, 20


def draw_traces(
    ax: Axes,
    axis: PathAxis,
    values: np.ndarray,
    owners: np.ndarray,
    names: Sequence[str],
    ordered: bool = False,
) -> None:
    """`values` is (λ, predictors, lines), and `owners` has each line's position in `names`."""
    sizes = np.abs(values).mean(axis=0).max(axis=0)
    colours = _colours(sizes, owners, len(names), ordered)
    is_named = np.isin(owners, list(colours))
    # Large bundles go first, so that small ones stay in sight.
    counts = np.bincount(owners)
    handles = [Line2D([], [], color=colour, linewidth=2) for colour in colours.values()]
    labels = [literal(names[owner]) for owner in colours]
    bundles = [(~is_named & (sizes > 0), FAINT)]
    bundles += [(owners == i, colours[i]) for i in sorted(colours, key=lambda i: -counts[i])]
    for k, name in enumerate(class_names(axis.model)):
        dashes = _DASHES[k % len(_DASHES)]
        for members, colour in bundles:
            lines = np.flatnonzero(members)
            lines = _thinned(lines[np.argsort(-sizes[lines])])
            points = np.stack(np.broadcast_arrays(axis.places, values[:, k, lines].T), axis=-1)
            is_thin = colour == FAINT or len(lines) > _BUNDLE
            width = 0.7 if is_thin else 1.1 if len(lines) > 1 else 1.6
            ax.add_collection(LineCollection(list(points), color=colour, lw=width, ls=dashes))
        if name:
            handles.append(Line2D([], [], color="black", linestyle=dashes))
            labels.append(literal(name))
    if len(names) > len(colours):
        handles.append(Line2D([], [], color=FAINT))
        labels.append(f"{len(names) - len(colours):,} more")
    axis.draw(ax)
    ax.autoscale_view()
    add_legend(ax, handles, labels)


def _thinned(largest_first: np.ndarray) -> np.ndarray:
    """The largest, and a sample of the rest: leaving those out would show a false gap at 0."""
    half = _MOST_LINES // 2
    rest = largest_first[half:]
    return np.append(largest_first[:half], rest[:: len(rest) // half + 1])


def _colours(sizes: np.ndarray, owners: np.ndarray, count: int, ordered: bool) -> dict[int, Any]:
    """Up to ten names keep their colours by position, so that plots of two fits agree."""
    if ordered and count <= _MOST_SHADES:
        return dict(enumerate(map(tuple, colormaps["viridis"](np.linspace(0, 0.92, count)))))
    largest = np.zeros(count)
    np.maximum.at(largest, owners, sizes)
    named = np.arange(count) if count <= len(COLOURS) else np.argsort(-largest, kind="stable")
    return dict(zip(named.tolist(), COLOURS, strict=False))
