"""Predictions beside what was observed, and the measures of how well they agree."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from formpen.errors import FormpenError
from formpen.families import Family
from formpen.families.binomial import Binomial
from formpen.families.metrics import METRICS, Ranking
from formpen.families.recalibration import recalibrate
from formpen.text.phrases import listing

# Linear predictors that agree to this many decimals are tied.
_TIED_DECIMALS = 10


@dataclass(frozen=True)
class Predictions:
    family: Family
    # (predictors, rows), with the offset.
    eta: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    offset: np.ndarray | None
    # Where the rows are in their frame. One whose cases are in several folds is there for each.
    positions: np.ndarray
    # The counts, which are also in the weights.
    cases: np.ndarray | None

    @property
    def has_exposure(self) -> bool:
        return self.offset is not None and self.family.link_name == "log"

    @functools.cached_property
    def rates(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Observed and predicted (classes, rows) for a unit of exposure, and the rows' exposure."""
        family, observed = self.family, self.family.observed(self.y).astype(float, copy=False)
        with np.errstate(over="ignore"):
            if self.offset is None or not self.has_exposure:
                return observed, family.mean(self.eta[None])[0], self.weights
            # Rounded, so that taking the offset off again does not part rows with one rate.
            predicted = family.mean((self.eta - self.offset).round(_TIED_DECIMALS)[None])[0]
            exposure = np.exp(self.offset)
        observed = np.divide(observed, exposure, out=np.zeros_like(observed), where=exposure > 0)
        return observed, predicted, self.weights * exposure

    @functools.cached_property
    def ranking(self) -> Ranking:
        """For a response with one mean."""
        (observed,), (predicted,), exposure = self.rates
        # Probabilities round to 1 long before their logits tie.
        return Ranking.of(predicted if self.has_exposure else self.eta[0], observed, exposure)

    def mean(self, metric: str) -> float:
        with np.errstate(over="ignore"):
            means = METRICS[metric].measure(self.family, self.eta[None], self.y, self.weights)
        return float(means[0])

    def deviance_explained(self) -> float:
        """Against the intercept, and the offset, that suit these very rows best."""
        null = recalibrate(self.family, None, self.y, self.weights, self.offset)
        if null is None or (self.y.min() == self.y.max() and self.offset is None):
            return np.nan
        excess = float(np.sum(self.family.excess(self.y) * self.weights) / self.weights.sum())
        return 1 - (self.mean("deviance") - excess) / null.deviance if null.deviance else np.nan

    def calibration_slope(self) -> float:
        """Of the response on the linear predictor, in the same family."""
        found = recalibrate(self.family, self.eta, self.y, self.weights, self.offset)
        return np.nan if found is None else found.slope

    def brier(self) -> float:
        """For each trial, so that it is the same whether or not the trials are grouped."""
        if self.family.classes:
            return self.mean("mse")
        return self.mean("mse") + float(np.average(self.y * (1 - self.y), weights=self.weights))

    def gini(self) -> float:
        """As a share of the Gini of a perfect order."""
        if is_binary(self.family):
            return 2 * self.ranking.area_under_curve() - 1
        (observed,), _, exposure = self.rates
        perfect = Ranking.of(observed, observed, exposure)
        if len(perfect.weights) == 1:
            return np.nan
        return self.ranking.concentration() / perfect.concentration()


def is_binary(family: Family) -> bool:
    return isinstance(family, Binomial)


def _has_probabilities(family: Family) -> bool:
    return is_binary(family) or family.by_class


def _is_amount(family: Family) -> bool:
    return not (_has_probabilities(family) or family.is_survival)


class Measure(NamedTuple):
    title: str
    of: Callable[[Predictions], float]
    suits: Callable[[Family], bool] = lambda family: True
    # 1 if less is better, -1 if more is, and 0 if it ranks no models.
    sign: int = 1
    is_share: bool = False


MEASURES = {
    "deviance": Measure("Deviance", lambda p: p.mean("deviance")),
    "deviance_explained": Measure(
        "Deviance explained", lambda p: p.deviance_explained(), sign=-1, is_share=True
    ),
    "rmse": Measure(
        "RMSE", lambda p: p.mean("mse") ** 0.5, lambda f: not (f.classes or f.is_survival)
    ),
    "mae": Measure("MAE", lambda p: p.mean("mae"), _is_amount),
    "error": Measure("Error rate", lambda p: p.mean("error"), lambda f: bool(f.classes), 1, True),
    "auc": Measure("AUC", lambda p: p.ranking.area_under_curve(), is_binary, -1),
    "brier": Measure("Brier score", Predictions.brier, _has_probabilities),
    "gini": Measure("Gini", Predictions.gini, lambda f: not (f.by_class or f.is_survival), -1),
    "concordance": Measure(
        "Concordance", lambda p: p.mean("concordance"), lambda f: f.is_survival, -1
    ),
    "calibration_slope": Measure("Calibration slope", lambda p: p.calibration_slope(), sign=0),
}


def ranking_measure(name: str, family: Family) -> str:
    """The measure that ranks models as `name` asks; the MSE ranks them by its root."""
    names = [key for key, measure in MEASURES.items() if measure.sign and measure.suits(family)]
    if isinstance(name, str) and name == "mse" and not family.is_survival:
        return "rmse" if "rmse" in names else "brier"
    if not isinstance(name, str) or name not in names:
        raise FormpenError(
            f"there is no metric {name!r:.40} to rank {family.name} models by.",
            hint=f"Use one of {listing(names, len(names))}.",
        )
    return name
