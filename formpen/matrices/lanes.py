"""Lanes: the fits that advance together. Lane 0 has all rows; lane k + 1 leaves out part k."""

import itertools
from collections.abc import Sequence
from typing import Any


def training_sums(parts: Sequence[Any], held_out: int) -> list[Any]:
    """The sum of all parts, then that sum without each of the first `held_out` parts.

    The other parts are added up, since subtracting one that holds an outlier leaves noise.
    """
    before = list(itertools.accumulate(parts))
    if not held_out:
        return before[-1:]
    after = list(itertools.accumulate(reversed(parts[1:])))[::-1]
    middle = (before[k - 1] + after[k] for k in range(1, min(held_out, len(parts) - 1)))
    return [before[-1], after[0], *middle, before[-2]][: held_out + 1]
