"""The distinct values of a number in order, wherever they are held: exact ranks and quantiles."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from formpen.shards.base import Shards

# About so many values go to one task, as told from every so many of each piece's.
RUN_LENGTH, SAMPLE_STEP = 1 << 21, 1 << 10


class Tally(NamedTuple):
    """Sorted distinct values, with the cases and the weight at each."""

    values: np.ndarray
    cases: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(
        cls, x: np.ndarray, cases: np.ndarray | None = None, weights: np.ndarray | None = None
    ) -> Tally:
        """Gaps are passed over. None stands for one case each, and for weights as the cases."""
        known = ~np.isnan(x)
        if cases is None and weights is None:
            values, rows = np.unique(x if known.all() else x[known], return_counts=True)
            return cls(values, totals := rows.astype(float), totals)
        values, at = np.unique(x[known], return_inverse=True)
        totals = np.bincount(at, None if cases is None else cases[known]).astype(float)
        return cls(values, totals, totals if weights is None else np.bincount(at, weights[known]))

    def take(self, which: slice | np.ndarray) -> Tally:
        return Tally(self.values[which], self.cases[which], self.weights[which])


class Distribution:
    """Its pieces are runs of the values, each above the last. A question costs a round or two."""

    def __init__(self, runs: Shards[Tally]) -> None:
        self._runs = runs
        sizes, cases, lows, highs = np.array(runs.each(_outline)).T
        self._starts = np.append(0, np.cumsum(sizes)).astype(int)
        self._cases_before = np.append(0, np.cumsum(cases))
        self._below = np.maximum.accumulate(np.append(-np.inf, highs[:-1]))
        self.low, self.high, self.cases = lows.min(), highs.max(), self._cases_before[-1]

    @classmethod
    def of(cls, x: np.ndarray) -> Distribution:
        return cls(Shards(Tally.of(x)))

    @classmethod
    @contextlib.contextmanager
    def across(cls, tallies: Shards[Tally]) -> Iterator[Distribution]:
        with (runs := _in_runs(tallies)).kept():
            yield cls(runs)

    def __len__(self) -> int:
        return int(self._starts[-1])

    def sum(self, task: Callable[..., Any], *shared: Any) -> Any:
        """Of `task(tally, *shared)` over the runs, of which some may be empty."""
        return self._runs.total(task, *shared)

    def at(self, places: np.ndarray) -> np.ndarray:
        """The values at these places in the order of the distinct ones."""
        return self._runs.map(_paired, own=self._starts[:-1].tolist()).total(_values_at, places)

    def places(self, points: np.ndarray, side: Literal["left", "right"] = "left") -> np.ndarray:
        """As `np.searchsorted` among the values."""
        return self.sum(_places, points, side)

    def places_of_cases(self, ranks: np.ndarray) -> np.ndarray:
        """The place of the value of each of these cases, as counted from the least."""
        runs = self._runs.map(_paired, own=self._cases_before[:-1].tolist())
        return runs.total(_places_of_cases, ranks)

    def quantiles(self, shares: np.ndarray) -> np.ndarray:
        """R's default quantiles of the cases."""
        ranks = shares * (self.cases - 1)
        low, high = self.at(self.places_of_cases(np.array([np.floor(ranks), np.ceil(ranks)])))
        return low + (high - low) * (ranks % 1)

    def spread(self, count: int) -> np.ndarray:
        """So many even quantiles of the distinct values, from the least to the greatest."""
        places = np.linspace(0, 1, count) * (len(self) - 1)
        low, high = self.at(np.array([np.floor(places), np.ceil(places)], int))
        share = places % 1
        return np.where(share < 0.5, low + (high - low) * share, high - (high - low) * (1 - share))

    def thinned(self, is_apart: Callable[[np.ndarray, float], np.ndarray]) -> Distribution:
        """With only the values that `is_apart(values, the value before them)` marks."""
        return Distribution(self._runs.map(_thinned, is_apart, own=self._below.tolist()))

    def mapped(self, function: Callable[..., np.ndarray], *shared: Any) -> Distribution:
        """Of the numbers that `function(values, *shared)` makes of each run."""
        return Distribution(_in_runs(self._runs.map(_mapped, function, shared)))


def _in_runs(tallies: Shards[Tally]) -> Shards[Tally]:
    if len(tallies) == 1:
        return tallies
    cuts = tallies.total(_sampled, merge=np.concatenate, then=_cuts)
    return tallies.regrouped(len(cuts) + 1, _between, _joined, cuts)


def _sampled(tally: Tally) -> np.ndarray:
    return tally.values[SAMPLE_STEP - 1 :: SAMPLE_STEP]


def _cuts(sample: np.ndarray) -> np.ndarray:
    step = RUN_LENGTH // SAMPLE_STEP
    return np.unique(np.sort(sample)[step::step])


def _between(tally: Tally, run: int, cuts: np.ndarray) -> Tally:
    edges = [0, *np.searchsorted(tally.values, cuts), len(tally.values)]
    return tally.take(slice(edges[run], edges[run + 1]))


def _joined(tallies: Sequence[Tally]) -> Tally:
    return Tally.of(*map(np.concatenate, zip(*tallies, strict=True)))


def _outline(tally: Tally) -> tuple[float, float, float, float]:
    low, high = tally.values[[0, -1]] if len(tally.values) else (np.inf, -np.inf)
    return len(tally.values), tally.cases.sum(), low, high


def _paired(tally: Tally, before: float) -> tuple[Tally, float]:
    return tally, before


def _values_at(run: tuple[Tally, float], places: np.ndarray) -> np.ndarray:
    values, own = run[0].values, places - int(run[1])
    found, here = np.zeros(places.shape), (own >= 0) & (own < len(values))
    found[here] = values[own[here]]
    return found


def _places(tally: Tally, points: np.ndarray, side: Literal["left", "right"]) -> np.ndarray:
    return np.searchsorted(tally.values, points, side)


def _places_of_cases(run: tuple[Tally, float], ranks: np.ndarray) -> np.ndarray:
    return np.searchsorted(np.cumsum(run[0].cases), ranks - run[1], "right")


def _thinned(
    tally: Tally, before: float, is_apart: Callable[[np.ndarray, float], np.ndarray]
) -> Tally:
    apart = is_apart(tally.values, before)
    return tally if apart.all() else tally.take(apart)


def _mapped(tally: Tally, function: Callable[..., np.ndarray], shared: tuple[Any, ...]) -> Tally:
    return Tally.of(function(tally.values, *shared))
