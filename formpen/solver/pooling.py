"""Variances of one kind that borrow from each other.

Each has a scaled inverse χ² prior, whose scale the pool shares and is profiled out. That is as if
each component had a few more coefficients, known exactly and of the pool's usual size.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Pools:
    # (pools, components): who belongs where. A component is in one pool at most.
    members: np.ndarray
    # The prior's degrees of freedom.
    df: float

    @classmethod
    def of(cls, kinds: Sequence[str | None], df: float) -> Pools:
        """Of components with these kinds, where None is in no pool."""
        named = sorted({kind for kind in kinds if kind and df})
        members = np.array([[kind == name for kind in kinds] for name in named], bool)
        return cls(members.reshape(len(named), len(kinds)), df)

    def among(self, eligible: np.ndarray) -> Pools:
        members = self.members & eligible
        return Pools(members[members.sum(axis=1) > 1], self.df)

    @functools.cached_property
    def pooled(self) -> np.ndarray:
        return self.members.any(axis=0)

    def criterion(self, variances: np.ndarray) -> float:
        """What the prior adds to -2 log likelihood; 0 where each pool's variances are equal."""
        return -self.df * float(np.log(self._shares(variances)[self.members]).sum())

    def derivatives(self, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """That criterion's slope and curvature in the logarithms of the variances."""
        shares = self._shares(variances)
        own, shared = shares.sum(axis=0), (shares.T / self.members.sum(axis=1)) @ shares
        return self.df * (self.pooled - own), self.df * (np.diag(own) - shared)

    def _shares(self, variances: np.ndarray) -> np.ndarray:
        """Each member's precision over the mean of its pool's."""
        precisions = self.members / np.where(self.pooled, variances, 1)
        return precisions * (self.members.sum(axis=1) / precisions.sum(axis=1))[:, None]
