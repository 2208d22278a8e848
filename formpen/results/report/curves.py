"""A smooth in the summary: its shape in words, and its values at a few points."""

import math
from collections.abc import Sequence

import numpy as np

from formpen.coding.units import Effect
from formpen.coding.variables import Factor, Smooth
from formpen.model import smooth_effects
from formpen.model.model import Model
from formpen.results.report.figures import number, shorten
from formpen.text.phrases import listing

# As many as fit across the page beside the labels.
_POINTS = 5
_ROUNDING = 1e-12
_SECONDS_A_DAY = 86_400
# A label, and the text that follows it.
Row = tuple[str, str]


def smooth_rows(model: Model, effect: Effect, sets: Sequence[int]) -> tuple[str, list[Row]]:
    """A remark for the title, and the rows under it."""
    variables, groups = smooth_effects.smooth_variables(effect), smooth_effects.groups_of(effect)
    per_unit = listing(variable.label for variable in smooth_effects.multipliers(effect))
    per_unit = per_unit and f", per unit of {per_unit}"
    if len(variables) > 1:
        if len(variables) > 2 or len(groups) > 1 or len(sets) > 1:
            return "curved; predict() gives its values", []
        return f"with the curves in each{per_unit}", _surface_rows(model, effect, sets[0])
    grid = variables[0].grid
    curves = smooth_effects.joint_effect(model, effect, [grid])[list(sets)]
    shape = smooth_effects.shape_of(curves)
    if shape != "curved" and curves.shape[:2] == (1, 1) and not per_unit:
        slope = (curves[0, 0, -1] - curves[0, 0, 0]) / np.ptp(grid)
        return shape + f", {number(slope)} per unit" * bool(slope), []
    if shape == "curved" and smooth_effects.is_nearly_straight(curves):
        shape = "nearly straight"
    if effect.is_curve:
        # The values that add to the intercept.
        values = model.beta[list(sets), effect.start : effect.start + effect.value_width]
        curves = (values @ variables[0].in_own_units(variables[0].basis.evaluate(grid)))[:, None]
    classes = [str(model.family.classes[k]) for k in sets] if len(sets) > 1 else [""]
    rows, shown = [], slice(None, None, len(grid) // (_POINTS - 1))
    for name, own in zip(classes, curves, strict=True):
        for group, curve in zip(groups, own, strict=True):
            label = " : ".join(filter(None, [name, smooth_effects.group_name(effect, group)]))
            rows.append((label or "effect", curve[shown]))
    count = math.prod(v.width for v in effect.variables if isinstance(v, Factor))
    some = f", the first {len(groups)} of {count:,} groups" * (count > len(groups))
    return shape + per_unit + some, values_along(
        "curve at", points_of(variables[0], grid[shown]), rows
    )


def values_along(
    title: str, points: list[str], rows: Sequence[tuple[str, np.ndarray]]
) -> list[Row]:
    """The points, then each row's values under them."""
    # A time of day goes under its date.
    headings = list(zip(*map(str.split, points), strict=True))
    labels = [title, *[""] * (len(headings) - 1), *(shorten(label, 24) for label, _ in rows)]
    # A curve that returns to its start does so only up to rounding.
    least = _ROUNDING * max(np.abs(values).max() for _, values in rows)
    cells = [
        *headings,
        *([number(v * (abs(v) > least) + 0.0, 3) for v in values] for _, values in rows),
    ]
    width, room = max(len(cell) for row in cells for cell in row), max(map(len, labels))
    return [
        (label.rjust(room), "  ".join(cell.rjust(width) for cell in row))
        for label, row in zip(labels, cells, strict=True)
    ]


def _surface_rows(model: Model, effect: Effect, which: int) -> list[Row]:
    across, down = smooth_effects.smooth_variables(effect)
    x, z = np.linspace(*across.extent, _POINTS), np.linspace(*down.extent, 3)
    points = [side.ravel() for side in np.meshgrid(x, z)]
    values = smooth_effects.joint_effect(model, effect, points)[which, 0].reshape(len(z), -1)
    labels = (f"{shorten(str(down.node), 12)} = {point}" for point in points_of(down, z))
    title = f"{shorten(str(across.node), 20)} at"
    return values_along(title, points_of(across, x), list(zip(labels, values, strict=True)))


def points_of(variable: Smooth, x: np.ndarray) -> list[str]:
    """Rising values of the variable, as text."""
    if not variable.of_dates:
        return _points(_rounded(x))
    moments = np.round(x * _SECONDS_A_DAY).astype("datetime64[s]")
    for unit in ("D", "m", "s"):
        texts = moments.astype(f"datetime64[{unit}]").astype(str).tolist()
        if len(set(texts)) == len(texts):
            break
    return [text.replace("T", " ") for text in texts]


def _rounded(x: np.ndarray) -> np.ndarray:
    """To a thousandth or so of their range, so that a point near 0 takes no more room."""
    return np.round(x, 2 - math.floor(math.log10(np.ptp(x)))) + 0.0


def _points(x: np.ndarray) -> list[str]:
    digits = 3 + int(np.log10(max(np.abs(x).max() / (x[-1] - x[0]), 1)))
    rounded = (float(f"{value:.{digits}g}") for value in x)
    # 1610 reads better than 1.61e+03.
    return [f"{value:.{max(digits, 6)}g}" for value in rounded]
