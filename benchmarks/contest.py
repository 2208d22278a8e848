"""One row of the benchmark: formpen first, then each peer on formpen's grid of λ.

Only the fastest peer matters, so each is stopped once it can no longer be that. While none has
finished and one has run into the cap, the next is first given a tenth of the rows and a tenth of
the cap. If it does not finish that either, it is screened out. This assumes that ten times the
rows take at least ten times as long, so no time is recorded for it: a bound in the results is
always that of a peer that ran on all rows.
"""

import tempfile
from collections.abc import Collection, Iterator
from dataclasses import replace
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
_SCREENING_STEP = 10
# A peer runs at least until it has taken this multiple of what the target asks.
_BEYOND_TARGET = 1.1


def run(name: str, row: Row, frame: pd.DataFrame, peers: Collection[str], cap: float) -> Result:
    workload = WORKLOADS[name]
    problem = Problem.of(workload, row, frame)
    outcome = ours.time_formpen(workload, row, frame, problem)
    _announce(outcome.timing)
    coop_seconds = None
    if row.penalty == "group":
        coop_seconds, _ = ours.time_formula(ours.formula(workload, row, "coop"), frame)
    cap = max(cap, _BEYOND_TARGET * row.target * (outcome.timing.seconds or 0))
    entrants = [peer for peer in running_order(workload, row) if peer.name in peers]
    timings = list(_time_peers(entrants, workload, problem, outcome.lams, cap)) if entrants else []
    fill_in_excess([outcome.timing, *timings], outcome.exact_objectives)
    shape = problem.matrix.shape
    return Result(name, row.penalty, shape, row.target, outcome.timing, coop_seconds, timings)


def _time_peers(
    peers: list[Peer], workload: Workload, problem: Problem, lams: np.ndarray, cap: float
) -> Iterator[Timing]:
    limit, statuses = cap, set()
    for peer in peers:
        form = workload.forms.get(peer.name, "dense")
        is_doubtful = "stopped" in statuses and "finished" not in statuses
        timing = _screen(peer, form, problem, lams, cap) if is_doubtful else None
        timing = timing or _time_peer(peer, form, problem, lams, limit)
        if timing.seconds is not None:
            limit = min(limit, max(timing.seconds, _SHORTEST_LIMIT))
        statuses.add(timing.status)
        _announce(timing)
        yield timing


def _screen(peer: Peer, form: str, problem: Problem, lams: np.ndarray, cap: float) -> Timing | None:
    """The record of a peer that is screened out, or None if it is to run on all rows."""
    limit = cap / _SCREENING_STEP
    trial = _time_peer(peer, form, problem.every(_SCREENING_STEP), lams, limit)
    if trial.status != "stopped":
        return None
    reason = f"over {limit:g} s on one row in {_SCREENING_STEP}"
    return replace(trial, status="screened out", seconds=None, reason=reason)


def _time_peer(peer: Peer, form: str, problem: Problem, lams: np.ndarray, limit: float) -> Timing:
    with tempfile.TemporaryDirectory() as folder:
        race.write_problem(problem, lams, Path(folder))
        return race.time_peer(peer, form, problem, lams, Path(folder), limit)


def _announce(timing: Timing) -> None:
    detail = f": {timing.reason}" if timing.seconds is None else f" after {timing.seconds:.3g} s"
    print(f"  {timing.name} {timing.status}{detail}", flush=True)
