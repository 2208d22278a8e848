"""Held-out loss and time of `y ~ . | auto` on real frames, beside boosting, bam and the lasso.

A peer's predictions are kept in the output folder and used again, since EBM takes about an hour.
Delete them to time it anew.
"""

import argparse
import subprocess
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import formpen
from benchmarks.environments import interpreter
from benchmarks.frames import SETS, RealFrame
from benchmarks.peers import BOOSTING, MIXED_MODELS

_DRIVERS = Path(__file__).parent / "drivers"
_PEERS = {
    "histogram": (BOOSTING, ["run_boosting.py", "histogram"]),
    "bam": (MIXED_MODELS, ["bam.R"]),
    "ebm": (BOOSTING, ["run_boosting.py", "ebm"]),
}
# One certain and wrong prediction should not make a peer's loss infinite.
_LEAST_PROBABILITY = 1e-6


def loss(y: pd.Series, predicted: pd.Series) -> float:
    if y.nunique() > 2:
        return float(np.mean((y - predicted) ** 2))
    return float(-np.log(np.where(y, predicted, 1 - predicted).clip(_LEAST_PROBABILITY)).mean())


def ours(penalty: str, data: pd.DataFrame) -> pd.DataFrame:
    found = pd.DataFrame(0.0, data.index, ["prediction", "seconds"])
    for _, test in data.groupby("fold"):
        training, start = data.drop(index=test.index, columns="fold"), time.perf_counter()
        fit = formpen.fit(f"y ~ . | {penalty}", training)
        found.loc[test.index, "seconds"] = time.perf_counter() - start
        found.loc[test.index, "prediction"] = fit.predict(test, unseen="average")
    return found


def theirs(name: str, frame: RealFrame, folder: Path) -> pd.DataFrame:
    peer, (driver, *arguments) = _PEERS[name]
    source, target = folder / f"{frame.name}.csv", folder / f"{name}-{frame.name}.csv"
    if not target.exists():
        frame.load().to_csv(source, index=False)
        subprocess.run(
            [interpreter(peer), _DRIVERS / driver, *arguments, source, target], check=True
        )
    return pd.read_csv(target)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("set", nargs="?", choices=SETS, default="held-out")
    parser.add_argument("--frames", nargs="+", help="only these, by name")
    parser.add_argument("--peers", nargs="*", choices=_PEERS, default=list(_PEERS))
    parser.add_argument("--output", type=Path, default=Path("build/accuracy"))
    given = parser.parse_args()
    given.output.mkdir(parents=True, exist_ok=True)
    frames = [f for f in SETS[given.set] if not given.frames or f.name in given.frames]
    warnings.simplefilter("ignore", formpen.FormpenWarning)
    ours("auto", frames[0].load())  # Nobody is charged for loading.
    losses, seconds = {}, {}
    for frame in frames:
        data = frame.load()
        found = {penalty: ours(penalty, data) for penalty in ("auto", "lasso")}
        found |= {name: theirs(name, frame, given.output) for name in given.peers}
        losses[frame.name] = {k: loss(data["y"], v["prediction"]) for k, v in found.items()}
        seconds[frame.name] = {k: v["seconds"].mean() for k, v in found.items()}
    by_loss, by_time = pd.DataFrame(losses).T, pd.DataFrame(seconds).T
    ratios = by_loss.rdiv(by_loss["auto"], axis=0).drop(columns="auto")
    print("auto's loss over each other's:", ratios.round(3).to_string(), sep="\n", end="\n\n")
    summary = {
        "loss, geometric mean": np.exp(np.log(ratios).mean()),
        "loss, worst frame": ratios.max(),
        "times faster, median": by_time.div(by_time["auto"], axis=0).median(),
        "seconds, median": by_time.median(),
    }
    print(pd.DataFrame(summary).round(3).to_string())


if __name__ == "__main__":
    main()
