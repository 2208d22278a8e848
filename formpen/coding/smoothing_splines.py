"""The bases of s() and te(): cubic splines whose roughness is the sum of squared coefficients."""

import functools
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd

from formpen.coding.bases import BASES, BSplines, NaturalSplines, TooFewValues
from formpen.coding.layout import SLAB_ROWS
from formpen.coding.rotation import demmler_reinsch, whitened
from formpen.data.distribution import Distribution, Tally

# A curve's bend counts as within this factor of the median one. Only a far outlier, or knots that
# all but touch, go beyond it, and would leave other curves too small to solve for.
_BEND_RANGE = 1e5
# Values that differ by less than this share of their size, as 0.1 + 0.2 and 0.3 do, are one.
_ROUNDING = 1e-12


def are_apart(values: np.ndarray, before: float = -np.inf) -> np.ndarray:
    """For sorted values, whether each differs from the one before."""
    return np.diff(values, prepend=before) > _ROUNDING * np.abs(values)


def wrapped(values: np.ndarray, start: float, end: float) -> np.ndarray:
    """Their places in a cycle, and its ends."""
    return np.append(start + (values - start) % (end - start), [start, end])


class SmoothingSplines(NaturalSplines):
    """Rotated, it is a line and ever rougher curves, each scaled to be as rough as the first."""

    name = "s"

    @classmethod
    def through(cls, values: Distribution, count: int) -> Self:
        """With `count` knots, spread evenly through the sorted distinct `values`, as in mgcv."""
        knots = values.spread(count)
        if not 2 <= count <= len(values) or not (np.diff(knots) > 0).all():
            raise TooFewValues
        return cls(knots, 3)

    def centred(self, x: Distribution) -> Self:
        """So that, as in mgcv, the intercept and the groups' levels hold on average over x."""
        return replace(self, centre=x.sum(self._column_sums) / x.cases)

    def _column_sums(self, tally: Tally) -> np.ndarray:
        total, (values, cases, _) = np.zeros(self.width), tally
        for start in range(0, len(values), SLAB_ROWS):
            total += self._at(values[start : start + SLAB_ROWS]) @ cases[start : start + SLAB_ROWS]
        return total

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        # Tall data mostly repeats its values, and copying is cheaper than evaluating.
        codes, values = pd.factorize(x, use_na_sentinel=False)
        if 2 * len(values) > len(x):
            return self._at(x)
        return self._at(values).take(codes, axis=1)

    def rotation(self, gram: np.ndarray) -> np.ndarray:
        # The columns are the same in any units, and in these the roughness cannot overflow.
        unit = replace(self, knots=(self.knots - self.knots[0]) / np.ptp(self.knots))
        found = unit._orthonormal(gram)
        curves = found.any(axis=0) & (np.arange(self.width) >= self.has_line)
        if curves.any():
            # Singular values keep twice the digits that the roughness's eigenvalues would.
            _, bends, axes = np.linalg.svd(unit.bends().T @ found[:, curves], full_matrices=False)
            bends = np.clip(bends / np.median(bends), 1 / _BEND_RANGE, _BEND_RANGE)
            found[:, curves] = found[:, curves] @ (axes.T * bends[-1] / bends)[:, ::-1]
        return found * np.where(unit._top_slopes() @ found < 0, -1, 1)

    def _at(self, x: np.ndarray) -> np.ndarray:
        return super().evaluate(x)

    def _orthonormal(self, gram: np.ndarray) -> np.ndarray:
        return demmler_reinsch(gram, self.roughness(), self._line())


class CyclicSplines(SmoothingSplines):
    """The first and the last knot are one point of a circle, so there is no line."""

    name = "cyclic"
    has_line = False

    @property
    def width(self) -> int:
        return len(self.knots) - 2

    def _at(self, x: np.ndarray) -> np.ndarray:
        start, period = self.knots[0], np.ptp(self.knots)
        return self._from_splines(self._splines(start + (x - start) % period, 0))

    def _orthonormal(self, gram: np.ndarray) -> np.ndarray:
        white = whitened(gram, self.roughness())
        return np.pad(white, [(0, 0), (0, self.width - white.shape[1])])

    def _from_splines(self, values: np.ndarray) -> np.ndarray:
        return self._joined.T @ values

    @functools.cached_property
    def _joined(self) -> np.ndarray:
        """The combinations whose value, slope and bend are the same at both ends."""
        ends, period = self.knots[[0, -1]], np.ptp(self.knots)
        jumps = np.hstack(
            [np.diff(self._splines(ends, order)) * period**order for order in range(3)]
        )
        return np.linalg.qr(jumps, "complete")[0][:, 3:]


class MonotoneSplines(SmoothingSplines):
    """The line, then integrals of B-splines: every column rises, between and beyond the knots.

    A rotation would mix their signs. Instead they come on ever fewer knots, and a bump in the
    slope has a prior variance in proportion to its width, as it has in a smoothing spline.
    """

    name = "monotone"

    @property
    def width(self) -> int:
        return len(self._scales)

    @property
    def joints(self) -> np.ndarray:
        coarser = (self.knots[0] + unit * np.ptp(self.knots) for unit in self._resolutions[1:])
        joints = np.unique(np.concatenate([self.knots, *coarser]))
        return joints[are_apart(joints)]

    def rotation(self, gram: np.ndarray) -> np.ndarray:
        return np.diag(self._scales / (np.sqrt(gram[0, 0]) or np.inf))

    def _at(self, x: np.ndarray) -> np.ndarray:
        unit = (x - self.knots[0]) / np.ptp(self.knots)
        columns = [unit[None]]
        for knots in self._resolutions:
            # Sums of cubic B-splines from the right are the integrals of quadratic ones.
            rises = np.cumsum(BSplines(knots, 3).evaluate(unit)[::-1], axis=0)[::-1]
            columns.append(rises * _supports(knots)[:, None] / 3)
        return np.vstack(columns)

    @functools.cached_property
    def _resolutions(self) -> list[np.ndarray]:
        """The knots on the unit interval, then half as many, and so on."""
        unit, spans = (self.knots - self.knots[0]) / np.ptp(self.knots), len(self.knots) - 1
        counts = (spans >> halvings for halvings in range(spans.bit_length() if spans > 1 else 0))
        return [np.quantile(unit, np.linspace(0, 1, count + 1)) for count in counts]

    @functools.cached_property
    def _scales(self) -> np.ndarray:
        return np.sqrt(np.concatenate([[1.0], *map(_supports, self._resolutions)]))


def _supports(knots: np.ndarray) -> np.ndarray:
    """The width of each quadratic B-spline."""
    padded = np.pad(knots, 2, "edge")
    return padded[3:] - padded[:-3]


BASES.update({kind.name: kind for kind in (SmoothingSplines, CyclicSplines, MonotoneSplines)})
