"""Which coefficients enter the Hessian, where taking it anew for all would outweigh the rest."""

import numpy as np

from formpen.solver.steps import Goal, Point

# A group is needed within the first share of its threshold. Those within the second then come
# along, since each enlargement costs a refresh.
_NEEDED, _FORESEEN = 0.9, 0.6


def enlarged(covered: np.ndarray, point: Point, goal: Goal, shares: np.ndarray) -> np.ndarray:
    """`covered` itself, unless it lacks a coefficient that a step from the point may move."""
    if not (_within(_NEEDED, point, goal, shares) & ~covered).any():
        return covered
    return covered | _within(_FORESEEN, point, goal, shares)


def _within(share: float, point: Point, goal: Goal, shares: np.ndarray) -> np.ndarray:
    """The coefficients of groups that are in, or pulled that hard, in any lane."""
    penalty, lams = goal.penalty, share * goal.lam * shares[:, None]
    pull = np.maximum(np.abs(point.gradient) - lams * penalty.absolute, 0) * ~penalty.fixed
    pulled = np.add.reduceat(pull**2, penalty.edges[:-1], axis=1) > (lams * penalty.norm) ** 2
    is_in = (point.theta != 0).any(axis=0) | ~(penalty.selects | penalty.fixed)
    wanted = pulled.any(axis=0) | np.logical_or.reduceat(is_in, penalty.edges[:-1])
    return np.repeat(wanted, np.diff(penalty.edges))
