"""Oversized inputs are refused at once, and below the limits CPU time grows with the job.

python -m checks.limits [refusals | growth], on Linux only
"""

import argparse
import functools
import multiprocessing
import resource
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import formpen
from formpen import limits

REFUSAL_SECONDS, REFUSAL_MEGABYTES = 1, 512
GROWTH_MEGABYTES = 4096

Job = Callable[[], object]


class Outcome(NamedTuple):
    ending: str
    message: str
    seconds: float
    megabytes: float


def numeric(rows: int, columns: int) -> pd.DataFrame:
    values = np.random.default_rng(0).normal(size=(rows, columns + 1))
    values[:, 0] += values[:, 1]
    return pd.DataFrame(values, columns=["y", *(f"x{i}" for i in range(columns))])


def identified(rows: int, levels: int) -> pd.DataFrame:
    labels = np.array([f"L{i}" for i in range(levels)], object)[np.arange(rows) % levels]
    return numeric(rows, 1).assign(a=labels, b=labels[::-1])


def _rounded() -> pd.DataFrame:
    return numeric(50, 1000).abs().round() + 1


def _fitting(formula: str, data: Callable[[], pd.DataFrame]) -> Callable[[], Job]:
    return lambda: functools.partial(formpen.fit, formula, data(), n_jobs=1)


_wide, _long = functools.partial(numeric, 50, 100), functools.partial(identified, 30_000, 30_000)
_VERY_LONG = limits.FORMULA_CHARACTERS // 2 - 10

# Each makes its data, and returns the job to be measured.
OVERSIZED: dict[str, Callable[[], Job]] = {
    "length": _fitting("y ~ x0" + " + x1" * limits.FORMULA_CHARACTERS, _wide),
    "brackets": _fitting(f"y ~ {'(' * _VERY_LONG}x0{')' * _VERY_LONG}", _wide),
    "signs": _fitting(f"y ~ {'-' * _VERY_LONG}x0", _wide),
    "tower of powers": _fitting(f"y ~ I(x0{'^2' * _VERY_LONG})", _wide),
    ".^5": _fitting("y ~ .^5 | lasso", _wide),
    ".^1e9": _fitting("y ~ .^1e9 | lasso", _wide),
    ". * . * . * .": _fitting("y ~ . * . * . * . | lasso", _wide),
    "30 crossed": _fitting("y ~ " + " * ".join(f"x{i}" for i in range(30)), _wide),
    ".^3 many times": _fitting("y ~ 1" + " + .^3" * 1000, _wide),
    ". many times": _fitting("y ~ 1" + " + ." * 100, functools.partial(numeric, 50, 20_000)),
    "range for every column": _fitting("y ~ dummy(., levels=1:99999) | ridge", _rounded),
    "braces": lambda: functools.partial(formpen.compare, "y ~ 1" + " + {x0, x1}" * 40, _wide()),
    "range": _fitting("y ~ bdiff(x0, levels=1:10000000000)", _wide),
    "many ranges": _fitting(
        "y ~ 1" + "".join(f" + dummy(a, levels={i}:99999)" for i in range(2000)), _long
    ),
    "degree": _fitting("y ~ poly(x0, 1000000)", _wide),
    "spline": _fitting("y ~ bs(x0, df=1000000)", _wide),
    "product of bases": _fitting("y ~ " + ":".join(f"poly(x{i}, 9)" for i in range(9)), _wide),
    "two identifiers": _fitting("y ~ dummy(a):dummy(b) | ridge", _long),
    "unpenalized identifier": _fitting("y ~ dummy(a)", _long),
    "dense contrasts": _fitting("y ~ helmert(a) | ridge", _long),
    "smooth": _fitting("y ~ s(x0, k=1000000)", _long),
    "curve": _fitting("y ~ curve(x0, k=1000000)", _long),
    "surface": _fitting("y ~ te(x0, x1, x2, x3, x4, x5, k=20)", _wide),
    "curve for every label": _fitting("y ~ s(x0, by=a)", _long),
    "crossed identifiers": _fitting("y ~ (1|a) + (1|b)", lambda: identified(30_000, 15_000)),
    "bands": _fitting("y ~ cut(x0, 1000000000) | fused", _long),
    "classes": _fitting("a ~ x0 | ridge", _long),
    "grid": _fitting("y ~ x0 | lasso(grid=1e9)", _wide),
    "repeats": _fitting("y ~ x0 | lasso(λ=cv(repeats=1e9))", _wide),
    "folds": _fitting("y ~ x0 | lasso(λ=cv(folds=loo))", _long),
}


