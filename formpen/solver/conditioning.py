"""The same problem in other coefficients, where unpenalized columns are all but collinear.

A spline of a heavy-tailed variable is such within a level that has none of the outliers, or whose
outliers are fitted with such certainty that they have no curvature. What tells its columns apart is
then lost in ZᵀWZ, which squares it. So each such combination is worked out row by row, and made a
column of Z that takes the place of one of its members.
"""

from dataclasses import dataclass, replace

import numpy as np

from formpen.matrices.linear_map import LinearMap
from formpen.matrices.raw_rows import RawRows
from formpen.shards.base import Shards
from formpen.solver.loss import Loss
from formpen.solver.problem import Problem
from formpen.solver.shard import Columns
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


def conditioned(hessian: StoredHessian, theta: np.ndarray) -> Conditioned | None:
    """None where there is no need, as the Hessian mostly shows without a reading of the rows."""
    problem = hessian.rows.problem
    columns = np.flatnonzero(~(problem.penalty.penalized | problem.penalty.bounded))
    cells = len(problem.y) * problem.family.predictors * len(columns)
    if len(columns) < 2 or cells > _MOST_CELLS or cells * len(columns) * problem.lanes > _MOST_COST:
        return None
    outward = np.tile(np.eye(len(columns)), (problem.lanes, 1, 1))
    replaced: list[tuple[int, int, np.ndarray]] = []
    for lane in range(problem.lanes):
        if not hessian.damping[lane] and _is_sound(hessian.matrix(lane, columns)):
            continue
        coded = _coded(problem, lane, columns)
        weighted = np.einsum("jan,nab->jbn", coded, _roots(hessian.loss, theta, lane))
        for at, combination in _weak_combinations(weighted.reshape(len(columns), -1)):
            values = np.tensordot(combination, coded, 1)
            # As long as the column that it replaces, so that the coefficient keeps its units.
            scale = np.linalg.norm(coded[at]) / np.linalg.norm(values)
            outward[lane, :, at] = combination * scale
            replaced.append((lane, int(columns[at]), values * scale))
    if not replaced:
        return None
    return Conditioned(_with_columns(problem, replaced), columns, outward, np.linalg.inv(outward))


def _is_sound(matrix: np.ndarray) -> bool:
    diagonal = matrix.diagonal()
    try:
        np.linalg.cholesky(matrix - np.diag(np.where(diagonal > 0, _ENDANGERED**2 * diagonal, -1)))
    except np.linalg.LinAlgError:
        return False
    return True


def _coded(problem: Problem, lane: int, columns: np.ndarray) -> np.ndarray:
    """(columns, predictors, rows) of X."""
    t = problem.transform.as_sparse(lane)[:, columns].T.toarray()
    coded = problem.rows.times(t.reshape(-1, problem.rows.width))
    return coded.reshape(len(columns), -1, len(problem.y))


def _roots(loss: Loss, theta: np.ndarray, lane: int) -> np.ndarray:
    """(rows, predictors, predictors) square roots of the weighted curvature, with no damping."""
    curvature = loss.curvature(theta, np.array([lane]))(slice(0, len(loss.problem.y)))[0]
    values, vectors = np.linalg.eigh(
        np.nan_to_num(np.moveaxis(curvature, 2, 0), posinf=0, neginf=0)
    )
    return vectors * np.sqrt(np.maximum(values, 0))[:, None]


def _weak_combinations(flat: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Of some columns, given as rows; each with the position of the one that it replaces."""
    lengths = np.linalg.norm(flat, axis=1)
    lengths[lengths == 0] = 1
    _, values, axes = np.linalg.svd(np.linalg.qr(flat.T / lengths, "r"), full_matrices=False)
    weak = (values > _ROUNDING) & (values < _WEAK)
    if not (values[weak] < _ENDANGERED).any():
        return []
    from scipy.linalg import qr

    members = qr(axes[weak], mode="r", pivoting=True)[1].tolist()
    return list(zip(members, axes[weak] / lengths, strict=False))


def _with_columns(problem: Problem, replaced: list[tuple[int, int, np.ndarray]]) -> Problem:
    """Each lane's coded column becomes the given (predictors, rows), which join Z's dense ones."""
    z, t, predictors = problem.rows, problem.transform.unchained(), problem.family.predictors
    first, added = len(z.dense), len(replaced) * predictors
    dense = np.vstack([z.dense, *(values for _, _, values in replaced)])
    rows = RawRows(dense, z.codes, z.strips + np.array([0, 0, added]), z.width + added)
    predictor, raw = np.divmod(t.rows, z.width)
    lanes, columns = np.repeat([item[:2] for item in replaced], predictors, axis=0).T
    stays, new = np.ones((problem.lanes, t.width), bool), np.arange(added)
    stays[lanes, columns] = False
    old_rows = predictor * rows.width + raw + added * (raw >= first)
    transform = LinearMap.from_entries(
        np.append(old_rows, new % predictors * rows.width + first + new),
        np.append(t.columns, columns),
        np.hstack([t.values * stays[:, t.columns], np.arange(problem.lanes)[:, None] == lanes]),
        (predictors * rows.width, t.width),
        t.chain,
    )
    shard = replace(problem.shards.whole("conditioning"), rows=rows)
    extent = problem.extent._replace(columns=Columns.of(rows))
    return replace(problem, shards=Shards(shard), extent=extent, transform=transform)
