import numpy as np

from formpen.families.base import Family, x_log_x


class Poisson(Family):
    name = "poisson"
    domain = "0 or more"

    @property
    def link_name(self) -> str:
        return "log"

    @property
    def ratio_name(self) -> str | None:
        return "Rate ratio"

    def admits(self, y: np.ndarray) -> np.ndarray:
        return y >= 0

    def evaluate(self, eta: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, loss = np.exp(eta), eta * y
        np.subtract(mean, loss, out=loss)
        mean -= y
        return loss, mean

    def saturated(self, y: np.ndarray) -> np.ndarray:
        return y - x_log_x(y)

    def curvature(self, eta: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.exp(eta)

    def mean(self, eta: np.ndarray) -> np.ndarray:
        return np.exp(eta)

    def start(self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
        top = 0.0 if offset is None else offset.max()
        exposure = weights.sum() if offset is None else np.exp(offset - top) @ weights
        return np.array([np.log(y @ weights / exposure) - top])
