"""Where a number's training values lie, which a plot needs and a saved model may hold."""

import math
from typing import NamedTuple

import numpy as np

_BINS = 40
# So many cases lie at or beyond each end of a saved histogram.
_CROWD = 3


class Histogram(NamedTuple):
    low: float
    high: float
    # The cases in bins of equal width.
    counts: np.ndarray
    of_dates: bool = False

    @classmethod
    def of(cls, x: np.ndarray, cases: np.ndarray | None, of_dates: bool) -> Histogram | None:
        """None if the values do not vary."""
        known = np.isfinite(x)
        x, cases = x[known], None if cases is None else cases[known]
        if not len(x) or not 0 < (span := np.ptp(x)) < np.inf:
            return None
        bins = np.minimum(((x - x.min()) / span * _BINS).astype(int), _BINS - 1)
        return cls(float(x.min()), float(x.max()), np.bincount(bins, cases, _BINS), of_dates)

    @classmethod
    def discreet(cls, x: np.ndarray, cases: np.ndarray | None, of_dates: bool) -> Histogram | None:
        """One that may be saved: its ends are round numbers, short of the most extreme cases.

        Rounding alone would give away the oldest age, or the largest income to two digits.
        """
        each = x if cases is None else np.repeat(x, cases.clip(max=_CROWD).astype(int))
        if len(each := each[np.isfinite(each)]) < 2 * _CROWD:
            return None
        ends = [_CROWD - 1, len(each) - _CROWD]
        if not (found := cls.of(x.clip(*np.partition(each, ends)[ends]), cases, of_dates)):
            return None
        step = 10.0 ** math.floor(math.log10(found.high - found.low) - 1.5)
        low, high = math.ceil(found.low / step) * step, math.floor(found.high / step) * step
        return found._replace(low=low, high=high)
