"""Fits on two Dask workers: beside the fit in memory, under a memory cap, and beside dask-ml.

    python -m benchmarks.cluster                    # all three jobs
    python -m benchmarks.cluster capped --size 0.1  # one job, with a tenth of its rows

The data are written as Parquet to a temporary folder, a partition at a time; the largest take
5 GB. Each fit has a process of its own. Memory is read from /proc, so this runs on Linux.
"""

import argparse
import contextlib
import json
import logging
import multiprocessing
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import formpen
from benchmarks.environments import interpreter
from benchmarks.peers import DASK_ML
from benchmarks.scale import megabytes
from formpen.cli.cluster import started

_PARTITION_ROWS = 500_000
_TERMS = " + ".join(f"x{j} + f{j}" for j in range(10))
_RESPONSES = {"Gaussian": "amount", "logistic": "event"}
_PEER_SOLVERS = ("admm", "proximal_grad")


def partition(number: int, rows: int, levels: int) -> pd.DataFrame:
    """Ten numbers and ten factors, whose effects are the same in every partition."""
    effects, random = np.random.default_rng(0), np.random.default_rng([1, number])
    eta, columns = np.zeros(rows), {}
    for j in range(10):
        numbers, codes = random.standard_normal(rows), random.integers(0, levels, rows, np.int8)
        eta += 0.05 * j * numbers + effects.normal(0, 0.03 * j, levels)[codes]
        columns[f"x{j}"] = numbers
        columns[f"f{j}"] = pd.Categorical.from_codes(codes, [f"L{k}" for k in range(levels)])
    return pd.DataFrame(columns | {"amount": random.normal(eta), "event": random.logistic(eta) > 0})


@contextlib.contextmanager
def written(rows: int, levels: int) -> Iterator[str]:
    # An even number of equal partitions, so that neither worker waits for the other.
    count = 2 * -(-rows // (2 * _PARTITION_ROWS))
    with tempfile.TemporaryDirectory() as folder:
        for number in range(count):
            partition(number, rows // count, levels).to_parquet(f"{folder}/{number:04}.parquet")
        yield folder


class Measured(NamedTuple):
    seconds: float
    peak_megabytes: float
    # For each round, the bytes sent to a worker and those of the answer.
    rounds: list[tuple[int, int]]
    lam: float
    deviance: float


class _Rounds(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.sizes: list[tuple[int, int]] = []

    def emit(self, record: Any) -> None:
        self.sizes.append(record.args[-2:])


def _formula(family: str) -> str:
    return f"{_RESPONSES[family]} ~ {_TERMS} | lasso(λ=cv)"


def _timed(family: str, data: Any) -> Measured:
    rounds, log = _Rounds(), logging.getLogger("formpen.rounds")
    log.addHandler(rounds)
    log.setLevel(logging.DEBUG)
    start = time.perf_counter()
    fit = formpen.fit(_formula(family), data, progress=False)
    seconds = time.perf_counter() - start
    return Measured(seconds, megabytes("VmHWM"), rounds.sizes, fit.lam, fit.deviance / fit.n_obs)


def in_memory(family: str, folder: str) -> Measured:
    formpen.fit(_formula(family), partition(0, 5000, 5), progress=False)
    return _timed(family, pd.read_parquet(folder))


def on_workers(family: str, folder: str, cap: str | None = None) -> Measured:
    """With a cap the files are read in the time; without, the workers hold the frame already."""
    import dask.dataframe as dd
    from distributed import wait

    with started(2, cap or "auto"):
        formpen.fit(_formula(family), dd.from_pandas(partition(0, 5000, 5), 4), progress=False)
        data = dd.read_parquet(folder)
        if not cap:
            wait(data := data.persist())
        return _timed(family, data)


def _apart(measure: Callable[..., Measured], *arguments: Any) -> Measured:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, *arguments).result()


def _report(job: str, ours: Measured, beside: str) -> None:
    traffic = (
        f"{statistics.median(sizes) / 1e3:,.1f} ({max(sizes) / 1e3:,.0f})"
        for sizes in zip(*ours.rounds, strict=True)
    )
    cells = [job, f"{ours.seconds:.1f}", beside, f"{ours.peak_megabytes:,.0f}", len(ours.rounds)]
    print("|", " | ".join(map(str, [*cells, *traffic])), "|", flush=True)


def beside_memory(arguments: argparse.Namespace) -> None:
    with written(rows := int(10_000_000 * arguments.size), 49) as folder:
        for family in _RESPONSES:
            alone, ours = _apart(in_memory, family, folder), _apart(on_workers, family, folder)
            beside = f"{ours.seconds / alone.seconds:.2f} × the {alone.seconds:.1f} s in memory"
            _report(f"{rows:,} rows, {family}", ours, beside)


def capped(arguments: argparse.Namespace) -> None:
    with written(rows := int(50_000_000 * arguments.size), 49) as folder:
        ours = _apart(on_workers, "Gaussian", folder, "2GB")
        _report(f"{rows:,} rows from Parquet, Gaussian, 2 GB a worker", ours, "–")


def beside_dask_ml(arguments: argparse.Namespace) -> None:
    """It needs a dense matrix, so the factors have 10 levels. It fits at the λ that we chose."""
    python, driver = interpreter(DASK_ML), Path(__file__).parent / "drivers" / DASK_ML.driver
    with written(rows := int(2_000_000 * arguments.size), 10) as folder:
        ours, theirs = _apart(on_workers, "logistic", folder), []
        for solver in _PEER_SOLVERS:
            command = [python, driver, folder, solver, str(ours.lam), str(arguments.patience)]
            found = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
            ratio = f"{ours.seconds / found['seconds']:.2f} × the {found['seconds']:.1f} s"
            if found["deviance"] is None:
                theirs.append(f"under {ratio} after which {solver} was stopped")
            else:
                theirs.append(f"{ratio} of {solver} (deviance {found['deviance']:.4f})")
        job = f"{rows:,} rows, logistic (deviance {ours.deviance:.4f})"
        _report(job, ours, "; ".join(theirs))


JOBS = {"memory": beside_memory, "capped": capped, "dask-ml": beside_dask_ml}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("jobs", nargs="*", choices=JOBS, default=list(JOBS))
    parser.add_argument("--size", type=float, default=1.0, help="the share of the rows to use")
    parser.add_argument(
        "--patience", type=int, default=600, help="the seconds that each solver of dask-ml gets"
    )
    arguments = parser.parse_args()
    print("| Job | Time, s | Beside | Driver's peak, MB | Rounds | kB sent | kB received |")
    print("|---|---|---|---|---|---|---|", flush=True)
    for name in arguments.jobs:
        JOBS[name](arguments)
    print("\nBytes are the median of a round, with the most in brackets.")


if __name__ == "__main__":
    main()
