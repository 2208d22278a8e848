"""The same problem in other coefficients, where unpenalized columns are all but collinear.

A spline of a heavy-tailed variable is such within a level that has none of the outliers, or whose
outliers are fitted with such certainty that they have no curvature. What tells its columns apart is
then lost in ZᵀWZ, which squares it. So each such combination is worked out row by row, and made a
column of Z that takes the place of one of its members.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from formpen.matrices.linear_map import LinearMap
from formpen.matrices.raw_rows import RawRows
from formpen.solver.loss import Curvature
from formpen.solver.problem import Problem
from formpen.solver.reader import Reader
from formpen.solver.shard import Columns, Shard
from formpen.solver.stored_hessian import StoredHessian

# Singular values of the columns at unit length. Below the first, the square nears what the kernels
# take for rounding. Then all below the second are replaced, bar those that are rounding themselves.
_ENDANGERED, _WEAK, _ROUNDING = 1e-5, 1e-3, 1e-10
# Multiplications to find them, and numbers to hold the columns.
_MOST_COST, _MOST_CELLS = 2e9, 2e7


@dataclass
class Conditioned:
    problem: Problem
    columns: np.ndarray
    # By lane, from this problem's coefficients of those columns to the original ones, and back.
    outward: np.ndarray
    inward: np.ndarray

    def from_original(self, theta: np.ndarray) -> np.ndarray:
        return self._mapped(theta, self.inward)

    def to_original(self, theta: np.ndarray) -> np.ndarray:
        return self._mapped(theta, self.outward)

    def _mapped(self, theta: np.ndarray, maps: np.ndarray) -> np.ndarray:
        theta = theta.copy()
        theta[:, self.columns] = np.matvec(maps, theta[:, self.columns])
        return theta


class _Replacement(NamedTuple):
    """In a lane, a `column` gives way to `scale` times a `combination` of the columns Z·tᵀ."""

    lane: int
    column: int
    t: np.ndarray
    combination: np.ndarray
    scale: float


def conditioned(hessian: StoredHessian, theta: np.ndarray) -> Conditioned | None:
    """None where there is no need, as the Hessian mostly shows without a reading of the rows."""
    problem = hessian.rows.problem
    columns = np.flatnonzero(~(problem.penalty.penalized | problem.penalty.bounded))
    cells = problem.count * problem.family.predictors * len(columns)
    if len(columns) < 2 or cells > _MOST_CELLS or cells * len(columns) * problem.lanes > _MOST_COST:
        return None
    outward = np.tile(np.eye(len(columns)), (problem.lanes, 1, 1))
    replaced: list[_Replacement] = []
    for lane in range(problem.lanes):
        if not hessian.damping[lane] and _is_sound(hessian.matrix(lane, columns)):
            continue
        t = problem.transform.as_sparse(lane)[:, columns].T.toarray()
        curvature = hessian.loss.curvature(theta, np.array([lane]))
        plain, weighted = hessian.rows.total(_triangles, t, curvature, merge=_stacked)
        for at, combination in _weak_combinations(weighted):
            # As long as the column that it replaces, so that the coefficient keeps its units.
            scale = np.linalg.norm(plain[:, at]) / np.linalg.norm(plain @ combination)
            outward[lane, :, at] = combination * scale
            replaced.append(_Replacement(lane, int(columns[at]), t, combination, float(scale)))
    if not replaced:
        return None
    better = _with_columns(problem, replaced)
    return Conditioned(better, columns, outward, np.linalg.inv(outward))


def _is_sound(matrix: np.ndarray) -> bool:
    diagonal = matrix.diagonal()
    try:
        np.linalg.cholesky(matrix - np.diag(np.where(diagonal > 0, _ENDANGERED**2 * diagonal, -1)))
    except np.linalg.LinAlgError:
        return False
    return True


def _coded(z: RawRows, t: np.ndarray) -> np.ndarray:
    """(columns, predictors, rows) of X."""
    coded = z.times(t.reshape(-1, z.width))
    return coded.reshape(len(t), t.shape[1] // z.width, coded.shape[1])


def _triangles(reader: Reader, t: np.ndarray, curvature: Curvature) -> list[np.ndarray]:
    """The R of X = QR, and that of X times the roots of the weighted curvature."""
    if not len(reader.y):
        return [np.zeros((0, len(t)))] * 2
    coded, by_row = _coded(reader.z, t), np.moveaxis(curvature(reader)(reader.all)[0], 2, 0)
    values, vectors = np.linalg.eigh(np.nan_to_num(by_row, posinf=0, neginf=0))
    weighted = np.einsum("jan,nab->jbn", coded, vectors * np.sqrt(np.maximum(values, 0))[:, None])
    return [np.linalg.qr(x.reshape(len(t), -1).T, "r") for x in (coded, weighted)]


def _stacked(triangles: Sequence[list[np.ndarray]]) -> list[np.ndarray]:
    return [np.linalg.qr(np.vstack(own), "r") for own in zip(*triangles, strict=True)]


def _weak_combinations(triangle: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Of the columns with this R; each with the position of the one that it replaces."""
    lengths = np.linalg.norm(triangle, axis=0)
    lengths[lengths == 0] = 1
    _, values, axes = np.linalg.svd(triangle / lengths, full_matrices=False)
    weak = (values > _ROUNDING) & (values < _WEAK)
    if not (values[weak] < _ENDANGERED).any():
        return []
    from scipy.linalg import qr

    members = qr(axes[weak], mode="r", pivoting=True)[1].tolist()
    return list(zip(members, axes[weak] / lengths, strict=False))


def _with_columns(problem: Problem, replaced: list[_Replacement]) -> Problem:
    """The replacements join Z's numeric columns, one for each predictor."""
    z, t, predictors = problem.columns, problem.transform.unchained(), problem.family.predictors
    first, added = z.numeric, len(replaced) * predictors
    strips = z.strips + np.array([0, 0, added])
    more = Columns(z.width + added, first + added, strips, first + added, len(strips))
    predictor, raw = np.divmod(t.rows, z.width)
    lanes, columns = np.repeat([item[:2] for item in replaced], predictors, axis=0).T
    stays, new = np.ones((problem.lanes, t.width), bool), np.arange(added)
    stays[lanes, columns] = False
    old_rows = predictor * more.width + raw + added * (raw >= first)
    transform = LinearMap.from_entries(
        np.append(old_rows, new % predictors * more.width + first + new),
        np.append(t.columns, columns),
        np.hstack([t.values * stays[:, t.columns], np.arange(problem.lanes)[:, None] == lanes]),
        (predictors * more.width, t.width),
        t.chain,
    )
    shards = problem.shards.map(_widened, replaced, more)
    extent = problem.extent._replace(columns=more)
    return replace(problem, shards=shards, extent=extent, transform=transform)


def _widened(shard: Shard, replaced: list[_Replacement], more: Columns) -> Shard:
    z, maps = shard.rows, {own.lane: own.t for own in replaced}
    dense = [z.dense]
    for lane, t in maps.items():
        coded = _coded(z, t)
        dense += [
            np.tensordot(own.combination, coded, 1) * own.scale
            for own in replaced
            if own.lane == lane
        ]
    return replace(shard, rows=RawRows(np.vstack(dense), z.codes, more.strips, more.width))
