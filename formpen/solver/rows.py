"""The source of rows: rounds of tasks over a problem's shards, and T to and from their terms."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from formpen.shards.base import Shards, added
from formpen.solver import blas
from formpen.solver.kernels import passes
from formpen.solver.problem import Problem
from formpen.solver.reader import Plan, Reader
from formpen.solver.shard import Shard
from formpen.solver.workers import Workers

# The cost of a pass from which threads pay. For squared error, tall data are read so seldom that
# starting a thread counts too.
_WORTH_SHARING, _WORTH_STARTING = 400_000, 16_000_000


class Rows:
    def __init__(self, problem: Problem, workers: Workers) -> None:
        self.problem, self.workers = problem, workers
        workers.keep(problem.shards)
        z, transform, count = problem.columns, problem.transform, problem.count
        self.predictors = problem.family.predictors
        self._t = (
            transform.starts.astype(np.uint64),
            transform.rows.astype(np.uint64),
            transform.values,
            transform.chain,
        )
        cost_per_row = z.read_numeric / 4 + 3 * z.read_strips + 10
        self.cost = count * problem.lanes * self.predictors * cost_per_row
        is_seldom = problem.family.quadratic and z.width < count
        self.large = self.cost > (_WORTH_STARTING if is_seldom else _WORTH_SHARING)
        # Dask has threads of its own.
        self._threads = workers if problem.shards.is_local else Workers()
        # Wide data are split alike for any number of workers: in single precision, sums that
        # differ in their last digit soon lead to visibly different steps.
        self._pieces = 1 if not self.large else 2 if z.width > count else self._threads.count

    def total(
        self,
        task: Callable[..., Any],
        *shared: Any,
        merge: Callable[[Sequence[Any]], Any] = added,
    ) -> Any:
        """One round: the sum over the shards of `task(its Reader, *shared)`."""
        if self.problem.shards.is_local:
            # Small fits would notice a new reader for each round.
            return task(self.in_memory, *shared)
        return self.problem.shards.total(_read, self._plan, task, *shared, merge=merge)

    def map[Made](self, make: Callable[..., Made], *shared: Any) -> Shards[Made]:
        """New pieces, `make(a shard's Reader, *shared)`."""
        return self.problem.shards.map(_read, self._plan, make, *shared)

    def whole(self, wanted_for: str) -> Reader:
        """Of all the rows at once, which Dask refuses."""
        return Reader(self.problem.shards.whole(wanted_for), self._plan)

    @functools.cached_property
    def in_memory(self) -> Reader:
        """For Cox's loss and the factored Hessian, which hold a number for each row."""
        return self.whole("this model")

    @functools.cached_property
    def _plan(self) -> Plan:
        problem, extent = self.problem, self.problem.extent
        return Plan(
            problem.family,
            problem.forward,
            len(extent.counts) == 1,
            extent.has_offset,
            self._threads,
            self.large,
            self._pieces,
        )

    def to_raw(self, theta: np.ndarray) -> np.ndarray:
        """(lanes, coded) to (lanes, predictors, width)."""
        raw = np.zeros((len(theta), self.problem.transform.height))
        passes.to_raw(*self._t, theta, np.zeros(theta.shape[1]), raw)
        return raw.reshape(len(theta), self.predictors, -1)

    def to_coded(self, raw: np.ndarray, lanes: np.ndarray | None = None) -> np.ndarray:
        """(lanes, predictors · width, k) to (lanes, coded, k); by default the first lanes."""
        starts, rows, values, chain = self._t
        values = values if lanes is None else values[lanes]
        coded = np.zeros((len(raw), self.problem.transform.width, raw.shape[2]))
        passes.to_coded(starts, rows, values, chain, np.ascontiguousarray(raw), coded)
        return coded


def _read(shard: Shard, plan: Plan, task: Callable[..., Any], *shared: Any) -> Any:
    with blas.single_threaded():
        return task(Reader(shard, plan), *shared)
