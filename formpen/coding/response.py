"""The response: its family, stated or inferred, and its values as the family wants them."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from formpen.coding.classes import GapsAdvice, choose_classes
from formpen.coding.number_sums import Sketch
from formpen.coding.offsets import Offsets, total_offset, unexposed
from formpen.data import levels
from formpen.data.columns import Labelled, holds_numbers, read_labels, read_numbers, require_finite
from formpen.data.frame import Frame
from formpen.data.label_counts import Finder, LabelCounts
from formpen.errors import DataError, FormulaError
from formpen.families import FAMILIES, Family, Gaussian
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

    def holds_shares(self) -> bool:
        stated, y = self._stated, self._numbers
        if y is None or not isinstance(stated, Binomial):
            return False
        is_plain = stated.has_classes and "event" not in stated.settings
        return is_plain and bool(((y > 0) & (y < 1)).any())

    def takes_as_trials(self, weights: np.ndarray | None) -> bool:
        """As in R, a binomial response of shares has the weights as its numbers of trials."""
        if weights is None or not self.holds_shares():
            return False
        assert isinstance(self._stated, Binomial)
        self._stated, self.trials = self._stated.of_shares(), weights
        return True

    def without_exposure(self, offsets: Offsets) -> Iterator[tuple[str, np.ndarray]]:
        """Rows with no exposure and no events are certain under any model, and so say nothing."""
        if offsets and self._stated and self._stated.link_name in ("log", "cloglog"):
            yield "no exposure", unexposed(self.frame, offsets) & (self._numbers == 0)

    def gaps(self) -> Iterator[tuple[str, np.ndarray]]:
        """The rows that say nothing about the response, by cause."""
        missing = self.labels.codes < 0 if self._numbers is None else np.isnan(self._numbers)
        yield f"{self.node} missing", missing
        if self._trials_node and self.trials is not None:
            yield f"{self._trials_node} missing", np.isnan(self.trials)
            yield "no trials", (self.trials == 0) & (self._numbers == 0)

    def sums(self, keep: np.ndarray | None, offsets: Offsets, is_weighted: bool) -> ResponseSums:
        stated, y = self._stated, self._numbers
        if y is not None:
            require_finite(self.frame, self.node, y, keep)
            y = y if keep is None else y[keep]
        if is_weighted and self.holds_shares():
            return ResponseSums(has_shares=True)
        if stated.has_classes if stated else y is None or ((y == 0) | (y == 1)).all():
            counts = LabelCounts.of(self.labels, keep)
            if keep is not None:
                counts = replace(counts, weights=LabelCounts.of(self.labels).rows)
            if stated or y is None:
                return ResponseSums(counts)
        else:
            counts = None
        family = stated or Gaussian()
        y, offset = self.values(family, keep), total_offset(self.frame, offsets, keep, family)
        return ResponseSums(
            counts,
            Sketch.of(y, offset),
            {kind: bool(rows.any()) for kind, rows in family.needed_rows(y).items()},
            bool(offsets and not stated and ((y >= 0) & (y == np.floor(y))).all()),
        )

    def values(self, family: Family, keep: np.ndarray | None) -> np.ndarray:
        """y in the kept rows: numbers, shares of the trials, or positions among the classes."""
        rows = slice(None) if keep is None else keep
        if family.classes:
            found = self.labels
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
    def labels(self) -> Labelled:
        return read_labels(self.frame, self.node)


@dataclass(frozen=True)
class ResponseSums:
    """What the response's rows say of its family, in a form that adds up over pieces."""

    # None unless it may hold classes. Its weights count the rows that are not kept too.
    labels: LabelCounts | None = None
    # If it may hold numbers: a few of them less the offset, and which needed kinds occur.
    sketch: Sketch = field(default_factory=lambda: Sketch.of(np.zeros(0)))
    occurs: Mapping[str, bool] = field(default_factory=dict)
    are_counts_with_offset: bool = False
    has_shares: bool = False

    def __add__(self, other: ResponseSums) -> ResponseSums:
        return ResponseSums(
            self.labels and other.labels and self.labels + other.labels,
            self.sketch + other.sketch,
            {kind: found or other.occurs[kind] for kind, found in self.occurs.items()},
            self.are_counts_with_offset and other.are_counts_with_offset,
            self.has_shares or other.has_shares,
        )

    def family(
        self,
        node: tree.Node,
        stated: Family | None,
        all_rows: int,
        finder: Finder,
        gaps_advice: GapsAdvice,
    ) -> Family:
        if self.has_shares:
            assert isinstance(stated, Binomial)
            return stated.of_shares()
        found = self.labels and self.labels.settled()
        family = stated or FAMILIES[self._infer(node, found)]()
        if not family.has_classes:
            return family
        assert found
        classes = choose_classes(family, node, found, all_rows, bool(stated), finder, gaps_advice)
        return type(family)(family.settings, classes)

    def _infer(self, node: tree.Node, found: LabelCounts | None) -> str:
        if found and len(found.present) <= 2:
            return "binomial"
        if found:
            return "ordinal" if found.ordered else "multinomial"
        if self.are_counts_with_offset:
            raise FormulaError(
                f"{node} holds counts and the model has an offset, so state the family.",
                node.span,
                f"Write poisson({node}) ~ ..., or gaussian({node}) ~ ... .",
            )
        return "gaussian"
