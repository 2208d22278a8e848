"""The sandwich estimate of the covariance, which holds whatever the rows' true variances."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from formpen.families.base import Family
from formpen.shards.base import Shards
from formpen.solver.problem import Problem
from formpen.solver.reader import Reader, Sums, even_slices
from formpen.solver.rows import Rows
from formpen.solver.shard import Shard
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
    weights_count: bool,
    power: float,
    workers: Workers,
) -> np.ndarray:
    """R Σ ssᵀ Rᵀ over the rows' scores s, for a root R of the inverse information RᵀR.

    Each residual is divided by this `power` of 1 - leverage. Each of a row's cases is an
    observation of its own; and so is each unit of its weight, if the `weights_count`.
    """
    rows, raw_root = Rows(problem, workers), _raw_root(problem, root)
    raw = rows.to_raw(theta[None])
    meat, stand_ins, totals = rows.total(_row_sums, raw, raw_root, weights_count, power)
    return meat + stand_ins * (totals[0] / totals[1] if totals[1] else 0.0)


def _raw_root(problem: Problem, root: np.ndarray) -> np.ndarray:
    """A line of coefficients of Z for each of the root's rows and each predictor."""
    return problem.transform.apply(root).reshape(len(root) * problem.family.predictors, -1)


def _row_sums(
    reader: Reader, raw: np.ndarray, raw_root: np.ndarray, weights_count: bool, power: float
) -> Sums:
    family, count, predict = reader.family, reader.predictors, reader.predictor(raw)
    cases, rank = reader.weights if weights_count else reader.shard.cases, len(raw_root) // count

    def add(chunk: slice, sums: Sums) -> None:
        times = np.ones(chunk.stop - chunk.start) if cases is None else cases[chunk]
        eta, y, weights = predict(chunk), reader.y[chunk], reader.weights[chunk] / times
        derivative = family.evaluate(eta, y)[1].reshape(count, -1)
        curvature = family.expected_curvature(eta, y).reshape(count, count, -1)
        whitened = reader.z.sliced(chunk).times(raw_root).reshape(rank, count, -1)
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
        stand_in = (whitened[..., exact] * typical).reshape(rank, -1)
        totals = [
            (residuals**2).sum(axis=0) @ times,
            np.einsum("aan->n", curvature) @ (times * ~exact),
        ]
        sums[0] += scores @ scores.T
        sums[1] += stand_in @ stand_in.T
        sums[2] += np.array(totals)

    chunks = reader.chunks(reader.all, min(len(raw_root), _MOST_ARRAYS))
    return reader.reduce(add, lambda: [0.0] * 3, chunks, in_threads=True)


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


class _Clustered(NamedTuple):
    """The meat of the clusters that lie in one shard, and the others' scores so far."""

    meat: np.ndarray
    numbers: np.ndarray
    scores: np.ndarray

    @classmethod
    def merged(cls, found: Sequence[_Clustered]) -> _Clustered:
        numbers = np.unique(np.concatenate([own.numbers for own in found]))
        scores = np.zeros((len(numbers), len(found[0].meat)))
        for own in found:
            scores[np.searchsorted(numbers, own.numbers)] += own.scores
        return cls(np.sum([own.meat for own in found], axis=0), numbers, scores)

    def finished(self) -> np.ndarray:
        return np.asarray(self.meat + self.scores.T @ self.scores)


def cluster_meat(
    problem: Problem,
    theta: np.ndarray,
    root: np.ndarray,
    groups: Shards[np.ndarray],
    clusters: int,
    workers: Workers,
) -> np.ndarray:
    """As `row_meat`, with s the total of a cluster's scores; `groups` numbers the clusters."""
    (raw,) = Rows(problem, workers).to_raw(theta[None])
    is_split = workers.keep(groups).total(_occurrences, clusters, then=_in_several)
    shared = (problem.family, raw, _raw_root(problem, root), is_split)
    meat: np.ndarray = problem.shards.paired(groups).total(
        _cluster_sums, *shared, merge=_Clustered.merged, then=_Clustered.finished
    )
    return meat


def _occurrences(groups: np.ndarray, clusters: int) -> np.ndarray:
    return np.bincount(groups, minlength=clusters).clip(max=1).astype(np.int32)


def _in_several(occurrences: np.ndarray) -> np.ndarray:
    return occurrences > 1


def _cluster_sums(
    piece: tuple[Shard, np.ndarray],
    family: Family,
    raw: np.ndarray,
    raw_root: np.ndarray,
    is_split: np.ndarray,
) -> _Clustered:
    from scipy import sparse

    (shard, groups), count = piece, family.predictors
    total, z, rank = len(groups), shard.rows.compact, len(raw_root) // count
    is_present = np.bincount(groups, minlength=len(is_split)) > 0
    numbers, groups = np.flatnonzero(is_present), (np.cumsum(is_present) - 1)[groups]
    meat, split = np.zeros((rank, rank)), [np.zeros((0, rank))]
    if not total:
        return _Clustered(meat, numbers, split[0])
    eta = shard.linear_predictors(raw)[None]
    scores = family.evaluate(eta, shard.y)[1].reshape(count, -1) * shard.weights
    roots, levels = shard.rows.to_compact(raw_root).reshape(rank, count, -1), z.levels()
    # Summing Z by cluster first costs rows × terms, however many columns there are.
    shape = (len(numbers), total)
    members = [sparse.csc_array((own, groups, np.arange(total + 1)), shape) for own in scores]
    numeric = [np.column_stack([own @ column for column in z.dense]) for own in members]
    by_level = [own.tocsr() @ levels for own in members]
    for part in even_slices(slice(0, len(numbers)), 1 + len(numbers) * rank // _MOST_CELLS):
        whitened: Any = sum(
            numeric[k][part] @ roots[:, k, : z.numeric].T
            + by_level[k][part] @ roots[:, k, z.numeric :].T
            for k in range(count)
        )
        split.append(whitened[goes_on := is_split[numbers[part]]])
        whitened[goes_on] = 0
        meat += whitened.T @ whitened
    return _Clustered(meat, numbers[is_split[numbers]], np.vstack(split))


def sandwich_root(meat: np.ndarray, root: np.ndarray) -> np.ndarray:
    """A root of Rᵀ · meat · R."""
    values, vectors = np.linalg.eigh(np.nan_to_num(meat))
    return (vectors * np.sqrt(values.clip(0))).T @ root
