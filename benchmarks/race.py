"""Runs a peer's driver in its own process, against a time limit.

A driver is given a folder that holds the problem, and a form. It prints `@version V`, then
`@start` once it is loaded and warm, then `@seconds S` after each run. Last, unless it solves
another problem than ours, it writes its full-data path to the folder.
"""

import os
import signal
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np

from benchmarks.drivers.repeats import MOST_RUNS, REPEAT_SECONDS
from benchmarks.environments import PeerUnavailable, interpreter
from benchmarks.peers import Peer
from benchmarks.problem import Problem
from benchmarks.timing import Timing

_DRIVERS = Path(__file__).parent / "drivers"
_UNTIMED_SECONDS = 300  # for loading and compiling, so that a hung driver cannot hang the run
# Peers run a fold on each core, and more threads within a fold would only compete.
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


def write_problem(problem: Problem, lams: np.ndarray, folder: Path) -> None:
    """Writes raw doubles, a file for each array: R and Python read them with no library."""
    arrays = {
        "values": problem.matrix.data,
        "row_indices": problem.matrix.indices,
        "column_starts": problem.matrix.indptr,
        "response": problem.response,
        "offset": problem.offset,
        "fold": problem.fold,
        "term_sizes": problem.term_sizes,
        "group_sizes": problem.group_sizes,
        "lams": lams,
        "mix": [problem.l1, problem.l2],
        "mcp_gamma": [problem.mcp_gamma],
        "relax": [problem.penalty == "relaxed"],
        "repeats": [MOST_RUNS, REPEAT_SECONDS],
    }
    for name, array in arrays.items():
        np.asarray(array, float).tofile(folder / name)
    (folder / "family").write_text(problem.family + "\n")


def time_peer(
    peer: Peer, form: str, problem: Problem, lams: np.ndarray, folder: Path, limit: float
) -> Timing:
    """Times the peer on the problem written to `folder`, stopping it after `limit` seconds."""
    try:
        command = [str(interpreter(peer)), str(_DRIVERS / peer.driver), str(folder), form]
    except PeerUnavailable as unavailable:
        return Timing(peer.name, "skipped", reason=str(unavailable))
    path_file = folder / "path"
    path_file.unlink(missing_ok=True)
    timing = Timing(peer.name, "failed", form=form)
    with subprocess.Popen(
        command,
        env=os.environ | _ONE_THREAD,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as driver:
        try:
            _follow(driver, timing, limit)
        finally:
            _kill(driver)
    if timing.status == "finished" and path_file.exists():
        path = np.fromfile(path_file).reshape(len(lams), -1)
        timing.objectives = problem.objectives(lams, path)
    return timing


def _follow(driver: subprocess.Popen[str], timing: Timing, limit: float) -> None:
    """Reads the driver's reports into `timing` until it ends or is stopped."""
    assert driver.stdout is not None
    runs: list[float] = []
    output: list[str] = []
    out_of_time = threading.Event()

    def stop_in_the_race() -> None:
        out_of_time.set()
        _kill(driver)

    alarm = threading.Timer(_UNTIMED_SECONDS, _kill, [driver])
    alarm.start()
    try:
        for line in driver.stdout:
            keyword, _, value = line.strip().partition(" ")
            if keyword == "@version":
                timing.version = value
            elif keyword == "@start":
                alarm.cancel()
                alarm = threading.Timer(limit, stop_in_the_race)
                alarm.start()
            elif keyword == "@seconds":
                runs.append(float(value))
                alarm.cancel()
                alarm = threading.Timer(_UNTIMED_SECONDS, _kill, [driver])
                alarm.start()
            elif keyword:
                output.append(line.strip())
        exit_code = driver.wait()
    finally:
        alarm.cancel()
    if runs and (exit_code == 0 or out_of_time.is_set()):
        timing.status, timing.seconds = "finished", min(runs)
    elif out_of_time.is_set():
        timing.status, timing.seconds = "stopped", limit
    else:
        timing.reason = " ".join([f"exit code {exit_code}.", *output[-3:]])


def _kill(driver: subprocess.Popen[str]) -> None:
    with suppress(ProcessLookupError):
        os.killpg(driver.pid, signal.SIGKILL)  # the whole group: drivers fork workers
