"""A Cox model's predictions beside what was observed, within the risk sets of those rows."""

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from formpen.families.concordance import concordance
from formpen.families.cox import Cox
from formpen.families.follow_up import FollowUp
from formpen.families.performance import Predictions

if TYPE_CHECKING:
    from formpen.solver.risk_sets import RiskSets

# A hazard ratio of e to this power for each SD of the predictor is on its way to infinity.
_STEEPEST = 64.0
# Predictors that vary by less than this differ by rounding alone.
_CONSTANT = 1e-10


@dataclass(frozen=True)
class SurvivalPredictions(Predictions):
    follow_up: FollowUp

    @functools.cached_property
    def _sets(self) -> RiskSets:
        from formpen.solver.risk_sets import RiskSets

        assert isinstance(self.family, Cox)
        return RiskSets(self.follow_up, self.y, self.weights, self.cases, self.family.efron)

    @property
    def _null(self) -> np.ndarray:
        return np.zeros_like(self.eta) + (0 if self.offset is None else self.offset)

    def expected(self) -> np.ndarray:
        """Each row's cumulative hazard while it was at risk."""
        return self._sets.evaluate(self.eta).expected[0] / self.weights

    def mean(self, metric: str) -> float:
        if metric == "concordance":
            return float(concordance(self.follow_up, self.y, self.weights, self.eta[0]))
        return float(self._sets.deviance(self.eta)[0] / self.weights.sum())

    def deviance_explained(self) -> float:
        own, null = self._sets.deviance(np.vstack([self.eta, self._null]))
        return float(1 - own / null) if null > 0 else np.nan

    def calibration_slope(self) -> float:
        from scipy.optimize import brentq

        null, observed = self._null, self.weights * self.y
        x = (self.eta - null)[0]
        if not (spread := x.std()) > _CONSTANT:
            return np.nan
        x = (x - x.mean()) / spread

        def score(slope: float) -> float:
            return float(x @ (observed - self._sets.evaluate(null + slope * x).expected[0]))

        reach, rounding = 1.0, _CONSTANT * observed.sum()
        with np.errstate(all="ignore"):
            while not (score(-reach) > rounding and score(reach) < -rounding):
                if (reach := 2 * reach) > _STEEPEST:
                    return np.nan
        return float(brentq(score, -reach, reach) / spread)
