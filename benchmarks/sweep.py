"""How the time of every public method and command grows with the rows, columns and levels.

python -m benchmarks.sweep [WORD...] [--seed N] [--size ROWS COLUMNS LEVELS]
"""

import argparse
import tempfile
import time
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import formpen
from benchmarks.sweep_calls import CALLS, Call, Case, Size
from formpen.collector import collector_paused

USUAL, _TINY, _STEP = Size(4_000, 20, 30), Size(300, 4, 3), 10
# Room for sorting, for data that leave the cache, and for noise.
_SLACK = 2.0
# Shorter times are mostly noise, so they count as this many seconds.
_SHORTEST = 0.005


def seconds(call: Call, case: Case) -> float:
    """Processor time, of one run only: a fit keeps some of its answers."""
    subject = call.prepare(case)
    with collector_paused():
        start = time.process_time()
        call.run(subject)
        return time.process_time() - start


def growth(usual: float, larger: float, power: int) -> tuple[float, bool]:
    """The factor, and whether it is above that of a job which grows by this power."""
    factor = max(larger, _SHORTEST) / max(usual, _SHORTEST)
    return factor, factor > _SLACK * _STEP**power


def sweep(calls: list[Call], usual: Size, seed: int, folder: Path) -> int:
    """Prints a line for each call, and returns how many factors are marked."""
    random = np.random.default_rng(seed)
    larger = (usual._replace(**{name: _STEP * n}) for name, n in usual._asdict().items())
    # The tiny case pays for imports and compiling.
    sizes = (_TINY, usual, *larger)
    cases = [Case(size, random, Path(tempfile.mkdtemp(dir=folder))) for size in sizes]
    print(f"Seed {seed}; {usual}. ✗ marks growth past {_SLACK:g} times the job's, in brackets.\n")
    print("| Call | ms |", " | ".join(f"{name} × {_STEP}" for name in Size._fields), "|")
    print("|---" * 5 + "|")
    marked = 0
    for call in calls:
        _, first, *others = (seconds(call, case) for case in cases)
        cells = []
        for other, power in zip(others, call.job, strict=True):
            factor, is_above = growth(first, other, power)
            cells.append(f"{factor:.1f} ({_STEP**power}){' ✗' * is_above}")
            marked += is_above
        print(f"| `{call.name}` | {first * 1e3:,.0f} |", " | ".join(cells), "|", flush=True)
    return marked


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*", help="time only the calls whose names hold one")
    parser.add_argument("--seed", type=int, default=np.random.default_rng().integers(10**6))
    parser.add_argument("--size", type=int, nargs=3, default=USUAL, metavar=Size._fields)
    options = parser.parse_args()
    calls = [call for call in CALLS if any(word in call.name for word in options.words or [""])]
    plt.switch_backend("agg")
    warnings.simplefilter("ignore", formpen.FormpenWarning)
    with tempfile.TemporaryDirectory() as folder:
        marked = sweep(calls, Size(*options.size), options.seed, Path(folder))
    print(f"\n{marked} of {len(calls) * len(Size._fields)} factors are marked.")


if __name__ == "__main__":
    main()
