"""Measures of held-out error. Each takes (fits, predictors, rows) η and gives one per fit."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from formpen.errors import FormulaError
from formpen.families import Family


class Metric(NamedTuple):
    title: str
    # (fits, rows) errors, whose weighted mean is the metric; None if it is not such a mean.
    by_row: Callable[[Family, np.ndarray, np.ndarray], np.ndarray] | None
    needs_classes: bool = False
    maximized: bool = False

    def measure(
        self, family: Family, eta: np.ndarray, y: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        if self.by_row is None:
            return np.array([Ranking.of(row, y, weights).area_under_curve() for row in eta[:, 0]])
        return self.by_row(family, eta, y) @ weights / weights.sum()


def residuals(family: Family, eta: np.ndarray, y: np.ndarray) -> np.ndarray:
    return family.observed(y) - family.mean(eta)


def scored_deviance(family: Family, eta: np.ndarray, y: np.ndarray) -> np.ndarray:
    deviance = family.deviance(eta, y)
    return deviance + family.excess(y) if family.has_shape else deviance


def likeliest(family: Family, eta: np.ndarray) -> np.ndarray:
    """(fits, rows) positions among the classes."""
    means = family.mean(eta)
    return means.argmax(axis=1) if family.by_class else (means[:, 0] > 0.5).astype(int)


class Ranking(NamedTuple):
    """For each distinct score, from the lowest: its rows' weight, and their weighted response."""

    weights: np.ndarray
    totals: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Ranking:
        if weights.min() == weights.max():
            # Gathering by an order is most of the cost, and sorting values alone needs none.
            order = None if scores is y else np.argsort(scores)
            totals = np.sort(y) if order is None else y[order]
            scores = totals if order is None else np.sort(scores)
        else:
            order = np.argsort(scores)
            scores, totals, weights = scores[order], y[order], weights[order]
        sums = cls(weights, weights * totals)
        is_new = np.append(True, scores[1:] != scores[:-1])
        if is_new.all():
            return sums
        return cls(*(np.add.reduceat(values, np.flatnonzero(is_new)) for values in sums))

    def concentration(self) -> float:
        """Over all pairs of rows, the response of the higher score less that of the lower."""
        below = np.cumsum(self.weights) - self.weights / 2
        # Centred, so that a response far from 0 keeps its digits.
        centred = self.totals - self.weights * (self.totals.sum() / self.weights.sum())
        return float(2 * centred @ below)

    def area_under_curve(self) -> float:
        """The chance that an event outranks a non-event, ties counting half; NaN with one class."""
        pairs = self.totals.sum() * (self.weights - self.totals).sum()
        return float(0.5 + self.concentration() / (2 * pairs)) if pairs else np.nan


METRICS = {
    "deviance": Metric("deviance", scored_deviance),
    "mse": Metric("mean squared error", lambda *fit: (residuals(*fit) ** 2).sum(axis=1)),
    "mae": Metric("mean absolute error", lambda *fit: np.abs(residuals(*fit)).sum(axis=1)),
    "error": Metric("error rate", lambda family, eta, y: likeliest(family, eta) != y, True),
    "auc": Metric("AUC", None, needs_classes=True, maximized=True),
    # It needs the times, so `measure` does not give it.
    "concordance": Metric("concordance", None, maximized=True),
}


def metric_for(name: str, family: Family) -> Metric:
    if not isinstance(name, str) or name not in METRICS:
        raise FormulaError(
            f"there is no metric {name!r}.", hint=f"The metrics are {', '.join(METRICS)}."
        )
    if family.is_survival and name not in ("deviance", "concordance"):
        hint = "Use deviance or concordance."
        raise FormulaError(f"metric={name} does not allow for censored times.", hint=hint)
    if name == "concordance" and not family.is_survival:
        hint = "For two classes, use auc."
        raise FormulaError("metric=concordance needs a response Surv(time, status).", hint=hint)
    if METRICS[name].needs_classes and not family.classes:
        hint = "Use deviance, mse or mae."
        raise FormulaError(
            f"metric={name} needs a class in each row, and this response is a number.", hint=hint
        )
    if METRICS[name].by_row is None and family.by_class:
        raise FormulaError(
            f"metric={name} needs a binomial response.", hint="Use deviance or error."
        )
    return METRICS[name]
