"""adelie. Its `cv_grpnet` makes its own folds, and its own grid with no regard to the groups."""

from typing import Any

import adelie
import fold_loop
import numpy as np
from task import Task, read_task, report


def solve(task: Task, response: np.ndarray, **options: np.ndarray) -> Any:
    is_cox = task.family == "cox"
    arguments = (0 * response, np.abs(response), 1.0 * (response > 0)) if is_cox else (response,)
    return adelie.grpnet(
        adelie.matrix.sparse(task.x) if "sparse" in task.form else task.x,
        getattr(adelie.glm, task.family)(*arguments),
        intercept=not is_cox,
        groups=np.cumsum(task.group_sizes) - task.group_sizes,
        alpha=task.l1_ratio,
        early_exit=False,
        progress_bar=False,
        **options,
    )


def multinomial_path(task: Task) -> np.ndarray:
    classes = int(task.y.max()) + 1
    state = solve(
        task,
        np.eye(classes)[task.y.astype(int)],
        penalty=np.sqrt(task.group_sizes),  # its default counts each column once per class
        lmda_path=task.strengths / classes,  # as it divides the loss
    )
    slopes = state.betas.toarray().reshape(len(state.intercepts), -1, classes)
    return np.dstack([state.intercepts, slopes.transpose(0, 2, 1)])


def fit_path(task: Task) -> np.ndarray:
    if task.family == "multinomial":
        path = multinomial_path(task)
    else:
        state = solve(task, task.y, offsets=task.offset, lmda_path=task.strengths)
        path = np.column_stack([state.intercepts, state.betas.toarray()])
    # A path that it gave up on is judged by its last solution.
    return path[np.minimum(np.arange(len(task.strengths)), len(path) - 1)]


if __name__ == "__main__":
    task = read_task()
    report("adelie", task, lambda: fold_loop.cross_validate(task, fit_path), fit_path)
