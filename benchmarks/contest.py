"""One row of the benchmark: formpen first, then each peer on formpen's grid of λ."""

import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import ours, race
from benchmarks.peers import Peer, running_order
from benchmarks.problem import Problem
from benchmarks.results import Result
from benchmarks.timing import Timing, fill_in_excess
from benchmarks.workloads import WORKLOADS, Row, Workload

# Short runs are judged by the best of several, so a slow first one must not end them.
_SHORTEST_LIMIT = 1.0


def run(name: str, row: Row, frame: pd.DataFrame, peers: Collection[str], cap: float) -> Result:
    workload = WORKLOADS[name]
    problem = Problem.of(workload, row, frame)
    outcome = ours.time_formpen(workload, row, frame, problem)
    _announce(outcome.timing)
    coop_seconds = None
    if row.penalty == "group":
        coop_seconds, _ = ours.time_formula(ours.formula(workload, row, "coop"), frame)
    entrants = [peer for peer in running_order(workload, row) if peer.name in peers]
    timings = list(_time_peers(entrants, workload, problem, outcome.lams, cap)) if entrants else []
    fill_in_excess([outcome.timing, *timings], outcome.exact_objectives)
    shape = problem.matrix.shape
    return Result(name, row.penalty, shape, row.target, outcome.timing, coop_seconds, timings)


def _time_peers(
    peers: list[Peer], workload: Workload, problem: Problem, lams: np.ndarray, cap: float
) -> Iterator[Timing]:
    """Only the fastest peer matters, so each is stopped once it can no longer be that."""
    limit = cap
    with tempfile.TemporaryDirectory() as folder:
        race.write_problem(problem, lams, Path(folder))
        for peer in peers:
            form = workload.forms.get(peer.name, "dense")
            timing = race.time_peer(peer, form, problem, lams, Path(folder), limit)
            if timing.seconds is not None:
                limit = min(limit, max(timing.seconds, _SHORTEST_LIMIT))
            _announce(timing)
            yield timing


def _announce(timing: Timing) -> None:
    detail = f": {timing.reason}" if timing.seconds is None else f" after {timing.seconds:.3g} s"
    print(f"  {timing.name} {timing.status}{detail}", flush=True)
