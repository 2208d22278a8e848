"""The binomial's links. Each gives the loss and its derivatives in a form that keeps its digits."""

from typing import ClassVar

import numpy as np

from formpen.families.base import LEAST_CURVATURE, MAX_EXPONENT, SAFE_EXPONENT

# Logits at which a probability rounds to 1, and at which the curvature is about the least allowed.
_CERTAIN, _FLAT = 40.0, 35.0


class Link:
    ratio_name: ClassVar[str | None] = None

    def evaluate(self, eta: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        raise NotImplementedError

    def curvature(self, eta: np.ndarray, y: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def mean(self, eta: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def of_mean(self, share: float) -> float:
        raise NotImplementedError


class Logit(Link):
    ratio_name = "Odds ratio"

    def evaluate(self, eta: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # Tall fits spend most of their time here, so the arrays are reused.
        gradient = np.minimum(eta, _CERTAIN)
        np.exp(gradient, out=gradient)
        loss = gradient + 1
        gradient /= loss
        gradient -= y
        np.maximum(np.log(loss, out=loss), eta, out=loss)
        loss -= eta * y
        return loss, gradient

    def curvature(self, eta: np.ndarray, y: np.ndarray) -> np.ndarray:
        odds = np.exp(-np.minimum(np.abs(eta), _FLAT))
        return odds / (1 + odds) ** 2

    def mean(self, eta: np.ndarray) -> np.ndarray:
        return 1 / (1 + np.exp(-np.maximum(eta, -MAX_EXPONENT)))

    def of_mean(self, share: float) -> float:
        return float(np.log(share / (1 - share)))


class Probit(Link):
    def _sides(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """-log Φ and the density over Φ, at η and at -η."""
        from scipy.special import erfcx, log_ndtr

        up, down = (np.sqrt(2 / np.pi) / erfcx(side / np.sqrt(2)) for side in (-eta, eta))
        return -log_ndtr(eta), -log_ndtr(-eta), up, down

    def evaluate(self, eta: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        success, failure, up, down = self._sides(eta)
        return y * success + (1 - y) * failure, (1 - y) * down - y * up

    def curvature(self, eta: np.ndarray, y: np.ndarray) -> np.ndarray:
        _, _, up, down = self._sides(eta)
        return np.clip(y * up * (up + eta) + (1 - y) * down * (down - eta), LEAST_CURVATURE, 1)

    def mean(self, eta: np.ndarray) -> np.ndarray:
        from scipy.special import ndtr

        return ndtr(eta)

    def of_mean(self, share: float) -> float:
        from scipy.special import ndtri

        return float(ndtri(share))


class ComplementaryLogLog(Link):
    ratio_name = "Hazard ratio"

    def _hazard(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The hazard, and the derivative of the log of the event's probability."""
        hazard = np.exp(np.clip(eta, -2 * SAFE_EXPONENT, SAFE_EXPONENT))
        return hazard, hazard / np.expm1(np.minimum(hazard, MAX_EXPONENT)) * (hazard < MAX_EXPONENT)

    def evaluate(self, eta: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        hazard, pull = self._hazard(eta)
        success = np.maximum(-np.log(-np.expm1(-hazard)), -eta)
        return y * success + (1 - y) * hazard, (1 - y) * hazard - y * pull

    def curvature(self, eta: np.ndarray, y: np.ndarray) -> np.ndarray:
        hazard, pull = self._hazard(eta)
        return np.maximum((1 - y) * hazard + y * pull * (hazard + pull - 1), LEAST_CURVATURE)

    def mean(self, eta: np.ndarray) -> np.ndarray:
        return -np.expm1(-self._hazard(eta)[0])

    def of_mean(self, share: float) -> float:
        return float(np.log(-np.log1p(-share)))


LINKS: dict[str, Link] = {"logit": Logit(), "probit": Probit(), "cloglog": ComplementaryLogLog()}
