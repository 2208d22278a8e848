"""The groups that a step may move, and for wide data their columns of the factor F."""

import numpy as np

from formpen.solver.kernels.arguments import HessianFactor
from formpen.solver.kernels.compiling import inner, long_loops
from formpen.solver.kernels.pointers import Pointer, at
from formpen.solver.kernels.proximal import LanePenalty
from formpen.solver.kernels.quadratic import TINY, Quadratic, add_product, clear, dot, set_scaled

# A group within this share of its threshold may enter during the step.
_NEARLY_IN = 0.93


@inner
def choose_groups(
    model: Quadratic, penalty: LanePenalty, theta: Pointer, chosen: np.ndarray
) -> int:
    """The working set: groups not held at 0, or for a factored model those in or nearly in."""
    lam, count = _NEARLY_IN * penalty.lam, 0
    for group in range(len(chosen)):
        wanted, up, down = False, 0.0, 0.0
        for j in range(penalty.edges[group], penalty.edges[group + 1]):
            wanted |= theta[j] != 0.0
            if not model.factored:
                wanted |= penalty.lower[j] < 0.0 or penalty.upper[j] > 0.0
                continue
            gradient = model.gradient[j]
            excess = abs(gradient) - lam * penalty.absolute[j]
            if excess > 0.0:
                # Without branches, since the sign cannot be foreseen.
                up += excess * excess * ((gradient < 0.0) & (penalty.upper[j] > 0.0))
                down += excess * excess * ((gradient > 0.0) & (penalty.lower[j] < 0.0))
        if wanted | (up + down > 0.0):
            pull = max(up, down) if penalty.signed[group] != 0.0 else up + down
            chosen[count] = group
            count += wanted | (pull > (lam * penalty.norm[group]) ** 2.0)
    return count


def less_running_means(
    column: Pointer, sequence: Pointer, shares: Pointer, scales: Pointer, count: int
) -> None:
    """Takes from each row the mean of those before it, in which it then gets its share."""
    mean = 0.0
    for k in range(count):
        value = column[sequence[k]]
        column[sequence[k]], mean = (
            (value - mean) * scales[k],
            (1.0 - shares[k]) * mean + shares[k] * value,
        )


_less_running_means = inner(long_loops(less_running_means))


@inner
def build_factor(
    model: Quadratic,
    penalty: LanePenalty,
    groups: np.ndarray,
    factor: HessianFactor,
    lane: int,
    column: Pointer,
) -> None:
    """The working set's columns of F = rootᵀ·Z·T, where each row's Hessian is root·rootᵀ."""
    z, starts, rows = factor.z, at(factor.starts, 0), at(factor.rows, 0)
    values, root = at(factor.values, lane), factor.roots[lane]
    sequence, shares, scales = at(factor.sequence, 0), factor.shares, factor.scales
    (width, count), predictors, used = z.shape, len(root), 0
    for group in groups:
        for j in range(penalty.edges[group], penalty.edges[group + 1]):
            clear(column, model.state_size)
            for k in range(starts[j], starts[j + 1]):
                own = at(root, rows[k] // width)
                for b in range(predictors):
                    out, weights = at(column, b * count), at(own, b * count)
                    add_product(out, values[k], at(z, rows[k] % width), weights, count)
            if len(shares):
                _less_running_means(column, sequence, at(shares, lane), at(scales, lane), count)
            model.diagonal[j] = dot(column, column, model.state_size)
            model.begin[j], model.size[j] = used, np.sqrt(model.diagonal[j])
            set_scaled(
                at(model.factor, used), 1.0 / max(model.size[j], TINY), column, model.state_size
            )
            used += model.state_size
