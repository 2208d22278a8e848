"""Newton steps on the active set: the coefficients that are off their kinks and bounds."""

import math
from typing import NamedTuple

import numpy as np

from formpen.solver.kernels.compiling import inlined, inner
from formpen.solver.kernels.ordering import sort_positions
from formpen.solver.kernels.pointers import Pointer, at
from formpen.solver.kernels.proximal import LanePenalty, part_norms, tapered
from formpen.solver.kernels.quadratic import (
    TINY,
    Quadratic,
    add_column,
    add_scaled,
    clear,
    dot,
    gradient_change,
)

# Iterating ends with this share of the gain left: the active set may change with the step anyway.
_SHARE_LEFT = 1e-3
# A step along a flat direction is very long, so it must promise this many times the rounding.
_CLEAR_OF_ROUNDING = 1e6
# Where a concave penalty outweighs the loss, a pivot is turned positive, and to at least this share
# of its diagonal. The step then leads away from the saddle, and about doubles the distance from it.
_LEAST_TURNED = 0.02


class ActiveSet(NamedTuple):
    """Scratch arrays, by member of the active set."""

    member: Pointer
    # By coefficient: the next of those that are fused with a member and move with it, or -1.
    fused: Pointer
    # Members that share a norm share a part; its Hessian is diag(stiffness) - bend·bendᵀ.
    part: Pointer
    stiffness: Pointer
    bend: Pointer
    gradient: Pointer
    descent: Pointer
    scale: Pointer
    step: Pointer
    # Five, free for any use.
    vectors: tuple[Pointer, ...]
    # By coefficient, by part, and like a state.
    trial: Pointer
    part_sums: Pointer
    state: Pointer
    # The state of the whole step, which conjugate gradients sum up on their way.
    step_state: Pointer
    matrix: Pointer
    # Changes in the objective below this are not to be trusted.
    rounding: float
    # Nor is a pivot below this share of its diagonal.
    singular: float
    # A share of the diagonal added to the Hessian, so that noise cannot drive long steps.
    damping: float
    # Whether the penalty has concave groups, so that the Hessian may be indefinite.
    concave: bool


@inner
def find_active_set(
    model: Quadratic,
    penalty: LanePenalty,
    groups: np.ndarray,
    active: ActiveSet,
    theta: Pointer,
    state: Pointer,
) -> int:
    """Fills in the members, and the objective's gradient and curvature along each."""
    size = 0
    for group in groups:
        share, dent = 1.0, 0.0
        if penalty.taper[group] > 0.0:
            share, _, dent = tapered(penalty, group, theta)
        weight = share * penalty.lam * penalty.norm[group]
        signed = weight > 0.0 and penalty.signed[group] != 0.0
        first = second = 1.0
        if weight > 0.0:
            first, second = part_norms(penalty, group, theta)
        start, stop = penalty.edges[group], penalty.edges[group + 1]
        pairs, previous = penalty.lam * penalty.pairs[group], -1
        if pairs > 0.0:
            sort_positions(penalty.order, start, stop, theta)
        for rank in range(start, stop):
            j = penalty.order[rank] if pairs > 0.0 else rank
            value, absolute = theta[j], share * penalty.lam * penalty.absolute[j]
            negative = signed and value < 0.0
            radius = second if negative else first
            at_kink = value == 0.0 and (signed or absolute > 0.0 or model.diagonal[j] == 0.0)
            if at_kink or radius == 0.0 or not penalty.lower[j] < value < penalty.upper[j]:
                continue
            along = value / radius if weight > 0.0 else math.copysign(1.0, value)
            bend = along * math.sqrt(weight / radius)
            if pairs > 0.0 and previous >= 0 and theta[previous] == value:
                active.fused[previous] = j
            else:
                active.member[size], active.part[size], active.bend[size] = (
                    j,
                    2 * group + negative,
                    along * math.sqrt(weight / radius + penalty.lam * dent),
                )
                active.stiffness[size] = active.gradient[size] = active.descent[size] = 0.0
                active.scale[size] = TINY
                size += 1
            active.fused[j], previous = -1, j
            stiffness = 2.0 * penalty.lam * penalty.square[j] + weight / radius
            gradient = model.gradient[j] + gradient_change(model, j, state)
            kinks = math.copysign(absolute, value) + pairs * (2 * rank + 1 - start - stop)
            active.stiffness[size - 1] += stiffness + active.damping * model.diagonal[j]
            active.gradient[size - 1] += gradient
            active.descent[size - 1] -= gradient + stiffness * value + kinks
            active.scale[size - 1] += max(model.diagonal[j] + stiffness - bend * bend, 0.0)
    return size


@inlined
def move_member(model: Quadratic, active: ActiveSet, k: int, amount: float) -> None:
    j = active.member[k]
    while j >= 0:
        add_column(model, j, amount, active.state)
        j = active.fused[j]


@inlined
def member_gradient_change(model: Quadratic, active: ActiveSet, k: int) -> float:
    j, total = active.member[k], 0.0
    while j >= 0:
        total += gradient_change(model, j, active.state)
        j = active.fused[j]
    return total


