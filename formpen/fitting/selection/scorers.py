"""How the fits along a path are scored: on held-out rows, or by an information criterion."""

import functools

import numpy as np

from formpen import limits
from formpen.errors import FormulaError
from formpen.families.metrics import metric_for
from formpen.fitting.model_frame import ModelFrame
from formpen.fitting.request import Request
from formpen.fitting.selection.criterion_scale import design_effect, rich_dispersion
from formpen.fitting.selection.folds import FoldMemory, Partition
from formpen.fitting.selection.held_out import held_out_error
from formpen.fitting.selection.splits import Split
from formpen.fitting.selection.splitting import plan_splits
from formpen.formula.rules import Criterion, CrossValidation, Holdout
from formpen.model.curve import Curve
from formpen.solver.edf import ActiveCoefficients, shrinkages
from formpen.solver.path import Path
from formpen.solver.workers import Workers

_WORTH_SHARING = 20_000


class Scorer:
    trials: list[Split]
    notes: list[str]
    folds: FoldMemory | None = None

    def score(
        self, trial: Split, path: Path, lams: list[float], fits: list[np.ndarray]
    ) -> np.ndarray:
        """For each λ's (lanes, size) θ: the score, its standard error and the df; NaN if none."""
        raise NotImplementedError

    def curve(self, lams: np.ndarray, scores: np.ndarray) -> Curve:
        raise NotImplementedError


class ValidationScorer(Scorer):
    def __init__(
        self,
        sample: ModelFrame,
        rule: CrossValidation | Holdout,
        workers: Workers,
        request: Request,
    ) -> None:
        self._metric = metric_for(rule.metric, sample.family)
        splits, self._method, self.notes, self.folds = plan_splits(
            sample, rule, request.earlier_folds
        )
        refit = not isinstance(rule, Holdout) or rule.refit
        self.trials = [Split.of(sample, split, refit, workers) for split in splits]

    def score(
        self, trial: Split, path: Path, lams: list[float], fits: list[np.ndarray]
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


class CriterionScorer(Scorer):
    def __init__(self, sample: ModelFrame, rule: Criterion, workers: Workers) -> None:
        self._name, self.notes = rule.name.upper(), []
        self.trials = [
            Split.of(sample, Partition.whole(len(sample.y), sample.cases), True, workers)
        ]
        self._cases = self.trials[0].setup.design.statistics.cases[0]
        self._price = np.log(self._cases) if rule.name == "bic" else 2.0
        # For a Gaussian ridge, one spectrum serves every λ.
        self._spectrum: tuple[Path, float, np.ndarray] | None = None
        setup = self.trials[0].setup
        dispersion = rich_dispersion(setup, workers, self._edf)
        self._scale = dispersion * design_effect(setup)
        if dispersion > 1:
            self.notes.append(
                f"The counts are overdispersed, so {self._name} divides the deviance by "
                f"{dispersion:.3g}, the dispersion with next to no penalty."
            )

    def score(
        self, trial: Split, path: Path, lams: list[float], fits: list[np.ndarray]
    ) -> np.ndarray:
        deviance = np.array(
            [2 * max(path.newton.evaluate(theta).loss[0], 1e-300) / self._scale for theta in fits]
        )
        edf = np.array([self._edf(path, *fit) for fit in zip(lams, fits, strict=True)])
        if path.problem.family.has_dispersion:
            # As the fit nears the data, the logarithm of its error falls without limit.
            deviance = np.where(
                edf <= self._cases / 2, self._cases * np.log(deviance / self._cases), np.nan
            )
        return np.array([deviance + self._price * edf, np.full(len(lams), np.nan), edf])

    def curve(self, lams: np.ndarray, scores: np.ndarray) -> Curve:
        return Curve(lams, scores[0], scores[1], np.zeros(0), self._name, self._name, edf=scores[2])

    def _edf(self, path: Path, lam: float, theta: np.ndarray) -> float:
        problem, hessian = path.problem, path.newton.hessian
        if self._spectrum and self._spectrum[0] is path:
            _, first, shares = self._spectrum
            return float((shares / (shares + lam / first * (1 - shares))).sum())
        face = ActiveCoefficients.of(problem.penalty, theta[0], lam)
        if face.size > 300 and not face.stiffness.any():
            return min(face.size, self._cases * problem.family.predictors)
        if not face.is_exact(hessian):
            raise FormulaError(
                f"λ={self._name.lower()} would need the degrees of freedom of {face.size:,} "
                f"coefficients, and the limit is {limits.DENSE_LEVELS:,}.",
                hint="Use λ=cv.",
            )
        if not problem.family.quadratic:
            hessian.refresh(theta)
        shares = shrinkages(hessian, 0, face)
        is_ridge = not (
            problem.penalty.selects | problem.penalty.bounded & ~problem.penalty.fixed
        ).any()
        if is_ridge and problem.family.quadratic and shares.sum() > 0.01 * len(shares):
            self._spectrum = (path, lam, shares)
        return float(shares.sum())


def scorer_for(sample: ModelFrame, workers: Workers, request: Request) -> Scorer:
    rule = sample.spec.rule
    if isinstance(rule, Criterion):
        return CriterionScorer(sample, rule, workers)
    # With a fixed λ, it is α=cv that asks for folds.
    validation = rule if isinstance(rule, CrossValidation | Holdout) else CrossValidation()
    return ValidationScorer(sample, validation, workers, request)
