"""The outer loop for a family with a θ of its own: solve at that θ, estimate it anew, and repeat.

For a path, `ReweightedNewton` takes the place of the Newton method; for REML, `reweighted_reml`
that of `reml`. Each finds a θ at which the fit and θ are both best, given the other.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from formpen.families import Family
from formpen.families.negbin import NegativeBinomial
from formpen.solver.moments import Moments
from formpen.solver.newton import Newton
from formpen.solver.problem import Problem
from formpen.solver.shape import ShapeSearch
from formpen.solver.steps import Goal
from formpen.solver.workers import Workers

# A few rounds are usual. Hundreds are needed only at a λ where the path is about to jump.
_ROUNDS = 500
# The Hessian is taken anew once θ has changed the variance by this share.
_STALE = 0.05
# A change of the variance by less than this share is rounding.
_ROUNDING = 1e-9


def alternate[Fit](solve: Callable[[], Fit], has_moved: Callable[[Fit], bool]) -> tuple[Fit, bool]:
    """The last fit, and whether the update that followed it left the weights as they were."""
    for _ in range(_ROUNDS):
        if not has_moved(fit := solve()):
            return fit, True
    return fit, False


class ReweightedNewton(Newton):
    """Its problem's family has a θ for each lane, from that lane's rows, which it keeps current."""

    def __init__(self, problem: Problem, workers: Workers) -> None:
        assert isinstance(problem.family, NegativeBinomial)
        self._family = problem.family.at(np.ones((problem.lanes, 1, 1)))
        super().__init__(replace(problem, family=self._family), workers)
        # A view: what is written here, the loss and any deputy see at once.
        self._shapes, self._is_held = self._family.estimate[:, 0, 0], False
        self._search = ShapeSearch(self.rows, self._family.leverage)
        self._refreshed_with = self._shapes.copy()

    def solve(
        self, theta: np.ndarray, goal: Goal, fallback: np.ndarray | None = None
    ) -> np.ndarray:
        # At the best θ, the loss is of the order of the rows' weight.
        allowed, inner = goal.tolerance * self.problem.lane_weights, super().solve

        def solve() -> np.ndarray:
            nonlocal theta, fallback
            theta, fallback = inner(theta, goal, fallback), None
            return theta

        self.suit(theta, allowed)
        theta, is_settled = alternate(solve, lambda fit: self.suit(fit, allowed))
        self.converged &= is_settled
        return theta

    def suit(self, theta: np.ndarray, allowed: np.ndarray | float = 0.0) -> bool:
        """A θ that gains no more than `allowed` in any lane is not taken."""
        if self._is_held:
            return False
        search, shapes = self._search, self._shapes
        best, gain = search.estimate(theta, shapes)
        matters = (gain > allowed) & (search.change(shapes, best) > _ROUNDING)
        if not (matters | (np.isinf(best) != np.isinf(shapes))).any():
            return False
        shapes[:] = best
        if is_stale := bool(search.change(self._refreshed_with, best).max() > _STALE):
            self._refreshed_with = best
        self._forget(hessian=is_stale)
        return True

    def families(self, fits: list[np.ndarray]) -> list[Family]:
        found = [self._shapes]
        # The last fit is the nearest to the present one.
        for theta in reversed(fits):
            found.append(self._search.estimate(theta, found[-1])[0])
        return [self._family.at(own[:, None, None]) for own in np.array(found[:0:-1]).T]

    def hold_shape(self) -> None:
        self._is_held = True

    def fitted_family(self, theta: np.ndarray) -> NegativeBinomial:
        """For a problem with one lane."""
        self.suit(theta)
        shape = float(self._shapes[0])
        return self._family.at(shape, self._search.std_error(theta, shape))


def newton_for(problem: Problem, workers: Workers, known: Moments | None) -> Newton:
    if problem.family.lacks_shape:
        return ReweightedNewton(problem, workers)
    return Newton(problem, workers, known)
