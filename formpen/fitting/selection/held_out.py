"""The error of each lane's fits on the rows that it left out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from formpen.families.metrics import METRICS, Metric
from formpen.solver.moments import Moments
from formpen.solver.rows import Rows


class HeldOut(NamedTuple):
    lane: int
    rows: slice


def held_out_error(
    rows: Rows,
    tests: Sequence[HeldOut],
    raw: Sequence[np.ndarray],
    metric: Metric,
    moments: Moments | None,
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and its standard error for each λ's (lanes, predictors, width) coefficients."""
    problem = rows.problem
    totals = np.array([problem.weights[test.rows].sum() for test in tests])
    from_moments = len(tests) > 1 and metric in (METRICS["deviance"], METRICS["mse"])

    def measure(number: int) -> np.ndarray:
        """The mean error on one part, and the mean of its squares where that is needed."""
        lane, part = tests[number]
        coefficients = np.array([lanes[lane] for lanes in raw])
        sums = np.zeros((2, len(raw)))
        if moments and from_moments:
            sums[0] = moments.squared_error(number, coefficients[:, 0])
            return sums / totals[number]
        predict = rows.predictor(coefficients)
        if metric.by_row is None:
            sums[0] = metric.measure(
                problem.family, predict(part), problem.y[part], problem.weights[part]
            )
            return sums
        for chunk in rows.chunks(part, len(raw) * rows.predictors):
            errors = metric.by_row(problem.family, predict(chunk), problem.y[chunk])
            sums[0] += errors @ problem.weights[chunk]
            if len(tests) == 1:
                sums[1] += errors**2 @ problem.weights[chunk]
        return sums / totals[number]

    worth_it = rows.large and not (moments and from_moments and problem.rows.width < 500)
    errors, squares = np.array(rows.workers.map(measure, range(len(tests)), worth_it)).swapaxes(
        0, 1
    )
    if len(tests) == 1:
        weights = problem.weights[tests[0].rows]
        count = max(totals[0] ** 2 / (weights @ weights) - 1, 1)
        return errors[0], np.sqrt((squares[0] - errors[0] ** 2).clip(0) / count)
    # A fold with one class has no AUC.
    usable = ~np.isnan(errors).all(axis=1)
    errors, shares = errors[usable], totals[usable] / totals[usable].sum()
    mean = shares @ errors
    return mean, np.sqrt(shares @ (errors - mean) ** 2 / max(len(errors) - 1, 1))
