"""Takes a Newton step on a face, stopping coefficients at the kinks and bounds that they meet."""

import numpy as np

from formpen.solver.kernels.active_set import FreeSet, member_slope, move_member
from formpen.solver.kernels.compiling import inner
from formpen.solver.kernels.ordering import pool_violators
from formpen.solver.kernels.pointers import Pointer, at
from formpen.solver.kernels.proximal import Penalty, evaluate
from formpen.solver.kernels.quadratic import Quadratic, add_scaled, clear, dot


@inner
def search_line(
    model: Quadratic,
    penalty: Penalty,
    groups: np.ndarray,
    face: FreeSet,
    size: int,
    iterated: bool,
    theta: Pointer,
    state: Pointer,
) -> tuple[float, bool]:
    """Takes as much of the step as pays; returns the gain, and whether it ended inside the face.

    An `iterated` step, from conjugate gradients, comes with its state.
    """
    low, high, target, trial = (
        at(face.vectors, 0),
        at(face.vectors, 1),
        at(face.vectors, 2),
        face.trial,
    )
    edge = np.inf
    for k in range(size):
        j, group = face.member[k], face.part[k] // 2
        kinked = (
            penalty.lam * (penalty.absolute[j] + penalty.norm[group] * penalty.signed[group]) > 0
        )
        low[k] = max(penalty.lower[j], 0.0 if kinked and theta[j] > 0.0 else -np.inf)
        high[k] = min(penalty.upper[j], 0.0 if kinked and theta[j] < 0.0 else np.inf)
        if face.step[k] != 0.0:
            edge = min(
                edge, ((high[k] if face.step[k] > 0.0 else low[k]) - theta[j]) / face.step[k]
            )
        if k > 0 and face.part[k - 1] == face.part[k] and penalty.lam * penalty.pairs[group] > 0.0:
            closing = face.step[k - 1] - face.step[k]
            if closing > 0.0:
                edge = min(edge, (theta[j] - theta[face.member[k - 1]]) / closing)
    edge *= 1.0 + 1e-9
    for group in groups:
        for j in range(penalty.edges[group], penalty.edges[group + 1]):
            trial[j] = theta[j]
    before, after, length = at(face.vectors, 3), at(face.vectors, 4), 1.0
    evaluate(penalty, groups, theta, before)
    for attempt in range(12):
        first = 0
        for k in range(size):
            target[k] = theta[face.member[k]] + length * face.step[k]
            if k + 1 == size or face.part[k + 1] != face.part[k]:
                # Levels that would pass each other merge.
                if penalty.lam * penalty.pairs[face.part[k] // 2] > 0.0:
                    pool_violators(target, first, k + 1, face.scale, penalty.runs)
                first, face.part_sums[face.part[k]] = k + 1, 0.0
        for k in range(size):
            target[k] = min(max(target[k], low[k]), high[k])
            face.part_sums[face.part[k]] += face.bend[k] * target[k]
        clear(face.state, model.state_size)
        # From the state of the whole step, only the members that are stopped need moving.
        known = 1.0 if iterated and attempt == 0 else 0.0
        if known:
            add_scaled(face.state, 1.0, face.step_state, model.state_size)
        inside = length == 1.0 and edge >= 1.0
        for k in range(size):
            # A norm's kink is at the origin: a part that would pass it stops there.
            if face.part_sums[face.part[k]] < 0.0:
                target[k], inside = 0.0, False
            j = face.member[k]
            move_member(model, face, k, target[k] - (theta[j] + known * face.step[k]))
            while j >= 0:
                trial[j], j = target[k], face.fused[j]
        gain = hessian = rounding = 0.0
        for k in range(size):
            change = target[k] - theta[face.member[k]]
            gain -= change * face.slope[k]
            hessian += change * member_slope(model, face, k)
            rounding += 1e-14 * face.scale[k] * change * change
        # Along a flat direction, rounding can pass for negative curvature and an endless descent.
        gain -= max(hessian, rounding) / 2.0
        evaluate(penalty, groups, trial, after)
        for group in groups:
            gain += before[group] - after[group]
        # A tiny step's gain is lost in the rounding of the penalty, and it cannot go wrong.
        expected = dot(face.descent, face.step, size) / 2.0
        is_tiny = length == 1.0 and abs(gain) + expected <= face.rounding
        if gain > 0.0 or is_tiny:
            for group in groups:
                for j in range(penalty.edges[group], penalty.edges[group + 1]):
                    theta[j] = trial[j]
            add_scaled(state, 1.0, face.state, model.state_size)
            return max(gain, 0.0), inside or is_tiny
        length = min(length / 3.0, edge) if attempt >= 1 else max(length / 3.0, min(edge, 0.5))
    return 0.0, True
