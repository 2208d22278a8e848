"""What the rows leave open: directions in which unpenalized coefficients move, but no fitted value.

A quantity is estimated only if it is the same along all of them. Two random mixtures of those
directions find that out as surely as the whole set would.
"""

from dataclasses import dataclass, replace

import numpy as np

from formpen.coding import unseen
from formpen.coding.layout import Block
from formpen.families import Gaussian
from formpen.fitting.setup import Setup
from formpen.fitting.unseen_levels import cell_weights
from formpen.solver.information import independent_columns, information
from formpen.solver.shard import Shard
from formpen.solver.workers import Workers

# Enough arbitrary directions that no quantity is still along all of them by chance.
_PROBES, _YARDSTICKS = 2, 8
# A change below this share of that along an arbitrary direction is rounding.
_UNMOVED = 1e-6
# Columns count as aliased before they are exactly so; new rows may stray this many times as far.
_MARGIN = 100


@dataclass
class OpenDirections:
    """In coded columns: the mixtures, and arbitrary directions of the same size."""

    probes: np.ndarray
    yardsticks: np.ndarray

    def moved(self, by_probes: np.ndarray, by_yardsticks: np.ndarray) -> np.ndarray:
        """Which of some quantities are open, from their changes along each direction."""
        return np.abs(by_probes).max(axis=0) > _UNMOVED * np.abs(by_yardsticks).max(axis=0)

    def of_rows(self, setup: Setup) -> np.ndarray:
        """Coefficients of Z, whose product with a row is beyond ±1 where its fit is open."""
        transform = setup.identification.merging(setup.transform.first_lane())
        probes, yardsticks = transform.apply(self.probes), transform.apply(self.yardsticks[:2])
        noises, squares = np.array(setup.problem.shards.each(_sizes, probes, yardsticks)).T
        ordinary = np.sqrt(squares.sum() / (setup.problem.count * len(yardsticks)))
        return probes / (max(_MARGIN * noises.max(), _UNMOVED * ordinary) or 1.0)


def _sizes(shard: Shard, probes: np.ndarray, yardsticks: np.ndarray) -> tuple[float, float]:
    times = shard.rows.times
    return np.abs(times(probes)).max(initial=0), np.sum(times(yardsticks) ** 2)


def open_directions(setup: Setup, workers: Workers) -> OpenDirections | None:
    problem, stacking, aliased = setup.problem, setup.stacking, setup.identification.aliased
    penalty, by_column = problem.penalty, stacking.by_column
    free = by_column(~penalty.fixed) & ~by_column(penalty.penalized)
    if not aliased and not (free & by_column(penalty.bounded & ~penalty.fixed)).any():
        return None
    # A constant is reported as without effect, which is an answer for any value of it.
    design_spec, variance = setup.design_spec, setup.design.statistics.variance[0]
    constants = {
        t.start
        for t in design_spec.terms
        if t.is_number and not variance[design_spec.layout.starts[t.own_block]]
    }
    aliased = [column for column in aliased if column not in constants]
    columns = np.array([*np.flatnonzero(free), *aliased], int)
    single = replace(
        problem, family=Gaussian(), transform=setup.identification.merging(setup.transform)
    )
    matrix = information(single, np.zeros(len(free)), columns, workers)
    kept = independent_columns(matrix)
    if kept.all():
        return None
    directions = np.zeros((_PROBES + _YARDSTICKS, len(free)))
    directions[:, columns] = np.random.default_rng(0).normal(size=(len(directions), len(columns)))
    directions /= problem.units[stacking.positions[0]]
    probes, scale = directions[:_PROBES], np.sqrt(matrix.diagonal()[kept])
    pull = matrix[np.ix_(kept, ~kept)] @ probes[:, columns[~kept]].T / scale[:, None]
    among = matrix[np.ix_(kept, kept)] / scale / scale[:, None]
    probes[:, columns[kept]] = -np.linalg.solve(among, pull).T / scale
    return OpenDirections(probes, directions[_PROBES:])


def cells_with_gaps(setup: Setup, lam: float | None) -> dict[Block, np.ndarray]:
    """The weight in each cell, for the unpenalized interactions that have an empty one."""
    free = (term for term in setup.design_spec.terms if not term.penalized or lam == 0)
    tables = cell_weights(setup, sorted(unseen.crossed_factors(free)))
    return {block: own[0] for block, own in tables.items() if unseen.empty_cells(own[0]).any()}
