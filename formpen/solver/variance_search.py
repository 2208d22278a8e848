"""The variances that maximize a quadratic loss's restricted likelihood. It reads no rows."""

import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from formpen.solver.pooling import Pools
from formpen.solver.posterior import Blocks, Posterior
from formpen.solver.tolerances import TINY

# Steps of the search, and cuts of one, before giving up. A sound search takes about ten.
_STEPS, _CUTS = 100, 12
# Where the rows are all but interpolated, the criterion is too flat to lead back. So a step keeps
# the first share of the residual df, of which the second number is as good as none.
_LEAST_LEFT, _NO_DF = 0.4, 0.01
# The likelihood may have a lesser peak at 0, so a component with more edf than the first falls
# by no more than the second factor in a step.
_FEW_EDF, _STEEPEST_FALL = 1.0, 10.0
# A component with less than this share of its information left, and as few edf, repeats the
# unpenalized columns.
_CONFOUNDED = 1e-9
# A prior this many times as wide as the data's own error is as good as none.
_WIDEST = 1e13
# Added to the scaled information, which is singular where two components do the same work.
_DAMPING = 1e-6
# Once a step promises less than the first, the slopes met in the last few steps correct the average
# information, which alone converges linearly. Each may lower it to the last share.
_NEAR, _SECANTS, _FLATTEST = 0.5, 3, 0.2
# Sums of squares are known to this share of the terms that they are made from.
_ROUNDING = 1e-14
# A pooled variance never reaches 0 by itself. With fewer edf than this, it is put there.
_FAINT_EDF = 0.1
# Its logarithm moves by no more than this in a step, since the criterion flattens out both ways.
_LOG_STEP = 2.5


class WorkingModel(NamedTuple):
    """The loss near `origin`: squares / 2 + gradient·δ + δᵀHδ / 2."""

    blocks: Blocks
    origin: np.ndarray
    gradient: np.ndarray
    squares: float
    # The cases less the unpenalized coefficients; None where the dispersion is 1.
    residual_df: float | None


@dataclass(frozen=True)
class Trial:
    """The working model's fit at some variances."""

    variances: np.ndarray
    posterior: Posterior
    theta: np.ndarray
    # Xᵀ times the weighted residuals.
    pull: np.ndarray
    dispersion: float
    # -2 log restricted likelihood, up to a constant, and how far rounding may have moved it.
    criterion: float
    rounding: float


