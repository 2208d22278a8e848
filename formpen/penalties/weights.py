"""A model's whole penalty as arrays; `solver.kernels.proximal.LanePenalty` gives their meaning."""

from dataclasses import dataclass, replace

import numpy as np

ABSOLUTE, SQUARE, LOWER, UPPER = range(4)
NORM, SIGNED, PAIRS, TAPER, PLATEAU = GROUP_ROWS = range(5)


@dataclass
class PenaltyWeights:
    edges: np.ndarray
    # (lanes, 4, coefficients) and (lanes, 5, groups); a single lane stands for all.
    columns: np.ndarray
    groups: np.ndarray
    # A tiny square for each |θ|, which picks the smallest Σθ² among equally good solutions.
    tie_breaker: np.ndarray
    # The coefficients whose square λ does not multiply: random effects beside a shared λ.
    steady: np.ndarray | None = None

    def __post_init__(self) -> None:
        self._bounded = bool(np.isfinite(self.columns[:, LOWER:]).any())
        self.is_concave = bool(self.groups[0, TAPER].any())

    @property
    def absolute(self) -> np.ndarray:
        return self.columns[:, ABSOLUTE]

    @property
    def norm(self) -> np.ndarray:
        return self.groups[:, NORM]

    @property
    def square(self) -> np.ndarray:
        return self.columns[:, SQUARE]

    @property
    def group(self) -> np.ndarray:
        """Each coefficient's group."""
        return np.repeat(np.arange(len(self.edges) - 1), np.diff(self.edges))

    def parts(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each coefficient's part of its group (a signed one has two), and that part's norm."""
        group = self.group
        part = 2 * group + (self.groups[0, SIGNED, group] * theta < 0)
        return part, np.sqrt(np.bincount(part, theta**2))[part]

    @property
    def in_norm(self) -> np.ndarray:
        """For each coefficient, whether its group has a norm."""
        return np.repeat(self.norm[0] > 0, np.diff(self.edges))

    @property
    def selects(self) -> np.ndarray:
        """For each coefficient, whether a large λ puts it at exactly 0."""
        return (self.absolute[0] > 0) | self.in_norm

    @property
    def penalized(self) -> np.ndarray:
        return self.selects | (self.square[0] > 0)

    @property
    def follows_lambda(self) -> np.ndarray:
        return self.penalized if self.steady is None else self.penalized & ~self.steady

    def at(self, lam: float, shares: np.ndarray) -> PenaltyWeights:
        """Weights to be multiplied throughout by each lane's share of λ, or of 1 if λ is 0."""
        if self.steady is None:
            return self
        columns, groups = (
            np.broadcast_to(array, (len(shares), *array.shape[1:])).copy()
            for array in (self.columns, self.groups)
        )
        if not lam:
            columns[:, :LOWER] *= self.steady
            groups[:, [NORM, PAIRS, TAPER]] = 0
        columns[:, SQUARE, self.steady] /= (lam or 1.0) * shares[:, None]
        return replace(self, columns=columns, groups=groups, steady=None)

    def tangent(self, theta: np.ndarray, lam: float) -> PenaltyWeights:
        """The convex penalty that has this one's slopes at each lane's θ, and lies above it."""
        if not (self.is_concave and lam):
            return self
        columns, groups = (
            np.broadcast_to(array[: len(theta)], (len(theta), *array.shape[1:])).copy()
            for array in (self.columns, self.groups)
        )
        firsts, is_tapered = self.edges[:-1], groups[:, TAPER] > 0
        sizes = np.sqrt(np.add.reduceat(theta**2, firsts, axis=1))
        weights = np.where(is_tapered, groups[:, NORM] + columns[:, ABSOLUTE, firsts], 1)
        left = groups[:, PLATEAU] - groups[:, TAPER] * sizes / (lam * weights)
        shares = np.where(is_tapered, left.clip(0, 1), 1)
        columns[:, ABSOLUTE] *= shares[:, self.group]
        groups[:, NORM] *= shares
        groups[:, TAPER] = 0
        return replace(self, columns=columns, groups=groups)

    @property
    def fixed(self) -> np.ndarray:
        return self.columns[0, LOWER] == self.columns[0, UPPER]

    @property
    def bounded(self) -> np.ndarray:
        return np.isfinite(self.columns[0, LOWER:]).any(axis=0)

    def ungrouped(self, at: int) -> PenaltyWeights:
        """With a norm for each coefficient in the group of `at`, which is its absolute value."""
        group = self.group[at]
        start, stop = self.edges[group : group + 2]
        columns, groups = self.columns.copy(), self.groups.copy()
        columns[:, ABSOLUTE, start:stop] += groups[:, NORM, group, None]
        groups[:, NORM, group] = 0
        copies = np.where(np.arange(groups.shape[2]) == group, stop - start, 1)
        edges = np.union1d(self.edges, np.arange(start, stop))
        return replace(self, edges=edges, columns=columns, groups=groups.repeat(copies, axis=2))

    def at_bound(self, theta: np.ndarray) -> np.ndarray:
        return (theta <= self.columns[0, LOWER]) | (theta >= self.columns[0, UPPER])

    def around_zero(self) -> np.ndarray:
        """Lane 0's columns, with a bound that excludes 0 moved to it."""
        columns = self.columns[0].copy()
        columns[LOWER], columns[UPPER] = columns[LOWER].clip(max=0), columns[UPPER].clip(min=0)
        return columns

    def as_ridge(self) -> PenaltyWeights:
        """Σθ² on the penalized coefficients, with no bounds but those that fix one."""
        columns = np.zeros_like(self.columns[:1])
        columns[0, SQUARE] = self.penalized
        columns[0, LOWER:] = np.where(self.fixed, 0, [[-np.inf], [np.inf]])
        singles = np.arange(columns.shape[2] + 1)
        return replace(
            self,
            steady=None,
            edges=singles,
            columns=columns,
            groups=np.zeros((1, len(GROUP_ROWS), len(singles) - 1)),
        )

    def first_lane(self) -> PenaltyWeights:
        return replace(self, columns=self.columns[:1], groups=self.groups[:1])

    def clip(self, theta: np.ndarray) -> np.ndarray:
        if not self._bounded:
            return theta
        return np.clip(theta, self.columns[:, LOWER], self.columns[:, UPPER])

    def with_ties_broken(self) -> PenaltyWeights:
        if not self.absolute.any():
            return self
        columns = self.columns.copy()
        columns[:, SQUARE] += columns[:, ABSOLUTE] * self.tie_breaker
        return replace(self, columns=columns)

    def pinned(self, which: np.ndarray | None = None, at_zero: bool = False) -> PenaltyWeights:
        """With some coefficients, by default those under λ, held as near 0 as they may be."""
        which = self.follows_lambda if which is None else which
        columns = self.columns.copy()
        nearest = self.clip(np.zeros_like(self.square))[:, which]
        columns[:, LOWER, which] = columns[:, UPPER, which] = 0.0 if at_zero else nearest
        return replace(self, columns=columns)
