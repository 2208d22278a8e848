from typing import ClassVar

import numpy as np

from formpen.families.base import Family, Sample, are_whole, event_steps, x_log_x
from formpen.families.links import LINKS, Link
from formpen.syntax import options, tree
from formpen.syntax.arithmetic import as_variable

# Keeps the first intercept finite where one outcome has next to no weight.
_RAREST = 1e-9


class Binomial(Family):
    """y is 1 for the event and 0 otherwise; with `trials`, the share of them that succeeded."""

    name = "binomial"
    readers: ClassVar = {
        "event": options.label,
        "trials": lambda node: node if isinstance(node, tree.Number) else as_variable(node),
        "link": options.word(*LINKS),
    }
    domain = "a count from 0 to the number of trials, or with weights= a share from 0 to 1"

    def of_shares(self) -> Binomial:
        """For a response that is the share itself, so that no column of trials divides it."""
        return Binomial(self.settings | {"trials": None})

    @property
    def has_classes(self) -> bool:
        return "trials" not in self.settings

    @property
    def may_be_overdispersed(self) -> bool:
        return not self.has_classes

    @property
    def link(self) -> Link:
        return LINKS[self.link_name]

    @property
    def link_name(self) -> str:
        return str(self.settings.get("link", "logit"))

    @property
    def ratio_name(self) -> str | None:
        return self.link.ratio_name

    def admits(self, y: np.ndarray) -> np.ndarray:
        return (y >= 0) & (y <= 1)

    def needed_rows(self, y: np.ndarray) -> dict[str, np.ndarray]:
        failure, success = [f"= {label}" for label in self.classes] or [
            "below its trials",
            "above 0",
        ]
        return {failure: y < 1, success: y > 0}

    def cumulative(
        self, mean: np.ndarray, observed: np.ndarray, sizes: np.ndarray
    ) -> np.ndarray | None:
        if self.classes:
            return event_steps(mean, observed)
        if not (are_whole(sizes) and are_whole(observed * sizes)):
            return None
        from scipy.stats import binom

        successes = (observed * sizes).round()
        return np.array([binom.cdf(k, sizes.round(), mean) for k in (successes - 1, successes)])

    def evaluate(self, eta: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.link.evaluate(eta, y)

    def saturated(self, y: np.ndarray) -> np.ndarray:
        return np.zeros(len(y)) if self.classes else -x_log_x(y) - x_log_x(1 - y)

    def likelihood_sums(self, sample: Sample) -> list[float]:
        if self.classes:
            return [0.0]
        from scipy.special import betaln

        y, weights, cases, trials = sample
        ways = -np.log1p(trials) - betaln(trials * y + 1, trials * (1 - y) + 1)
        return [float((weights * cases) @ (ways / trials - self.saturated(y)))]

    def log_likelihood(self, deviance: float, sums: list[float]) -> float:
        return sums[0] - deviance / 2

    def events(self, sample: Sample) -> float:
        return float((sample.y * sample.trials) @ sample.cases)

    def curvature(self, eta: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.link.curvature(eta, y)

    def mean(self, eta: np.ndarray) -> np.ndarray:
        return self.link.mean(eta)

    def variance(self, mean: np.ndarray) -> np.ndarray:
        return mean * (1 - mean)

    def start(self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
        share = np.clip(y @ weights / weights.sum(), _RAREST, 1 - _RAREST)
        typical = 0 if offset is None else np.average(offset, weights=weights)
        return np.array([self.link.of_mean(share) - typical])
