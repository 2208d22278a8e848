"""A score test of whether the penalty still holds back signal.

A term of small scale, or the difference between two collinear ones, is released only at a far
smaller λ than the rest. Until then the held-out error says nothing of it, but the gradient does:
releasing a direction with gradient g and curvature h would lower the deviance by g²/h.
"""

import numpy as np

from formpen.solver.loss import Curvature, Loss
from formpen.solver.path import Path
from formpen.solver.reader import Reader, Sums
from formpen.solver.sparse_hessian import SparseHessian
from formpen.solver.stored_hessian import StoredHessian
from formpen.solver.tolerances import TINY

# A gain below this share of the deviance is not worth a longer path.
_NEGLIGIBLE = 1e-3
# Collinearity is sought among this many coefficients at most, as its cost grows with their cube.
_JOINTLY = 500
# Centring leaves a constant column less than this share of its sum of squares.
_CONSTANT = 1e-10


def holds_back_signal(path: Path, deviance: float, noise: float) -> bool:
    """Whether a smaller λ would gain more than chance, and a share of `deviance` that matters.

    `noise` is what a direction with no signal gains on average.
    """
    penalty, theta, hessian = path.problem.penalty, path.theta, path.newton.hessian
    gradient = path.newton.evaluate(theta).gradient[0]
    is_stored = isinstance(hessian, StoredHessian) and (
        not isinstance(hessian, SparseHessian) or hessian.covered.all()
    )
    diagonal = hessian.diagonal[0] if is_stored else _diagonal(hessian.loss, theta)
    downhill = theta - np.sign(gradient) * (np.abs(theta) + 1 / path.problem.units)
    is_blocked = penalty.fixed | (penalty.clip(downhill)[0] == theta[0]) & (gradient != 0)
    movable = np.flatnonzero(~is_blocked & (diagonal > 0))
    norms = np.repeat(penalty.norm[0], np.diff(penalty.edges))
    cost = (penalty.absolute[0] + norms + np.sqrt(penalty.square[0]))[movable]
    # In the order of their release, so that the coefficients of one scale lie together.
    order = movable[np.argsort(cost / np.sqrt(diagonal[movable]), kind="stable")]
    sizes = np.sqrt(diagonal[order])
    scores, least = gradient[order] / sizes, _NEGLIGIBLE * deviance
    if _has_telling_run(scores**2, noise, least):
        return True
    if not (is_stored and order.size):
        return False
    assert isinstance(hessian, StoredHessian)
    sizes = sizes[:_JOINTLY]
    values, vectors = np.linalg.eigh(hessian.matrix(0, order[:_JOINTLY]) / np.outer(sizes, sizes))
    gains = (scores[:_JOINTLY] @ vectors) ** 2 / np.maximum(values, hessian.rounding)
    return _has_telling_run(gains, noise, least)


def _has_telling_run(gains: np.ndarray, noise: float, least: float) -> bool:
    """Whether some 1, 2, 4, ... neighbours gain more than the best such run would by chance."""
    count, totals = len(gains), np.append(0, np.cumsum(gains))
    for length in (min(1 << power, count) for power in range(count.bit_length() + bool(count))):
        gain, by_chance = (totals[length:] - totals[:-length]).max(), length * noise
        # The largest of m normals is about √(2 log m); Wilson and Hilferty turn that into a χ².
        normal, spread = np.sqrt(2 * np.log(2 * count / length)), 2 / (9 * length)
        is_telling = gain > by_chance * (1 - spread + normal * np.sqrt(spread)) ** 3
        # On new rows, a run that is shrunk just enough gains (gain - by_chance)² / gain.
        if is_telling and (gain - by_chance) ** 2 > least * gain:
            return True
    return False


def _diagonal(loss: Loss, theta: np.ndarray) -> np.ndarray:
    """Lane 0's curvature for each coefficient, as if the columns of Z were uncorrelated."""
    problem = loss.problem
    sums, squares = loss.rows.total(_column_sums, loss.curvature(theta[:1], np.zeros(1, int)))
    if problem.intercepts:
        # Z's first column is all ones, so its sum is the total weight.
        centred = squares - sums**2 / np.maximum(sums[:, :1], TINY)
        squares = np.where(centred > _CONSTANT * squares, centred, 0)
    plain = problem.transform.first_lane().unchained()
    parts = plain.values[0] ** 2 * squares.ravel()[plain.rows]
    return np.bincount(plain.columns, parts, plain.width)


def _column_sums(reader: Reader, curvature: Curvature) -> Sums:
    """Of Z's columns and of their squares, weighted by each predictor's curvature."""
    of_chunk = curvature(reader)

    def add(chunk: slice, sums: Sums) -> None:
        z, weights = reader.z.sliced(chunk), of_chunk(chunk)[0].diagonal().T.copy()
        reader.add_products(chunk, weights, sums[0])
        for squares, weight in zip(sums[1], weights, strict=True):
            squares[: len(z.dense)] += np.einsum("ij,ij,j->i", z.dense, z.dense, weight)
            for code, value, start in z.strips.tolist():
                by_level = np.bincount(z.codes[code], weight * z.dense[value] ** 2)
                squares[start : start + len(by_level)] += by_level

    def zeros() -> Sums:
        return [np.zeros((reader.predictors, z.width)) for z in (reader.z.compact, reader.z)]

    products, squares = reader.reduce(add, zeros, reader.all_chunks(1))
    return [reader.z.from_compact(products), squares]
