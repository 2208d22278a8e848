import numpy as np

from formpen.families.base import Family, Sample


class Gaussian(Family):
    name = "gaussian"
    quadratic = has_dispersion = True
    loss_name, loss_scale = "RSS", 2.0

    @property
    def link_name(self) -> str:
        return "identity"

    def evaluate(self, eta: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        error = eta - y
        return error * error / 2, error

    def likelihood_sums(self, sample: Sample) -> list[float]:
        return [sample.cases.sum(), sample.cases @ np.log(sample.weights)]

    def log_likelihood(self, deviance: float, sums: list[float]) -> float:
        if not deviance > 0:
            return np.inf
        cases, log_weights = sums
        spread = cases * (np.log(2 * np.pi * deviance / cases) + 1)
        return float(log_weights - spread) / 2

    def curvature(self, eta: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.ones_like(eta)

    def mean(self, eta: np.ndarray) -> np.ndarray:
        return eta

    def start(self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
        return np.zeros(1)
