"""Cross-validation for a peer whose own does not take our folds and grid."""

import multiprocessing
from collections.abc import Callable

import numpy as np
from losses import mean_losses
from task import Task

_inherited: tuple[Task, Callable[[Task], np.ndarray]]


def cross_validate(task: Task, fit_path: Callable[[Task], np.ndarray]) -> np.ndarray:
    """Fits and scores every fold, a process on each core, and returns the full-data path."""
    # Forked workers inherit the matrix and any compiled code, so neither is paid for again.
    global _inherited
    _inherited = task, fit_path
    with multiprocessing.get_context("fork").Pool() as pool:
        return pool.map(_fit, [None, *np.unique(task.fold)], chunksize=1)[0]


def _fit(label: int | None) -> np.ndarray:
    """The held-out loss at each λ for a fold, or the full-data path for None."""
    task, fit_path = _inherited
    if label is None:
        return fit_path(task)
    path = fit_path(task.rows(np.flatnonzero(task.fold != label)))
    test = task.rows(np.flatnonzero(task.fold == label))
    return mean_losses(task.family, test.x, test.y, test.offset, path)
