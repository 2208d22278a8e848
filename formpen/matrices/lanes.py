"""Lanes: the fits that advance together. Lane 0 has all rows; lane k + 1 leaves out part k.

Parts that are periods of time come latest first, and are tested `forward`: lane k + 1 then leaves
out the later parts, 0 to k - 1, as well.
"""

import itertools
from collections.abc import Sequence
from typing import Any


def left_out(edges: Sequence[int], lane: int, forward: bool) -> tuple[int, int]:
    """The start and the end of the rows that a lane does not learn from."""
    return edges[0 if forward or not lane else lane - 1], edges[lane]


def training_sums(parts: Sequence[Any], held_out: int, forward: bool) -> list[Any]:
    """The sum of all parts, then the sum in the lane of each of the first `held_out` parts.

    The other parts are added up, since subtracting one that holds an outlier leaves noise.
    """
    before = list(itertools.accumulate(parts))
    if not held_out:
        return before[-1:]
    after = list(itertools.accumulate(reversed(parts[1:])))[::-1]
    if forward:
        return [before[-1], *after[:held_out]]
    middle = (before[k - 1] + after[k] for k in range(1, min(held_out, len(parts) - 1)))
    return [before[-1], after[0], *middle, before[-2]][: held_out + 1]
