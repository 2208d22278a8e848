"""The penalty's value, and its proximal map on one group in a diagonal metric."""

import math
from typing import NamedTuple

import numpy as np

from formpen.solver.kernels.arguments import Weights
from formpen.solver.kernels.compiling import inlined, inner
from formpen.solver.kernels.ordering import pool_violators, sort_positions
from formpen.solver.kernels.pointers import Pointer, at

# A pull that passes its threshold by no more than rounding leaves an exact zero.
ROUNDING = 1.0 + 1e-10
# A guard only: Newton's method finds a group's norm in a few steps.
_MOST_NORM_STEPS = 50


class LanePenalty(NamedTuple):
    """λ times Σ absolute·|θ| + Σ square·θ², plus norm·‖θ‖ + pairs·Σ|θj - θk| for each group.

    θ stays between `lower` and `upper`. A `signed` group has a norm for its positive part and
    one for its negative part. A group with `pairs` has no norm, and all its weights are equal.

    A group with a `taper` is concave: it has a norm, or one coefficient, with weight w. At size t,
    the slope is not w but plateau·w - taper·t / `level`, kept between 0 and w.
    """

    lam: float
    # λ for all rows; `lam` is the lane's share of it.
    level: float
    edges: Pointer
    absolute: Pointer
    square: Pointer
    lower: Pointer
    upper: Pointer
    norm: Pointer
    signed: Pointer
    pairs: Pointer
    taper: Pointer
    plateau: Pointer
    # Scratch for sorting and pooling.
    order: Pointer
    runs: tuple[Pointer, ...]


@inner
def lane_penalty(
    lam: float, level: float, weights: Weights, lane: int, order: Pointer, runs: np.ndarray
) -> LanePenalty:
    own = min(lane, len(weights.columns) - 1)
    columns, groups = weights.columns[own], weights.groups[own]
    return LanePenalty(
        lam,
        level,
        at(weights.edges, 0),
        at(columns, 0),
        at(columns, 1),
        at(columns, 2),
        at(columns, 3),
        at(groups, 0),
        at(groups, 1),
        at(groups, 2),
        at(groups, 3),
        at(groups, 4),
        order,
        (at(runs, 0), at(runs, 1), at(runs, 2)),
    )


@inlined
def part_norms(penalty: LanePenalty, group: int, theta: Pointer) -> tuple[float, float]:
    """The norms of the positive and the negative part; of the whole and 0 unless signed."""
    first = second = 0.0
    signed = penalty.signed[group] != 0.0
    for j in range(penalty.edges[group], penalty.edges[group + 1]):
        if signed and theta[j] < 0.0:
            second += theta[j] * theta[j]
        else:
            first += theta[j] * theta[j]
    return math.sqrt(first), math.sqrt(second)


@inner
def tapered(penalty: LanePenalty, group: int, theta: Pointer) -> tuple[float, float, float]:
    """For a concave group: the share of its slope that is left, its value, and minus its second
    derivative. The last two are for a unit of λ.
    """
    size = part_norms(penalty, group, theta)[0]
    weight = penalty.norm[group] + penalty.absolute[penalty.edges[group]]
    if size == 0.0 or weight * penalty.level == 0.0:
        return 1.0, 0.0, 0.0
    rate = penalty.taper[group] / penalty.level
    onset = (penalty.plateau[group] - 1.0) * weight / rate
    fall = rate * max(size - onset, 0.0)
    if fall >= weight:
        return 0.0, weight * (onset + weight / rate / 2.0), 0.0
    return 1.0 - fall / weight, weight * size - fall * fall / rate / 2.0, rate * (fall > 0.0)


