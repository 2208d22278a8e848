"""Chooses λ, and α with it: walks down the grid in every split at once, judging each fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from formpen.fitting.model_frame import ModelFrame
from formpen.fitting.request import Request
from formpen.fitting.selection.folds import FoldMemory
from formpen.fitting.selection.grid import make_grid
from formpen.fitting.selection.path_end import Ending
from formpen.fitting.selection.scorers import Scorer, scorer_for
from formpen.fitting.selection.splits import Split
from formpen.formula.rules import Fixed
from formpen.model.curve import Curve
from formpen.solver.moments import Moments
from formpen.solver.path import Path
from formpen.solver.workers import Workers
from formpen.text.progress import progress_bar

# Fits are judged this many λ at a time; more, if they are small and the walk cannot end early.
_STRIDE, _SMALL_CELLS = 10, 1 << 15
# Ties go to the earlier, sparser mix.
_ALPHAS = (1.0, 0.9, 0.75, 0.5, 0.25, 0.1, 0.0)


@dataclass
class Tuning:
    trial: Split
    curve: Curve
    # The solver's θ for all rows, a row for each λ.
    thetas: np.ndarray
    notes: list[str]
    converged: bool
    folds: FoldMemory | None


def tune(sample: ModelFrame, workers: Workers, request: Request) -> Tuning:
    scorer = scorer_for(sample, workers, request)
    alphas = _ALPHAS if sample.tunes_alpha else (None,)
    known: list[Moments | None] = [None] * len(scorer.trials)
    found: list[Tuning] = []
    with progress_bar(
        "Choosing λ", sample.spec.grid * len(known) * len(alphas), request.progress
    ) as step:
        for alpha in alphas:
            trials = [
                t if alpha is None else replace(t, setup=t.setup.with_alpha(alpha))
                for t in scorer.trials
            ]
            paths = [
                Path(t.setup.problem, workers, moments)
                for t, moments in zip(trials, known, strict=True)
            ]
            known = [path.newton.moments for path in paths]
            found.append(_walk(scorer, trials, paths, step))
    best = min(found, key=lambda tuning: float(f"{tuning.curve.badness.min():.10g}"))
    best.trial.setup.moments = known[0].first_lane() if known[0] else None
    return replace(best, converged=all(tuning.converged for tuning in found))


def _walk(
    scorer: Scorer, trials: list[Split], paths: list[Path], step: Callable[[], None]
) -> Tuning:
    setup = trials[0].setup
    spec, design_spec = setup.sample.spec, setup.sample.design_spec
    is_wide = design_spec.width - design_spec.intercept > setup.design.statistics.cases[0]
    if isinstance(spec.rule, Fixed):
        grid, floor = np.array([spec.rule.value * setup.lam_scale]), 0.0
        for path in paths:
            path.approach(grid[0])
    else:
        ends, *_ = [path.ends() for path in paths]
        grid, floor = make_grid(*ends, spec.grid, spec.min_ratio, is_wide)
    ending = Ending(setup, paths[0], floor / setup.lam_scale, is_wide)
    thetas: list[np.ndarray] = []
    losses: list[float] = []
    scores = np.zeros((3, 0))
    affordable = _SMALL_CELLS // paths[0].theta.size if spec.min_ratio else 0
    stride = max(_STRIDE, affordable)
    while True:
        done = len(thetas)
        # Past the values asked for, a coarse grid must not stride over many powers of ten.
        further = min(_STRIDE, max(spec.grid // _STRIDE, 1))
        stop = min(done + stride, spec.grid) if done < spec.grid else done + further
        lams = grid[done:stop].tolist()
        judged = []
        for trial, path in zip(trials, paths, strict=True):
            fits = []
            for lam in lams:
                fits.append(path.advance(lam))
                if path is paths[0]:
                    losses.append(path.newton.loss[0])
                step()
            thetas += [theta[0].copy() for theta in fits if path is paths[0]]
            judged.append(scorer.score(trial, path, lams, fits))
        scores = np.hstack([scores, np.mean(judged, axis=0)])
        curve = scorer.curve(grid[: len(thetas)] / setup.lam_scale, scores)
        if len(thetas) == len(grid):
            break
        if spec.min_ratio is None and ending.is_reached(curve, losses, thetas[curve.best]):
            break
    fitted = np.array(thetas)
    curve.terms = design_spec.selected(setup.stacking.by_column(fitted != 0)).sum(axis=1)
    converged = all(path.newton.converged for path in paths)
    return Tuning(trials[0], curve, fitted, scorer.notes, converged, scorer.folds)
