"""Half the unit deviance of each family, from the response and the linear predictor."""

import numpy as np
from scipy import sparse
from scipy.special import logsumexp, xlogy

TWEEDIE_POWER = 1.5
# The variance is μ + μ²/θ.
NEGBIN_THETA = 0.8


def _tweedie(y: np.ndarray, link: np.ndarray) -> np.ndarray:
    a, b = 1 - TWEEDIE_POWER, 2 - TWEEDIE_POWER
    return y**b / (a * b) - y * np.exp(a * link) / a + np.exp(b * link) / b


def _negbin(y: np.ndarray, link: np.ndarray) -> np.ndarray:
    total = y + NEGBIN_THETA
    return xlogy(y, y) - y * link + total * np.log((np.exp(link) + NEGBIN_THETA) / total)


def _multinomial(y: np.ndarray, link: np.ndarray) -> np.ndarray:
    return logsumexp(link, axis=0) - link[y.astype(int), np.arange(len(y))]


def _cox(y: np.ndarray, link: np.ndarray) -> np.ndarray:
    """By Efron's method, and up to a constant. `y` is the time, negated if it is censored."""
    _, slot = np.unique(np.abs(y), return_inverse=True)
    link = link - link.max()
    risk, events = np.exp(link), np.flatnonzero(y > 0)
    events = events[np.argsort(slot[events])]
    at = slot[events]
    at_risk = np.bincount(slot, risk)[::-1].cumsum()[::-1][at]
    gone = (np.arange(len(at)) - np.searchsorted(at, at)) / np.bincount(at)[at]
    losses = np.zeros(len(y))
    losses[events] = np.log(at_risk - gone * np.bincount(at, risk[events])[at]) - link[events]
    return losses


_LOSSES = {
    "cox": _cox,
    "gaussian": lambda y, link: (y - link) ** 2 / 2,
    "binomial": lambda y, link: np.log1p(np.exp(-np.abs(link))) + np.maximum(link, 0) - y * link,
    "poisson": lambda y, link: np.exp(link) - y * link + (xlogy(y, y) - y),
    "gamma": lambda y, link: y * np.exp(-link) + link - np.log(y) - 1,
    "tweedie": _tweedie,
    "negbin": _negbin,
    "multinomial": _multinomial,
}


def mean_losses(
    family: str,
    x: np.ndarray | sparse.csc_matrix,
    y: np.ndarray,
    offset: np.ndarray,
    path: np.ndarray,
) -> np.ndarray:
    """The mean loss at each λ.

    The axes of `path` are λ, for a multinomial the class, and the intercept and coefficients.
    """
    vectors = path.reshape(-1, path.shape[-1])
    links = (x @ vectors[:, 1:].T).T + vectors[:, :1] + offset
    links = np.ascontiguousarray(links).reshape(*path.shape[:-1], -1)
    return np.array([_LOSSES[family](y, link).mean() for link in links])