@inner
def evaluate(penalty: LanePenalty, groups: np.ndarray, theta: Pointer, out: Pointer) -> float:
    """The penalty on some groups; `out` gets each one's own."""
    whole = 0.0
    for group in groups:
        start, stop, total = penalty.edges[group], penalty.edges[group + 1], 0.0
        if penalty.taper[group] > 0.0:
            total = tapered(penalty, group, theta)[1]
        else:
            for j in range(start, stop):
                total += penalty.absolute[j] * abs(theta[j])
            if penalty.norm[group] > 0.0:
                first, second = part_norms(penalty, group, theta)
                total += penalty.norm[group] * (first + second)
        for j in range(start, stop):
            total += penalty.square[j] * theta[j] * theta[j]
        if penalty.pairs[group] > 0.0:
            order = penalty.order
            sort_positions(order, start, stop, theta)
            for k in range(start + 1, stop):
                spanning = (k - start) * (stop - k)
                total += penalty.pairs[group] * spanning * (theta[order[k]] - theta[order[k - 1]])
        out[group] = penalty.lam * total
        whole += out[group]
    return whole


@inner
def prox(
    penalty: LanePenalty, group: int, share: float, pull: Pointer, metric: Pointer, out: Pointer
) -> None:
    """out = argmin Σ (metric·θ²/2 - pull·θ) + penalty, over the group's coefficients.

    A concave group counts as its tangent, with this `share` of its weight.
    A group with `pairs` needs one metric for all. `pull` may be changed.
    """
    start, stop = penalty.edges[group], penalty.edges[group + 1]
    if penalty.pairs[group] > 0.0:
        # The map keeps the order, within which the penalty is linear in each rank.
        order, weight = penalty.order, penalty.lam * penalty.pairs[group] * ROUNDING
        sort_positions(order, start, stop, pull)
        for k in range(start, stop):
            out[k] = pull[order[k]] - weight * (2 * k + 1 - start - stop)
        pool_violators(out, start, stop, metric, penalty.runs)
        for k in range(start, stop):
            pull[order[k]] = out[k]
    for j in range(start, stop):
        threshold = share * penalty.lam * penalty.absolute[j]
        size = abs(pull[j])
        barred = penalty.upper[j] == 0.0 if pull[j] > 0.0 else penalty.lower[j] == 0.0
        stays = barred or size <= threshold * ROUNDING
        out[j] = 0.0 if stays else math.copysign(size - threshold, pull[j])
    threshold = share * penalty.lam * penalty.norm[group]
    if threshold == 0.0:
        for j in range(start, stop):
            stiffness = metric[j] + 2.0 * penalty.lam * penalty.square[j]
            free = out[j] / stiffness if stiffness > 0.0 else 0.0
            out[j] = min(max(free, penalty.lower[j]), penalty.upper[j])
        return
    signed = penalty.signed[group] != 0.0
    for side in range(1 + signed):
        # The part's norm r solves ‖out / (stiffness·r + threshold)‖ = 1. The reciprocal of
        # that norm is concave in r, so Newton's method rises to the root from below.
        squares = stiffest = radius = 0.0
        for j in range(start, stop):
            if (signed and out[j] < 0.0) == side:
                squares += out[j] * out[j]
                stiffest = max(stiffest, metric[j] + 2.0 * penalty.lam * penalty.square[j])
        if math.sqrt(squares) > threshold * ROUNDING and stiffest > 0.0:
            radius = (math.sqrt(squares) - threshold) / stiffest
        for _ in range(_MOST_NORM_STEPS if radius > 0.0 else 0):
            squares = derivative = 0.0
            for j in range(start, stop):
                if (signed and out[j] < 0.0) == side:
                    stiffness = metric[j] + 2.0 * penalty.lam * penalty.square[j]
                    inverse = 1.0 / (stiffness * radius + threshold)
                    share = (out[j] * inverse) ** 2.0
                    squares += share
                    derivative += share * stiffness * inverse
            size = math.sqrt(squares)
            if size <= ROUNDING or derivative == 0.0:
                break
            radius += (size - 1.0) * squares / derivative
        for j in range(start, stop):
            if (signed and out[j] < 0.0) == side:
                stiffness = metric[j] + 2.0 * penalty.lam * penalty.square[j]
                out[j] *= radius / (stiffness * radius + threshold)
