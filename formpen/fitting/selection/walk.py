"""The walk down the grid: fits at a stretch of λ, their scores, and whether to go on."""

import copy
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from formpen.fitting.relaxing import blend, refitter_for
from formpen.fitting.selection.grid import make_grid
from formpen.fitting.selection.path_end import Ending
from formpen.fitting.selection.scorers import Scorer
from formpen.fitting.setup import Setup
from formpen.formula.rules import Fixed
from formpen.model.curve import Blends, Curve
from formpen.solver.path import Path

# Fits are scored this many λ at a time; more, if they are small and the walk cannot end early.
_STRIDE, _SMALL_CELLS = 10, 1 << 17
# Few walks go further than so many times the values of λ that were asked for.
_HORIZON = 2


@dataclass
class _Leg:
    """One repeat's fits at a stretch of λ."""

    lams: list[float]
    # The path as the stretch left it, and whether it had converged so far.
    path: Path
    converged: bool
    # (lanes, size) θ for each blend and each λ, and (blends, λ) marks of those that get no score.
    fits: list[np.ndarray]
    unscored: np.ndarray
    # Of the fit to all rows.
    thetas: list[np.ndarray]
    losses: list[float]
    refits: list[np.ndarray] = field(default_factory=list)


@dataclass(frozen=True)
class Walk:
    setup: Setup
    curve: Curve
    # The θ for all rows at each λ, with any refit.
    thetas: np.ndarray
    refits: np.ndarray | None
    converged: bool


def walk(setup: Setup, paths: list[Path], scorer: Scorer, step: Callable[[], None]) -> Walk:
    spec, design_spec = setup.model_frame.spec, setup.design_spec
    if isinstance(spec.rule, Fixed):
        grid, floor = np.array([spec.rule.value * setup.lam_scale]), 0.0
        for path in paths:
            path.approach(grid[0])
    else:
        ends, *_ = [path.ends(setup.means_about_shifts()) for path in paths]
        grid, floor = make_grid(*ends, spec.grid, spec.min_ratio, setup.is_wide)
    ending = Ending(setup, floor / setup.lam_scale, setup.is_wide)
    stretches = zip(*(_legs(setup, path, grid, step) for path in paths), strict=True)
    # A Gaussian model's fits need no rows. Where its scores cost a round, one serves them all.
    looks_ahead = setup.family.quadratic and scorer.reads_rows and not setup.problem.shards.is_local
    thetas, losses, refits = list[np.ndarray](), list[float](), list[np.ndarray]()
    scores = np.zeros((3, len(spec.relax) or 1, 0))
    for legs, found in _scored(stretches, scorer, looks_ahead * _HORIZON * spec.grid):
        thetas += legs[0].thetas
        losses += legs[0].losses
        refits += legs[0].refits
        scores = np.concatenate([scores, found], axis=2)
        curve = scorer.curve(grid[: len(thetas)] / setup.lam_scale, scores[:, 0])
        if spec.relax:
            curve = curve.with_blends(Blends(spec.relax, scores[0], scores[1]))
        may_end = spec.min_ratio is None and len(thetas) < len(grid)
        if may_end and ending.is_reached(legs[0].path, curve, losses, thetas[curve.best]):
            break
    fitted = np.array(thetas)
    terms = design_spec.selected(setup.stacking.by_column(fitted != 0)).sum(axis=1)
    # A given λ is reported as written, not as it comes back from the solver's scale.
    reported = np.array([spec.rule.value], float) if isinstance(spec.rule, Fixed) else curve.lam
    curve, converged = replace(curve, lam=reported, terms=terms), all(leg.converged for leg in legs)
    return Walk(setup, curve, fitted, np.array(refits) if spec.relax else None, converged)


def _legs(setup: Setup, path: Path, grid: np.ndarray, step: Callable[[], None]) -> Iterator[_Leg]:
    spec, done = setup.model_frame.spec, 0
    refitter = refitter_for(setup, path) if spec.relax else None
    stride = max(_STRIDE, _SMALL_CELLS // path.theta.size if spec.min_ratio else 0)
    # Past the values asked for, a coarse grid must not stride over many powers of ten.
    further = min(_STRIDE, max(spec.grid // _STRIDE, 1))
    while done < len(grid):
        stop = min(done + stride, spec.grid) if done < spec.grid else done + further
        lams, done = grid[done:stop].tolist(), stop
        fits, failed, losses = [], [], []
        for fit in path.along(lams):
            fits.append(fit)
            # A concave fit that stops short may be far from any solution, so it gets no score.
            failed.append(path.penalty.is_concave and len(grid) > 1 and not path.newton.converged)
            path.newton.converged |= failed[-1]
            losses.append(path.newton.loss[0])
            step()
        thetas, unscored = [theta[0].copy() for theta in fits], np.array([failed])
        leg = _Leg(lams, copy.copy(path), path.newton.converged, fits, unscored, thetas, losses)
        if refitter:
            found = [refitter.refit(theta) for theta in fits]
            leg.refits = [refit.theta[0].copy() for refit in found]
            lacking = np.outer(spec.relax, [not refit.exists.all() for refit in found])
            leg.unscored = unscored | lacking.astype(bool)
            pairs = list(zip(fits, found, strict=True))
            leg.fits = [blend(fit, r.theta, share) for share in spec.relax for fit, r in pairs]
        yield leg


def _scored(
    stretches: Iterator[tuple[_Leg, ...]], scorer: Scorer, ahead: float
) -> Iterator[tuple[tuple[_Leg, ...], np.ndarray]]:
    """Each stretch with its (3, blends, λ) scores, of which so many λ `ahead` are taken at once."""
    for first in stretches:
        batch, count = [first], len(first[0].lams)
        while count < ahead and (following := next(stretches, None)):
            batch.append(following)
            count += len(following[0].lams)
        by_repeat = [_scores(scorer, k, legs) for k, legs in enumerate(zip(*batch, strict=True))]
        for stretch, scores in zip(batch, zip(*by_repeat, strict=True), strict=True):
            yield stretch, np.mean(scores, axis=0)
        ahead *= 2


def _scores(scorer: Scorer, repeat: int, legs: tuple[_Leg, ...]) -> list[np.ndarray]:
    lams = [lam for leg in legs for lam in leg.lams * len(leg.unscored)]
    fits = [fit for leg in legs for fit in leg.fits]
    scores = np.array(scorer.score(repeat, legs[-1].path, lams, fits))
    edges = itertools.pairwise([0, *itertools.accumulate(len(leg.fits) for leg in legs)])
    return [
        np.where(leg.unscored, np.nan, scores[:, start:stop].reshape(3, *leg.unscored.shape))
        for leg, (start, stop) in zip(legs, edges, strict=True)
    ]
