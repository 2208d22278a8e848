"""Proximal steps on one group at a time, which bring coefficients in and out of the model."""

import numpy as np

from formpen.solver.kernels.compiling import inner
from formpen.solver.kernels.pointers import Pointer, at
from formpen.solver.kernels.proximal import Penalty, prox
from formpen.solver.kernels.quadratic import Quadratic, add_column, read_slope


@inner
def sweep(
    model: Quadratic,
    penalty: Penalty,
    groups: np.ndarray,
    theta: Pointer,
    state: Pointer,
    scratch: np.ndarray,
    caution: Pointer,
    negligible: float,
    hurdle: float,
) -> tuple[float, float, float]:
    """A proximal step on each group, except those that would enlarge the face for under `hurdle`.

    Returns the least that it gained, the gain that it points to, and the best step left out.
    A group's metric is its diagonal times `caution`, which grows until it bounds the curvature.
    """
    pull, metric, out, slope = at(scratch, 0), at(scratch, 1), at(scratch, 2), at(scratch, 3)
    gain = within_reach = best_left = 0.0
    for group in groups:
        start, stop = penalty.edges[group], penalty.edges[group + 1]
        least = 0.0
        for j in range(start, stop):
            slope[j] = read_slope(model, j, state)
            if penalty.pairs[group] > 0.0:
                least = max(least, model.diagonal[j], 1e-300)
        while True:
            for j in range(start, stop):
                metric[j] = caution[group] * max(model.diagonal[j], least)
                pull[j] = metric[j] * theta[j] - model.gradient[j] - slope[j]
            prox(penalty, group, pull, metric, out)
            bound, unused, same_face, leaves = 0.0, 0.0, least == 0.0, False
            for j in range(start, stop):
                bound += metric[j] * (out[j] - theta[j]) ** 2.0
                if least > 0.0:
                    # A rare level's step is short for its own curvature; count what it could gain.
                    unused += (least * (out[j] - theta[j])) ** 2.0 / max(
                        model.diagonal[j], least / 1e6
                    )
                same_face &= (out[j] == 0.0) == (theta[j] == 0.0)
                leaves |= out[j] == 0.0 and theta[j] != 0.0
            hessian, waits = bound, bound < hurdle and not (same_face or leaves)
            stays = waits or (same_face and bound <= negligible * (stop - start))
            if stays:
                break
            for j in range(start, stop):
                add_column(model, j, out[j] - theta[j], state)
            if stop - start > 1 and bound > 0.0 and caution[group] < stop - start:
                hessian = 0.0
                for j in range(start, stop):
                    hessian += (out[j] - theta[j]) * (read_slope(model, j, state) - slope[j])
                if hessian > 1.05 * bound:
                    caution[group] = min(caution[group] * hessian / bound, stop - start)
            if not hessian > 1.8 * bound:
                break
            for j in range(start, stop):
                add_column(model, j, theta[j] - out[j], state)
        within_reach += unused + waits * bound / 2.0
        gain += 0.0 if waits else bound - hessian / 2.0
        best_left = max(best_left, waits * bound)
        if not stays:
            for j in range(start, stop):
                theta[j] = out[j]
    return gain, gain + within_reach, best_left
