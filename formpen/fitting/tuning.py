"""Walks down the grid of λ in every split at once, and records the held-out error."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from formpen.fitting.request import Request
from formpen.fitting.sample import Sample
from formpen.fitting.setup import Setup, set_up
from formpen.fitting.splitting import plan_splits
from formpen.progress import progress_bar
from formpen.selection.curve import Curve
from formpen.selection.folds import FoldMemory, Split
from formpen.selection.grid import make_grid
from formpen.selection.held_out import HeldOut, held_out_error
from formpen.selection.metrics import Metric, metric_for
from formpen.selection.rules import CrossValidation, Holdout
from formpen.solver.path import Path
from formpen.solver.rows import Rows
from formpen.solver.workers import Workers

# Held-out errors are measured for this many λ at a time.
_STRIDE = 10


@dataclass
class Trial:
    """One split: the fits' problem, and the rows on which they are judged."""

    setup: Setup
    judged_on: Setup
    tests: list[HeldOut]

    @classmethod
    def of(cls, sample: Sample, split: Split, refit: bool, workers: Workers) -> "Trial":
        if refit:
            setup = set_up(sample, split, workers)
            parts = setup.problem.parts[: split.held_out]
            return cls(setup, setup, [HeldOut(lane, rows) for lane, rows in enumerate(parts, 1)])
        learning = set_up(sample, split.only(1), workers)
        validation = set_up(sample, split.only(0), workers, like=learning)
        return cls(learning, validation, [HeldOut(0, validation.problem.parts[0])])


@dataclass
class Tuning:
    trial: Trial
    curve: Curve
    # The solver's θ for all rows, a row for each λ.
    thetas: np.ndarray
    notes: list[str]
    converged: bool
    folds: FoldMemory | None


def tune(
    sample: Sample, rule: CrossValidation | Holdout, workers: Workers, request: Request
) -> Tuning:
    spec, metric = sample.spec, metric_for(rule.metric, sample.family)
    plan = plan_splits(sample, rule, request.earlier_folds)
    refit = not isinstance(rule, Holdout) or rule.refit
    trials = [Trial.of(sample, split, refit, workers) for split in plan.splits]
    setup, paths = trials[0].setup, [Path(trial.setup.problem, workers) for trial in trials]
    ends, *_ = [path.ends() for path in paths]
    is_wide = sample.structure.width - sample.structure.intercept > setup.design.spread.cases[0]
    grid = make_grid(*ends, spec.grid, spec.min_ratio, is_wide)
    thetas: list[np.ndarray] = []
    errors = np.zeros((2, 0))
    with progress_bar("Choosing λ", spec.grid * len(trials), request.progress) as step:
        while True:
            done = len(thetas)
            lams = grid[done : min(done + _STRIDE, spec.grid if done < spec.grid else len(grid))]
            walks = [_walk(*pair, lams, metric, step) for pair in zip(trials, paths, strict=True)]
            thetas += walks[0][0]
            errors = np.hstack([errors, np.mean([walk[1] for walk in walks], axis=0)])
            curve = Curve(
                grid[: len(thetas)] / setup.lam_scale,
                errors[0],
                errors[1],
                np.zeros(0),
                f"held-out {metric.title}",
                plan.method,
                metric.maximized,
            )
            if len(thetas) == len(grid) or (len(thetas) >= spec.grid and not curve.is_improving()):
                break
            if spec.min_ratio is None and curve.has_turned_up(max(spec.grid // 5, 2)):
                break
    path, moments = np.array(thetas), paths[0].newton.moments
    setup.moments = moments.first_lane() if moments else None
    curve.terms = sample.structure.selected(path).sum(axis=1)
    return Tuning(
        trials[0], curve, path, plan.notes, all(p.newton.converged for p in paths), plan.memory
    )


def _walk(
    trial: Trial, path: Path, lams: np.ndarray, metric: Metric, step: Callable[[], None]
) -> tuple[list[np.ndarray], tuple[np.ndarray, np.ndarray]]:
    rows, thetas, raw = path.newton.rows, [], []
    for lam in lams.tolist():
        theta = path.advance(lam)
        thetas.append(theta[0].copy())
        raw.append(rows.to_raw(theta))
        step()
    if trial.judged_on is not trial.setup:
        rows = Rows(trial.judged_on.problem, rows.workers)
    return thetas, held_out_error(rows, trial.tests, raw, metric, path.newton.moments)


def held_out_predictors(trial: Trial, lam: float, workers: Workers) -> tuple[np.ndarray, slice]:
    """The (predictors, rows) out-of-fold predictors, and which of the judged rows they are."""
    path = Path(trial.setup.problem, workers)
    path.approach(lam * trial.setup.lam_scale)
    path.finish(lam * trial.setup.lam_scale)
    raw, rows = path.newton.rows.to_raw(path.theta), Rows(trial.judged_on.problem, workers)
    pieces = [rows.predictor(raw[[lane]])(part)[0] for lane, part in trial.tests]
    return np.hstack(pieces), slice(0, trial.tests[-1].rows.stop)
