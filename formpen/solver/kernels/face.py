"""Newton steps on a face: the coefficients that are off their kinks and bounds."""

import math
from typing import NamedTuple

import numpy as np

from formpen.solver.kernels.compiling import inner
from formpen.solver.kernels.proximal import Penalty, group_value, part_norms
from formpen.solver.kernels.quadratic import (
    Quadratic,
    add_column,
    add_scaled,
    clear,
    dot,
    read_slope,
)

# A pivot below this share of its diagonal is rounding.
_SINGULAR = 1e-12


class Face(NamedTuple):
    """Scratch arrays, by member of the face."""

    member: np.ndarray
    # Members that share a norm share a part; its curvature is diag(stiffness) - bend·bendᵀ.
    part: np.ndarray
    stiffness: np.ndarray
    bend: np.ndarray
    slope: np.ndarray
    descent: np.ndarray
    scale: np.ndarray
    step: np.ndarray
    vectors: np.ndarray
    # By coefficient, by part, and like a state.
    trial: np.ndarray
    part_sums: np.ndarray
    state: np.ndarray
    matrix: np.ndarray
    # Changes in the objective below this are not to be trusted.
    rounding: float


@inner
def find_face(
    model: Quadratic,
    penalty: Penalty,
    groups: np.ndarray,
    face: Face,
    theta: np.ndarray,
    state: np.ndarray,
) -> int:
    """Fills in the members, and the slope and curvature of the objective along each."""
    size = 0
    for group in groups:
        weight = penalty.lam * penalty.norm[group]
        signed = weight > 0.0 and penalty.signed[group] != 0.0
        first = second = 1.0
        if weight > 0.0:
            first, second = part_norms(penalty, group, theta)
        for j in range(penalty.edges[group], penalty.edges[group + 1]):
            value, absolute = theta[j], penalty.lam * penalty.absolute[j]
            negative = signed and value < 0.0
            radius = second if negative else first
            at_kink = value == 0.0 and (signed or absolute > 0.0 or model.diagonal[j] == 0.0)
            if at_kink or radius == 0.0 or not penalty.lower[j] < value < penalty.upper[j]:
                continue
            stiffness = 2.0 * penalty.lam * penalty.square[j] + weight / radius
            bend = value / radius * math.sqrt(weight / radius)
            slope = model.gradient[j] + read_slope(model, j, state)
            face.member[size], face.part[size] = j, 2 * group + negative
            face.stiffness[size], face.bend[size], face.slope[size] = stiffness, bend, slope
            face.descent[size] = -slope - stiffness * value - math.copysign(absolute, value)
            face.scale[size] = max(model.diagonal[j] + stiffness - bend * bend, 1e-300)
            size += 1
    return size


@inner
def _multiply(model: Quadratic, face: Face, size: int, vector: np.ndarray, out: np.ndarray) -> None:
    """The curvature of loss and penalty on the face, times a vector."""
    clear(face.state, len(face.state))
    for k in range(size):
        face.part_sums[face.part[k]] = 0.0
    for k in range(size):
        if vector[k] != 0.0:
            add_column(model, face.member[k], vector[k], face.state)
            face.part_sums[face.part[k]] += face.bend[k] * vector[k]
    for k in range(size):
        bent = face.stiffness[k] * vector[k] - face.bend[k] * face.part_sums[face.part[k]]
        out[k] = read_slope(model, face.member[k], face.state) + bent


@inner
def conjugate_gradients(model: Quadratic, face: Face, size: int, enough: float, most: int) -> bool:
    """Sets the Newton step to within `enough` of its gain, and says whether that succeeded."""
    residual, direction, product = face.vectors[0], face.vectors[1], face.vectors[2]
    for k in range(size):
        face.step[k] = direction[k] = 0.0
        residual[k] = face.descent[k]
    previous, gain, recent = 1.0, 0.0, 0.0
    for iteration in range(most):
        current = 0.0
        for k in range(size):
            current += residual[k] * residual[k] / face.scale[k]
        for k in range(size):
            direction[k] = residual[k] / face.scale[k] + current / previous * direction[k]
        _multiply(model, face, size, direction, product)
        curvature = dot(direction, product, size)
        if not curvature > 0.0:
            return current == 0.0
        length = current / curvature
        add_scaled(face.step, length, direction, size)
        add_scaled(residual, -length, product, size)
        previous, gain = current, gain + length * current / 2.0
        # The gains of the last few iterations estimate what is left.
        recent = 0.5 * recent + length * current / 2.0
        if iteration >= 1 and recent * (iteration + 1) <= max(enough, 1e-3 * gain):
            return True
    return False


