"""scikit-learn. Only `ElasticNetCV` keeps λ the same per row in every fold."""

import fold_loop
import numpy as np
from sklearn.linear_model import ElasticNet, ElasticNetCV, LogisticRegression, Ridge, enet_path
from task import Task, read_task, report


def is_elastic_net(task: Task) -> bool:
    return task.family == "gaussian" and task.l1_ratio > 0


def fit_path(task: Task) -> np.ndarray:
    if is_elastic_net(task) and "sparse" not in task.form:
        mean = task.y.mean()  # the intercept, since dense columns are centred
        _, slopes, _ = enet_path(
            task.x, task.y - mean, l1_ratio=task.l1_ratio, alphas=task.strengths
        )
        return np.insert(slopes.T, 0, mean, axis=1)
    if is_elastic_net(task):
        model = ElasticNet(l1_ratio=task.l1_ratio, warm_start=True)
        settings = [{"alpha": strength} for strength in task.strengths]
    elif task.family == "gaussian":
        model = Ridge()
        settings = [{"alpha": strength * len(task.y)} for strength in task.strengths]
    else:
        # liblinear penalizes the intercept; a large constant column makes that negligible.
        solver = "liblinear" if task.l1_ratio == 1 else "saga"
        model = LogisticRegression(
            l1_ratio=task.l1_ratio, solver=solver, intercept_scaling=100, warm_start=True
        )
        settings = [{"alpha": strength * len(task.y)} for strength in task.strengths]
    path = []
    for setting in settings:
        model.set_params(**setting).fit(task.x, task.y)
        path.append(np.append(model.intercept_, model.coef_))
    return np.array(path)


def cross_validate(task: Task) -> np.ndarray | None:
    if not is_elastic_net(task):
        return fold_loop.cross_validate(task, fit_path)
    model = ElasticNetCV(l1_ratio=task.l1_ratio, alphas=task.strengths, cv=task.splits(), n_jobs=-1)
    model.fit(task.x, task.y)
    return None


if __name__ == "__main__":
    task = read_task()
    report("scikit-learn", task, lambda: cross_validate(task), fit_path)
