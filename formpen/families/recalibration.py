"""The intercepts, and the one slope on given linear predictors, that fit some rows best."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from formpen.families import Family
from formpen.families.base import Responses
from formpen.shards.base import Shards

if TYPE_CHECKING:
    from formpen.families.performance import Predictions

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


class _Standardized(NamedTuple):
    rows: Predictions
    # The predictors less the offset, centred and scaled; None where there is no slope.
    x: np.ndarray | None

    def eta(self, point: np.ndarray) -> np.ndarray:
        """At a point, which is each intercept and then the slope."""
        rows = self.rows
        eta = point[:-1, None] + (np.zeros(len(rows.y)) if rows.offset is None else rows.offset)
        return (eta if self.x is None else eta + point[-1] * self.x)[None]


def recalibrate(family: Family, shards: Shards[Predictions], sloped: bool) -> Recalibrated | None:
    """Unless `sloped`, the intercepts alone. None if the rows give no finite answer."""
    weight, sums, needed = shards.total(_first_sums)
    if not all(needed.values()):
        return None
    centre, spread = sums / weight, 1.0
    if sloped:
        squares, sizes = zip(*shards.each(_spread, centre), strict=True)
        spread = float(np.sqrt(sum(squares) / weight))
        if not spread > _CONSTANT * max(sizes):
            return None
    pieces = shards.map(_standardized, centre if sloped else None, spread)
    with np.errstate(all="ignore"):
        start = shards.total(_condensed, merge=Responses.joined)
        point = np.append(family.start(*start), 0.0)
        own = np.append(centre, spread)
        # The predictions themselves are the nearer start, unless some are wildly wrong.
        if (
            sloped
            and not family.quadratic
            and pieces.total(_loss, own) < pieces.total(_loss, point)
        ):
            point = own
        loss, pull, hessian = pieces.total(_quadratic, point)
        for _ in range(_STEPS):
            if not np.isfinite(hessian).all():
                return None
            # By least squares, since a multinomial's intercepts are known only up to a constant.
            step = -np.linalg.lstsq(hessian, pull)[0]
            if family.quadratic or np.abs(step).max() < _SETTLED:
                deviance = pieces.total(_deviance, point + step) / weight
                return Recalibrated(float((point + step)[-1] / spread), float(deviance))
            for length in 0.5 ** np.arange(_HALVINGS):
                if (tried := pieces.total(_quadratic, moved := point + length * step))[0] <= loss:
                    break
            else:
                return None
            point, (loss, pull, hessian) = moved, tried
    return None


def _without_offset(rows: Predictions) -> np.ndarray:
    return rows.eta if rows.offset is None else rows.eta - rows.offset


def _first_sums(rows: Predictions) -> tuple[float, np.ndarray, dict[str, int]]:
    needed = {kind: int(found.any()) for kind, found in rows.family.needed_rows(rows.y).items()}
    return float(rows.weights.sum()), _without_offset(rows) @ rows.weights, needed


def _condensed(rows: Predictions) -> Responses:
    return rows.family.condensed(rows.y, rows.weights, rows.offset)


def _spread(rows: Predictions, centre: np.ndarray) -> tuple[float, float]:
    squares = (_without_offset(rows) - centre[:, None]) ** 2 @ rows.weights
    return float(squares.mean()), float(np.abs(rows.eta).max(initial=0))


def _standardized(rows: Predictions, centre: np.ndarray | None, spread: float) -> _Standardized:
    x = None if centre is None else (_without_offset(rows) - centre[:, None]) / spread
    return _Standardized(rows, x)


def _loss(piece: _Standardized, point: np.ndarray) -> float:
    rows = piece.rows
    return float(rows.family.evaluate(piece.eta(point), rows.y)[0].ravel() @ rows.weights)


def _deviance(piece: _Standardized, point: np.ndarray) -> float:
    rows = piece.rows
    return float(rows.family.deviance(piece.eta(point), rows.y)[0] @ rows.weights)


def _quadratic(piece: _Standardized, point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """The loss, with its gradient and Hessian."""
    (rows, x), eta, count = piece, piece.eta(point), len(point) - 1
    losses, (gradient,) = rows.family.evaluate(eta, rows.y)
    gradient = gradient * rows.weights
    curvature = rows.family.curvature(eta, rows.y).reshape(count, count, len(rows.y)) * rows.weights
    hessian, pull = np.zeros((count + 1, count + 1)), np.append(gradient.sum(axis=1), 0.0)
    hessian[:-1, :-1] = curvature.sum(axis=2)
    if x is not None:
        along = np.einsum("jkn,kn->jn", curvature, x)
        hessian[-1, :-1] = hessian[:-1, -1] = along.sum(axis=1)
        hessian[-1, -1], pull[-1] = np.vdot(along, x), np.vdot(gradient, x)
    return float(losses.ravel() @ rows.weights), pull, hessian
