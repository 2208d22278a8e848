"""The one way down to any λ under a concave penalty, whose solution depends on where it starts."""

from collections.abc import Callable

import numpy as np

# The default grid reaches this share of the first λ; wide data is fitted exactly sooner.
USUAL_RATIO, WIDE_RATIO = 1e-3, 1e-2
# The rungs are those of the default grid, so that it needs no others, and end far below it.
_GRID_STEPS, _RUNGS = 99, 300
# A λ within this share of a rung is on it, but for the rounding of the first λ.
_ON_RUNG = 1e-6


class Ladder:
    """Fixed values of λ, each solved from the one above. Any other is solved from the last rung."""

    def __init__(self, top: float, theta: np.ndarray, is_wide: bool) -> None:
        """`theta` has every penalized term at 0, as the solution does from `top` up."""
        ratio = WIDE_RATIO if is_wide else USUAL_RATIO
        rungs = top * ratio ** (np.arange(_RUNGS) / _GRID_STEPS)
        self._rungs, self._theta = rungs[rungs > 0][::-1].tolist(), theta

    def descend(self, lam: float, solve: Callable[[np.ndarray, float], np.ndarray]) -> np.ndarray:
        """Each lane's θ at a λ below the last; `solve` goes from a θ to the solution at a λ."""
        while self._rungs and self._rungs[-1] > lam * (1 + _ON_RUNG):
            self._theta = solve(self._theta, self._rungs.pop())
        theta = solve(self._theta, lam)
        if self._rungs and self._rungs[-1] > lam * (1 - _ON_RUNG):
            self._theta = theta
            self._rungs.pop()
        return theta
