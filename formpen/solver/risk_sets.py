"""Who is at risk at each event, and the partial likelihood, in passes that are linear in rows.

The rows keep their order. Each points into a grid of slots: one for each distinct time of an event
in each stratum, in order, after an empty one that opens the stratum.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from formpen.families.base import SAFE_EXPONENT, x_log_x
from formpen.families.follow_up import FollowUp
from formpen.solver.kernels import risk_passes
from formpen.solver.reader import even_slices

_BLOCK_CELLS = 1 << 15
# Predictors within this of 0 are too far from overflow and underflow to need a shift.
_MODERATE = 30


class Cohort(NamedTuple):
    """The rows that some fits learn from: a line for each fit, or one for all."""

    # By row; 0 in those that are left out, which are also marked, unless there are none.
    weights: np.ndarray
    left_out: np.ndarray | None
    # By row: the weight of an event.
    observed: np.ndarray
    # By slot: the number of events that Efron's method takes in turn, and their weight.
    ties: np.ndarray
    events: np.ndarray
    # The least loss that any predictors could have.
    saturated: np.ndarray

    def take(self, fits: slice | list[int]) -> Cohort:
        return Cohort(*(None if side is None else side[fits] for side in self))  # type: ignore[arg-type]


class Hazards(NamedTuple):
    """A line for each fit."""

    # Minus the logarithm of the partial likelihood.
    loss: np.ndarray
    # By row: its weight times exp(η) times its cumulative baseline hazard.
    expected: np.ndarray
    # By slot: the hazard at η = `shift`, and what the rows that end there meet of it.
    steps: np.ndarray
    own: np.ndarray
    # By slot: the sums of weight · exp(η - shift) over the rows at risk.
    surviving: np.ndarray
    dying: np.ndarray
    shift: np.ndarray


class RiskSets:
    def __init__(
        self,
        follow_up: FollowUp,
        y: np.ndarray,
        weights: np.ndarray,
        cases: np.ndarray | None,
        efron: bool,
    ) -> None:
        """The weights include the cases, which count as so many tied rows."""
        self.follow_up, self.y, self.weights, self.efron = follow_up, y, weights, efron
        self.cases = np.ones(len(y)) if cases is None else cases
        self._events = np.flatnonzero(y)
        times = np.append(-np.inf, np.unique(follow_up.stop[self._events]))
        firsts = follow_up.strata * len(times)

        def keys(values: np.ndarray) -> np.ndarray:
            return firsts + np.searchsorted(times, values, "right") - 1

        ends = keys(follow_up.stop)
        slots = np.union1d(np.arange(len(follow_up.labels)) * len(times), ends[self._events])
        self.strata, ranks = np.divmod(slots, len(times))
        self.times, self._opens = times[ranks], ranks == 0
        # A row is at risk in the slots after its entry, up to and including its last.
        self.last, self.entry = np.searchsorted(slots, ends, "right") - 1, None
        if follow_up.start is not None:
            self.entry = np.searchsorted(slots, keys(follow_up.start), "right") - 1
        self._places = (
            (2 * self.last + (y > 0)).astype(np.uint32),
            np.zeros(0, np.uint32) if self.entry is None else self.entry.astype(np.uint32),
            self._opens,
        )

    def cohort(self, kept: np.ndarray) -> Cohort:
        """For (fits, rows) marks."""
        from scipy.special import gammaln

        at, slots = self._events, len(self.times)
        ties, events = (
            np.array([np.bincount(self.last[at], side[at] * own[at], slots) for own in kept], float)
            for side in (self.cases, self.weights)
        )
        ties = ties if self.efron else np.minimum(ties, 1)
        in_turn = (gammaln(ties + 1) - x_log_x(ties)) * events / np.maximum(ties, 1)
        saturated = (x_log_x(events) + in_turn).sum(axis=1)
        weights, left_out = self.weights * kept, None if kept.all() else ~kept
        return Cohort(weights, left_out, weights * self.y, ties, events, saturated)

    def blocks(self, fits: int) -> list[slice]:
        """So many fits at a time that a pass stays in the cache."""
        return even_slices(slice(0, fits), min(fits * len(self.y) // _BLOCK_CELLS + 1, fits))

    @functools.cached_property
    def backwards(self) -> np.ndarray:
        """The rows, as they join the risk sets when time runs back."""
        return np.lexsort((self.y, -self.last))

    def shares_on_joining(self, eta: np.ndarray, cohort: Cohort) -> np.ndarray:
        """(fits, rows `backwards`): each one's share of its stratum's risk so far."""
        shares = self._risks(eta, cohort)[0].take(self.backwards, axis=1)
        strata = self.follow_up.strata[self.backwards]
        risk_passes.to_running_shares(shares, np.append(True, strata[1:] != strata[:-1]))
        return shares

    @functools.cached_property
    def whole(self) -> Cohort:
        return self.cohort(np.ones((1, len(self.y)), bool))

    @property
    def saturated(self) -> float:
        return float(self.whole.saturated[0])

    def sums(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(k, rows) to (k, slots): over the rows at risk that survive, and over those that end."""
        sums = self._sums(values)
        return sums[:, ::2], sums[:, 1::2]

    def cumulated(self, steps: np.ndarray, own: np.ndarray) -> np.ndarray:
        """(k, slots) to (k, rows): the sum of the steps while at risk, with `own` at its event."""
        out, work = np.empty((len(steps), len(self.y))), np.empty((2, 2 * len(self.times)))
        risk_passes.cumulate(*map(np.ascontiguousarray, (steps, own)), *self._places, work, out)
        return out

    def deviance(self, eta: np.ndarray, cohort: Cohort | None = None) -> np.ndarray:
        """Of each line of (fits, rows) predictors."""
        cohort = cohort or self.whole
        return 2 * (self._pass(eta, cohort, 0)[0] - cohort.saturated)

    def added_deviance(self, eta: np.ndarray, cohort: Cohort, part: Cohort) -> np.ndarray:
        """The cohort's deviance less that of a part of it."""
        if not _is_moderate(eta):
            return self.deviance(eta, cohort) - self.deviance(eta, part)
        ratios = np.exp(eta)
        whole, less = (
            self._shared(ratios * own.weights, eta @ own.observed[0], own, 0)[0] - own.saturated
            for own in (cohort, part)
        )
        return 2 * (whole - less)

    def evaluate(self, eta: np.ndarray, cohort: Cohort | None = None) -> Hazards:
        loss, risk, sums, (steps, own), shift = self._pass(eta, cohort or self.whole, 2)
        risk *= self.cumulated(steps, own)
        return Hazards(loss, risk, steps, own, sums[:, ::2], sums[:, 1::2], shift)

    def between(self, eta: np.ndarray, cohort: Cohort) -> Callable[[np.ndarray], np.ndarray]:
        """For one fit, the product of (k, rows) values with a matrix B.

        xᵀBx is the sum of squares, over the events, of x's means in their risk sets, around the
        mean of those. The Hessian in η is diag(expected) - B, once an intercept is profiled out.
        """
        _, risk, sums, (_, _, plain, mixed, tied), _ = self._pass(eta, cohort, 5)
        totals = np.where(cohort.ties > 0, sums[:, ::2] + sums[:, 1::2], np.inf)
        expected = self.evaluate(eta, cohort).expected[0]
        shares = expected / (expected.sum() or 1.0)

        def multiply(values: np.ndarray) -> np.ndarray:
            centred = values - (values @ shares)[:, None]
            centred *= risk
            surviving, dying = (side / totals for side in self.sums(centred))
            steps, own = plain * surviving + mixed * dying, mixed * surviving + tied * dying
            products = self.cumulated(steps / totals, own / totals)
            products *= risk
            return products

        return multiply

    def _sums(self, values: np.ndarray) -> np.ndarray:
        sums, lost = np.zeros((len(values), 2 * len(self.times))), np.zeros(2 * len(self.times))
        risk_passes.sum_at_risk(np.ascontiguousarray(values), *self._places, lost, sums)
        return sums

    def _pass(self, eta: np.ndarray, cohort: Cohort, tables: int) -> tuple[np.ndarray, ...]:
        """The loss, the rows' weighted risks, their sums, `share_events`'s tables and the shift."""
        risk, observed, shift = self._risks(eta, cohort)
        loss, sums, shares = self._shared(risk, observed, cohort, tables)
        return loss, risk, sums, shares, shift

    def _shared(
        self, risk: np.ndarray, observed: np.ndarray, cohort: Cohort, tables: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        sums, loss = self._sums(risk), np.empty(len(risk))
        shares = np.zeros((tables, len(risk), len(self.times)))
        risk_passes.share_events(sums, cohort.ties, cohort.events, loss, shares)
        # A risk set that underflows would pass for a perfect fit.
        return np.where(np.isfinite(loss), loss - observed, np.inf), sums, shares

    def _risks(self, eta: np.ndarray, cohort: Cohort) -> tuple[np.ndarray, ...]:
        """Each row's weight · exp(η - shift), the events' sum of η - shift, and the shift."""
        if _is_moderate(eta):
            risk = np.exp(eta)
            risk *= cohort.weights
            return risk, np.vecdot(eta, cohort.observed), np.zeros(len(eta))
        risk = eta.copy()
        if cohort.left_out is not None:
            # However far out such a row is, it must neither overflow nor set the shift.
            learned = eta[np.arange(len(eta)), cohort.left_out.argmin(axis=1)]
            np.copyto(risk, learned[:, None], where=cohort.left_out)
        top = risk.max(axis=1)
        # Only rows that lie far below the others need the room above 1.
        shift = top - (top - risk.min(axis=1) - SAFE_EXPONENT).clip(0, SAFE_EXPONENT)
        risk -= shift[:, None]
        observed = np.vecdot(risk, cohort.observed)
        np.exp(risk, out=risk)
        risk *= cohort.weights
        return risk, observed, shift


def _is_moderate(eta: np.ndarray) -> bool:
    return bool(eta.min(initial=0) > -_MODERATE and eta.max(initial=0) < _MODERATE)
