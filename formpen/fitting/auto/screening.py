"""Score tests: how much of what a fit leaves would a curve, or a pair of variables, take up?

For columns Z and the rows' gradients r, ‖Zᵀr‖² is set against its mean and its standard deviation
where the term has no effect. Both come from the rows' own r², and so hold in every family.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from formpen.coding.curves import BrokenLines
from formpen.coding.statistics import TINY
from formpen.data.distribution import Distribution


class Residuals(NamedTuple):
    # (sets of coefficients, rows), and the variance of each row's, over all the sets.
    gradient: np.ndarray
    variance: np.ndarray


def curve_columns(x: np.ndarray, knots: int) -> tuple[np.ndarray, BrokenLines]:
    """The coded columns of curve(x), as rows, with 0 in the gaps."""
    seen = ~np.isnan(x)
    basis = BrokenLines.learn(Distribution.of(x), knots)
    hats = _centred(basis.evaluate(x), seen)
    return basis.rotation(hats @ hats.T / len(x)).T @ hats, basis


def level_columns(codes: np.ndarray) -> np.ndarray:
    columns = 1.0 * (codes == np.unique(codes)[:, None])
    return columns - columns.mean(axis=1, keepdims=True)


def beyond_line(x: np.ndarray, knots: int) -> list[np.ndarray]:
    """For each prior of curve(x), its columns less what the straight line explains."""
    columns, basis = curve_columns(x, knots)
    (line,) = _centred(x[None] - basis.places[0], ~np.isnan(x)) / np.ptp(basis.places)
    columns -= np.outer(columns @ line / (line @ line), line)
    return [columns * np.sqrt(loadings)[:, None] for _, loadings in basis.spectra()]


def score(columns: np.ndarray, residuals: Residuals) -> float:
    gram = (columns * residuals.variance) @ columns.T
    excess = np.square(columns @ residuals.gradient.T).sum() - gram.trace()
    return float(excess / (np.linalg.norm(gram) * np.sqrt(2 / len(residuals.gradient)) + TINY))


def pair_scores(sides: Sequence[np.ndarray], residuals: Residuals) -> tuple[np.ndarray, np.ndarray]:
    """For the products of every two sides' columns, none of which is formed; and their p-values."""
    from scipy.special import chdtrc

    columns, starts = np.vstack(sides), np.cumsum([0, *map(len, sides[:-1])])
    squares = sum(np.square((columns * r) @ columns.T) for r in residuals.gradient)
    found = np.add.reduceat(np.add.reduceat(squares, starts, 0), starts, 1)
    sizes = np.add.reduceat(columns**2, starts)
    expected = (sizes * residuals.variance) @ sizes.T
    # The spread is that of independent variables, whose product's Gram is a Kronecker product.
    grams = [(side * residuals.variance) @ side.T for side in sides]
    spread = np.array([np.linalg.norm(gram) / (gram.trace() + TINY) for gram in grams])
    freedom = len(residuals.gradient) / (np.outer(spread, spread) ** 2 + TINY)
    ratio = found / (expected + TINY)
    return (ratio - 1) * np.sqrt(freedom / 2), chdtrc(freedom, ratio * freedom)


def _centred(columns: np.ndarray, seen: np.ndarray) -> np.ndarray:
    return np.where(seen, columns - columns[:, seen].mean(axis=1, keepdims=True), 0)
