"""When each row was at risk, and among which others."""

from typing import NamedTuple

import numpy as np

# Times are tied if they differ by less than this share of a typical one: the root of the
# precision, as in R.
_TIED = 1.5e-8


class FollowUp(NamedTuple):
    """A row is at risk after its start, if it has one, up to and including its stop."""

    stop: np.ndarray
    start: np.ndarray | None
    # Positions among the labels. Without strata, there is one label, and it is empty.
    strata: np.ndarray
    labels: list[str]

    def take(self, rows: np.ndarray | slice | None) -> FollowUp:
        if rows is None:
            return self
        start = None if self.start is None else self.start[rows]
        return FollowUp(self.stop[rows], start, self.strata[rows], self.labels)


def without_rounding(times: np.ndarray) -> np.ndarray:
    """Times that differ only by rounding become the earliest of them."""
    distinct, positions = np.unique(times, return_inverse=True)
    # Timestamps are large, but known far more closely than their size suggests.
    typical = min(np.median(np.abs(distinct)), np.ptp(distinct))
    is_new = np.append(True, np.diff(distinct) > _TIED * typical)
    return distinct[is_new][np.cumsum(is_new) - 1][positions]
