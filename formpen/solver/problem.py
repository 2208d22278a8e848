"""What the solver is given: rows, a family, T and the penalty's weights, all by lane."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from formpen.families.base import Family
from formpen.matrices.lanes import training_sums
from formpen.matrices.linear_map import LinearMap
from formpen.penalties.weights import PenaltyWeights
from formpen.shards.base import Shards
from formpen.solver.shard import Columns, Extent, Shard

if TYPE_CHECKING:
    from formpen.solver.risk_sets import RiskSets


@dataclass
class Problem:
    """Minimize Σ weight · loss(y, offset + Z·T·θ) + λ · penalty(θ) in each lane.

    The rows are sorted into parts. Lane 0 uses them all, and lane k + 1 leaves out part k.
    With several linear predictors per row, T has a stack of Z's columns for each.
    """

    shards: Shards[Shard]
    extent: Extent
    family: Family
    transform: LinearMap
    penalty: PenaltyWeights
    # How far a unit of each coefficient typically moves a linear predictor; for squared error,
    # as a share of the response's spread.
    units: np.ndarray
    start: np.ndarray
    # How many of the first coefficients are intercepts.
    intercepts: int
    # Whether a lane also leaves out the parts before its own, which are later in time.
    forward: bool = False
    # For a survival response, whose loss is no sum over rows.
    risk_sets: RiskSets | None = None

    @property
    def lanes(self) -> int:
        return len(self.transform.values)

    @functools.cached_property
    def count(self) -> int:
        """Of rows."""
        return int(self.extent.counts.sum())

    @property
    def columns(self) -> Columns:
        return self.extent.columns

    def by_lane(self, parts: Sequence[Any]) -> list[Any]:
        """From a sum for each part, that for each lane."""
        return training_sums(parts, self.lanes - 1, self.forward)

    @functools.cached_property
    def lane_weights(self) -> np.ndarray:
        return np.array(self.by_lane(list(self.extent.weights)))

    @functools.cached_property
    def lane_shares(self) -> np.ndarray:
        """Each lane's share of the weight, and so of λ."""
        return self.lane_weights / self.lane_weights[0]

    def typical_loss(self) -> float:
        """The order of size of the loss with no terms, and of its curvature along one unit."""
        if self.family.is_survival:
            shard = self.shards.whole("a Cox model")
            return float(shard.y @ shard.weights)
        return float(self.extent.squares if self.family.quadratic else self.lane_weights[0])

    def telling_lambda(self) -> float:
        """The λ at which a typical coefficient's penalty is about the whole loss; 0 if none."""
        penalty, units = self.penalty, self.units
        norms = np.repeat(penalty.norm[0], np.diff(penalty.edges))
        costs = np.sort((penalty.absolute[0] + norms + penalty.square[0] / units) / units)
        costs = costs[costs > 0]
        return float(self.typical_loss() / costs[len(costs) // 2]) if costs.size else 0.0

    def first_lane(self) -> Problem:
        """The fit to all rows alone."""
        return replace(
            self,
            extent=self.extent.pooled(),
            transform=self.transform.first_lane(),
            penalty=self.penalty.first_lane(),
        )

    def without_offset(self) -> Problem:
        """On the same shards, whose offset `Rows` then leaves out."""
        return replace(self, extent=self.extent._replace(has_offset=False))
