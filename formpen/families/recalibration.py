"""The intercepts, and the one slope on given linear predictors, that fit some rows best."""

from typing import NamedTuple

import numpy as np

from formpen.families import Family

# Newton's method needs a handful of steps, unless the slope has no finite optimum.
_STEPS, _HALVINGS = 30, 30
# After a step of this size, in standard deviations of the predictor, the error is its square.
_SETTLED = 1e-5
# Predictors that vary by less than this share of their size differ by rounding alone.
_CONSTANT = 1e-10


class Recalibrated(NamedTuple):
    slope: float
    # The weighted mean.
    deviance: float


def recalibrate(
    family: Family,
    eta: np.ndarray | None,
    y: np.ndarray,
    weights: np.ndarray,
    offset: np.ndarray | None,
) -> Recalibrated | None:
    """With no `eta`, the intercepts alone. None if the rows give no finite answer."""
    if not all(rows.any() for rows in family.needed_rows(y).values()):
        return None
    shares, count = weights / weights.sum(), family.predictors
    base = np.zeros((count, len(y))) if offset is None else np.tile(offset, (count, 1))
    x, spread = np.zeros((count, 1)), 1.0
    if eta is not None:
        x = eta - base
        x -= (x @ shares)[:, None]
        spread = float(np.sqrt((x**2 @ shares).mean()))
        if not spread > _CONSTANT * np.abs(eta).max():
            return None
        x /= spread

    def evaluated(eta: np.ndarray) -> tuple[float, np.ndarray]:
        losses, gradient = family.evaluate(eta[None], y)
        return float(losses.ravel() @ shares), gradient[0] * shares

    with np.errstate(all="ignore"):
        current, slope = base + family.start(y, weights, offset)[:, None], 0.0
        loss, gradient = evaluated(current)
        # The predictions themselves are the nearer start, unless some are wildly wrong.
        if eta is not None and not family.quadratic and (own := evaluated(eta))[0] < loss:
            current, slope, (loss, gradient) = eta, spread, own
        for _ in range(_STEPS):
            curvature = family.curvature(current[None], y).reshape(count, count, -1) * shares
            step = _newton_step(gradient, curvature, None if eta is None else x)
            move = step[:count, None] + step[-1] * x
            if family.quadratic or np.abs(step).max() < _SETTLED:
                deviance = family.deviance((current + move)[None], y)[0] @ shares
                return Recalibrated(float((slope + step[-1]) / spread), float(deviance))
            for length in 0.5 ** np.arange(_HALVINGS):
                if (tried := evaluated(moved := current + length * move))[0] <= loss:
                    break
            else:
                return None
            current, slope, (loss, gradient) = moved, slope + length * step[-1], tried
    return None


def _newton_step(gradient: np.ndarray, curvature: np.ndarray, x: np.ndarray | None) -> np.ndarray:
    """For each intercept and then the slope."""
    size = len(gradient) + 1
    hessian, pull = np.zeros((size, size)), np.append(gradient.sum(axis=1), 0.0)
    hessian[:-1, :-1] = curvature.sum(axis=2)
    if x is not None:
        along = np.einsum("jkn,kn->jn", curvature, x)
        hessian[-1, :-1] = hessian[:-1, -1] = along.sum(axis=1)
        hessian[-1, -1], pull[-1] = np.vdot(along, x), np.vdot(gradient, x)
    if not np.isfinite(hessian).all():
        return np.full(size, np.nan)
    # By least squares, since a multinomial's intercepts are known only up to a constant.
    return -np.linalg.lstsq(hessian, pull)[0]
