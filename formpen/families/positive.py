"""Families with a log link, whose variance is a power of the mean."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from formpen.families.base import SAFE_EXPONENT, Family, Responses, Sample, are_whole, x_log_x
from formpen.syntax import options


class LogLink(Family):
    readers: ClassVar[Mapping[str, options.Reader]] = {"link": options.word("log")}
    domain = "0 or more"

    @property
    def power(self) -> float:
        raise NotImplementedError

    @property
    def link_name(self) -> str:
        return "log"

    @property
    def ratio_name(self) -> str | None:
        return "Mean ratio"

    def admits(self, y: np.ndarray) -> np.ndarray:
        return y >= 0

    def needed_rows(self, y: np.ndarray) -> dict[str, np.ndarray]:
        return {"above 0": y > 0}

    def mean(self, eta: np.ndarray) -> np.ndarray:
        return np.exp(eta)

    def variance(self, mean: np.ndarray) -> np.ndarray:
        return mean**self.power

    def start(self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
        if offset is None:
            return np.array([np.log(y @ weights / weights.sum())])
        observed = _log_sum((1 - self.power) * offset, y * weights)
        return np.array([observed - _log_sum((2 - self.power) * offset, weights)])

    def condensed(self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | None) -> Responses:
        if offset is None or not len(y):
            return super().condensed(y, weights, offset)
        # One row at the largest offset, with the same two sums as `start` takes of these.
        top = offset.max(keepdims=True)
        mean = np.exp(self.start(y, weights, offset) + top) if y.any() else np.zeros(1)
        return Responses(mean, np.exp((2 - self.power) * (offset - top))[None] @ weights, top)


def _log_sum(exponents: np.ndarray, weights: np.ndarray) -> float:
    """log Σ weight · exp(exponent), without overflow."""
    top = exponents[weights > 0].max()
    return float(top + np.log(np.exp(np.minimum(exponents - top, 0)) @ weights))


class Poisson(LogLink):
    name, power = "poisson", 1.0
    may_be_overdispersed = True

    @property
    def ratio_name(self) -> str | None:
        return "Rate ratio"

    def cumulative(
        self, mean: np.ndarray, observed: np.ndarray, sizes: np.ndarray
    ) -> np.ndarray | None:
        units = 1.0 if are_whole(observed) else sizes
        if not are_whole(counts := observed * units):
            return None
        return np.array([self._at_most(counts.round() - k, mean * units, units) for k in (1, 0)])

    def _at_most(self, counts: np.ndarray, mean: np.ndarray, sizes: Any) -> np.ndarray:
        from scipy.special import gammaincc

        return np.asarray(gammaincc(counts + 1, mean))

    def evaluate(self, eta: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, loss = np.exp(eta), eta * y
        np.subtract(mean, loss, out=loss)
        mean -= y
        return loss, mean

    def saturated(self, y: np.ndarray) -> np.ndarray:
        return y - x_log_x(y)

    def likelihood_sums(self, sample: Sample) -> list[float]:
        from scipy.special import gammaln

        best = self.saturated(sample.y) + gammaln(sample.y + 1)
        return [-float((sample.weights * sample.cases) @ best)]

    def log_likelihood(self, deviance: float, sums: list[float]) -> float:
        return sums[0] - deviance / 2

    def events(self, sample: Sample) -> float:
        return float(sample.y @ sample.cases) if (sample.y == sample.y.round()).all() else np.nan

    def curvature(self, eta: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.exp(eta)


class Gamma(LogLink):
    name, power = "gamma", 2.0
    has_dispersion = True
    loss_name, domain = "deviance/2", "above 0"

    def admits(self, y: np.ndarray) -> np.ndarray:
        return y > 0

    def evaluate(self, eta: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ratio = self.curvature(eta, y)
        loss = ratio + eta
        return loss, np.subtract(1, ratio, out=ratio)

    def saturated(self, y: np.ndarray) -> np.ndarray:
        return 1 + np.log(y)

    def likelihood_sums(self, sample: Sample) -> list[float]:
        weights = sample.weights * sample.cases
        return [weights.sum(), weights @ np.log(sample.y)]

    def log_likelihood(self, deviance: float, sums: list[float]) -> float:
        if not deviance > 0:
            return np.inf
        weight, logs = sums
        shape = weight / deviance
        each = shape * (math.log(shape) - 1) - math.lgamma(shape) - 0.5
        return float(weight * each - logs)

    def curvature(self, eta: np.ndarray, y: np.ndarray) -> np.ndarray:
        return y / np.exp(eta)


class Tweedie(LogLink):
    name = "tweedie"
    readers: ClassVar = {
        **LogLink.readers,
        "power": options.number(
            "a number from 1.001 to 1.999 (1 is poisson, and 2 is gamma)",
            lambda p: 1.001 <= p <= 1.999,
        ),
    }
    has_dispersion = True
    loss_name = "deviance/2"

    @property
    def power(self) -> float:
        return float(self.settings.get("power", 1.5))

    @property
    def title(self) -> str:
        return f"tweedie, power {self.power:g}"

    def _sides(self, eta: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """y·μ^(1 - power) and μ^(2 - power)."""
        observed, expected = eta * (1 - self.power), eta * (2 - self.power)
        np.exp(np.minimum(observed, SAFE_EXPONENT, out=observed), out=observed)
        observed *= y
        return observed, np.exp(expected, out=expected)

    def evaluate(self, eta: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        observed, expected = self._sides(eta, y)
        gradient = expected - observed
        observed *= 1 / (self.power - 1)
        expected *= 1 / (2 - self.power)
        observed += expected
        return observed, gradient

    def saturated(self, y: np.ndarray) -> np.ndarray:
        return y ** (2 - self.power) / ((self.power - 1) * (2 - self.power))

    def curvature(self, eta: np.ndarray, y: np.ndarray) -> np.ndarray:
        observed, expected = self._sides(eta, y)
        return (self.power - 1) * observed + (2 - self.power) * expected
