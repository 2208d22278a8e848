"""Where a number's training values lie, which a plot needs and a saved model may hold."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_BINS = 40
# So many cases lie at or beyond each end of a saved histogram.
_CROWD = 3


class Ends(NamedTuple):
    """The few least and greatest cases, in order. Where there are no more, they are all."""

    values: np.ndarray
    of_dates: bool

    @classmethod
    def of(cls, x: np.ndarray, cases: np.ndarray | None, of_dates: bool) -> Ends:
        each = x if cases is None else np.repeat(x, cases.clip(max=_CROWD).astype(int))
        if len(each := each[np.isfinite(each)]) > 2 * _CROWD:
            each = np.partition(each, [_CROWD - 1, -_CROWD])
            each = np.append(each[:_CROWD], each[-_CROWD:])
        return cls(np.sort(each), of_dates)

    @classmethod
    def merged(cls, pieces: Sequence[Ends]) -> Ends:
        values = np.concatenate([piece.values for piece in pieces])
        return cls.of(values, None, any(piece.of_dates for piece in pieces))

    def range(self, discreet: bool) -> tuple[float, float] | None:
        """None if the values do not vary. A `discreet` one is short of the most extreme cases."""
        if len(self.values) < (2 * _CROWD if discreet else 2):
            return None
        low, high = self.values[[_CROWD - 1, -_CROWD] if discreet else [0, -1]].tolist()
        return (low, high) if 0 < high - low < np.inf else None


def binned(x: np.ndarray, cases: np.ndarray | None, low: float, high: float) -> np.ndarray:
    """The cases in bins of equal width; the outer two have those beyond."""
    known = np.isfinite(x)
    bins = ((x[known].clip(low, high) - low) / (high - low) * _BINS).astype(int)
    return np.bincount(np.minimum(bins, _BINS - 1), None if cases is None else cases[known], _BINS)


class Histogram(NamedTuple):
    low: float
    high: float
    # The cases in bins of equal width.
    counts: np.ndarray
    of_dates: bool = False

    def rounded(self) -> Histogram:
        """With round numbers for its ends. One over a discreet range may then be saved.

        Rounding alone would give away the oldest age, or the largest income to two digits.
        """
        step = 10.0 ** math.floor(math.log10(self.high - self.low) - 1.5)
        low, high = math.ceil(self.low / step) * step, math.floor(self.high / step) * step
        return self._replace(low=low, high=high)
