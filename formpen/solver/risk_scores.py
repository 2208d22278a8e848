"""Each row's part in the score of the partial likelihood, and in its information."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from formpen.matrices.raw_rows import RawRows
from formpen.solver.problem import Problem
from formpen.solver.reader import even_slices

if TYPE_CHECKING:
    from formpen.solver.risk_sets import RiskSets

# Columns are taken as many at a time as make some 8 MB.
_BLOCK_CELLS = 1 << 20


class RiskScores:
    """At η, for columns that are multiplied by a function of time: by slot, and not negative."""

    def __init__(self, sets: RiskSets, eta: np.ndarray, of_time: np.ndarray | float = 1.0) -> None:
        # Every sum over the events is linear in their weights, so the function can go there.
        cohort = sets.whole._replace(events=sets.whole.events * of_time)
        self._sets, self._hazards = sets, sets.evaluate(eta[None], cohort)
        self._between = sets.between(eta[None], cohort)
        self._risk = sets.weights * np.exp(eta - self._hazards.shift[0])
        self._observed = cohort.events[0, sets.last] * self._shares()

    def curvature(self, x: np.ndarray) -> np.ndarray:
        """The Hessian in η, times (k, rows) columns."""
        return self._centred(x) * self._hazards.expected - self._between(x)

    def residuals(self, x: np.ndarray) -> np.ndarray:
        """Lin and Wei's score residuals, times the weights; they add up to the score."""
        sets, hazards, x = self._sets, self._hazards, self._centred(x)
        surviving, dying = sets.sums(x * self._risk)
        expected = (hazards.steps * surviving + hazards.own * dying)[:, sets.last]
        return self._observed * x - self._shares() * expected - self.curvature(x)

    def _shares(self) -> np.ndarray:
        """Each row's share in the weight of the events at its time."""
        sets = self._sets
        totals = sets.whole.events[0, sets.last]
        return sets.weights * sets.y / np.where(totals > 0, totals, 1)

    def _centred(self, x: np.ndarray) -> np.ndarray:
        (expected,) = self._hazards.expected
        return x - (x @ expected / (expected.sum() or 1.0))[:, None]


def score_meat(
    problem: Problem, raw: np.ndarray, root: np.ndarray, groups: np.ndarray | None
) -> np.ndarray:
    """R Σ ssᵀ Rᵀ over the scores s of the cases or the clusters, at the coefficients `raw`."""
    shard = problem.shards.whole("a Cox model")
    sets, (eta,) = problem.risk_sets, shard.linear_predictors(raw)
    assert sets is not None
    scores = RiskScores(sets, eta)
    units = in_blocks(
        shard.rows,
        problem.transform.apply(root),
        lambda x: by_unit(scores.residuals(x), groups, sets.cases),
    )
    return units @ units.T


def in_blocks(z: RawRows, raw: np.ndarray, of: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """A function of the (k, rows) columns that (k, width) coefficients make of Z."""
    count = min(len(raw) * z.codes.shape[1] // _BLOCK_CELLS + 1, len(raw))
    return np.vstack([of(z.times(raw[some])) for some in even_slices(slice(0, len(raw)), count)])


def by_unit(scores: np.ndarray, groups: np.ndarray | None, cases: np.ndarray) -> np.ndarray:
    """(k, rows) scores as a root of the sandwich's meat: by cluster, or else for each case."""
    if groups is None:
        return scores / np.sqrt(cases)
    return np.array([np.bincount(groups, line) for line in scores])
