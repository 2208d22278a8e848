"""Proportional hazards. The loss is no sum over rows: see `solver/partial_likelihood.py`."""

from typing import ClassVar

import numpy as np

from formpen.families.positive import Poisson
from formpen.syntax import options


class Cox(Poisson):
    """y is 1 for an event. Where η includes the logarithm of its cumulative baseline hazard, a
    row has the derivative and the deviance of a Poisson count.

    The settings also hold the variables `time` and, if there is one, `start`.
    """

    name, is_survival = "cox", True
    readers: ClassVar = {"event": options.label, "ties": options.word("efron", "breslow")}
    may_be_overdispersed = False
    loss_name = "-log partial likelihood"

    @property
    def efron(self) -> bool:
        return bool(self.settings.get("ties", "efron") == "efron")

    @property
    def title(self) -> str:
        return "cox" if self.efron else "cox, ties=breslow"

    @property
    def ratio_name(self) -> str | None:
        return "Hazard ratio"

    def left_sides(self, response: str) -> list[str]:
        return ["log relative hazard"]

    def needed_rows(self, y: np.ndarray) -> dict[str, np.ndarray]:
        return {f"= {self.settings.get('event', 1)}": y > 0}

    def cumulative(self, mean: np.ndarray, observed: np.ndarray, sizes: np.ndarray) -> None:
        return None

    def start(self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
        return np.zeros(1)

    def log_likelihood(self, deviance: float, sums: list[float]) -> float:
        """The rows alone do not give it: it needs the risk sets."""
        return np.nan
