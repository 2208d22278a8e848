"""The factor to eliminate first: its levels share no row, so their part of H is block diagonal."""

import numpy as np

from formpen.solver.problem import Problem

# Eliminating fewer levels than this saves less than it costs.
WORTH_ELIMINATING = 50


def largest_factor(problem: Problem, eligible: np.ndarray) -> np.ndarray:
    """(levels, k): the intercept and any slopes of each level, for the factor that has most."""
    z, transform = problem.columns, problem.transform.unchained()
    # Each of Z's columns gets a number for its factor and level; a numeric column has none.
    cells = np.full(z.width, -1)
    for (code, _, start), stop in zip(
        z.strips, np.append(z.strips[:, 2], z.width)[1:], strict=True
    ):
        cells[start:stop] = code * z.width + np.arange(stop - start)
    met = cells[transform.rows % z.width]
    first, last = np.full(transform.width, cells.max()), np.full(transform.width, -1)
    np.minimum.at(first, transform.columns, met)
    np.maximum.at(last, transform.columns, met)
    columns = np.flatnonzero(eligible & (first == last) & (first >= 0))
    columns, largest = columns[np.argsort(first[columns], kind="stable")], np.zeros((0, 1), int)
    factors, levels = np.divmod(first[columns], z.width)
    for factor in np.flatnonzero(np.bincount(factors) >= WORTH_ELIMINATING):
        own = factors == factor
        counts = np.bincount(levels[own])[levels[own]]
        usual = np.bincount(counts).argmax()
        by_level = columns[own][counts == usual].reshape(-1, usual)
        if len(by_level) >= WORTH_ELIMINATING and by_level.size > largest.size:
            largest = by_level
    return largest