@inner
def _sum_by_part(active: ActiveSet, size: int, left: Pointer, right: Pointer) -> None:
    for k in range(size):
        active.part_sums[active.part[k]] = 0.0
    for k in range(size):
        active.part_sums[active.part[k]] += left[k] * right[k]


@inner
def _multiply(
    model: Quadratic, active: ActiveSet, size: int, vector: Pointer, out: Pointer
) -> None:
    """The Hessian of loss and penalty on the active set, times a vector."""
    clear(active.state, model.state_size)
    _sum_by_part(active, size, active.bend, vector)
    for k in range(size):
        if vector[k] != 0.0:
            move_member(model, active, k, vector[k])
    # Backwards, to begin with the columns that are still in the cache.
    for k in range(size - 1, -1, -1):
        bent = active.stiffness[k] * vector[k] - active.bend[k] * active.part_sums[active.part[k]]
        out[k] = member_gradient_change(model, active, k) + bent


@inner
def conjugate_gradients(
    model: Quadratic, active: ActiveSet, size: int, enough: float, most: int, wary: bool
) -> int:
    """Sets the Newton step to within `enough` of its gain. Returns the iterations; 0 on failure.

    Directions that only a faint penalty bends show late, so a `wary` search bounds their gain.
    """
    residual, direction, product, give, lean = active.vectors
    # A small group is stiff in every direction but its own, so the preconditioner is the loss's
    # diagonal plus the penalty's whole Hessian. Its inverse is diag(give) + lean·leanᵀ.
    part, sums = active.part, active.part_sums
    for k in range(size):
        active.step[k] = direction[k] = sums[part[k]] = 0.0
        residual[k], give[k] = active.descent[k], 1.0 / (active.scale[k] + active.bend[k] ** 2.0)
    for k in range(size):
        sums[part[k]] += active.bend[k] ** 2.0 * give[k]
    for k in range(size):
        spare = abs(1.0 - sums[part[k]]) if active.concave else 1.0 - sums[part[k]]
        lean[k] = active.bend[k] * give[k] / math.sqrt(max(spare, active.singular))
    softest = 1.0
    for k in range(size if wary else 0):
        if active.stiffness[k] > 2.0 * active.damping * active.scale[k]:
            softest = min(softest, max(active.stiffness[k] / active.scale[k], active.singular))
    clear(active.step_state, model.state_size)
    previous, gain, recent = 1.0, 0.0, 0.0
    for iteration in range(most):
        _sum_by_part(active, size, lean, residual)
        for k in range(size):
            product[k] = give[k] * residual[k] + lean[k] * sums[part[k]]
        current = dot(product, residual, size)
        for k in range(size):
            direction[k] = product[k] + current / previous * direction[k]
        _multiply(model, active, size, direction, product)
        curvature = dot(direction, product, size)
        is_saddle = active.concave and curvature < 0.0 and not wary
        if is_saddle:
            # The objective falls ever faster this way, so the step ends with a move along it.
            least = 0.0
            for k in range(size):
                least += _LEAST_TURNED * active.scale[k] * direction[k] ** 2.0
            curvature = max(-curvature, least)
        if not curvature > 0.0:
            return 1 if current == 0.0 else 0
        length = current / curvature
        add_scaled(active.step, length, direction, size)
        add_scaled(active.step_state, length, active.state, model.state_size)
        add_scaled(residual, -length, product, size)
        previous, gain = current, gain + length * current / 2.0
        # The gains of the last few iterations estimate what is left.
        recent = 0.5 * recent + length * current / 2.0
        left = max(recent * (iteration + 1), wary * current / (2.0 * softest))
        if is_saddle or (iteration >= 1 and left <= max(enough, _SHARE_LEFT * gain)):
            return iteration + 1
    return 0


@inner
def cholesky(model: Quadratic, active: ActiveSet, size: int) -> None:
    """Sets the Newton step exactly, also where the Hessian is singular."""
    unit, inverse, step = active.vectors[0], active.vectors[1], active.step
    clear(unit, size)
    for i in range(size):
        row = at(active.matrix, i * size)
        unit[i] = 1.0
        _multiply(model, active, i + 1, unit, row)
        unit[i] = 0.0
        for k in range(i):
            row[k] = (row[k] - dot(row, at(active.matrix, k * size), k)) * inverse[k]
        pivot, floor = row[i] - dot(row, row, i), active.singular * active.scale[i]
        if active.concave and pivot < -floor:
            pivot = max(-pivot, _LEAST_TURNED * active.scale[i])
        left = active.descent[i] - dot(row, step, i)
        row[i] = math.sqrt(max(pivot, floor))
        inverse[i] = 1.0 / row[i] if pivot > floor else 0.0
        # Along a flat direction, run to a kink or bound, unless the gradient is rounding too.
        moves = pivot > floor or left * left > _CLEAR_OF_ROUNDING * floor * active.rounding
        step[i] = left / row[i] if moves else 0.0
    for i in range(size - 1, -1, -1):
        row = at(active.matrix, i * size)
        step[i] /= row[i]
        add_scaled(step, -step[i], row, i)
