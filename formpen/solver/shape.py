"""The negative binomial's θ, its shape, by maximum likelihood at given means, in each lane.

The score in θ is A − B. A sums log x − ψ(x) at θ less that at y + θ, and needs only a table of the
counts. B sums u − log(1 + u) for u = (y − μ)/(μ + θ). Neither cancels as θ grows, and A/B is all
but a straight line in 1/θ, on which Newton's method finds where it is 1.
"""

from dataclasses import dataclass

import numpy as np

from formpen.families.negbin import LEAST_SHAPE, Leverage, digamma_gap
from formpen.solver.reader import Reader, Sums
from formpen.solver.rows import Rows

# A θ of this many typical counts adds nothing to the variance that rows could show: it is infinite.
_POISSON = 1e5
# After a step that changes the variance by less than this share, about its square is left.
_NEAR = 0.01
# Bisection alone would narrow any θ down in fewer steps.
_STEPS = 60
# 1 + u is positive, but may be rounded to 0 where a mean is vast.
_ABOVE_MINUS_ONE = np.nextafter(-1, 0)


@dataclass
class _Tally:
    """The distinct counts, and (lanes, counts) weights. It adds up over chunks as a number does."""

    counts: np.ndarray
    weights: np.ndarray

    def __add__(self, other: _Tally) -> _Tally:
        counts, places = np.unique(np.append(self.counts, other.counts), return_inverse=True)
        both = np.hstack([self.weights, other.weights])
        return _Tally(counts, np.array([np.bincount(places, lane) for lane in both]))


class ShapeSearch:
    def __init__(self, rows: Rows, leverage: Leverage) -> None:
        self._rows, self.leverage = rows, leverage
        tally = rows.total(_tally, rows.problem.lanes)
        self._counts, self._table = tally.counts, tally.weights
        # The count that a typical event belongs to.
        self.typical = (self._table @ self._counts**2 / (self._table @ self._counts)).clip(1)

    def change(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """By what share the variance of a typical count differs between two θ in each lane."""
        return np.abs(np.log1p(self.typical / after) - np.log1p(self.typical / before))

    @np.errstate(all="ignore")
    def estimate(self, theta: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each lane's θ for these coefficients, and the log likelihood that it gains on `start`."""
        least, most = 1 / (_POISSON * self.typical), 1 / LEAST_SHAPE
        inverse, gain = np.maximum(1 / start, least), np.zeros(len(start))
        low, high = np.zeros(len(start)), np.full(len(start), np.inf)
        for _ in range(_STEPS):
            shape = 1 / inverse
            (a, a_slope), (b, b_slope) = self._sides(theta, shape)
            low, high = np.where(a < b, inverse, low), np.where(a > b, inverse, high)
            slope = shape**2 * (b_slope / b - a_slope / a)
            new = (inverse + (b / a - 1) / slope).clip(least, most)
            # Where the line misleads, bisect; or go a long way, while one side is still open.
            middle = np.where(np.isinf(high), 10 * low, np.sqrt(low * high))
            new = np.where((slope > 0) & (low <= new) & (new <= high), new, middle)
            new = np.where(np.isfinite(b) & (a != b), new.clip(least, most), inverse)
            gain += np.nan_to_num(np.abs((a - b) * shape * np.log(new / inverse))) / 2
            # The limit is taken only once the score there has been read.
            is_near = (self.change(shape, 1 / new) < _NEAR) & ((new > least) | (new == inverse))
            is_near &= (slope > 0) | (new == inverse)
            inverse = new
            if is_near.all():
                break
        return np.where(inverse > least, 1 / inverse, np.inf), gain

    def std_error(self, theta: np.ndarray, shape: float) -> float:
        """From the observed information at fixed means, as in MASS; for a problem with one lane."""
        if np.isinf(shape):
            return np.nan
        (_, a_slope), (_, b_slope) = self._sides(theta, np.array([shape]))
        return float((b_slope - a_slope)[0] ** -0.5) if b_slope > a_slope else np.nan

    def _sides(self, theta: np.ndarray, shape: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A and B, each with its derivative in θ."""
        rows, column = self._rows, shape[:, None]
        gaps = digamma_gap(column) - digamma_gap(column + self._counts)
        b = rows.total(_side_b, rows.to_raw(theta), shape)
        leverage = self.leverage
        spread = 1 + shape * leverage.inverse_mean
        extra = leverage.edf / (2 * shape * spread)
        b += [extra, -extra * (1 / shape + leverage.inverse_mean / spread)]
        return (gaps * self._table).sum(axis=2), b


def _tally(reader: Reader, lanes: int) -> _Tally:
    def add(chunk: slice, sums: Sums) -> None:
        y = reader.y[chunk]
        sums[0] += _Tally(y, reader.weigh(chunk, np.ones((lanes, len(y)))))

    def zeros() -> Sums:
        return [_Tally(np.zeros(0), np.zeros((lanes, 0)))]

    return reader.reduce(add, zeros, reader.all_chunks(1))[0]


def _side_b(reader: Reader, raw: np.ndarray, shape: np.ndarray) -> np.ndarray:
    column, predict = shape[:, None], reader.predictor(raw)

    def add(chunk: slice, sums: Sums) -> None:
        y, mean = reader.y[chunk], np.exp(predict(chunk)[:, 0])
        u = y - mean
        mean += column
        u /= mean
        bend = u * u
        bend /= np.add(y, column, out=mean)
        u -= np.log1p(np.maximum(u, _ABOVE_MINUS_ONE, out=mean), out=mean)
        sums[0] += [reader.weigh(chunk, u).sum(axis=1), -reader.weigh(chunk, bend).sum(axis=1)]

    chunks = reader.all_chunks(len(shape))
    return reader.reduce(add, lambda: [np.zeros((2, len(shape)))], chunks, reader.large, True)[0]
