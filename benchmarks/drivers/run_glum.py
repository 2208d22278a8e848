"""glum. Its sparse form is tabmat's: codes for a factor, and dense columns for the rest."""

import glum
import numpy as np
import tabmat
from losses import NEGBIN_THETA, TWEEDIE_POWER
from task import Task, read_task, report


def matrix(task: Task) -> np.ndarray | tabmat.SplitMatrix:
    if "sparse" not in task.form:
        return task.x
    blocks = []
    for size, end in zip(task.term_sizes, np.cumsum(task.term_sizes), strict=True):
        block = task.x[:, end - size : end].tocsr()
        if size > 1 and np.all(np.diff(block.indptr) == 1) and np.all(block.data == 1):
            blocks.append(tabmat.CategoricalMatrix(block.indices, categories=np.arange(size)))
        else:
            blocks.append(tabmat.DenseMatrix(block.toarray(order="F")))
    return tabmat.SplitMatrix(blocks)


def family(task: Task) -> str | glum.ExponentialDispersionModel:
    if task.family == "negbin":
        # glum's theta is the reciprocal of R's.
        return glum.NegativeBinomialDistribution(1 / NEGBIN_THETA)
    return glum.TweedieDistribution(TWEEDIE_POWER) if task.family == "tweedie" else task.family


def fit_path(task: Task) -> np.ndarray:
    model = glum.GeneralizedLinearRegressor(
        family=family(task), l1_ratio=task.l1_ratio, alpha=list(task.strengths), alpha_search=True
    )
    model.fit(matrix(task), task.y, offset=task.offset)
    return np.column_stack([model.intercept_path_, model.coef_path_])


def cross_validate(task: Task, x: np.ndarray | tabmat.SplitMatrix) -> None:
    model = glum.GeneralizedLinearRegressorCV(
        family=family(task),
        l1_ratio=task.l1_ratio,
        alphas=task.strengths,
        cv=task.splits(),
        n_jobs=-1,
    )
    model.fit(x, task.y, offset=task.offset if task.offset.any() else None)


if __name__ == "__main__":
    task = read_task()
    ready = matrix(task)
    report("glum", task, lambda: cross_validate(task, ready), fit_path)
