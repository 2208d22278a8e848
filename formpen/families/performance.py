"""Predictions beside what was observed, and the measures of how well they agree."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from formpen.errors import FormpenError
from formpen.families import Family
from formpen.families.binned_ranking import Scored, ranking_of
from formpen.families.binomial import Binomial
from formpen.families.metrics import METRICS, Ranking
from formpen.families.recalibration import recalibrate
from formpen.shards.base import Shards
from formpen.text.phrases import listing

# Linear predictors that agree to this many decimals are tied.
_TIED_DECIMALS = 10

type _ByRow = Callable[[Family, np.ndarray, np.ndarray], np.ndarray]


class Extent(NamedTuple):
    """How many rows were predicted, and the range of their response."""

    rows: int
    lowest: float
    highest: float
    has_offset: bool

    @classmethod
    def of_all(cls, parts: Sequence[Extent]) -> Extent:
        rows, lowest, highest, has_offset = zip(*parts, strict=True)
        return cls(sum(rows), min(lowest), max(highest), any(has_offset))


@dataclass(frozen=True)
class Rated:
    """The measures, each from sums over pieces of the rows. A piece may be empty."""

    family: Family

    @property
    def shards(self) -> Shards[Predictions]:
        raise NotImplementedError

    @functools.cached_property
    def extent(self) -> Extent:
        return self.shards.total(_extent, merge=Extent.of_all)

    @functools.cached_property
    def ranking(self) -> Ranking:
        """For a response with one mean."""
        return ranking_of(self.shards, _by_prediction)

    def mean(self, metric: str) -> float:
        if (by_row := METRICS[metric].by_row) is None:
            return ranking_of(self.shards, _by_link).area_under_curve()
        return self._average(by_row)

    def deviance_explained(self) -> float:
        """Against the intercept, and the offset, that suit these very rows best."""
        null, extent = recalibrate(self.family, self.shards, sloped=False), self.extent
        if null is None or (extent.lowest == extent.highest and not extent.has_offset):
            return np.nan
        return 1 - self._average(_unit_deviance) / null.deviance if null.deviance else np.nan

    def calibration_slope(self) -> float:
        """Of the response on the linear predictor, in the same family."""
        found = recalibrate(self.family, self.shards, sloped=True)
        return np.nan if found is None else found.slope

    def brier(self) -> float:
        """For each trial, so that it is the same whether or not the trials are grouped."""
        return self.mean("mse") + (0 if self.family.classes else self._average(_within_trials))

    def gini(self) -> float:
        """As a share of the Gini of a perfect order."""
        if is_binary(self.family):
            return 2 * self.ranking.area_under_curve() - 1
        perfect = ranking_of(self.shards, _by_response)
        if len(perfect.weights) == 1:
            return np.nan
        return self.ranking.concentration() / perfect.concentration()

    def _average(self, by_row: _ByRow) -> float:
        total, weight = self.shards.total(_weighted_sum, by_row)
        return float(total / weight)


@dataclass(frozen=True)
class PooledPredictions(Rated):
    """Those of all the partitions of a Dask frame."""

    pieces: Shards[Predictions]

    @property
    def shards(self) -> Shards[Predictions]:
        return self.pieces


@dataclass(frozen=True)
class Predictions(Rated):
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
    def shards(self) -> Shards[Predictions]:
        return Shards(self)

    def __sizeof__(self) -> int:
        """By which Dask's workers know when to spill."""
        return sum(value.nbytes for value in vars(self).values() if isinstance(value, np.ndarray))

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


@contextlib.contextmanager
def rated(family: Family, pieces: Shards[Predictions]) -> Iterator[Rated]:
    """For measures of all the pieces, which workers hold meanwhile."""
    with pieces.kept():
        yield pieces.whole("predictions") if pieces.is_local else PooledPredictions(family, pieces)


def _extent(rows: Predictions) -> Extent:
    count = int(np.count_nonzero(np.bincount(rows.positions)))
    ends = rows.y.min(initial=np.inf), rows.y.max(initial=-np.inf)
    return Extent(count, *ends, rows.offset is not None)


def _weighted_sum(rows: Predictions, by_row: _ByRow) -> tuple[float, float]:
    with np.errstate(over="ignore"):
        return by_row(rows.family, rows.eta[None], rows.y)[0] @ rows.weights, rows.weights.sum()


def _unit_deviance(family: Family, eta: np.ndarray, y: np.ndarray) -> np.ndarray:
    return family.deviance(eta, y)


def _within_trials(family: Family, eta: np.ndarray, y: np.ndarray) -> np.ndarray:
    return (y * (1 - y))[None]


def _by_link(rows: Predictions) -> Scored:
    return rows.eta[0], rows.y, rows.weights


def _by_prediction(rows: Predictions) -> Scored:
    (observed,), (predicted,), exposure = rows.rates
    # Probabilities round to 1 long before their logits tie.
    return predicted if rows.has_exposure else rows.eta[0], observed, exposure


def _by_response(rows: Predictions) -> Scored:
    (observed,), _, exposure = rows.rates
    return observed, observed, exposure


def is_binary(family: Family) -> bool:
    return isinstance(family, Binomial)


def _has_probabilities(family: Family) -> bool:
    return is_binary(family) or family.by_class


def _is_amount(family: Family) -> bool:
    return not (_has_probabilities(family) or family.is_survival)


class Measure(NamedTuple):
    title: str
    of: Callable[[Rated], float]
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
    "brier": Measure("Brier score", Rated.brier, _has_probabilities),
    "gini": Measure("Gini", Rated.gini, lambda f: not (f.by_class or f.is_survival), -1),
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