@inner
def cholesky(model: Quadratic, face: Face, size: int) -> None:
    """Sets the Newton step exactly, also where the curvature is singular."""
    unit, inverse, step = face.vectors[0], face.vectors[1], face.step
    clear(unit, size)
    for i in range(size):
        row = face.matrix[i * size :]
        unit[i] = 1.0
        _multiply(model, face, i + 1, unit, row)
        unit[i] = 0.0
        for k in range(i):
            row[k] = (row[k] - dot(row, face.matrix[k * size :], k)) * inverse[k]
        pivot, floor = row[i] - dot(row, row, i), _SINGULAR * face.scale[i]
        left = face.descent[i] - dot(row, step, i)
        row[i] = math.sqrt(max(pivot, floor))
        inverse[i] = 1.0 / row[i] if pivot > floor else 0.0
        # Along a flat direction, run to the edge of the face, unless the slope is rounding too.
        step[i] = (
            left / row[i] if pivot > floor or left * left > 1e6 * floor * face.rounding else 0.0
        )
    for i in range(size - 1, -1, -1):
        row = face.matrix[i * size :]
        step[i] /= row[i]
        add_scaled(step, -step[i], row, i)


@inner
def search_line(
    model: Quadratic,
    penalty: Penalty,
    groups: np.ndarray,
    face: Face,
    size: int,
    theta: np.ndarray,
    state: np.ndarray,
) -> tuple[float, bool]:
    """Takes as much of the step as pays; returns the gain, and whether it ended inside the face."""
    low, high, trial = face.vectors[0], face.vectors[1], face.trial
    edge = np.inf
    for k in range(size):
        j, group = face.member[k], face.part[k] // 2
        kinked = (
            penalty.lam * (penalty.absolute[j] + penalty.norm[group] * penalty.signed[group]) > 0
        )
        low[k] = max(penalty.lower[j], 0.0 if kinked and theta[j] > 0.0 else -np.inf)
        high[k] = min(penalty.upper[j], 0.0 if kinked and theta[j] < 0.0 else np.inf)
        if face.step[k] != 0.0:
            room = (high[k] if face.step[k] > 0.0 else low[k]) - theta[j]
            edge = min(edge, room / face.step[k] * (1.0 + 1e-12))
    for group in groups:
        for j in range(penalty.edges[group], penalty.edges[group + 1]):
            trial[j] = theta[j]
    length = 1.0
    for attempt in range(12):
        for k in range(size):
            j = face.member[k]
            trial[j] = min(max(theta[j] + length * face.step[k], low[k]), high[k])
            face.part_sums[face.part[k]] = 0.0
        for k in range(size):
            face.part_sums[face.part[k]] += face.bend[k] * trial[face.member[k]]
        clear(face.state, len(face.state))
        inside = length == 1.0 and edge >= 1.0
        for k in range(size):
            j = face.member[k]
            # A norm's kink is at the origin: a part that would pass it stops there.
            if face.part_sums[face.part[k]] < 0.0:
                trial[j], inside = 0.0, False
            add_column(model, j, trial[j] - theta[j], face.state)
        gain = 0.0
        for k in range(size):
            j = face.member[k]
            gain -= (trial[j] - theta[j]) * (face.slope[k] + read_slope(model, j, face.state) / 2.0)
        for group in groups:
            gain += group_value(penalty, group, theta) - group_value(penalty, group, trial)
        # A tiny step's gain is lost in the rounding of the penalty, and it cannot go wrong.
        expected = dot(face.descent, face.step, size) / 2.0
        if gain > 0.0 or (inside and abs(gain) + expected <= face.rounding):
            for k in range(size):
                theta[face.member[k]] = trial[face.member[k]]
            add_scaled(state, 1.0, face.state, len(state))
            return max(gain, 0.0), inside
        length = min(length / 3.0, edge) if attempt >= 1 else max(length / 3.0, min(edge, 0.5))
    return 0.0, True
