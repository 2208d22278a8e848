"""Harrell's concordance: how often, of two rows at risk, the one that fails has the higher η."""

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from formpen.families.follow_up import FollowUp

# Linear predictors that are closer than this differ only by rounding, and are tied.
_TIED = 1e-10


def concordance(follow_up: FollowUp, y: np.ndarray, weights: np.ndarray, eta: np.ndarray) -> Any:
    """A float for (rows,) η, and an array for (fits, rows); NaN if no two rows can be compared.

    An event is compared with the rows of its stratum that are at risk and do not fail at that
    time. A pair weighs the product of its weights, and counts half if its η are tied.
    """
    count, events, fits = len(y), np.flatnonzero(y), np.atleast_2d(eta)
    stop, start, strata = follow_up.stop, follow_up.start, follow_up.strata.astype(np.int64)
    times, places = np.unique(np.append(stop, () if start is None else start), return_inverse=True)
    span = 2 * len(times)
    # A row that is censored at an event's time outlives it, and one that enters then is too late.
    keys = np.tile(strata, len(places) // count) * span + 2 * places + 1
    keys[events] -= 1
    ranks = _ranks(fits)
    pairs, agreeing = 0.0, np.zeros(len(fits))
    # Those at risk are those that leave later, less those that enter later.
    for sign, own in zip((1, -1), keys.reshape(-1, count), strict=False):
        order = np.argsort(own)
        low, high = np.searchsorted(own[order], [keys[events] + 1, (strata[events] + 1) * span])
        totals = np.append(0, np.cumsum(weights[order]))
        pairs += sign * (totals[high] - totals[low]) @ weights[events]
        below = _weight_below(ranks[:, order], weights[order], low, high, ranks[:, events])
        agreeing += sign * below @ weights[events]
    is_defined = pairs > np.finfo(float).eps * weights.sum() * weights[events].sum()
    found = agreeing / pairs if is_defined else np.full(len(fits), np.nan)
    return found if eta.ndim > 1 else float(found[0])


def _ranks(values: np.ndarray) -> np.ndarray:
    """Each row's distinct values, numbered from 0."""
    order, ranks = np.argsort(values), np.zeros(values.shape, np.int32)
    rises = np.diff(np.take_along_axis(values, order, 1)) > _TIED
    np.put_along_axis(ranks, order[:, 1:], np.cumsum(rises, axis=1), 1)
    return ranks


def _weight_below(
    ranks: np.ndarray, weights: np.ndarray, low: np.ndarray, high: np.ndarray, limits: np.ndarray
) -> np.ndarray:
    """(fits, queries): the weight in each stretch `low:high` below its limit, and half that at it.

    This is a wavelet matrix. The rows are sorted by one bit of their ranks at a time, and each
    stretch follows those that agree with its limit so far, so a bit costs one pass.
    """
    fits, count = ranks.shape
    ends = (np.array([low, high])[:, None] + count * np.arange(fits)[:, None]).reshape(2, -1)
    ranks, weights, limits = ranks.ravel(), np.tile(weights, fits), limits.ravel()
    below, totals = np.zeros(len(limits)), np.zeros(len(ranks) + 1)
    zeros = np.zeros(len(ranks) + 1, np.intp)
    for bit in reversed(range(int(ranks.max()).bit_length())):
        is_zero, is_above = ranks & (1 << bit) == 0, limits & (1 << bit) > 0
        np.cumsum(is_zero, out=zeros[1:])
        np.cumsum(weights * is_zero, out=totals[1:])
        below += (totals[ends[1]] - totals[ends[0]]) * is_above
        before = zeros[ends]
        ends = np.where(is_above, zeros[-1] + ends - before, before)
        order = np.append(np.flatnonzero(is_zero), np.flatnonzero(~is_zero))
        ranks, weights = ranks[order], weights[order]
    np.cumsum(weights, out=totals[1:])
    return (below + (totals[ends[1]] - totals[ends[0]]) / 2).reshape(fits, -1)
