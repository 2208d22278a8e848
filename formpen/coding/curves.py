"""The basis of curve(): a broken line through knots at quantiles, level beyond the outer ones."""

from typing import Self

import numpy as np

from formpen.coding.bases import BASES, Basis, TooFewValues, quantiles


class BrokenLines(Basis):
    """A column for each knot but the first, whose coefficient is the height there.

    Cosines over the knots' ranks are eigenvectors of the first and of the second differences of
    those heights, so one rotation makes both priors diagonal.
    """

    name = "curve"
    has_line = False

    @classmethod
    def learn(cls, x: np.ndarray, cases: np.ndarray, most: int) -> Self:
        values, counts = np.unique(x, return_counts=True)
        if len(values) < 2:
            raise TooFewValues
        if len(values) <= most:
            return cls(values, 1)
        totals = counts if (cases == 1).all() else np.bincount(np.searchsorted(values, x), cases)
        found = quantiles(values, totals, np.linspace(0, 1, most))
        knots = np.unique(values[np.searchsorted(values, found).clip(max=len(values) - 1)])
        # Knots that ties used up go to the rarer values, as in a column that is mostly 0.
        spare = np.quantile(values, np.linspace(0, 1, most - len(knots) + 2), method="nearest")
        return cls(np.union1d(knots, spare), 1)

    @property
    def width(self) -> int:
        return len(self.knots) - 1

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        rank = np.interp(x, self.knots, np.arange(len(self.knots)))
        below, rows = np.nan_to_num(rank).astype(int).clip(max=self.width - 1), np.arange(len(x))
        hats = np.zeros((len(self.knots), len(x)))
        hats[below, rows], hats[below + 1, rows] = below + 1 - rank, rank - below
        return hats[1:]

    def rotation(self, gram: np.ndarray) -> np.ndarray:
        """Σθ² is in proportion to the sum of squared steps, and the variances add up to 1."""
        waves = np.cos(np.outer(np.arange(len(self.knots)) + 0.5, self._frequencies))
        found = (waves[0] - waves[1:]) * self.smoothness
        total = np.einsum("ij,ij", found, gram @ found)
        return found / np.sqrt(total) if total > 0 else 0 * found

    def spectra(self) -> list[tuple[str, np.ndarray]]:
        bends = [("bends", self.smoothness**2)] * (self.width > 1)
        return [*bends, ("steps", np.ones(self.width))]

    @property
    def smoothness(self) -> np.ndarray:
        """How much smaller the first cosine's steps are than those of each."""
        steps = np.sin(self._frequencies / 2)
        return steps[0] / steps

    @property
    def _frequencies(self) -> np.ndarray:
        return np.pi * np.arange(1, len(self.knots)) / len(self.knots)


BASES[BrokenLines.name] = BrokenLines
