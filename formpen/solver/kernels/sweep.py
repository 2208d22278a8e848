"""Proximal steps on one group at a time, which bring coefficients in and out of the model."""

import numpy as np

from formpen.solver.kernels.compiling import inner
from formpen.solver.kernels.pointers import Pointer
from formpen.solver.kernels.proximal import LanePenalty, prox, tapered
from formpen.solver.kernels.quadratic import TINY, Quadratic, add_column, gradient_change

# A level without rows has no curvature, and counts as this many times rarer than the commonest.
_RAREST = 1e6
# Ratios of a step's true curvature to its metric's. Past the first, the metric is raised. At 2 the
# step would gain nothing, so past the second it is taken back and tried again.
_RAISE_CAUTION, _RETAKE = 1.05, 1.8


@inner
def sweep(
    model: Quadratic,
    penalty: LanePenalty,
    groups: np.ndarray,
    theta: Pointer,
    state: Pointer,
    scratch: tuple[Pointer, ...],
    caution: Pointer,
    negligible: float,
    hurdle: float,
) -> tuple[float, float, float]:
    """A proximal step on each group, but none that enlarges the active set for under `hurdle`.

    Returns the least that it gained, the gain that it points to, and the best step left out.
    A group's metric is its diagonal times `caution`, which grows until it bounds the curvature.
    """
    pull, metric, out, shift, _ = scratch
    gain = within_reach = best_left = 0.0
    for group in groups:
        start, stop = penalty.edges[group], penalty.edges[group + 1]
        least = 0.0
        for j in range(start, stop):
            shift[j] = gradient_change(model, j, state)
            if penalty.pairs[group] > 0.0:
                least = max(least, model.diagonal[j], TINY)
        # A concave penalty lies below its tangent, so it gains at least what that does.
        share = tapered(penalty, group, theta)[0] if penalty.taper[group] > 0.0 else 1.0
        while True:
            for j in range(start, stop):
                metric[j] = caution[group] * max(model.diagonal[j], least)
                pull[j] = metric[j] * theta[j] - model.gradient[j] - shift[j]
            prox(penalty, group, share, pull, metric, out)
            bound, unused, same_zeros, leaves = 0.0, 0.0, least == 0.0, False
            for j in range(start, stop):
                bound += metric[j] * (out[j] - theta[j]) ** 2.0
                if least > 0.0:
                    # A rare level's step is short for its own curvature; count what it could gain.
                    unused += (least * (out[j] - theta[j])) ** 2.0 / max(
                        model.diagonal[j], least / _RAREST
                    )
                same_zeros &= (out[j] == 0.0) == (theta[j] == 0.0)
                leaves |= out[j] == 0.0 and theta[j] != 0.0
            curvature, waits = bound, bound < hurdle and not (same_zeros or leaves)
            stays = waits or (same_zeros and bound <= negligible * (stop - start))
            if stays:
                break
            for j in range(start, stop):
                add_column(model, j, out[j] - theta[j], state)
            if stop - start > 1 and bound > 0.0 and caution[group] < stop - start:
                curvature = 0.0
                for j in range(start, stop):
                    curvature += (out[j] - theta[j]) * (gradient_change(model, j, state) - shift[j])
                if curvature > _RAISE_CAUTION * bound:
                    caution[group] = min(caution[group] * curvature / bound, stop - start)
            if not curvature > _RETAKE * bound:
                break
            for j in range(start, stop):
                add_column(model, j, theta[j] - out[j], state)
        within_reach += unused + waits * bound / 2.0
        gain += 0.0 if waits else bound - curvature / 2.0
        best_left = max(best_left, waits * bound)
        if not stays:
            for j in range(start, stop):
                theta[j] = out[j]
    return gain, gain + within_reach, best_left
