"""A Python driver's side of the exchange with the harness."""

import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Self

import numpy as np
from repeats import timed_runs
from scipy import sparse


@dataclass(frozen=True)
class Task:
    """The harness's `Problem`, with its matrix in the form that the peer is to get."""

    family: str
    form: list[str]
    x: np.ndarray | sparse.csc_matrix
    centres: np.ndarray  # what was subtracted from each column
    y: np.ndarray
    offset: np.ndarray
    fold: np.ndarray
    term_sizes: np.ndarray
    group_sizes: np.ndarray
    strengths: np.ndarray  # the grid, for a penalty whose two parts have weights that sum to 1
    l1_ratio: float
    mcp_gamma: float  # 0 under other penalties

    def rows(self, chosen: np.ndarray) -> Self:
        # Taking columns of the transpose keeps the column-major order that the solvers want.
        x = self.x[chosen] if sparse.issparse(self.x) else self.x.T.take(chosen, axis=1).T
        return replace(
            self, x=x, y=self.y[chosen], offset=self.offset[chosen], fold=self.fold[chosen]
        )

    def miniature(self) -> Self:
        """A task of the same types that is solved at once, for warming up."""
        rows = np.linspace(0, len(self.y) - 1, min(len(self.y), 300)).astype(int)
        terms = self.term_sizes[:10]
        width = terms.sum()
        return replace(
            self,
            x=self.x[:, :width],
            term_sizes=terms,
            group_sizes=self.group_sizes[np.cumsum(self.group_sizes) <= width],
            strengths=self.strengths[[0, 10]],
        ).rows(rows)

    def splits(self) -> list[tuple[np.ndarray, np.ndarray]]:
        held_out = [self.fold == label for label in np.unique(self.fold)]
        return [(np.flatnonzero(~rows), np.flatnonzero(rows)) for rows in held_out]


def read_task() -> Task:
    folder, form = Path(sys.argv[1]), sys.argv[2].split()

    def read(name: str, dtype: type = float) -> np.ndarray:
        return np.fromfile(folder / name).astype(dtype)

    y, starts = read("response"), read("column_starts", np.int32)
    x = sparse.csc_matrix(
        (read("values"), read("row_indices", np.int32), starts), shape=(len(y), len(starts) - 1)
    )
    centres = np.zeros(x.shape[1])
    if "sparse" not in form:
        # Centring only moves the intercept, and helps solvers that do not do it themselves.
        x = x.toarray(order="F")
        centres = x.mean(axis=0)
        x -= centres
    l1, l2 = read("mix")
    return Task(
        family=(folder / "family").read_text().strip(),
        form=form,
        x=x,
        centres=centres,
        y=y,
        offset=read("offset"),
        fold=read("fold", int),
        term_sizes=read("term_sizes", int),
        group_sizes=read("group_sizes", int),
        strengths=read("lams") * (l1 + l2),
        l1_ratio=l1 / (l1 + l2),
        mcp_gamma=read("mcp_gamma")[0],
    )


def report(
    package: str,
    task: Task,
    cross_validate: Callable[[], np.ndarray | None],
    fit_path: Callable[[Task], np.ndarray],
) -> None:
    """Times `cross_validate`, and writes the full-data path: a row per λ, intercept first.

    A peer whose cross-validation gives no such path is not charged for fitting one.
    """
    warnings.simplefilter("ignore")  # a failure to converge shows in the objective
    print("@version", version(package), flush=True)
    fit_path(task.miniature())
    print("@start", flush=True)
    for seconds, answer in timed_runs(cross_validate):
        print("@seconds", seconds, flush=True)
        path = answer
    if path is None:
        path = fit_path(task)
    path[..., 0] -= path[..., 1:] @ task.centres
    path.tofile(Path(sys.argv[1]) / "path")
