"""How the fits along a path are scored: on held-out rows, or by an information criterion."""

from typing import Any, Protocol

import numpy as np

from formpen import limits
from formpen.errors import FormulaError
from formpen.families.metrics import metric_for
from formpen.fitting.selection.criterion_scale import design_effect, rich_dispersion
from formpen.fitting.selection.folds import Splits
from formpen.fitting.selection.held_out import HeldOut
from formpen.fitting.setup import Setup
from formpen.formula.rules import Criterion, Validation
from formpen.model.curve import Curve
from formpen.solver.edf import ActiveCoefficients, Shrinkage
from formpen.solver.path import Path
from formpen.solver.problem import Problem
from formpen.solver.spectra import BorderedSpectrum, Spectrum
from formpen.solver.workers import Workers

# With more active coefficients and no shrinkage, they are counted: finding their rank is slow.
_COUNTED_EDF = 300
# A spectrum taken where ridge leaves less than this share of the edf has lost its digits.
_TELLING_EDF = 0.01
# An exact fit must still have a logarithm.
_LEAST_LOSS = 1e-300


class Scorer(Protocol):
    notes: list[str]
    # Whether scoring a Gaussian model takes a pass over the rows.
    reads_rows: bool

    def score(self, repeat: int, path: Path, lams: list[float], fits: list[np.ndarray]) -> Any:
        """For each λ's (lanes, size) θ: the score, its standard error and the edf; NaN if none."""

    def curve(self, lams: np.ndarray, scores: np.ndarray) -> Curve: ...


class ValidationScorer:
    def __init__(self, setups: list[Setup], splits: Splits) -> None:
        rule = setups[0].model_frame.spec.rule
        name = rule.metric if isinstance(rule, Validation) else Validation.metric
        self._metric, self._method = metric_for(name, setups[0].family), splits.method
        self._held_out, self.notes = list(map(HeldOut, setups)), splits.notes
        self.reads_rows = not self._held_out[0].is_by_moments(self._metric)

    def score(self, repeat: int, path: Path, lams: list[float], fits: list[np.ndarray]) -> Any:
        mean, se = self._held_out[repeat].errors(path, fits, self._metric)
        return mean, se, np.full(len(lams), np.nan)

    def curve(self, lams: np.ndarray, scores: np.ndarray) -> Curve:
        measure, maximized = f"held-out {self._metric.title}", self._metric.maximized
        return Curve(lams, scores[0], scores[1], np.zeros(0), measure, self._method, maximized)


class CriterionScorer:
    reads_rows = False

    def __init__(self, setup: Setup, rule: Criterion, workers: Workers) -> None:
        self._name, self._cases, self.notes = rule.name.upper(), setup.cases, list[str]()
        # In a partial likelihood it is the events that count, and the intercept does not.
        sets = setup.problem.risk_sets
        count, self._idle = (sets.y @ sets.cases, 1) if sets else (self._cases, 0)
        self._price = np.log(count) if rule.name == "bic" else 2.0
        # For a Gaussian ridge, one spectrum serves every λ.
        self._spectrum: tuple[Problem, float, Spectrum | BorderedSpectrum] | None = None
        dispersion = rich_dispersion(setup, workers, self._edf)
        self._scale = dispersion * design_effect(setup)
        if dispersion > 1:
            self.notes.append(
                f"The counts are overdispersed, so {self._name} divides the deviance by "
                f"{dispersion:.3g}, the dispersion with next to no penalty."
            )

    def score(self, repeat: int, path: Path, lams: list[float], fits: list[np.ndarray]) -> Any:
        measured = [self._measure(path, *fit) for fit in zip(lams, fits, strict=True)]
        deviance, edf = np.array(measured).T
        edf -= self._idle
        if path.problem.family.has_dispersion:
            # As the fit nears the data, the logarithm of its error falls without limit.
            deviance = np.where(
                edf <= self._cases / 2, self._cases * np.log(deviance / self._cases), np.nan
            )
        return deviance + self._price * edf, np.full(len(lams), np.nan), edf

    def curve(self, lams: np.ndarray, scores: np.ndarray) -> Curve:
        return Curve(lams, scores[0], scores[1], np.zeros(0), self._name, self._name, edf=scores[2])

    def _measure(self, path: Path, lam: float, theta: np.ndarray) -> tuple[float, float]:
        """The scaled deviance and the edf, of which an estimated shape is one."""
        newton, family = path.newton, path.problem.family
        newton.suit(theta)
        loss = max(newton.evaluate(theta).loss[0], _LEAST_LOSS)
        deviance = (2 * loss + newton.hessian.loss.excess()) / self._scale
        return deviance, self._edf(path, lam, theta) + family.estimates_shape

    def _edf(self, path: Path, lam: float, theta: np.ndarray) -> float:
        problem, hessian = path.problem, path.newton.hessian
        if self._spectrum and self._spectrum[0] is problem:
            _, first, spectrum = self._spectrum
            return float(spectrum.edf(np.array([lam / first]))[0])
        active = ActiveCoefficients.of(problem.penalty, theta[0], lam)
        if active.size > _COUNTED_EDF and not active.stiffness.any():
            return min(active.size, self._cases * problem.family.predictors)
        shrinkage = Shrinkage(hessian, 0, active)
        if not shrinkage.is_exact:
            raise FormulaError(
                f"λ={self._name.lower()} would need the degrees of freedom of {active.size:,} "
                f"coefficients, and the limit is {limits.DENSE_LEVELS:,}.",
                hint="Use λ=cv.",
            )
        if not problem.family.quadratic:
            hessian.refresh(theta)
        edf = shrinkage.edf()
        is_ridge = not (
            problem.penalty.selects | problem.penalty.bounded & ~problem.penalty.fixed
        ).any()
        is_telling = edf > _TELLING_EDF * min(active.size, hessian.state_size)
        if is_ridge and problem.family.quadratic and is_telling and shrinkage.has_exact_spectrum:
            self._spectrum = (problem, lam, shrinkage.spectrum())
        return edf
