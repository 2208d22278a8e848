"""The values of λ to try."""

import numpy as np

_LOWEST_RATIO = 1e-6
# Ridge's grid starts where it shrinks by 99.9%, and ends where it shrinks by 0.01%.
_RIDGE_TOP, _RIDGE_BOTTOM = 1e3, 1e-4


def make_grid(
    zeroing: float, halving: float, size: int, min_ratio: float | None, is_wide: bool
) -> np.ndarray:
    """`size` falling values; without a `min_ratio`, then those with which the path may go on.

    `zeroing` and `halving` are as `Path.ends` gives them.
    """
    top = max(zeroing, halving * _RIDGE_TOP) or 1.0
    if min_ratio is not None:
        return np.geomspace(top, top * min_ratio, size)
    bottoms = [zeroing * (1e-2 if is_wide else 1e-3), halving * _RIDGE_BOTTOM]
    ratio = max(min((bottom for bottom in bottoms if bottom), default=1e-3 * top) / top, 1e-12)
    lowest = ratio * 1e-3 if halving else _LOWEST_RATIO
    steps = np.arange(int((size - 1) * np.log(lowest) / np.log(ratio) + 1e-9) + 1)
    return top * ratio ** (steps / (size - 1))
