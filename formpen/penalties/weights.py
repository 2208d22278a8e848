"""A model's whole penalty as arrays; `solver.kernels.proximal.Penalty` gives their meaning."""

from dataclasses import dataclass, replace

import numpy as np

ABSOLUTE, SQUARE, LOWER, UPPER = range(4)
NORM, SIGNED = range(2)


@dataclass
class PenaltyWeights:
    edges: np.ndarray
    # (lanes, 4, coefficients) and (lanes, 2, groups); a single lane stands for all.
    columns: np.ndarray
    groups: np.ndarray
    # A tiny square for each |θ|, which picks the smallest Σθ² among equally good solutions.
    tie_breaker: np.ndarray

    def __post_init__(self) -> None:
        self._bounded = bool(np.isfinite(self.columns[:, LOWER:]).any())

    @property
    def square(self) -> np.ndarray:
        return self.columns[:, SQUARE]

    @property
    def selects(self) -> np.ndarray:
        """For each coefficient, whether a large λ puts it at exactly 0."""
        in_norm = np.repeat(self.groups[0, NORM] > 0, np.diff(self.edges))
        return (self.columns[0, ABSOLUTE] > 0) | in_norm

    @property
    def penalized(self) -> np.ndarray:
        return self.selects | (self.square[0] > 0)

    @property
    def fixed(self) -> np.ndarray:
        return self.columns[0, LOWER] == self.columns[0, UPPER]

    def first_lane(self) -> "PenaltyWeights":
        return replace(self, columns=self.columns[:1], groups=self.groups[:1])

    def clip(self, theta: np.ndarray) -> np.ndarray:
        if not self._bounded:
            return theta
        return np.clip(theta, self.columns[:, LOWER], self.columns[:, UPPER])

    def with_ties_broken(self) -> "PenaltyWeights":
        if not self.columns[:, ABSOLUTE].any():
            return self
        columns = self.columns.copy()
        columns[:, SQUARE] += columns[:, ABSOLUTE] * self.tie_breaker
        return replace(self, columns=columns)

    def pinned(self, which: np.ndarray | None = None) -> "PenaltyWeights":
        """With some coefficients, by default the penalized ones, held as near 0 as they may be."""
        which = self.penalized if which is None else which
        columns = self.columns.copy()
        nearest = self.clip(np.zeros_like(self.square))[:, which]
        columns[:, LOWER, which] = columns[:, UPPER, which] = nearest
        return replace(self, columns=columns)
