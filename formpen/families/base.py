"""What a family provides. It sees linear predictors and responses, never the design."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from formpen.syntax.options import Reader

# exp() of the first is finite, and that of the second can still be squared.
MAX_EXPONENT, SAFE_EXPONENT = 700.0, 300.0
# A row that is fitted with certainty keeps this much curvature, so that a step stays finite.
LEAST_CURVATURE = 1e-15


class Sample(NamedTuple):
    """The rows of a fit. The weights include the trials, and not the cases."""

    y: np.ndarray
    weights: np.ndarray
    cases: np.ndarray
    trials: np.ndarray


class Responses(NamedTuple):
    """The arguments of `Family.start`."""

    y: np.ndarray
    weights: np.ndarray
    offset: np.ndarray | None

    @classmethod
    def joined(cls, pieces: Sequence[Responses]) -> Responses:
        sides = zip(*pieces, strict=True)
        return cls._make(None if side[0] is None else np.concatenate(side) for side in sides)


@dataclass
class Family:
    """η is (fits, predictors, rows) and y is (rows,). Losses and gradients are new arrays."""

    settings: dict[str, Any] = field(default_factory=dict)
    # The response's labels, for which y holds positions; none if it is a number.
    classes: list[Any] = field(default_factory=list)

    name: ClassVar[str]
    readers: ClassVar[Mapping[str, Reader]] = {}
    # Whether the mean is a probability for each class.
    by_class: ClassVar[bool] = False
    # Whether the intercepts are ordered cut-points, from which the terms are subtracted.
    has_thresholds: ClassVar[bool] = False
    # Whether the rows are compared within risk sets, so that the intercept has no effect.
    is_survival: ClassVar[bool] = False
    # How an offset enters the predictors; 0 where it would have no meaning.
    offset_sign: ClassVar[int] = 1
    # Whether the loss is squared error, so that one Newton step is exact.
    quadratic: ClassVar[bool] = False
    # Whether the dispersion is estimated, so that tests use Student's t.
    has_dispersion: ClassVar[bool] = False
    # Whether the loss has a parameter of its own, which may be given or estimated.
    has_shape: ClassVar[bool] = False
    # The documented loss, and its size in units of half the deviance.
    loss_name: ClassVar[str] = "-loglik"
    loss_scale: ClassVar[float] = 1.0
    # What `admits` asks of a response, in words.
    domain: ClassVar[str] = "any number"

    @property
    def predictors(self) -> int:
        return 1

    @property
    def link_name(self) -> str:
        raise NotImplementedError

    @property
    def ratio_name(self) -> str | None:
        """What exp(coefficient) is called, where it has a meaning."""
        return None

    @property
    def has_classes(self) -> bool:
        return False

    @property
    def may_be_overdispersed(self) -> bool:
        """Whether the mean fixes the variance, though the responses are free to vary more."""
        return False

    @property
    def suits_classes(self) -> bool:
        return (
            len(self.classes) >= 2 if self.by_class else len(self.classes) == 2 * self.has_classes
        )

    @property
    def loadings(self) -> np.ndarray:
        """(sets, predictors): how each set of the terms' coefficients enters each predictor."""
        return np.ones((1, 1))

    @property
    def title(self) -> str:
        return self.name

    @property
    def ranked_with(self) -> str:
        """Scores can be ranked only where this is the same."""
        return self.title

    @property
    def estimates_shape(self) -> bool:
        return False

    @property
    def lacks_shape(self) -> bool:
        """Whether it is yet to be estimated."""
        return False

    def in_lanes(self, lanes: Sequence[int]) -> Family:
        """For η from these lanes, where each may have its own shape."""
        return self

    def by_row(self, parts: Sequence[tuple[Family, int]]) -> Family:
        """For rows that come in parts, each with the family as fitted for it, and its size."""
        return self

    def left_sides(self, response: str) -> list[str]:
        """What each row of coefficients predicts, for an equation."""
        mean = f"P({response} = {self.classes[1]})" if self.classes else f"E({response})"
        return [response if self.link_name == "identity" else f"{self.link_name} {mean}"]

    def admits(self, y: np.ndarray) -> np.ndarray:
        return np.ones(len(y), bool)

    def needed_rows(self, y: np.ndarray) -> dict[str, np.ndarray]:
        """The kinds of row that must each occur for the intercepts to be finite, described."""
        return {}

    def observed(self, y: np.ndarray) -> np.ndarray:
        """y in the shape of one fit's means."""
        return y[None]

    def variance(self, mean: np.ndarray) -> np.ndarray:
        """Of a response of weight 1, up to the dispersion."""
        return np.ones_like(mean)

    def cumulative(
        self, mean: np.ndarray, observed: np.ndarray, sizes: np.ndarray
    ) -> np.ndarray | None:
        """P(Y < observed) and P(Y ≤ observed), if the responses are counts or classes.

        A response that is a share or a rate is so out of its size: trials, or an exposure.
        """
        return None

    def evaluate(self, eta: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's loss, half its deviance up to `saturated`, and the derivative in η."""
        raise NotImplementedError

    def saturated(self, y: np.ndarray) -> np.ndarray:
        return np.zeros(len(y))

    def curvature(self, eta: np.ndarray, y: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def mean(self, eta: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def start(self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
        """Intercepts near those of the model with no terms."""
        raise NotImplementedError

    def condensed(self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | None) -> Responses:
        """A row, or one for each class, that can stand in for these among any others in `start`."""
        kinds = y.astype(int) if self.by_class else None

        def summed(values: np.ndarray) -> np.ndarray:
            return values.sum(keepdims=True) if kinds is None else np.bincount(kinds, values)

        totals = summed(weights)
        present = np.flatnonzero(totals)

        def mean(values: np.ndarray) -> np.ndarray:
            return np.asarray(summed(values * weights)[present] / totals[present])

        means = present.astype(float) if self.by_class else mean(y)
        return Responses(means, totals[present], None if offset is None else mean(offset))

    def deviance(self, eta: np.ndarray, y: np.ndarray) -> np.ndarray:
        """(fits, rows) unit deviances."""
        loss = self.evaluate(eta, y)[0].reshape(len(eta), -1)
        return 2 * np.maximum(loss - self.saturated(y), 0)

    def excess(self, y: np.ndarray) -> np.ndarray | float:
        """What each row adds to its deviance, so that fits of any shape can be ranked."""
        return 0.0

    def likelihood_sums(self, sample: Sample) -> list[float]:
        """All that the likelihood needs of the rows, as sums that add up over their pieces."""
        return []

    def log_likelihood(self, deviance: float, sums: list[float]) -> float:
        """That of a fit with this deviance, with every constant, as in R; NaN if there is none."""
        return -deviance / 2 if self.classes else np.nan

    def events(self, sample: Sample) -> float:
        """How many the rows hold, whatever their weights; NaN if the response counts none."""
        return np.nan

    def expected_curvature(self, eta: np.ndarray, y: np.ndarray) -> np.ndarray:
        """For standard errors, as in R. It is linear in y, so its mean is its value at the mean."""
        return self.curvature(eta, y if self.by_class else self.mean(eta))


def x_log_x(values: np.ndarray) -> np.ndarray:
    """SciPy has this, `logsumexp` and `softmax`, but takes longer to import than most fits."""
    return values * np.log(np.where(values > 0, values, 1))


def are_whole(values: np.ndarray) -> bool:
    """Up to the rounding of a count that was divided, and multiplied again."""
    return bool(np.allclose(values, values.round(), rtol=1e-6, atol=1e-6))


def event_steps(chance: np.ndarray, happened: np.ndarray) -> np.ndarray:
    """`Family.cumulative` of events that happen or do not."""
    return np.array([happened * (1 - chance), 1 - (1 - happened) * chance])
