"""The negative binomial: counts with variance μ + μ²/θ.

In code its θ is the `shape`, that of the gamma which mixes Poisson means, since `theta` is the
coefficients.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self, cast

import numpy as np

from formpen.families.base import Family, Sample, x_log_x
from formpen.families.positive import LogLink, Poisson
from formpen.syntax import options

# Stands in for an infinite θ: the same formulas then give the Poisson's values to every digit.
_VAST = 1e100
# From this θ on, a ratio to it is so near 1 that its logarithm needs the slower `log1p`.
_LARGE = 100
# From here on, three terms of Stirling's series leave less than rounding does of a difference.
_STIRLING = 100
# Below this θ, no count but 0 has any chance.
LEAST_SHAPE = 1e-8


class Leverage(NamedTuple):
    """REML's −½ log|H| has the derivative ½ edf / (1/mean + 1/θ) in 1/θ."""

    edf: float = 0.0
    inverse_mean: float = 1.0


@dataclass
class NegativeBinomial(Poisson):
    # θ as estimated, inf for the Poisson limit; None if it is given, or yet to be found.
    # An array broadcasts against η: (fits, 1, 1) for a θ in each fit, (rows,) for one in each row.
    estimate: Any = None
    std_error: float = np.nan
    # Kept from REML, for the later estimates that keep its variances.
    leverage: Leverage = field(default_factory=Leverage)

    name, has_shape = "negbin", True
    readers: ClassVar = {
        **LogLink.readers,
        "θ": options.number(
            "a number from 1e-8 up (the variance is μ + μ²/θ)", lambda t: t >= LEAST_SHAPE
        ),
    }

    @property
    def estimates_shape(self) -> bool:
        return "θ" not in self.settings

    @property
    def lacks_shape(self) -> bool:
        return self.estimates_shape and self.estimate is None

    @property
    def may_be_overdispersed(self) -> bool:  # type: ignore[override]
        return not self.estimates_shape

    @property
    def shape(self) -> Any:
        return self.settings.get("θ", 1.0) if self.estimate is None else self.estimate

    @property
    def title(self) -> str:
        return "negative binomial"

    @property
    def ranked_with(self) -> str:
        return Poisson.name

    def at(self, shape: Any, std_error: float = np.nan) -> NegativeBinomial:
        return replace(self, estimate=shape, std_error=std_error)

    def in_lanes(self, lanes: Sequence[int]) -> NegativeBinomial:
        return self.at(self.estimate[lanes]) if np.ndim(self.estimate) == 3 else self

    def by_row(self, parts: Sequence[tuple[Family, int]]) -> NegativeBinomial:
        shapes = [np.full(size, np.ravel(cast(Self, own).shape)) for own, size in parts]
        return self.at(np.concatenate(shapes))

    def _finite(self, fits: int | None = None) -> Any:
        shape = np.minimum(self.shape, _VAST)
        return shape[:fits] if shape.ndim == 3 else shape

    def variance(self, mean: np.ndarray) -> np.ndarray:
        """With a θ for each row, at their median, so that the means may be those of groups."""
        return np.asarray(mean + mean**2 / np.median(self.shape))

    def _at_most(self, counts: np.ndarray, mean: np.ndarray, sizes: Any) -> np.ndarray:
        from scipy.special import betaincc

        if np.isinf(self.shape):
            return super()._at_most(counts, mean, sizes)
        # A total over some units, each with this θ, has θ times as many.
        shape = self._finite() * sizes
        return np.where(counts < 0, 0.0, betaincc(counts + 1, shape, mean / (mean + shape)))

    def evaluate(self, eta: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The loss is (y + θ) log((μ + θ)/(y + θ)) − yη, so that `saturated` is free of θ."""
        shape, mean = self._finite(len(eta)), np.exp(eta)
        total, gradient = y + shape, mean - y
        mean += shape
        if shape.max() < _LARGE:
            np.log(loss := mean / total, out=loss)
        else:
            np.log1p(loss := gradient / total, out=loss)
        loss *= total
        gradient /= mean
        gradient *= shape
        loss -= np.multiply(eta, y, out=mean)
        return loss, gradient

    def saturated(self, y: np.ndarray) -> np.ndarray:
        return -x_log_x(y)

    def curvature(self, eta: np.ndarray, y: np.ndarray) -> np.ndarray:
        shape, mean = self._finite(len(eta)), np.exp(eta)
        total = mean + shape
        mean /= total
        mean *= np.divide(shape, total, out=total)
        mean *= y + shape
        return mean

    def excess(self, y: np.ndarray) -> np.ndarray:
        """Twice the log of how much likelier y is under a Poisson with mean y."""
        shape, places = self._finite(), slice(None)
        if shape.ndim != 1:
            y, places = np.unique(y, return_inverse=True)  # type: ignore[assignment]
        each = np.log1p(y / shape) + 2 * (_stirling_error(shape) - _stirling_error(y + shape))
        return np.asarray((each[:, 0] if each.ndim == 3 else each)[..., places])

    def likelihood_sums(self, sample: Sample) -> list[float]:
        excess = (sample.weights * sample.cases) @ self.excess(sample.y)
        return [Poisson().likelihood_sums(sample)[0] - excess / 2]

    def log_likelihood(self, deviance: float, sums: list[float]) -> float:
        return sums[0] - deviance / 2


def _stirling_error(x: np.ndarray) -> np.ndarray:
    """log Γ(x) less Stirling's formula for it."""
    from scipy.special import gammaln

    small, inverse = np.minimum(x, _STIRLING), 1 / np.maximum(x, _STIRLING)
    direct = gammaln(small) - (small - 0.5) * np.log(small) + small - np.log(2 * np.pi) / 2
    series = inverse * (1 / 12 - inverse**2 * (1 / 360 - inverse**2 / 1260))
    return np.where(x < _STIRLING, direct, series)


def digamma_gap(x: np.ndarray) -> np.ndarray:
    """log x − ψ(x), and its derivative."""
    from scipy.special import digamma, zeta

    small, inverse = np.minimum(x, _STIRLING), 1 / np.maximum(x, _STIRLING)
    square = inverse**2
    direct = [np.log(small) - digamma(small), 1 / small - zeta(2, small)]
    series = [
        inverse / 2 + square * (1 / 12 - square * (1 / 120 - square / 252)),
        -square * (1 / 2 + inverse * (1 / 6 - square * (1 / 30 - square / 42))),
    ]
    return np.where(x < _STIRLING, direct, series)
