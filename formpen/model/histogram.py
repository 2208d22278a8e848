"""Where a number's training values lie, which a plot needs and a saved model may hold."""

import math
from typing import NamedTuple

import numpy as np

_BINS = 40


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

    def rounded(self) -> Histogram:
        """With its ends moved in to round numbers, so that it gives away no row's value."""
        step = 10.0 ** math.floor(math.log10(self.high - self.low) - 1.5)
        low, high = math.ceil(self.low / step) * step, math.floor(self.high / step) * step
        return self._replace(low=low, high=high)
