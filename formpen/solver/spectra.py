"""How a ridge's edf vary with λ: the eigenvalues of H (H + P)⁻¹, or what stands in for them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from formpen.solver.posterior import Blocks

# The products of pairs of the border's columns are made so many at a time.
_PIECE_CELLS = 1 << 20


@dataclass(frozen=True)
class Spectrum:
    # Each from 0 to 1.
    shares: np.ndarray

    def edf(self, ratios: np.ndarray) -> np.ndarray:
        """With P multiplied by each of the ratios."""
        return (self.shares / (self.shares + ratios[:, None] * (1 - self.shares))).sum(axis=1)

    def count_above(self, share: float) -> int:
        return int(np.sum(self.shares > share))


class BorderedSpectrum:
    """The same answers in time linear in a factor's levels, with no eigenvalue of the whole.

    In coordinates where P is I, H is a diagonal for the levels, with a border for the others.
    """

    def __init__(self, blocks: Blocks, prior: np.ndarray) -> None:
        """`prior` is the diagonal of P⁻¹, with 0 for the coefficients that are held."""
        count, size, _ = blocks.within.shape
        own, others = np.sqrt(prior[blocks.levels]), np.sqrt(prior[blocks.others])
        by_level = own.reshape(count, 1, size)
        diagonal, axes = np.linalg.eigh(by_level.mT * blocks.within * by_level)
        cross = blocks.cross if isinstance(blocks.cross, np.ndarray) else blocks.cross.toarray()
        border = axes.mT @ (own[:, None] * cross * others).reshape(count, size, len(others))
        self._diagonal = diagonal.clip(0).ravel()
        self._border = border.reshape(len(own), len(others))
        self._corner = others[:, None] * blocks.corner * others

    def edf(self, ratios: np.ndarray) -> np.ndarray:
        inverses = 1 / (self._diagonal + ratios[:, None])
        first, second = np.split(self._weighted(np.vstack([inverses, inverses**2])), 2)
        left, shifts = self._corner - first, ratios[:, None, None]
        others = np.linalg.solve(left + shifts * np.eye(len(self._corner)), left - shifts * second)
        return inverses @ self._diagonal + np.einsum("kii->k", others)

    def count_above(self, share: float) -> int:
        """By Sylvester's law of inertia, which elimination leaves as it is."""
        shift = share / (1 - share)
        pivots = self._diagonal - shift
        left = self._corner - self._weighted(1 / pivots[None])[0]
        return int(np.sum(pivots > 0) + np.sum(np.linalg.eigvalsh(left) > shift))

    def _weighted(self, weights: np.ndarray) -> np.ndarray:
        """borderᵀ · diag(w) · border for each row w."""
        size = len(self._corner)
        a, b = np.triu_indices(size)
        sums = np.empty((len(weights), size, size))
        sums[:, a, b] = sums[:, b, a] = sum(
            weights[:, some] @ (self._border[some, a] * self._border[some, b])
            for some in self._pieces(len(a))
        )
        return sums

    def _pieces(self, cells: int) -> Iterator[slice]:
        step = _PIECE_CELLS // max(cells, 1) + 1
        return (slice(start, start + step) for start in range(0, len(self._border), step))
