"""R's polynomial and spline bases: learned once from the rows, then evaluated anywhere."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from formpen.coding.rotation import demmler_reinsch, gram_schmidt
from formpen.data.distribution import Distribution, Tally


class TooFewValues(Exception):
    """The variable does not vary enough for a basis of this size."""


class StrayKnots(Exception):
    """A knot that was given is repeated, or does not lie inside the variable's range."""


@dataclass(eq=False)
class Basis:
    """All that the columns depend on is in `knots`, so that one array records any basis."""

    knots: np.ndarray
    degree: int
    # The columns' means in training, where `coef` is to list the columns less these.
    centre: np.ndarray | None = field(default=None, kw_only=True)
    name: ClassVar[str]
    # Whether the first of its rotated columns is the straight line.
    has_line: ClassVar[bool] = True

    @property
    def width(self) -> int:
        raise NotImplementedError

    @property
    def joints(self) -> np.ndarray:
        """Between each two, a spline's columns are polynomials of its degree."""
        return self.knots

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        """(width, rows)"""
        raise NotImplementedError

    def original(self) -> np.ndarray:
        """The columns in terms of 1 and what `coef` lists: (1 + width, width)."""
        constants = np.zeros(self.width) if self.centre is None else self.centre
        return np.vstack([constants, np.eye(self.width)])

    def rotation(self, gram: np.ndarray) -> np.ndarray:
        """Combinations of the columns that are orthonormal under `gram`, the line first."""
        raise NotImplementedError

    def spectra(self) -> list[tuple[str, np.ndarray]]:
        """For a smooth, a name for each λ, and the prior variances of the rotated columns."""
        return [("", 1.0 * (np.arange(self.width) >= self.has_line))]


