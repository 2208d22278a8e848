"""The basis of curve(): a broken line through knots at quantiles, level beyond the outer ones."""

from typing import Self

import numpy as np

from formpen.coding.bases import BASES, Basis, TooFewValues
from formpen.data.distribution import Distribution, Tally


class BrokenLines(Basis):
    """A column for each knot but the first, whose coefficient is the height there.

    The columns are centred, so that a product leaves the other variable its average effect.
    `knots` has the knots' places, then the columns' means.

    Cosines over the knots' ranks are eigenvectors of the first and of the second differences of
    those heights, so one rotation makes both priors diagonal.
    """

    name = "curve"
    has_line = False

    @classmethod
    def learn(cls, x: Distribution, most: int) -> Self:
        if len(x) < 2:
            raise TooFewValues
        chosen = np.arange(min(len(x), most))
        if len(x) > most:
            chosen = np.unique(x.places(x.quantiles(np.linspace(0, 1, most))).clip(max=len(x) - 1))
            # Knots that ties used up go to the rarer values, as in a column that is mostly 0.
            spare = np.linspace(0, 1, most - len(chosen) + 2) * (len(x) - 1)
            chosen = np.union1d(chosen, spare.round().astype(int))
        places = x.at(chosen)
        return cls(np.concatenate([places, x.sum(_hat_sums, places) / x.cases]), 1)

    @property
    def places(self) -> np.ndarray:
        return self.knots[: self.width + 1]

    @property
    def joints(self) -> np.ndarray:
        return self.places

    @property
    def width(self) -> int:
        return len(self.knots) // 2 - 1

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        (below, above), rows = _between(x, self.places), np.arange(len(x))
        hats = np.repeat(-self.knots[self.width + 1 :, None], len(x), axis=1)
        hats[below, rows] += 1 - above
        hats[below + 1, rows] += above
        return hats[1:]

    def rotation(self, gram: np.ndarray) -> np.ndarray:
        """Σθ² is in proportion to the sum of squared steps, and the variances add up to 1."""
        waves = np.cos(np.outer(np.arange(self.width + 1) + 0.5, self._frequencies))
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
        return np.pi * np.arange(1, self.width + 1) / (self.width + 1)


def _hat_sums(tally: Tally, places: np.ndarray) -> np.ndarray:
    below, above = _between(tally.values, places)
    shares = np.r_[tally.cases * (1 - above), tally.cases * above]
    return np.bincount(np.r_[below, below + 1], shares, len(places))


def _between(x: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The knot below each value, and the share of the way to the next."""
    rank = np.interp(x, places, np.arange(len(places)))
    below = np.nan_to_num(rank).astype(int).clip(max=len(places) - 2)
    return below, rank - below


BASES[BrokenLines.name] = BrokenLines
