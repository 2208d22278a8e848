"""The held-out error along the grid, and the λ that it picks."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

# An error that would reach a new minimum within this many values of λ is worth following.
_SOON = 20
# Errors that differ by less than this share are as good as equal.
_FLAT = 1e-3
# Differences below these shares are rounding, and the folds' tolerance.
_TIED, _STILL = 1e-10, 1e-6


class Blends(NamedTuple):
    """With relax=: the refit's shares, from the least, and a row of scores for each."""

    shares: tuple[float, ...]
    mean: np.ndarray
    se: np.ndarray


@dataclass(frozen=True)
class Curve:
    lam: np.ndarray
    mean: np.ndarray
    se: np.ndarray
    terms: np.ndarray
    # What was measured and how, in words: "held-out deviance", "10-fold CV (seed 0)".
    measure: str
    method: str
    maximized: bool = False
    # The effective degrees of freedom, for an information criterion.
    edf: np.ndarray | None = None
    # With these, `mean` and `se` are those of the best blend at each λ.
    blends: Blends | None = None

    def with_blends(self, blends: Blends) -> Curve:
        curve = replace(self, blends=blends)
        best = curve._best_blends(), np.arange(len(self.lam))
        return replace(curve, mean=blends.mean[best], se=blends.se[best])

    def of_blend(self, share: float | None) -> Curve:
        """The scores of one share of the refit."""
        if self.blends is None or share not in self.blends.shares:
            return self
        at = self.blends.shares.index(share)
        return replace(self, mean=self.blends.mean[at], se=self.blends.se[at], blends=None)

    def pick(self, rule: str) -> tuple[float, float | None]:
        """λ and the refit's share, by "min" or "1se": as in glmnet, the least share that passes."""
        best = self.best
        at = best if rule == "min" else self.within_one_se
        if self.blends is None:
            return float(self.lam[at]), None
        if rule == "min":
            return float(self.lam[at]), self.blends.shares[self._best_blends()[at]]
        passes = self._by_blend()[:, at] <= self.badness[best] + np.nan_to_num(self.se[best])
        return float(self.lam[at]), self.blends.shares[passes.argmax()]

    def _by_blend(self) -> np.ndarray:
        assert self.blends is not None
        return replace(self, mean=self.blends.mean).badness

    def _best_blends(self) -> np.ndarray:
        """Ties, as where nothing is selected, go to the least share."""
        badness = self._by_blend()
        lowest = badness.min(axis=0)
        return np.argmax(badness <= lowest + _STILL * np.abs(lowest), axis=0)

    @property
    def badness(self) -> np.ndarray:
        return np.nan_to_num(-self.mean if self.maximized else self.mean, nan=np.inf, posinf=np.inf)

    @property
    def best(self) -> int:
        """Ties, up to rounding, go to the larger λ."""
        lowest = self.badness.min()
        return int(np.argmax(self.badness <= lowest + _TIED * abs(lowest)))

    @property
    def within_one_se(self) -> int:
        best = self.best
        return int(np.argmax(self.badness <= self.badness[best] + np.nan_to_num(self.se[best])))

    def has_turned_up(self, steps: int) -> bool:
        """Whether the error has risen for `steps` values of λ, to clearly above its minimum."""
        best, badness = self.best, self.badness
        if not np.isfinite(badness[-1]):
            return bool(np.isfinite(badness[best]))
        rising = len(badness) - best > steps and (np.diff(badness[-steps - 1 :]) >= 0).all()
        return bool(rising and badness[-1] > badness[best] + self.se[best])

    def stays_up(self, steps: int) -> bool:
        """Whether the last `steps` errors are all clearly above the minimum, and end no lower."""
        recent = self.badness[-steps:]
        is_above = recent.min() > self.badness[self.best] + self.se[self.best]
        return bool(is_above and recent[-1] >= recent[0])

    def is_improving(self) -> bool:
        """Whether the error falls, at a pace that would soon take it to a new minimum."""
        last, before = self.badness[-1], self.badness[-2]
        if not np.isfinite(last) or before - last <= _STILL * abs(last):
            return False
        return bool(last - _SOON * (before - last) < self.badness.min())

    def is_flat(self, steps: int) -> bool:
        recent = self.badness[-steps - 1 :]
        return bool(np.ptp(recent) <= _FLAT * abs(recent[-1]))

    def caveats(self) -> list[str]:
        # Of the largest share: any but 0 lacks a score where there is no refit.
        if self.blends and np.isnan(self.blends.mean[-1, self.best : self.best + 2]).any():
            return [
                "relax= had no refit to try at or just below the best λ: in some fold it was "
                "separated or too large."
            ]
        after_best = self.badness[self.best + 1 :][:1]
        if self.edf is None or self.best == 0 or np.isfinite(after_best).all():
            return []
        return [
            f"{self.method} still fell when half the degrees of freedom were used; "
            "λ=cv is safer with so many columns."
        ]

    def table(self) -> pd.DataFrame:
        columns = {"lam": self.lam, "mean": self.mean, "se": self.se, "terms": self.terms}
        if self.blends:
            shares, means, _ = self.blends
            columns["relax"] = np.take(shares, self._best_blends())
            columns |= {f"relax={share:g}": mean for share, mean in zip(shares, means, strict=True)}
        return pd.DataFrame(columns if self.edf is None else columns | {"df": self.edf})
