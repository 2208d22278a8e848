"""How well a Cox fit does on rows that it has not seen."""

from typing import TYPE_CHECKING

import numpy as np

from formpen.families.concordance import concordance
from formpen.families.metrics import METRICS, Metric
from formpen.fitting.selection.folds import Partition
from formpen.fitting.setup import Setup, risk_sets_of
from formpen.matrices.lanes import left_out

if TYPE_CHECKING:
    from formpen.solver.risk_sets import RiskSets


class HeldOutSurvival:
    """The deviance of the training and the held-out rows together, less that of the first alone.

    This is Verweij and van Houwelingen's measure. A small fold has no risk sets of its own to
    speak of, and so borrows those of the training rows.
    """

    def __init__(self, sets: RiskSets, training: np.ndarray, tested: slice) -> None:
        self._sets, self._tested, both = sets, tested, training.copy()
        both[tested] = True
        self._both, self._training = sets.cohort(both[None]), sets.cohort(training[None])

    @classmethod
    def of(cls, setup: Setup) -> list[HeldOutSurvival]:
        """One for each held-out part. The rows of `setup.validation` come before the others."""
        problem, partition = setup.problem, setup.partition
        if setup.validation:
            rows = setup.model_frame.shards.whole("a Cox model")
            tested = setup.validation.partition.arrange(rows)
            partition = Partition.of(tested.followed_by(partition.arrange(rows)))
            sets = risk_sets_of(setup.model_frame, partition)
        else:
            sets = problem.risk_sets
        assert sets is not None
        found = []
        for part in range(partition.held_out):
            training = np.ones(len(sets.y), bool)
            training[slice(*left_out(partition.edges, part + 1, partition.forward))] = False
            found.append(cls(sets, training, slice(*partition.edges[part : part + 2])))
        return found

    def measure(self, eta: np.ndarray, metric: Metric, alone: bool) -> np.ndarray:
        """For (fits, all rows) predictors: the metric, and a mean square over the held-out rows.

        The second gives the standard error of a part that is `alone`.
        """
        sets, rows = self._sets, self._tested
        weights = sets.weights[rows]
        if metric is not METRICS["deviance"]:
            found = concordance(sets.follow_up.take(rows), sets.y[rows], weights, eta[:, rows])
            return np.array([found, np.zeros(len(eta))])
        found, spread = self._deviance(eta), np.zeros(len(eta))
        if alone:
            each = self._influences(eta)
            spread = (each - np.average(each, 1, weights, keepdims=True)) ** 2 @ weights
        return np.array([found, found**2 + spread / weights.sum()])

    def _deviance(self, eta: np.ndarray) -> np.ndarray:
        """For each line of (fits, all rows) predictors, per unit of held-out weight."""
        sets = self._sets
        gains = [
            sets.added_deviance(eta[some], self._both, self._training)
            for some in sets.blocks(len(eta))
        ]
        return np.concatenate(gains) / sets.weights[self._tested].sum()

    def _influences(self, eta: np.ndarray) -> np.ndarray:
        """(fits, held-out rows): about what a unit of each one's weight adds to the deviance."""
        sets, rows = self._sets, self._tested
        hazards, y = sets.evaluate(eta, self._both), sets.y[rows]
        steps = np.where(y > 0, hazards.steps[:, sets.last[rows]], 1)
        surprise = hazards.shift[:, None] - eta[:, rows] - np.log(steps)
        return 2 * (hazards.expected[:, rows] / sets.weights[rows] + y * (surprise - 1))
