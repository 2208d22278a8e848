"""The ranking of rows that are in many places, from a histogram of their scores.

Scores in one bin count as tied. Bins are split until none with two scores has more than a small
share of the weight, so few pairs of rows share one, however the scores are spread.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from formpen.families.metrics import Ranking
from formpen.shards.base import Shards

# A piece's scores, responses and weights.
type Scored = tuple[np.ndarray, np.ndarray, np.ndarray]

# Of the weight. With fewer rows than its inverse, all of one weight, the ranking is exact.
_LARGEST_SHARE = 1e-4
# A bin is split this much more finely than even scores would need, which saves rounds.
_SPARE = 8


def ranking_of[Piece](shards: Shards[Piece], scored: Callable[[Piece], Scored]) -> Ranking:
    """Exact in memory, where the rows can be sorted."""
    if shards.is_local:
        return Ranking.of(*scored(shards.whole("a ranking")))
    edges = np.array([-np.inf])
    while True:
        bins = shards.total(_histogram, scored, edges, merge=_merged, then=_filled)
        weights, totals, lowest, highest = bins
        excess = weights / (_LARGEST_SHARE * weights.sum())
        heavy = np.flatnonzero((excess > 1) & (lowest < highest))
        if not heavy.size:
            return Ranking(weights, totals)
        edges = np.unique(np.concatenate([lowest, *(_cuts(bins[2:, k], excess[k]) for k in heavy)]))


def _cuts(ends: np.ndarray, excess: float) -> np.ndarray:
    """The last is the highest score, so that the bin is always parted."""
    along = np.linspace(0, 1, int(_SPARE * excess))
    return np.clip(ends[0] * (1 - along) + ends[1] * along, *ends)


def _histogram(piece: Any, scored: Callable[[Any], Scored], edges: np.ndarray) -> np.ndarray:
    """For each bin: its weight, its weighted response, and its lowest and highest score."""
    scores, y, weights = scored(piece)
    scores = np.nan_to_num(scores)
    at = np.searchsorted(edges, scores, side="right") - 1
    bins = np.repeat([[0.0], [0.0], [np.inf], [-np.inf]], len(edges), axis=1)
    np.add.at(bins[0], at, weights)
    np.add.at(bins[1], at, weights * y)
    np.minimum.at(bins[2], at, scores)
    np.maximum.at(bins[3], at, scores)
    return bins


def _merged(histograms: Sequence[np.ndarray]) -> np.ndarray:
    stack = np.array(histograms)
    return np.array([*stack[:, :2].sum(axis=0), stack[:, 2].min(axis=0), stack[:, 3].max(axis=0)])


def _filled(bins: np.ndarray) -> np.ndarray:
    return bins[:, bins[2] <= bins[3]]
