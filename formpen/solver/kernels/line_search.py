"""Takes a Newton step on the active set, stopping coefficients at their kinks and bounds."""

import numpy as np

from formpen.solver.kernels.active_set import ActiveSet, member_gradient_change, move_member
from formpen.solver.kernels.compiling import inner
from formpen.solver.kernels.ordering import pool_violators
from formpen.solver.kernels.pointers import Pointer
from formpen.solver.kernels.proximal import LanePenalty, evaluate
from formpen.solver.kernels.quadratic import SUM_ROUNDING, Quadratic, add_scaled, clear, dot

# A step to the first kink or bound goes a hair further, so that rounding cannot leave it short.
_PAST_THE_EDGE = 1.0 + 1e-9
# Each try is this many times shorter. The last is then about 1e-5 of the step, and a direction
# that does not pay by then is left to the sweeps.
_BACKTRACK, _MOST_BACKTRACKS = 3.0, 12


@inner
def search_line(
    model: Quadratic,
    penalty: LanePenalty,
    groups: np.ndarray,
    active: ActiveSet,
    size: int,
    iterated: bool,
    theta: Pointer,
    state: Pointer,
) -> tuple[float, bool]:
    """Takes as much of the step as pays; returns the gain, and whether it met no kink or bound.

    An `iterated` step, from conjugate gradients, comes with its state.
    """
    low, high, target, before, after = active.vectors
    trial, length = active.trial, 1.0
    edge = np.inf
    for k in range(size):
        j, group = active.member[k], active.part[k] // 2
        kinked = (
            penalty.lam * (penalty.absolute[j] + penalty.norm[group] * penalty.signed[group]) > 0
        )
        low[k] = max(penalty.lower[j], 0.0 if kinked and theta[j] > 0.0 else -np.inf)
        high[k] = min(penalty.upper[j], 0.0 if kinked and theta[j] < 0.0 else np.inf)
        if active.step[k] != 0.0:
            edge = min(
                edge, ((high[k] if active.step[k] > 0.0 else low[k]) - theta[j]) / active.step[k]
            )
        if (
            k > 0
            and active.part[k - 1] == active.part[k]
            and penalty.lam * penalty.pairs[group] > 0.0
        ):
            closing = active.step[k - 1] - active.step[k]
            if closing > 0.0:
                edge = min(edge, (theta[j] - theta[active.member[k - 1]]) / closing)
    edge *= _PAST_THE_EDGE
    for group in groups:
        for j in range(penalty.edges[group], penalty.edges[group + 1]):
            trial[j] = theta[j]
    evaluate(penalty, groups, theta, before)
    for attempt in range(_MOST_BACKTRACKS):
        first = 0
        for k in range(size):
            target[k] = theta[active.member[k]] + length * active.step[k]
            if k + 1 == size or active.part[k + 1] != active.part[k]:
                # Levels that would pass each other merge.
                if penalty.lam * penalty.pairs[active.part[k] // 2] > 0.0:
                    pool_violators(target, first, k + 1, active.scale, penalty.runs)
                first, active.part_sums[active.part[k]] = k + 1, 0.0
        for k in range(size):
            target[k] = min(max(target[k], low[k]), high[k])
            active.part_sums[active.part[k]] += active.bend[k] * target[k]
        clear(active.state, model.state_size)
        # From the state of the whole step, only the members that are stopped need moving.
        known = 1.0 if iterated and attempt == 0 else 0.0
        if known:
            add_scaled(active.state, 1.0, active.step_state, model.state_size)
        inside = length == 1.0 and edge >= 1.0
        for k in range(size):
            # A norm's kink is at the origin: a part that would pass it stops there.
            if active.part_sums[active.part[k]] < 0.0:
                target[k], inside = 0.0, False
            j = active.member[k]
            move_member(model, active, k, target[k] - (theta[j] + known * active.step[k]))
            while j >= 0:
                trial[j], j = target[k], active.fused[j]
        gain = curvature = rounding = 0.0
        for k in range(size):
            change = target[k] - theta[active.member[k]]
            gain -= change * active.gradient[k]
            curvature += change * member_gradient_change(model, active, k)
            rounding += SUM_ROUNDING * active.scale[k] * change * change
        # Along a flat direction, rounding can pass for negative curvature and an endless descent.
        gain -= max(curvature, rounding) / 2.0
        evaluate(penalty, groups, trial, after)
        for group in groups:
            gain += before[group] - after[group]
        # A tiny step's gain is lost in the rounding of the penalty, and it cannot go wrong.
        expected = dot(active.descent, active.step, size) / 2.0
        is_tiny = length == 1.0 and abs(gain) + expected <= active.rounding
        if gain > 0.0 or is_tiny:
            for group in groups:
                for j in range(penalty.edges[group], penalty.edges[group + 1]):
                    theta[j] = trial[j]
            add_scaled(state, 1.0, active.state, model.state_size)
            return max(gain, 0.0), inside or is_tiny
        # The second try goes to the first edge, if that is between a third and half of the way.
        shorter = length / _BACKTRACK
        length = min(shorter, edge) if attempt >= 1 else max(shorter, min(edge, 0.5))
    return 0.0, True
