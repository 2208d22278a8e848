from typing import ClassVar

import numpy as np

from formpen.families.base import Family, x_log_x
from formpen.syntax import options


class Binomial(Family):
    name = "binomial"
    readers: ClassVar = {"event": options.label}
    categorical = True

    @property
    def link_name(self) -> str:
        return "logit"

    @property
    def ratio_name(self) -> str | None:
        return "Odds ratio"

    def evaluate(self, eta: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # Tall fits spend most of their time here, so the arrays are reused.
        slope = np.minimum(eta, 40.0)
        np.exp(slope, out=slope)
        loss = slope + 1
        slope /= loss
        slope -= y
        np.maximum(np.log(loss, out=loss), eta, out=loss)
        loss -= eta * y
        return loss, slope

    def saturated(self, y: np.ndarray) -> np.ndarray:
        return np.zeros(len(y)) if self.classes else -x_log_x(y) - x_log_x(1 - y)

    def curvature(self, eta: np.ndarray, y: np.ndarray) -> np.ndarray:
        odds = np.exp(-np.minimum(np.abs(eta), 35.0))
        return odds / (1 + odds) ** 2

    def mean(self, eta: np.ndarray) -> np.ndarray:
        return 1 / (1 + np.exp(-np.maximum(eta, -700.0)))

    def start(self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
        share = np.clip(y @ weights / weights.sum(), 1e-9, 1 - 1e-9)
        return np.array([np.log(share / (1 - share)) - (0 if offset is None else offset.mean())])
