"""Which coefficients enter the Hessian, where taking it anew for all would outweigh the rest."""

import numpy as np

from formpen.solver.steps import Goal, Point

# A group is needed within the first share of its threshold. Those within the second then come
# along, since each enlargement costs a refresh.
_NEEDED, _FORESEEN = 0.9, 0.6


def enlarged(covered: np.ndarray, point: Point, goal: Goal, shares: np.ndarray) -> np.ndarray:
    """`covered` itself, unless it lacks a coefficient that a step from the point may move."""
    if covered.all() or not (_within(_NEEDED, point, goal, shares) & ~covered).any():
        return covered
    return covered | _within(_FORESEEN, point, goal, shares)


def _within(share: float, point: Point, goal: Goal, shares: np.ndarray) -> np.ndarray:
    """The coefficients of groups that are in, or pulled that hard, in any lane."""
    penalty, lams = goal.penalty, share * goal.lam * shares[:, None]
    firsts, fixed = penalty.edges[:-1], penalty.fixed
    pull = np.abs(point.gradient)
    if penalty.absolute.any():
        pull -= lams * penalty.absolute
    is_in = point.theta.any(axis=0) | ~(penalty.selects | fixed)
    is_in |= (pull.max(axis=0) > 0) & ~(fixed | penalty.in_norm)
    wanted = np.logical_or.reduceat(is_in, firsts)
    if penalty.norm.any():
        pull = np.square(pull.clip(0, out=pull), out=pull)
        pull[:, fixed] = 0
        wanted |= (np.add.reduceat(pull, firsts, axis=1) > (lams * penalty.norm) ** 2).any(axis=0)
    return np.repeat(wanted, np.diff(penalty.edges))
