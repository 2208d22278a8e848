"""What is done to the curvature after a step that had to be cut short."""

import numpy as np

from formpen.solver.hessian import Hessian

# So many short steps at little damping show that rounding in the curvature is the cause.
_PATIENCE = 3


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
        """Takes each lane's share of its step; returns which need their curvature refreshed."""
        damping, is_short, is_whole = self._hessian.damping, length < 0.1, length == 1
        was_damped = damping > 0
        self._failures += is_short & (damping < 1e-8)
        self._failures = np.maximum(self._failures - (is_whole & self.at_least) / 4, 0)
        if self._failures.max() > _PATIENCE and self._hessian.sharpen():
            self._failures[:] = 0
        self._least = (self._failures > _PATIENCE) * 10.0 ** np.minimum(self._failures - 16, -7)
        damping[is_short] = np.clip(100 * damping[is_short], 1e-8, 1)
        damping[is_whole] /= 30
        damping[:] = np.maximum(damping * (damping > 1e-13), self._least)
        return was_damped | ~is_whole
