"""Where the coded columns' coefficients sit in the solver's θ, given a family's predictors.

Most families have one coefficient for each column. A multinomial has a set for each class. An
ordinal has one set of slopes, which all its predictors share, and an intercept for each.
"""

from collections.abc import Sequence

import numpy as np

from formpen.families import Family
from formpen.matrices.linear_map import LinearMap


class Stacking:
    def __init__(
        self, family: Family, term_starts: Sequence[int], width: int, intercept: bool
    ) -> None:
        self._loadings, self.predictors = family.loadings, family.predictors
        self.sets = len(self._loadings)
        self.intercepts = self.predictors * intercept
        self.is_plain = self.predictors == 1 and not family.has_thresholds
        # A term's coefficients stay together, set after set, so that they can be one group.
        edges = np.array([*term_starts, width]) - intercept
        widths, columns = np.diff(edges), np.arange(width - intercept)
        firsts = self.intercepts + columns + np.repeat(edges[:-1], widths) * (self.sets - 1)
        slopes = firsts + np.arange(self.sets)[:, None] * np.repeat(widths, widths)
        self.positions = np.hstack([np.arange(self.sets)[:, None][:, : int(intercept)], slopes])
        self.size = self.intercepts + slopes.size
        self.columns = np.zeros(self.size, int)
        self.columns[self.positions] = np.arange(width)

    def stack(self, transform: LinearMap) -> LinearMap:
        """T for all the predictors, from T for one."""
        if self.is_plain:
            return transform
        columns, height = transform.columns, transform.height
        slope, cuts = columns >= bool(self.intercepts), np.arange(self.intercepts)
        entries = [(cuts * height, cuts, np.ones((len(transform.values), len(cuts))))]
        for which, predictor in np.argwhere(self._loadings).tolist():
            values = transform.values[:, slope] * self._loadings[which, predictor]
            entries.append(
                (
                    transform.rows[slope] + predictor * height,
                    self.positions[which, columns[slope]],
                    values,
                )
            )
        chain, linked = np.full(self.size, -1), transform.chain >= 0
        chain[self.positions[:, linked]] = self.positions[:, transform.chain[linked]]
        rows, columns, values = (
            np.concatenate(side, axis=-1) for side in zip(*entries, strict=True)
        )
        return LinearMap.from_entries(
            rows, columns, values, (height * self.predictors, self.size), chain
        )

    def by_set(self, theta: np.ndarray) -> np.ndarray:
        """(..., size) to (..., sets, coded columns), as a new array."""
        return theta.take(self.positions, axis=-1)

    def by_column(self, marks: np.ndarray) -> np.ndarray:
        """Whether each coded column is marked in any set."""
        return np.logical_or.reduce(self.by_set(marks), axis=-2)
