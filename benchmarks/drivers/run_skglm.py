"""skglm. Its own cross-validation makes its own folds."""

from dataclasses import replace

import fold_loop
import numpy as np
from skglm import datafits, penalties, solvers
from task import Task, read_task, report


def fit_path(task: Task) -> np.ndarray:
    width, gaussian = task.x.shape[1], task.family == "gaussian"
    if len(task.group_sizes) < width:
        bounds = np.append(0, np.cumsum(task.group_sizes)).astype(np.int32)
        groups = bounds, np.arange(width, dtype=np.int32)
        datafit = (datafits.QuadraticGroup if gaussian else datafits.LogisticGroup)(*groups)
        penalty = penalties.WeightedGroupL2(1.0, np.sqrt(task.group_sizes), *groups)
        solver = (solvers.GroupBCD if gaussian else solvers.GroupProxNewton)(fit_intercept=True)
    else:
        datafit = datafits.Quadratic() if gaussian else datafits.Logistic()
        penalty = penalties.L1_plus_L2(1.0, task.l1_ratio)
        if task.mcp_gamma:
            penalty = penalties.MCPenalty(1.0, task.mcp_gamma)
        solver = (solvers.AndersonCD if gaussian else solvers.ProxNewton)(fit_intercept=True)
    y = task.y if gaussian else 2 * task.y - 1
    coefficients, link = np.zeros(width + 1), np.zeros(len(y))
    path = []
    for strength in task.strengths:
        penalty.alpha = strength
        # The solver updates `link` in place, which makes it the next warm start.
        coefficients = solver.solve(task.x, y, datafit, penalty, coefficients, link)[0]
        path.append(np.roll(coefficients, 1))  # its intercept comes last
    return np.array(path)


if __name__ == "__main__":
    task = read_task()
    if task.family != "gaussian" and "sparse" in task.form and task.group_sizes.max() > 1:
        # Its logistic group solver takes dense matrices only.
        task = replace(task, x=task.x.toarray(order="F"))
    report("skglm", task, lambda: fold_loop.cross_validate(task, fit_path), fit_path)