class Polynomials(Basis):
    """Orthonormal over the rows. `knots` has the recurrence's centres, then its norms."""

    name = "poly"

    @classmethod
    def learn(cls, x: Distribution, degree: int) -> Polynomials:
        if len(x) <= degree:
            raise TooFewValues
        (origin,) = x.at(np.array([len(x) // 2]))
        centres: list[float] = []
        norms = [np.sqrt(x.cases)]
        for _ in range(degree):
            centres.append(
                origin + x.sum(_moment, [*centres], [*norms], origin, 1) / norms[-1] ** 2
            )
            norms.append(np.sqrt(x.sum(_moment, [*centres], [*norms], origin, 0)))
        return cls(np.array(centres + norms), degree)

    @property
    def width(self) -> int:
        return self.degree

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return self._recur(np.ones(len(x)), lambda last, centre: (x - centre) * last)

    def original(self) -> np.ndarray:
        one = np.eye(self.degree + 1)[0]
        return self._recur(one, lambda last, centre: np.roll(last, 1) - centre * last).T

    def rotation(self, gram: np.ndarray) -> np.ndarray:
        return gram_schmidt(gram)

    def _recur(
        self, one: np.ndarray, times_x_less: Callable[[np.ndarray, float], np.ndarray]
    ) -> np.ndarray:
        centres, norms = self.knots[: self.degree], self.knots[self.degree :]
        found = [0 * one, one / norms[0]]
        for j, centre in enumerate(centres):
            found.append((times_x_less(found[-1], centre) - norms[j] * found[-2]) / norms[j + 1])
        return np.array(found[2:])


def _moment(
    tally: Tally, centres: list[float], norms: list[float], origin: float, power: int
) -> float:
    """Σ (x - origin)^power p(x)², for the last polynomial p before it is divided by its norm."""
    x = tally.values
    earlier, last = np.zeros(len(x)), np.ones(len(x))
    for centre, norm in zip(centres, norms, strict=False):
        last /= norm
        earlier, last = last, (x - centre) * last - norm * earlier
    return (last**2 * (x - origin) if power else last**2) @ tally.cases


class BSplines(Basis):
    """`knots` runs from the least value to the greatest. Beyond them it goes on straight."""

    name = "bs"

    @classmethod
    def learn(cls, x: Distribution, inner: int | tuple[float, ...], degree: int) -> BSplines:
        if isinstance(inner, tuple):
            knots = np.array([x.low, *sorted(inner), x.high])
        else:
            knots = x.quantiles(np.linspace(0, 1, inner + 2))
            if not (np.diff(knots) > 0).all():
                # With many ties, as in a column that is mostly 0, quantiles coincide.
                knots = x.spread(inner + 2)
        if not (np.diff(knots) > 0).all():
            raise StrayKnots if isinstance(inner, tuple) else TooFewValues
        return cls(knots, degree)

    @property
    def width(self) -> int:
        return len(self.knots) - 2 + self.degree

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        ends = self.knots[[0, -1]]
        inside = np.clip(x, *ends)
        values = self._splines(inside, 0)
        if (beyond := np.flatnonzero(x != inside)).size:
            excess = (x - inside)[beyond]
            values[:, beyond] += self._splines(ends, 1)[:, (excess > 0).astype(int)] * excess
        return self._from_splines(values)

    def rotation(self, gram: np.ndarray) -> np.ndarray:
        # The columns are the same in any units, and in these the roughness cannot overflow.
        unit = replace(self, knots=(self.knots - self.knots[0]) / np.ptp(self.knots))
        found = demmler_reinsch(gram, unit.roughness(), unit._line())
        # An eigenvector's sign is arbitrary. Here, each column rises at the upper end.
        return found * np.where(unit._top_slopes() @ found < 0, -1, 1)

    def roughness(self) -> np.ndarray:
        """The integrals of the products of the columns' second derivatives."""
        bends = self.bends()
        return bends @ bends.T

    def bends(self) -> np.ndarray:
        """A square root of the roughness, with a row for each column."""
        steps, middles = np.diff(self.knots), (self.knots[1:] + self.knots[:-1]) / 2
        if self.degree == 1:
            # A broken line bends only at its knots; each bend is spread to the nearest middles.
            bends = np.diff(self._splines(middles, 1)) / np.sqrt(np.diff(middles))
        else:
            nodes, weights = np.polynomial.legendre.leggauss(self.degree - 1)
            points = (middles + np.outer(nodes, steps / 2)).ravel()
            bends = self._splines(points, 2) * np.sqrt(np.outer(weights, steps / 2)).ravel()
        return self._from_splines(bends)

    def _line(self) -> np.ndarray:
        """The coefficients of x less the first knot, from the Greville abscissae."""
        padded = np.pad(self.knots - self.knots[0], self.degree, "edge")
        sums = np.convolve(padded[2:-1], np.ones(self.degree), "valid")
        return self._from_splines(sums) / self.degree

    def _top_slopes(self) -> np.ndarray:
        return self._from_splines(self._splines(self.knots[-1:], 1))[:, 0]

    def _from_splines(self, values: np.ndarray) -> np.ndarray:
        """From a row for each B-spline but the first to a row for each column."""
        return values

    def _splines(self, x: np.ndarray, derivative: int) -> np.ndarray:
        from scipy.interpolate import BSpline

        padded = np.pad(self.knots, self.degree, "edge")
        all_but_first = np.eye(len(self.knots) - 1 + self.degree)[:, 1:]
        return BSpline(padded, all_but_first, self.degree)(x, derivative).T


class NaturalSplines(BSplines):
    """Cubic, and with no bend at the outer knots."""

    name = "ns"

    @property
    def width(self) -> int:
        return len(self.knots) - 1

    def _from_splines(self, values: np.ndarray) -> np.ndarray:
        return self._unbent.T @ values

    @functools.cached_property
    def _unbent(self) -> np.ndarray:
        return np.linalg.qr(self._splines(self.knots[[0, -1]], 2), "complete")[0][:, 2:]


BASES: dict[str, type[Basis]] = {
    kind.name: kind for kind in (Polynomials, BSplines, NaturalSplines)
}
