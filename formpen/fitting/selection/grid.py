"""The values of λ to try."""

from typing import NamedTuple

import numpy as np

from formpen.solver.ladder import USUAL_RATIO, WIDE_RATIO

# A wider range would leave the values asked for too far apart.
_WIDEST_RATIO = 1e-12
# A lasso's floor is as far again below the usual grid's end.
_LOWEST_RATIO = 1e-6
# Ridge's grid starts where it shrinks by 99.9%, and ends where it shrinks by 0.01%.
_RIDGE_TOP, _RIDGE_BOTTOM = 1e3, 1e-4
# Enough for ridge on unscaled columns whose units differ by a factor of 1e25.
_DEEPEST_RATIO = 1e-60


class Grid(NamedTuple):
    # Falling values: those asked for, then any with which the path may go on.
    lams: np.ndarray
    # Below this, a falling error alone is no reason to go on: separated classes have no best λ.
    floor: float


def make_grid(
    zeroing: float, halving: float, size: int, min_ratio: float | None, is_wide: bool
) -> Grid:
    """`zeroing` and `halving` are as `Path.ends` gives them."""
    top = max(zeroing, halving * _RIDGE_TOP) or 1.0
    if min_ratio is not None:
        return Grid(np.geomspace(top, top * min_ratio, size), top * min_ratio)
    bottoms = [zeroing * (WIDE_RATIO if is_wide else USUAL_RATIO), halving * _RIDGE_BOTTOM]
    ratio = max(min(filter(None, bottoms), default=USUAL_RATIO * top) / top, _WIDEST_RATIO)
    steps = np.arange(int((size - 1) * np.log(_DEEPEST_RATIO) / np.log(ratio)) + 1)
    floor = top * (ratio * USUAL_RATIO if halving else _LOWEST_RATIO)
    return Grid(top * ratio ** (steps / (size - 1)), floor)
