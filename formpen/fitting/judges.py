"""How the fits along a path are scored: on held-out rows, or by an information criterion."""

import functools

import numpy as np

from formpen import limits
from formpen.errors import FormulaError
from formpen.fitting.criterion_scale import design_effect, rich_dispersion
from formpen.fitting.request import Request
from formpen.fitting.sample import Sample
from formpen.fitting.splitting import plan_splits
from formpen.fitting.trial import Trial
from formpen.selection.curve import Curve
from formpen.selection.folds import FoldMemory, Split
from formpen.selection.held_out import held_out_error
from formpen.selection.metrics import metric_for
from formpen.selection.rules import Criterion, CrossValidation, Holdout
from formpen.solver.freedom import Face, shrinkages
from formpen.solver.path import Path
from formpen.solver.workers import Workers

_WORTH_SHARING = 20_000


class Judge:
    trials: list[Trial]
    notes: list[str]
    folds: FoldMemory | None = None

    def score(
        self, trial: Trial, path: Path, lams: list[float], fits: list[np.ndarray]
    ) -> np.ndarray:
        """For each λ's (lanes, size) θ: the score, its standard error and the df; NaN if none."""
        raise NotImplementedError

    def curve(self, lams: np.ndarray, scores: np.ndarray) -> Curve:
        raise NotImplementedError


class ByValidation(Judge):
    def __init__(
        self, sample: Sample, rule: CrossValidation | Holdout, workers: Workers, request: Request
    ) -> None:
        self._metric = metric_for(rule.metric, sample.family)
        splits, self._method, self.notes, self.folds = plan_splits(
            sample, rule, request.earlier_folds
        )
        refit = not isinstance(rule, Holdout) or rule.refit
        self.trials = [Trial.of(sample, split, refit, workers) for split in splits]

    def score(
        self, trial: Trial, path: Path, lams: list[float], fits: list[np.ndarray]
    ) -> np.ndarray:
        raw = path.newton.rows.workers.map(
            functools.partial(trial.raw, path), fits, worth_it=fits[0].size > _WORTH_SHARING
        )
        errors = held_out_error(
            trial.judged_rows(path), trial.tests, raw, self._metric, path.newton.moments
        )
        return np.array([*errors, np.full(len(lams), np.nan)])

    def curve(self, lams: np.ndarray, scores: np.ndarray) -> Curve:
        measure, maximized = f"held-out {self._metric.title}", self._metric.maximized
        return Curve(lams, scores[0], scores[1], np.zeros(0), measure, self._method, maximized)


class ByCriterion(Judge):
    def __init__(self, sample: Sample, rule: Criterion, workers: Workers) -> None:
        self._name, self.notes = rule.name.upper(), []
        self.trials = [Trial.of(sample, Split.whole(len(sample.y), sample.cases), True, workers)]
        self._cases = self.trials[0].setup.design.spread.cases[0]
        self._price = np.log(self._cases) if rule.name == "bic" else 2.0
        # For a Gaussian ridge, one spectrum serves every λ.
        self._spectrum: tuple[Path, float, np.ndarray] | None = None
        setup = self.trials[0].setup
        dispersion = rich_dispersion(setup, workers, self._freedom)
        self._scale = dispersion * design_effect(setup)
        if dispersion > 1:
            self.notes.append(
                f"The counts are overdispersed, so {self._name} divides the deviance by "
                f"{dispersion:.3g}, the dispersion with next to no penalty."
            )

    def score(
        self, trial: Trial, path: Path, lams: list[float], fits: list[np.ndarray]
    ) -> np.ndarray:
        deviance = np.array(
            [2 * max(path.newton.evaluate(theta).loss[0], 1e-300) / self._scale for theta in fits]
        )
        freedom = np.array([self._freedom(path, *fit) for fit in zip(lams, fits, strict=True)])
        if path.problem.family.has_dispersion:
            # As the fit nears the data, the logarithm of its error falls without limit.
            deviance = np.where(
                freedom <= self._cases / 2, self._cases * np.log(deviance / self._cases), np.nan
            )
        return np.array([deviance + self._price * freedom, np.full(len(lams), np.nan), freedom])

    def curve(self, lams: np.ndarray, scores: np.ndarray) -> Curve:
        return Curve(
            lams, scores[0], scores[1], np.zeros(0), self._name, self._name, freedom=scores[2]
        )

    def _freedom(self, path: Path, lam: float, theta: np.ndarray) -> float:
        problem, curvature = path.problem, path.newton.curvature
        if self._spectrum and self._spectrum[0] is path:
            _, first, shares = self._spectrum
            return float((shares / (shares + lam / first * (1 - shares))).sum())
        face = Face.of(problem.penalty, theta[0], lam)
        if face.size > 300 and not face.stiffness.any():
            return min(face.size, self._cases * problem.family.predictors)
        if not face.is_exact(curvature):
            raise FormulaError(
                f"λ={self._name.lower()} would need the degrees of freedom of {face.size:,} "
                f"coefficients, and the limit is {limits.DENSE_LEVELS:,}.",
                hint="Use λ=cv.",
            )
        if not problem.family.quadratic:
            curvature.refresh(theta)
        shares = shrinkages(curvature, 0, face)
        is_ridge = not (
            problem.penalty.selects | problem.penalty.bounded & ~problem.penalty.fixed
        ).any()
        if is_ridge and problem.family.quadratic and shares.sum() > 0.01 * len(shares):
            self._spectrum = (path, lam, shares)
        return float(shares.sum())


def judge_for(sample: Sample, workers: Workers, request: Request) -> Judge:
    rule = sample.spec.rule
    if isinstance(rule, Criterion):
        return ByCriterion(sample, rule, workers)
    # With a fixed λ, it is α=cv that asks for folds.
    validation = rule if isinstance(rule, CrossValidation | Holdout) else CrossValidation()
    return ByValidation(sample, validation, workers, request)
