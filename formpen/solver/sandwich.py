"""The sandwich estimate of the covariance, which holds whatever the rows' true variances."""

from typing import Any

import numpy as np

from formpen.solver.problem import Problem
from formpen.solver.rows import Rows, Sums, even_slices
from formpen.solver.workers import Workers

# A row this close to leverage 1 is fitted exactly, so its residual says nothing of its variance.
_EXACT = 1e-8
# Chunks shrink for no more arrays than this, so that products of scores run at the speed of BLAS.
_MOST_ARRAYS = 32
# The scores of clusters are taken some 32 MB at a time.
_MOST_CELLS = 1 << 22


def row_meat(
    problem: Problem,
    theta: np.ndarray,
    root: np.ndarray,
    cases: np.ndarray | None,
    power: float,
    workers: Workers,
) -> np.ndarray:
    """R Σ ssᵀ Rᵀ over the rows' scores s, for a root R of the inverse information RᵀR.

    Each residual is divided by this `power` of 1 - leverage. Each of a row's `cases` is an
    observation of its own.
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
        residuals = _adjusted(derivative, left, power)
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
    return meat + stand_ins * (totals[0] / totals[1] if totals[1] else 0.0)


def _adjusted(residuals: np.ndarray, left: np.ndarray, power: float) -> np.ndarray:
    """(predictors, rows) residuals, each row's times its matrix `left` to the -`power`."""
    if len(residuals) == 1 or not power:
        return residuals / left[:, 0, 0] ** power
    columns = residuals.T[:, :, None]
    if power == 1:
        return np.linalg.solve(left, columns)[:, :, 0].T
    values, vectors = np.linalg.eig(left)
    scaled = np.linalg.solve(vectors, columns) / values[:, :, None] ** power
    return (vectors @ scaled)[:, :, 0].real.T


def cluster_meat(
    problem: Problem, theta: np.ndarray, root: np.ndarray, groups: np.ndarray, workers: Workers
) -> np.ndarray:
    """As `row_meat`, with s the total of a cluster's scores; `groups` numbers the clusters."""
    from scipy import sparse

    count, total, z = problem.family.predictors, len(groups), problem.rows.compact
    eta = Rows(problem, workers).predictor_at(theta[None])(slice(0, total))
    scores = problem.family.evaluate(eta, problem.y)[1].reshape(count, -1) * problem.weights
    raw_root = problem.transform.apply(root).reshape(len(root) * count, -1)
    roots = problem.rows.to_compact(raw_root).reshape(len(root), count, -1)
    clusters, levels = int(groups.max()) + 1, z.levels()
    # Summing Z by cluster first costs rows × terms, however many columns there are.
    members = [
        sparse.csc_array((own, groups, np.arange(total + 1)), (clusters, total)) for own in scores
    ]
    numeric = [np.column_stack([own @ column for column in z.dense]) for own in members]
    by_level = [own.tocsr() @ levels for own in members]
    meat = np.zeros((len(root), len(root)))
    for part in even_slices(slice(0, clusters), 1 + clusters * len(root) // _MOST_CELLS):
        whitened: Any = sum(
            numeric[k][part] @ roots[:, k, : z.numeric].T
            + by_level[k][part] @ roots[:, k, z.numeric :].T
            for k in range(count)
        )
        meat += whitened.T @ whitened
    return meat


def sandwich_root(meat: np.ndarray, root: np.ndarray) -> np.ndarray:
    """A root of Rᵀ · meat · R."""
    values, vectors = np.linalg.eigh(np.nan_to_num(meat))
    return (vectors * np.sqrt(values.clip(0))).T @ root
