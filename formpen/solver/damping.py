"""What is done to the Hessian after a step that had to be cut short."""

import numpy as np

from formpen.solver.hessian import Hessian

# So many short steps at little damping show that rounding in the Hessian is the cause.
_PATIENCE = 3
# A step is short below this share of its length.
_SHORT = 0.1
# Damping starts at the first and ends below the second; it rises and falls by these factors.
_FIRST, _NONE, _RISE, _FALL = 1e-8, 1e-13, 100, 30
# Against rounding, some damping stays: a power of ten from the first, up with each failure.
_ROUNDING_POWER, _MOST_POWER = -16, -7


class Damper:
    """Rows that are fitted with near certainty have no curvature, so a step may fling them.

    After a short step they get some; whole steps take it away again.
    """

    def __init__(self, hessian: Hessian) -> None:
        self._hessian = hessian
        self._failures, self._least = np.zeros((2, len(hessian.damping)))

    @property
    def at_least(self) -> np.ndarray:
        """By lane, whether the damping is as low as it may go."""
        return self._hessian.damping <= self._least

    def adapt(self, length: np.ndarray) -> np.ndarray:
        """Takes each lane's share of its step; returns which need their Hessian refreshed."""
        damping, is_short, is_whole = self._hessian.damping, length < _SHORT, length == 1
        was_damped = damping > 0
        if is_whole.all() and not (was_damped.any() or self._failures.any()):
            return was_damped
        self._failures += is_short & (damping < _FIRST)
        self._failures = np.maximum(self._failures - (is_whole & self.at_least) / 4, 0)
        if self._failures.max() > _PATIENCE and self._hessian.sharpen():
            self._failures[:] = 0
        power = np.minimum(self._failures + _ROUNDING_POWER, _MOST_POWER)
        self._least = (self._failures > _PATIENCE) * 10.0**power
        damping[is_short] = np.clip(_RISE * damping[is_short], _FIRST, 1)
        damping[is_whole] /= _FALL
        damping[:] = np.maximum(damping * (damping > _NONE), self._least)
        return was_damped | ~is_whole
