"""The sandwich estimate of the covariance, which holds whatever the rows' true variances."""

import numpy as np

from formpen.solver.problem import Problem
from formpen.solver.rows import Rows, Sums
from formpen.solver.workers import Workers

# A row this close to leverage 1 is fitted exactly, so its residual says nothing of its variance.
_EXACT = 1e-8
# Chunks shrink for no more arrays than this, so that products of scores run at the speed of BLAS.
_MOST_ARRAYS = 32


def hc3_root(
    problem: Problem,
    theta: np.ndarray,
    root: np.ndarray,
    cases: np.ndarray | None,
    workers: Workers,
) -> np.ndarray:
    """From a root R of the inverse information RᵀR, one of the HC3 covariance.

    Each of a row's `cases` is an observation of its own.
    """
    rows, family, count = Rows(problem, workers), problem.family, problem.family.predictors
    predict = rows.predictor_at(theta[None])
    raw_root = problem.transform.apply(root).reshape(len(root) * count, -1)

    def add(chunk: slice, sums: Sums) -> None:
        times = np.ones(chunk.stop - chunk.start) if cases is None else cases[chunk]
        eta, y, weights = predict(chunk), problem.y[chunk], problem.weights[chunk] / times
        derivative = family.evaluate(eta, y)[1].reshape(count, -1)
        curvature = family.expected_curvature(eta, y).reshape(count, count, -1)
        whitened = problem.rows.sliced(chunk).times(raw_root).reshape(len(root), count, -1)
        hat = np.einsum(
            "abn,bcn->nac", curvature * weights, np.einsum("jan,jbn->abn", whitened, whitened)
        )
        left = np.eye(count) - hat
        exact = left[:, 0, 0] < _EXACT if count == 1 else np.linalg.det(left) < _EXACT
        left[exact] = np.eye(count)
        if count == 1:
            residuals = derivative / left[:, 0, 0]
        else:
            residuals = np.linalg.solve(left, derivative.T[:, :, None])[:, :, 0].T
        residuals[:, exact] = 0
        scores = np.einsum("jan,an->jn", whitened, residuals * weights * np.sqrt(times))
        # Rows that are fitted exactly are taken to vary as the others do.
        typical = (
            np.sqrt(np.einsum("aan->an", curvature[..., exact]) * times[exact]) * weights[exact]
        )
        stand_in = (whitened[..., exact] * typical).reshape(len(root), -1)
        totals = [
            (residuals**2).sum(axis=0) @ times,
            np.einsum("aan->n", curvature) @ (times * ~exact),
        ]
        sums[0] += scores @ scores.T
        sums[1] += stand_in @ stand_in.T
        sums[2] += np.array(totals)

    chunks = rows.chunks(slice(0, len(problem.y)), min(len(raw_root), _MOST_ARRAYS))
    meat, stand_ins, totals = rows.reduce(add, lambda: [0.0] * 3, chunks, in_threads=True)
    meat += stand_ins * (totals[0] / totals[1] if totals[1] else 0.0)
    values, vectors = np.linalg.eigh(np.nan_to_num(meat))
    return (vectors * np.sqrt(values.clip(0))).T @ root
