"""The response: its family, stated or inferred, and its values as the family wants them."""

import functools
from collections.abc import Iterator

import numpy as np

from formpen.coding.classes import GapsAdvice, choose_classes
from formpen.coding.offsets import Offsets, unexposed
from formpen.data import levels
from formpen.data.columns import Labelled, holds_numbers, read_labels, read_numbers, require_finite
from formpen.data.frame import Frame
from formpen.errors import DataError, FormulaError
from formpen.families import FAMILIES, Family
from formpen.families.binomial import Binomial
from formpen.syntax import tree
from formpen.text.phrases import listing

# A count that was computed, as share × trials, may miss a whole number by rounding.
_WHOLE = 1e-9


class Response:
    """The response of one frame, with its numbers of trials if it has them."""

    def __init__(self, frame: Frame, node: tree.Node, stated: Family | None) -> None:
        self.frame, self.node, self._stated = frame, node, stated
        self._numbers: np.ndarray | None = None
        if (stated and not stated.has_classes) or holds_numbers(frame, node):
            self._numbers = read_numbers(frame, node)
        self._trials_node = stated.settings.get("trials") if stated else None
        self.trials = read_numbers(frame, self._trials_node) if self._trials_node else None

    def takes_as_trials(self, weights: np.ndarray | None) -> bool:
        """As in R, a binomial response of shares has the weights as its numbers of trials."""
        stated, y = self._stated, self._numbers
        if weights is None or y is None or not isinstance(stated, Binomial):
            return False
        if not stated.has_classes or "event" in stated.settings or not ((y > 0) & (y < 1)).any():
            return False
        self._stated, self.trials = stated.of_shares(), weights
        return True

    def without_exposure(self, offsets: Offsets) -> Iterator[tuple[str, np.ndarray]]:
        """Rows with no exposure and no events are certain under any model, and so say nothing."""
        if offsets and self._stated and self._stated.link_name in ("log", "cloglog"):
            yield "no exposure", unexposed(self.frame, offsets) & (self._numbers == 0)

    def gaps(self) -> Iterator[tuple[str, np.ndarray]]:
        """The rows that say nothing about the response, by cause."""
        missing = self._labels.codes < 0 if self._numbers is None else np.isnan(self._numbers)
        yield f"{self.node} missing", missing
        if self._trials_node and self.trials is not None:
            yield f"{self._trials_node} missing", np.isnan(self.trials)
            yield "no trials", (self.trials == 0) & (self._numbers == 0)

    def learn(self, keep: np.ndarray | None, has_offset: bool, gaps_advice: GapsAdvice) -> Family:
        if self._numbers is not None:
            require_finite(self.frame, self.node, self._numbers, keep)
        family = self._stated or FAMILIES[self._infer(keep, has_offset)]()
        if not family.has_classes:
            return family
        classes = choose_classes(
            family, self.frame, self.node, self._labels, keep, bool(self._stated), gaps_advice
        )
        return type(family)(family.settings, classes)

    def values(self, family: Family, keep: np.ndarray | None) -> np.ndarray:
        """y in the kept rows: numbers, shares of the trials, or positions among the classes."""
        rows = slice(None) if keep is None else keep
        if family.classes:
            found = self._labels
            positions = levels.match(found.labels, list(map(levels.label_of, family.classes)))
            y = positions.astype(float)[found.codes[rows]]
            admitted, domain = y >= 0, f"one of {listing(family.classes)}"
        else:
            assert self._numbers is not None
            require_finite(self.frame, self.node, self._numbers, keep)
            y = self._numbers[rows]
            if self._trials_node and self.trials is not None:
                y = self._shares(y, self.trials[rows])
            admitted, domain = family.admits(y), family.domain
        if not admitted.all():
            bad = np.arange(len(self.frame))[rows][~admitted]
            raise DataError(
                f"a {family.name} response must be {domain}, but {self.node} is not in "
                f"{self.frame.name_rows(bad)}.",
                self.node.span,
            )
        return y

    @staticmethod
    def _shares(successes: np.ndarray, trials: np.ndarray) -> np.ndarray:
        """NaN where they are not counts: a share given in place of one would pass unnoticed."""
        whole = np.isclose(successes, np.round(successes), rtol=_WHOLE)
        whole &= np.isfinite(trials) & (trials > 0)
        return np.divide(np.round(successes), trials, out=np.full(len(trials), np.nan), where=whole)

    @functools.cached_property
    def _labels(self) -> Labelled:
        return read_labels(self.frame, self.node)

    def _infer(self, keep: np.ndarray | None, has_offset: bool) -> str:
        rows = slice(None) if keep is None else keep
        if self._numbers is None:
            found = self._labels
            if np.count_nonzero(np.bincount(found.codes[rows])) <= 2:
                return "binomial"
            return "ordinal" if found.ordered else "multinomial"
        y = self._numbers[rows]
        if ((y == 0) | (y == 1)).all():
            return "binomial"
        if has_offset and y.min() >= 0 and (y == np.floor(y)).all():
            raise FormulaError(
                f"{self.node} holds counts and the model has an offset, so state the family.",
                self.node.span,
                f"Write poisson({self.node}) ~ ..., or gaussian({self.node}) ~ ... .",
            )
        return "gaussian"
