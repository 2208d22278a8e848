"""Time and peak memory of cross-validated fits on very large data, and the wait after Ctrl-C.

Each job has a process of its own. Memory is read from /proc, so this runs on Linux.
"""

import multiprocessing
import os
import re
import signal
import threading
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import formpen

Job = tuple[str, pd.DataFrame]


def tall(rows: int) -> Job:
    """Ten numbers, and ten factors of 49 levels: 500 columns."""
    random, effect, columns = np.random.default_rng(0), np.zeros(rows), {}
    for j in range(10):
        numbers, codes = random.standard_normal(rows), random.integers(0, 49, rows, np.int8)
        effect += 0.05 * j * numbers + random.normal(0, 0.03 * j, 49)[codes]
        columns[f"x{j}"] = numbers
        columns[f"f{j}"] = pd.Categorical.from_codes(codes, [f"L{k}" for k in range(49)])
    return "y ~ . | lasso(λ=cv)", pd.DataFrame(columns | {"y": random.logistic(effect) > 0})


def many_levels(rows: int) -> Job:
    random = np.random.default_rng(0)
    codes, x = random.integers(0, rows // 20, rows), random.standard_normal(rows)
    y = random.normal(x + random.standard_normal(rows // 20)[codes])
    return "y ~ x + dummy(f) | lasso(λ=cv)", pd.DataFrame({"y": y, "x": x, "f": codes})


def wide(columns: int) -> Job:
    random = np.random.default_rng(0)
    x = random.standard_normal((200, columns))
    frame = pd.DataFrame(x).add_prefix("x").assign(y=random.normal(x[:, :10].sum(axis=1)))
    return "y ~ . | lasso(λ=cv)", frame


JOBS: dict[str, tuple[Callable[[int], Job], int]] = {
    "1 million rows × 20 terms, logistic": (tall, 1_000_000),
    "50,000 levels on 1 million rows": (many_levels, 1_000_000),
    "200 rows × 50,000 columns": (wide, 50_000),
}


def megabytes(field: str) -> float:
    found = re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else np.nan


def measure(name: str) -> None:
    make, size = JOBS[name]
    formpen.fit(*make(2000))
    formula, frame = make(size)
    Path("/proc/self/clear_refs").write_text("5")  # starts the peak anew
    before, start = megabytes("VmRSS"), time.perf_counter()
    formpen.fit(formula, frame, progress=False)
    seconds, peak = time.perf_counter() - start, megabytes("VmHWM")
    wait = max(interrupted(formula, frame, seconds * share) for share in (0.05, 0.15, 0.3, 0.6))
    held = frame.memory_usage(deep=True).sum() / 1e6
    print(
        f"| {name} | {seconds:.1f} | {held:,.0f} | {peak - before:,.0f} | {peak:,.0f} "
        f"| {wait:.2f} |",
        flush=True,
    )


def interrupted(formula: str, frame: pd.DataFrame, after: float) -> float:
    """How long a fit goes on after Ctrl-C."""
    timer = threading.Timer(after, os.kill, (os.getpid(), signal.SIGINT))
    due = time.perf_counter() + after
    try:
        timer.start()
        formpen.fit(formula, frame, progress=False)
        timer.join()
    except KeyboardInterrupt:
        pass
    return time.perf_counter() - due


def main() -> None:
    print("| Data | Time, s | Frame, MB | Extra peak, MB | Process peak, MB | Ctrl-C, s |")
    print("|---|---|---|---|---|---|", flush=True)
    for name in JOBS:
        process = multiprocessing.get_context("spawn").Process(target=measure, args=(name,))
        process.start()
        process.join()


if __name__ == "__main__":
    main()
