"""Newton steps on a face: the coefficients that are off their kinks and bounds."""

import math
from typing import NamedTuple

import numpy as np

from formpen.solver.kernels.compiling import inlined, inner
from formpen.solver.kernels.ordering import sort_positions
from formpen.solver.kernels.pointers import Pointer, at
from formpen.solver.kernels.proximal import Penalty, part_norms
from formpen.solver.kernels.quadratic import (
    Quadratic,
    add_column,
    add_scaled,
    clear,
    dot,
    read_slope,
)


class FreeSet(NamedTuple):
    """Scratch arrays, by member of the face."""

    member: Pointer
    # By coefficient: the next of those that are fused with a member and move with it, or -1.
    fused: Pointer
    # Members that share a norm share a part; its curvature is diag(stiffness) - bend·bendᵀ.
    part: Pointer
    stiffness: Pointer
    bend: Pointer
    slope: Pointer
    descent: Pointer
    scale: Pointer
    step: Pointer
    # Its first five rows are free for any use.
    vectors: np.ndarray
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
    # A share of the diagonal added to the curvature, so that noise cannot drive long steps.
    damping: float


@inner
def find_face(
    model: Quadratic,
    penalty: Penalty,
    groups: np.ndarray,
    face: FreeSet,
    theta: Pointer,
    state: Pointer,
) -> int:
    """Fills in the members, and the slope and curvature of the objective along each."""
    size = 0
    for group in groups:
        weight = penalty.lam * penalty.norm[group]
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
            value, absolute = theta[j], penalty.lam * penalty.absolute[j]
            negative = signed and value < 0.0
            radius = second if negative else first
            at_kink = value == 0.0 and (signed or absolute > 0.0 or model.diagonal[j] == 0.0)
            if at_kink or radius == 0.0 or not penalty.lower[j] < value < penalty.upper[j]:
                continue
            bend = value / radius * math.sqrt(weight / radius)
            if pairs > 0.0 and previous >= 0 and theta[previous] == value:
                face.fused[previous] = j
            else:
                face.member[size], face.part[size], face.bend[size] = j, 2 * group + negative, bend
                face.stiffness[size] = face.slope[size] = face.descent[size] = 0.0
                face.scale[size] = 1e-300
                size += 1
            face.fused[j], previous = -1, j
            stiffness = 2.0 * penalty.lam * penalty.square[j] + weight / radius
            slope = model.gradient[j] + read_slope(model, j, state)
            kinks = math.copysign(absolute, value) + pairs * (2 * rank + 1 - start - stop)
            face.stiffness[size - 1] += stiffness + face.damping * model.diagonal[j]
            face.slope[size - 1] += slope
            face.descent[size - 1] -= slope + stiffness * value + kinks
            face.scale[size - 1] += max(model.diagonal[j] + stiffness - bend * bend, 0.0)
    return size


@inlined
def move_member(model: Quadratic, face: FreeSet, k: int, amount: float) -> None:
    j = face.member[k]
    while j >= 0:
        add_column(model, j, amount, face.state)
        j = face.fused[j]


@inlined
def member_slope(model: Quadratic, face: FreeSet, k: int) -> float:
    j, total = face.member[k], 0.0
    while j >= 0:
        total += read_slope(model, j, face.state)
        j = face.fused[j]
    return total


@inner
def _sum_by_part(face: FreeSet, size: int, left: Pointer, right: Pointer) -> None:
    for k in range(size):
        face.part_sums[face.part[k]] = 0.0
    for k in range(size):
        face.part_sums[face.part[k]] += left[k] * right[k]


@inner
def _multiply(model: Quadratic, face: FreeSet, size: int, vector: Pointer, out: Pointer) -> None:
    """The curvature of loss and penalty on the face, times a vector."""
    clear(face.state, model.state_size)
    _sum_by_part(face, size, face.bend, vector)
    for k in range(size):
        if vector[k] != 0.0:
            move_member(model, face, k, vector[k])
    # Backwards, to begin with the columns that are still in the cache.
    for k in range(size - 1, -1, -1):
        bent = face.stiffness[k] * vector[k] - face.bend[k] * face.part_sums[face.part[k]]
        out[k] = member_slope(model, face, k) + bent


