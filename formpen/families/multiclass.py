"""Responses with several classes, and several linear predictors for each row."""

from typing import ClassVar

import numpy as np

from formpen.families.base import LEAST_CURVATURE, MAX_EXPONENT, Family, event_steps
from formpen.families.links import LINKS
from formpen.syntax import options


class Multiclass(Family):
    """y is a position among the classes, and the mean is a probability for each."""

    readers: ClassVar = {"levels": options.labels}
    has_classes = by_class = True
    link_name = "logit"

    def observed(self, y: np.ndarray) -> np.ndarray:
        return y == np.arange(len(self.classes))[:, None]

    def cumulative(
        self, mean: np.ndarray, observed: np.ndarray, sizes: np.ndarray
    ) -> np.ndarray | None:
        return event_steps(mean, observed)

    def needed_rows(self, y: np.ndarray) -> dict[str, np.ndarray]:
        return {f"= {label}": y == k for k, label in enumerate(self.classes)}

    def _shares(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.bincount(y.astype(int), weights, len(self.classes)) / weights.sum()


class Multinomial(Multiclass):
    name = "multinomial"
    offset_sign = 0

    @property
    def loadings(self) -> np.ndarray:
        return np.eye(len(self.classes))

    @property
    def predictors(self) -> int:
        return len(self.classes)

    def left_sides(self, response: str) -> list[str]:
        return [f"score({response} = {label})" for label in self.classes]

    def evaluate(self, eta: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        observed = self.observed(y).astype(float)
        shares = eta - eta.max(axis=1, keepdims=True)
        own = np.einsum("lcn,cn->ln", shares, observed)
        totals = np.exp(shares, out=shares).sum(axis=1)
        shares *= 1 / totals[:, None]
        shares -= observed
        return np.log(totals) - own, shares

    def curvature(self, eta: np.ndarray, y: np.ndarray) -> np.ndarray:
        shares, each = np.maximum(self.mean(eta), LEAST_CURVATURE), np.arange(self.predictors)
        hessian = -shares[:, :, None] * shares[:, None]
        # As the sum of the others, which keeps its digits when one class is all but certain.
        hessian[:, each, each] = 0
        hessian[:, each, each] = -hessian.sum(axis=2)
        return hessian

    def mean(self, eta: np.ndarray) -> np.ndarray:
        shares = np.exp(eta - eta.max(axis=1, keepdims=True))
        return shares / shares.sum(axis=1, keepdims=True)

    def start(self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
        scores = np.log(self._shares(y, weights))
        return scores - scores[0]


class Ordinal(Multiclass):
    """Predictor k is the logit of P(y ≤ class k): its cut-point minus the terms."""

    name = "ordinal"
    link_name, ratio_name = "cumulative logit", "Odds ratio"
    has_thresholds, offset_sign = True, -1

    @property
    def loadings(self) -> np.ndarray:
        return -np.ones((1, self.predictors))

    @property
    def predictors(self) -> int:
        return len(self.classes) - 1

    def left_sides(self, response: str) -> list[str]:
        return [f"latent {response}"]

    def _around(self, eta: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The predictors above and below each row's class, and the pull that keeps them apart."""
        above, rows = y.astype(int), np.arange(len(y))
        upper = np.where(
            above < self.predictors, eta[:, above.clip(max=self.predictors - 1), rows], np.inf
        )
        lower = np.where(above > 0, eta[:, above - 1, rows], -np.inf)
        with np.errstate(over="ignore"):
            return upper, lower, np.where(upper > lower, 1 / np.expm1(upper - lower), np.nan)

    def evaluate(self, eta: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        upper, lower, apart = self._around(eta, y)
        # The class's probability is σ(upper)·σ(-lower)/(1 + apart).
        sides = np.maximum([-upper, lower], -MAX_EXPONENT)
        losses, (up, down) = LINKS["logit"].evaluate(sides, np.zeros(1))
        observed = self.observed(y)
        gradient = observed[1:] * (down + apart)[:, None] - observed[:-1] * (up + apart)[:, None]
        return losses.sum(axis=0) + np.log1p(apart), gradient

    def curvature(self, eta: np.ndarray, y: np.ndarray) -> np.ndarray:
        apart, observed, each = (
            self._around(eta, y)[2],
            self.observed(y),
            np.arange(self.predictors),
        )
        between = (apart * (1 + apart))[:, None]
        hessian = np.zeros((len(eta), self.predictors, *eta.shape[1:]))
        hessian[:, each, each] = (observed[1:] | observed[:-1]) * (
            LINKS["logit"].curvature(eta, y) + between
        )
        hessian[:, each[1:], each[:-1]] = hessian[:, each[:-1], each[1:]] = (
            observed[1:-1] * -between
        )
        return hessian

    def mean(self, eta: np.ndarray) -> np.ndarray:
        return np.diff(LINKS["logit"].mean(eta), axis=1, prepend=0.0, append=1.0)

    def start(self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
        below = np.cumsum(self._shares(y, weights))[:-1]
        typical = 0 if offset is None else np.average(offset, weights=weights)
        return np.log(below / (1 - below)) - typical