class VarianceSearch:
    """Projected Newton steps on the average information, which need only the exact traces."""

    def __init__(self, model: WorkingModel, loadings: sparse.csr_array, pools: Pools) -> None:
        self.model, self._loadings, blocks = model, loadings, model.blocks
        self._unpenalized = loadings.sum(axis=0) == 0
        self._moves = np.zeros(len(model.origin), bool)
        self._moves[blocks.levels] = self._moves[blocks.others] = True
        self._sizes = loadings * (blocks.diagonal * self._moves)
        self._totals = self._sizes.sum(axis=1)
        self._pools = pools.among(self._totals > 0)

    def completed(self, variances: np.ndarray) -> np.ndarray:
        """With a guess for each that is NaN, and for each 0 that a pool does not admit."""
        lacking = np.isnan(variances) | (self._pools.pooled & (variances == 0))
        return np.where(lacking, self._first_guess(), variances) if lacking.any() else variances

    def without_faint(self, trial: Trial) -> Trial:
        edf = trial.variances * (self._loadings @ trial.posterior.information())
        faint = self._pools.pooled & (edf < _FAINT_EDF)
        if not faint.any():
            return trial
        others = VarianceSearch(self.model, self._loadings, self._pools.among(~faint))
        return others.at(np.where(faint, 0, trial.variances))

    def _first_guess(self) -> np.ndarray:
        """Variances that would shrink each component's typical column by half.

        They are less where that would use up many of the residual df.
        """
        sizes = self._sizes.tocoo()
        owners, logs = sizes.row[sizes.data > 0], np.log(sizes.data[sizes.data > 0])
        counts = np.bincount(owners, minlength=sizes.shape[0])
        guess = np.exp(-np.bincount(owners, logs, len(counts)) / counts.clip(1)) * (counts > 0)
        for _ in range(_CUTS):
            ratios = guess @ self._sizes
            if (ratios / (1 + ratios)).sum() <= (self.model.residual_df or np.inf) / 2:
                break
            guess /= _STEEPEST_FALL
        return guess

    def at(self, variances: np.ndarray, posterior: Posterior | None = None) -> Trial:
        """A `posterior` must be that of the same Hessian and variances."""
        blocks, origin, gradient, squares, residual_df = self.model
        prior = np.where(self._unpenalized, np.inf, variances @ self._loadings)
        posterior = posterior or Posterior(blocks, prior)
        precision = posterior.precision()
        step = np.where(self._moves & (prior == 0), -origin, 0.0)
        pull = -gradient - blocks.whole @ step - precision * origin
        step += posterior.solve(pull[:, None])[:, 0]
        theta, change = origin + step, blocks.whole @ step
        pull = np.where(precision > 0, precision * theta, -gradient - change) * self._moves
        gain = step @ (2 * gradient + change) + precision @ theta**2
        dispersion, misfit = 1.0, gain
        rounding = _ROUNDING * (squares + blocks.diagonal @ step**2) + TINY
        if residual_df is not None:
            dispersion = max(squares + gain, rounding) / residual_df
            misfit = residual_df * np.log(dispersion)
        criterion = posterior.log_determinant + misfit + self._pools.criterion(variances)
        rounding = rounding / dispersion + _ROUNDING * (abs(misfit) + posterior.variance_ratios())
        return Trial(variances, posterior, theta, pull, dispersion, criterion, rounding)

    def run(self, trial: Trial, tolerance: float) -> tuple[Trial, bool]:
        """The best trial, and whether the criterion is within `tolerance` of its minimum."""
        visited: list[tuple[np.ndarray, np.ndarray]] = []
        for _ in range(_STEPS):
            if self._df_left(trial) <= _NO_DF:
                # The optimum is at a dispersion of 0, which only infinite variances reach.
                return trial, False
            target, promise = self._newton_step(trial, visited)
            del visited[: -_SECANTS if promise < _NEAR else None]
            if promise <= tolerance:
                # An estimate of 0 is exactly 0.
                vanishes = (target == 0) & (trial.variances > 0)
                return (vanishes.any() and self._towards(trial, target, 1)) or trial, True
            if not (new := self._towards(trial, target, _CUTS)):
                return trial, False
            if promise <= trial.rounding:
                return new, True
            trial = new
        return trial, False

    def _towards(self, trial: Trial, target: np.ndarray, attempts: int) -> Trial | None:
        """A better trial on the way to the target, if there is one."""
        share, least = 1.0, _LEAST_LEFT * self._df_left(trial)
        for _ in range(attempts):
            linear = (1 - share) * trial.variances + share * target
            geometric = trial.variances ** (1 - share) * target**share
            new = self.at(np.where(self._pools.pooled, geometric, linear))
            is_better = new.criterion <= trial.criterion + trial.rounding
            if (left := self._df_left(new)) >= least and is_better:
                return new
            # Near interpolation, the df that are left fall as the variances rise.
            share *= min(0.5, left / least)
        return None

    def _df_left(self, trial: Trial) -> float:
        """For the dispersion; a constant where that is known."""
        if self.model.residual_df is None:
            return 1.0
        used = trial.posterior.edf()[~self._unpenalized].sum()
        return max(self.model.residual_df - used, _NO_DF)

    def _newton_step(
        self, trial: Trial, visited: list[tuple[np.ndarray, np.ndarray]]
    ) -> tuple[np.ndarray, float]:
        """The next variances, and the fall in the criterion that they promise.

        It adds this trial's variances and slopes to those `visited`.
        """
        now = trial.variances
        traces = self._loadings @ trial.posterior.information()
        squares = self._loadings @ trial.pull**2 / trial.dispersion
        edf, slope, pooled = now * traces, traces - squares, self._pools.pooled
        is_known = (traces > _CONFOUNDED * self._totals) | (edf > _CONFOUNDED**0.5)
        is_known &= squares > 0
        moving = np.flatnonzero(pooled | (is_known & ((now > 0) | (slope < 0))))
        target = np.zeros(len(now))
        if not moving.size:
            return target, 0.0
        # So scaled, the step is exact for a balanced design from any start. At the optimum it is 1.
        ratios = np.sqrt(np.divide(traces, squares, out=np.zeros(len(now)), where=is_known))
        # A pool's prior is convex in the logarithms, so those are what its members step in.
        scales = np.where(pooled, now * np.sqrt(ratios), ratios)[moving]
        places, slope = np.log(now, out=now.copy(), where=pooled), slope * np.where(pooled, now, 1)
        loadings, residual_df = self._loadings[moving], self.model.residual_df
        curvature = average_information(
            trial.posterior, loadings, trial.pull, trial.dispersion, residual_df
        )
        prior_slope, prior_curvature = self._pools.derivatives(now)
        curvature = curvature * scales * scales[:, None] + prior_curvature[moving][:, moving]
        slope += prior_slope
        visited.append((places, slope))
        for before, after in itertools.pairwise(visited):
            step, change = np.subtract(after, before)
            if not np.delete(step, moving).any():
                curvature = _with_secant(curvature, step[moving], change[moving])
        lowest = np.where(edf > _FEW_EDF, now / _STEEPEST_FALL, 0.0)[moving]
        widest = _WIDEST * np.diff(self._loadings.indptr)[moving] / self._totals[moving]
        now, slope, pooled = now[moving], slope[moving], pooled[moving]
        lower = np.where(pooled, -_LOG_STEP, lowest - now)
        upper = np.where(pooled, _LOG_STEP * (now < widest), np.maximum(widest - now, 0))
        step = _bounded_minimum(curvature, slope, lower, upper)
        target[moving] = np.where(pooled, now * np.exp(step * pooled), now + step)
        return target, float(-step @ (slope + curvature @ step / 2))