@inner
def conjugate_gradients(
    model: Quadratic, face: FreeSet, size: int, enough: float, most: int, wary: bool
) -> bool:
    """Sets the Newton step to within `enough` of its gain, and says whether that succeeded.

    Directions that only a faint penalty bends show late, so a `wary` search bounds their gain.
    """
    residual, direction, product = at(face.vectors, 0), at(face.vectors, 1), at(face.vectors, 2)
    # A small group is stiff in every direction but its own, so the preconditioner is the loss's
    # diagonal plus the penalty's whole curvature. Its inverse is diag(give) + lean·leanᵀ.
    give, lean, part, sums = at(face.vectors, 3), at(face.vectors, 4), face.part, face.part_sums
    for k in range(size):
        face.step[k] = direction[k] = sums[part[k]] = 0.0
        residual[k], give[k] = face.descent[k], 1.0 / (face.scale[k] + face.bend[k] ** 2.0)
    for k in range(size):
        sums[part[k]] += face.bend[k] ** 2.0 * give[k]
    for k in range(size):
        lean[k] = face.bend[k] * give[k] / math.sqrt(max(1.0 - sums[part[k]], face.singular))
    softest = 1.0
    for k in range(size if wary else 0):
        if face.stiffness[k] > 2.0 * face.damping * face.scale[k]:
            softest = min(softest, max(face.stiffness[k] / face.scale[k], face.singular))
    clear(face.step_state, model.state_size)
    previous, gain, recent = 1.0, 0.0, 0.0
    for iteration in range(most):
        _sum_by_part(face, size, lean, residual)
        for k in range(size):
            product[k] = give[k] * residual[k] + lean[k] * sums[part[k]]
        current = dot(product, residual, size)
        for k in range(size):
            direction[k] = product[k] + current / previous * direction[k]
        _multiply(model, face, size, direction, product)
        hessian = dot(direction, product, size)
        if not hessian > 0.0:
            return current == 0.0
        length = current / hessian
        add_scaled(face.step, length, direction, size)
        add_scaled(face.step_state, length, face.state, model.state_size)
        add_scaled(residual, -length, product, size)
        previous, gain = current, gain + length * current / 2.0
        # The gains of the last few iterations estimate what is left.
        recent = 0.5 * recent + length * current / 2.0
        left = max(recent * (iteration + 1), wary * current / (2.0 * softest))
        if iteration >= 1 and left <= max(enough, 1e-3 * gain):
            return True
    return False


@inner
def cholesky(model: Quadratic, face: FreeSet, size: int) -> None:
    """Sets the Newton step exactly, also where the curvature is singular."""
    unit, inverse, step = at(face.vectors, 0), at(face.vectors, 1), face.step
    clear(unit, size)
    for i in range(size):
        row = at(face.matrix, i * size)
        unit[i] = 1.0
        _multiply(model, face, i + 1, unit, row)
        unit[i] = 0.0
        for k in range(i):
            row[k] = (row[k] - dot(row, at(face.matrix, k * size), k)) * inverse[k]
        pivot, floor = row[i] - dot(row, row, i), face.singular * face.scale[i]
        left = face.descent[i] - dot(row, step, i)
        row[i] = math.sqrt(max(pivot, floor))
        inverse[i] = 1.0 / row[i] if pivot > floor else 0.0
        # Along a flat direction, run to the edge of the face, unless the slope is rounding too.
        step[i] = (
            left / row[i] if pivot > floor or left * left > 1e6 * floor * face.rounding else 0.0
        )
    for i in range(size - 1, -1, -1):
        row = at(face.matrix, i * size)
        step[i] /= row[i]
        add_scaled(step, -step[i], row, i)