def _parsing(characters: int) -> Job:
    text = "y ~ " + " + ".join(f"x{i:06}" for i in range(characters // 10))
    return functools.partial(formpen.parse, text)


# The usual size, and what makes the job of a given size.
GROWING: dict[str, tuple[int, Callable[[int], Job]]] = {
    "characters, parsed": (50_000, _parsing),
    "terms, 200 rows": (2_000, lambda n: _fitting("y ~ . | lasso", lambda: numeric(200, n))()),
    "levels, 50,000 rows": (
        1_000,
        lambda n: _fitting("y ~ x0 + a | group", lambda: identified(50_000, n))(),
    ),
    "rows, 20 terms": (100_000, lambda n: _fitting("y ~ . | lasso", lambda: numeric(n, 20))()),
}


def capped(prepare: Callable[[], Job], megabytes: int, patience: float = 60) -> Outcome:
    """Runs a job in a child process that may take only so much more address space."""
    # Importing and compiling are no part of any job.
    formpen.fit("y ~ . | lasso", numeric(30, 2), n_jobs=1)
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sender.send(_measured(prepare(), megabytes))
    )
    child.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(patience) else Outcome("hung", "", patience, 0)
    except EOFError:
        return Outcome("died", "", 0, 0)
    finally:
        child.kill()
        child.join()


def _measured(job: Job, megabytes: int) -> Outcome:
    cap = int((_status("VmSize") + megabytes) * 2**20)
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    # Resets the peak, which making the data has raised.
    Path("/proc/self/clear_refs").write_text("5")
    before, start = _status("VmRSS"), time.process_time()
    ending, message = "finished", ""
    try:
        job()
    except Exception as error:
        ending = "refused" if isinstance(error, formpen.FormpenError) else type(error).__name__
        message = str(error).partition("\n")[0]
    return Outcome(ending, message, time.process_time() - start, _status("VmHWM") - before)


def _status(name: str) -> float:
    return int(Path("/proc/self/status").read_text().partition(f"{name}:")[2].split()[0]) / 1024


def refusals() -> bool:
    passed = True
    for name, prepare in OVERSIZED.items():
        ending, message, seconds, megabytes = capped(prepare, REFUSAL_MEGABYTES, patience=30)
        passed &= ending == "refused" and seconds < REFUSAL_SECONDS
        print(
            f"{name:24}{seconds:5.2f} s {megabytes:4.0f} MB  {ending}: {message[:70]}", flush=True
        )
    return passed


def growth() -> bool:
    passed = True
    print(f"{'':22}{'size':>10}{'s':>7}{'MB':>6}{'10 × size':>12}{'s':>7}{'MB':>6}")
    for name, (usual, prepare) in GROWING.items():
        line = f"{name:20}"
        for size in (usual, 10 * usual):
            outcome = capped(functools.partial(prepare, size), GROWTH_MEGABYTES)
            passed &= outcome.ending == "finished"
            line += f"{size:12,}{outcome.seconds:7.2f}{outcome.megabytes:6.0f}"
            line += "" if outcome.ending == "finished" else f" {outcome.ending}"
        print(line, flush=True)
    return passed


def main() -> None:
    parts = {"refusals": refusals, "growth": growth}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts)
    chosen = parser.parse_args().part
    results = [run() for name, run in parts.items() if chosen in (None, name)]
    raise SystemExit(not all(results))


if __name__ == "__main__":
    main()