def average_information(
    posterior: Posterior,
    loadings: sparse.csr_array,
    pull: np.ndarray,
    dispersion: float,
    residual_df: float | None,
) -> np.ndarray:
    """Uᵀ(H - H·(H + V⁻¹)⁻¹·H)U / φ, where U has each component's loadings times the pull."""
    whole, precision = posterior.blocks.whole, posterior.precision()

    def loaded(values: np.ndarray) -> sparse.csr_array:
        entries = (loadings.data * values[loadings.indices], loadings.indices, loadings.indptr)
        matrix = sparse.csr_array(entries, loadings.shape, copy=True)
        matrix.eliminate_zeros()
        return matrix

    # In this form nothing cancels, however wide or narrow the prior.
    inside, outside = loaded(pull * (precision > 0)), loaded(pull * (precision == 0))
    inward, outward = (_dense(side @ whole) for side in (inside, outside))
    solved = outside.toarray().T + posterior.solve((inside.toarray() * precision - outward).T)
    matrix = (inward + outward) @ solved / dispersion
    if residual_df is not None:
        squares = loadings @ pull**2 / dispersion
        matrix -= np.outer(squares, squares) / residual_df
    return (matrix + matrix.T) / 2


def _dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def _with_secant(curvature: np.ndarray, step: np.ndarray, change: np.ndarray) -> np.ndarray:
    """BFGS's update for a step that changed the slope so, with Powell's damping."""
    expected = curvature @ step
    bend, found = step @ expected, step @ change
    if not bend > 0:
        return curvature
    if found < _FLATTEST * bend:
        change = expected + (change - expected) * (1 - _FLATTEST) * bend / (bend - found)
    return (
        curvature - np.outer(expected, expected / bend) + np.outer(change, change / (step @ change))
    )


def _bounded_minimum(
    curvature: np.ndarray, slope: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> np.ndarray:
    """Of slope·x + xᵀ·curvature·x / 2 between bounds that admit 0, by an active set."""
    scale = np.sqrt(np.abs(curvature.diagonal()) + TINY)
    # Where the fit is exact, the curvature is rounding. Correlations beyond 1 would then give
    # eigenvalues so large that the damping is lost beside them.
    limit = np.outer(scale, scale)
    values, vectors = np.linalg.eigh(curvature.clip(-limit, limit) / limit)
    matrix, slope = (vectors * np.maximum(values, _DAMPING)) @ vectors.T, slope / scale
    x, free = np.zeros(len(slope)), np.ones(len(slope), bool)
    for _ in range(4 * len(x) + 1):
        move = np.zeros(len(x))
        move[free] = -np.linalg.solve(matrix[free][:, free], (slope + matrix @ (x * scale))[free])
        move /= scale
        edge = np.where(move < 0, lower, upper)
        room = np.divide(edge - x, move, out=np.full(len(x), np.inf), where=move != 0)
        if room[first := room.argmin()] < 1:
            x += room[first] * move
            x[first], free[first] = edge[first], False
            continue
        x += move
        inwards = (slope + matrix @ (x * scale)) * np.where(x <= lower, -1, 1) * ~free
        if inwards.max() <= 0:
            break
        free[inwards.argmax()] = True
    return x.clip(lower, upper)
