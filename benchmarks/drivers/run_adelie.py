"""adelie. Its `cv_grpnet` makes its own folds, and its own grid with no regard to the groups."""

import adelie
import fold_loop
import numpy as np
from task import Task, read_task, report


def fit_path(task: Task) -> np.ndarray:
    state = adelie.grpnet(
        adelie.matrix.sparse(task.x) if "sparse" in task.form else task.x,
        getattr(adelie.glm, task.family)(task.y),
        groups=np.cumsum(task.group_sizes) - task.group_sizes,
        alpha=task.l1_ratio,
        offsets=task.offset,
        lmda_path=task.strengths,
        early_exit=False,
        progress_bar=False,
    )
    path = np.column_stack([state.intercepts, state.betas.toarray()])
    # A path that it gave up on is judged by its last solution.
    return np.pad(path, [(0, len(task.strengths) - len(path)), (0, 0)], mode="edge")


if __name__ == "__main__":
    task = read_task()
    report("adelie", task, lambda: fold_loop.cross_validate(task, fit_path), fit_path)
