"""Where the walk down the default grid ends: once nothing that is yet to enter could matter."""

from dataclasses import dataclass

import numpy as np

from formpen.fitting.setup import Setup
from formpen.model.curve import Curve
from formpen.solver.held_back import holds_back_signal
from formpen.solver.ladder import USUAL_RATIO
from formpen.solver.path import Path

# A λ within this factor of the floor is on it, but for rounding.
_ON_FLOOR = 1.001
# The curve has turned up after rising for a fifth of the grid, and is flat over a tenth.
_RISING_PART, _RECENT_PART = 5, 10
# Below this share of the first loss, the residuals are rounding; or, with more columns than
# rows, what the penalty leaves of a saturated fit.
_EXACT, _SATURATED = 1e-13, 1e-6
# A fit is still changing while a tenth of the grid lowers its loss by this share of the best's.
_CHANGING = 0.01


@dataclass
class Ending:
    setup: Setup
    # Below this λ, the curve must still fall steeply to lead on, and for classes it cannot.
    floor: float
    is_wide: bool

    def is_reached(self, path: Path, curve: Curve, losses: list[float], best: np.ndarray) -> bool:
        """`losses` are those of the fits to all rows so far, and `best` is the best fit's θ."""
        if self._leads_on(path, curve, losses):
            return False
        is_spent = losses[-1] <= (_SATURATED if self.is_wide else _EXACT) * losses[0]
        if is_spent or not np.isfinite(curve.badness[-1]):
            return True
        # The best fit sets the scale. By that of later ones, which overfit, noise would look large.
        deviance = 2 * losses[curve.best]
        if not holds_back_signal(path, deviance, self._noise(deviance, best)):
            return True
        # Terms that were held back get a usual grid's range of λ in which to enter.
        self.floor = min(self.floor, curve.lam[-1] * USUAL_RATIO)
        return False

    def _leads_on(self, path: Path, curve: Curve, losses: list[float]) -> bool:
        """Whether the curve itself gives a reason to go on."""
        size = self.setup.model_frame.spec.grid
        if curve.has_turned_up(max(size // _RISING_PART, 2)):
            return False
        # Terms enter a concave fit by jumps, so its error rises unevenly.
        if path.penalty.is_concave and curve.stays_up(max(size // _RECENT_PART, 2)):
            return False
        if len(losses) < size:
            return True
        if losses[-1] <= _EXACT * losses[0]:
            return False
        steps = max(size // _RECENT_PART, 1)
        if curve.lam[-1] <= self.floor * _ON_FLOOR:
            may_separate = bool(self.setup.problem.family.classes)
            return not may_separate and curve.is_improving() and not curve.is_flat(steps)
        is_changing = losses[-steps - 1] - losses[-1] > _CHANGING * losses[curve.best]
        return curve.is_improving() or (is_changing and not curve.is_flat(steps))

    def _noise(self, deviance: float, theta: np.ndarray) -> float:
        """What a coefficient with no signal takes off the deviance, on average."""
        problem, cases = self.setup.problem, self.setup.cases
        if problem.family.classes:
            return float(problem.lane_weights[0] / cases)
        used = np.count_nonzero(theta[problem.penalty.selects | ~problem.penalty.penalized])
        return float(deviance / max(cases - used, cases / 2))
