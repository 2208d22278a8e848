"""Time start-up and small calls, each beside what a user would otherwise run."""

import os
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path

import formulaic
import numpy as np
import pandas as pd
import statsmodels.formula.api as statsmodels

import formpen
from benchmarks.environments import PeerUnavailable, interpreter
from benchmarks.peers import PEERS

_WISCONSIN = "Class ~ bdiff(., levels=1:10) | coop(λ=cv)"
_PYTHON = (
    f"import formpen; print(formpen.fit({_WISCONSIN!r}, formpen.datasets.wisconsin().dropna()))"
)
_R = (
    "suppressMessages(library(glmnet)); d <- as.matrix(read.csv(commandArgs(TRUE)[1])); "
    'print(cv.glmnet(d[, -1], d[, 1], family = "binomial", standardize = FALSE))'
)
_TERMS = "x1 + x2 + x3 + site + grade"

Line = tuple[str, float, str, float | None]


def best(call: Callable[[], object], repeats: int) -> float:
    return min(timeit.repeat(call, number=1, repeat=repeats))


def process(*command: str | Path, **variables: str) -> Callable[[], object]:
    # An installed package has its bytecode cached, whatever this shell prefers.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | variables
    return lambda: subprocess.run(command, env=environment, check=True, capture_output=True)


def frame(rows: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(rows, 4)), columns=["y", "x1", "x2", "x3"])
    sites, grades = ["Bern", "Lyon", "Oslo", "Rome"], list("ABCDE")
    return data.assign(site=random.choice(sites, rows), grade=random.choice(grades, rows))


def start_up() -> Iterator[Line]:
    with tempfile.TemporaryDirectory() as folder:
        ours = process(sys.executable, "-c", _PYTHON, NUMBA_CACHE_DIR=folder)
        yield "First process ever, compiling", best(ours, 1), "", None
        data = formpen.datasets.wisconsin().dropna()
        matrix = formpen.design(_WISCONSIN, data).matrix(data)
        matrix["Intercept"] = (data["Class"] == "malignant") * 1
        matrix.to_csv(file := Path(folder, "matrix.csv"), index=False)
        try:
            theirs = best(process(interpreter(PEERS[0]), "-e", _R, file), 5)
        except PeerUnavailable as unavailable:
            print(f"glmnet skipped: {unavailable}", file=sys.stderr)
            theirs = None
        yield "Process: import, CV, print", best(ours, 5), "Rscript with cv.glmnet", theirs


def small_calls() -> Iterator[Line]:
    small = frame(200)
    theirs = best(lambda: statsmodels.ols(f"y ~ {_TERMS}", small).fit(), 200)
    for penalty in ("", " | lasso(λ=5)", " | group(λ=5)"):
        text = f"y ~ {_TERMS}{penalty}"
        ours = best(lambda text=text: formpen.fit(text, small), 200)
        name = penalty.strip(" |") or "no penalty"
        yield f"Fit of 200 rows, {name}", ours, "statsmodels' ols", theirs
    fit = formpen.fit(f"y ~ {_TERMS} | ridge(λ=5)", small)
    spec = formulaic.model_matrix(_TERMS, small, output="numpy").model_spec
    beta = np.ones(len(spec.column_names))
    for rows, repeats in ((1, 200), (1_000_000, 5)):
        new = frame(rows)
        ours = best(lambda new=new: fit.predict(new), repeats)
        theirs = best(lambda new=new: np.asarray(spec.get_model_matrix(new)) @ beta, repeats)
        yield f"Predict {rows:,} row{'s' * (rows > 1)}", ours, "formulaic", theirs


def main() -> None:
    print("| Call | formpen, ms | Peer | Peer, ms | Peer / formpen |\n|---|---|---|---|---|")
    for name, ours, peer, theirs in (*start_up(), *small_calls()):
        rest = " | " if theirs is None else f"{theirs * 1e3:,.2f} | {theirs / ours:.2f}"
        print(f"| {name} | {ours * 1e3:,.2f} | {peer} | {rest} |")


if __name__ == "__main__":
    main()
