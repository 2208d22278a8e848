"""A variable's labels with the rows of each, in a form that adds up over pieces of the data."""

import graphlib
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from formpen.data import levels
from formpen.data.columns import Labelled, read_labels
from formpen.data.frame import Frame
from formpen.data.spellings import tidied, tidy
from formpen.shards.base import Shards
from formpen.syntax import tree
from formpen.syntax.options import Numeral


@dataclass(frozen=True)
class LabelCounts:
    """The arrays have an item for each label, then one for missing values."""

    labels: list[str]
    rows: np.ndarray
    weights: np.ndarray
    # As in `Labelled`.
    ordered: bool = False
    declared: bool = False
    listed: bool = False
    # The categories as each piece lists them, where the pieces differ.
    listings: frozenset[tuple[str, ...]] = frozenset()
    is_sum: bool = False

    @classmethod
    def of(
        cls,
        found: Labelled,
        keep: np.ndarray | None = None,
        cases: np.ndarray | None = None,
        weights: np.ndarray | None = None,
    ) -> LabelCounts:
        """`cases` and `weights` are those of the kept rows; None stands for ones."""
        codes = (found.codes if keep is None else found.codes[keep]) + np.intp(1)
        bins = len(found.labels) + 1
        missing_last = np.arange(1, bins + 1) % bins
        rows = np.bincount(codes, cases, bins)[missing_last].astype(float)
        weight = rows if weights is None else np.bincount(codes, weights, bins)[missing_last]
        return cls(found.labels, rows, weight, found.ordered, found.declared, found.listed)

    @property
    def present(self) -> list[str]:
        return list(itertools.compress(self.labels, self.rows.tolist()))

    @property
    def _traits(self) -> tuple[object, ...]:
        return self.ordered, self.declared, self.listed, self.listings

    def __add__(self, other: LabelCounts) -> LabelCounts:
        if self.labels == other.labels and self._traits == other._traits:
            rows, weights = self.rows + other.rows, self.weights + other.weights
            return replace(self, rows=rows, weights=weights, is_sum=self.is_sum or other.is_sum)
        # A piece in which the column is empty says nothing of its type.
        telling = [side for side in (self, other) if side.labels] or [self]
        listings = self.listings | other.listings
        if all(side.listed for side in telling) and self.labels != other.labels:
            listings |= {tuple(side.labels) for side in telling if not side.listings}
        both = [*self.labels, "", *other.labels, ""]
        labels = list(dict.fromkeys([*self.labels, *other.labels]))
        places = dict(zip(labels, range(len(labels)), strict=True))
        codes = np.array([places.get(label, -1) for label in both])
        codes[[len(self.labels), -1]] = -1
        found = Labelled(
            codes,
            labels,
            all(side.ordered for side in telling),
            all(side.declared for side in telling),
            all(side.listed for side in telling),
        )
        rows, weights = np.append(self.rows, other.rows), np.append(self.weights, other.weights)
        return replace(LabelCounts.of(found, None, rows, weights), listings=listings, is_sum=True)

    def settled(self) -> LabelCounts:
        """Once all are added up: in one order, and with labels that look the same as one."""
        if not self.is_sum:
            return self
        codes = np.append(np.arange(len(self.labels)), -1)
        found = Labelled(codes, self.labels, self.ordered, self.declared, self.listed)
        if self.listed and self.listings:
            if (order := common_order(self.listings, self.labels)) is None:
                found = Labelled(codes, self.labels)
            else:
                codes = np.append(levels.match(self.labels, order), -1)
                found = replace(found, codes=codes, labels=order)
        return LabelCounts.of(found.merged(), None, self.rows, self.weights)


def common_order(listings: frozenset[tuple[str, ...]], labels: list[str]) -> list[str] | None:
    """The order that all the lists agree with; None if they clash, or leave it open."""
    # Categories that no one chose are sorted in each piece, and so would be in the whole.
    sort = levels.sort if all(isinstance(label, Numeral) for label in labels) else sorted
    if all(list(listing) == sort(listing) for listing in listings):
        return sort(labels)
    steps = {pair for listing in listings for pair in itertools.pairwise(listing)}
    sorter = graphlib.TopologicalSorter[str]({label: [] for label in labels})
    for earlier, later in steps:
        sorter.add(later, earlier)
    try:
        order = list(sorter.static_order())
    except graphlib.CycleError:
        return None
    return order if steps.issuperset(itertools.pairwise(order)) else None


@dataclass(frozen=True)
class Finder:
    """Finds the rows with some labels, for a message. Each piece is a frame and its kept rows."""

    shards: Shards[tuple[Frame, np.ndarray | None]]

    def rows(self, node: tree.Node, labels: Sequence[str], kept: bool = False) -> tuple[int, str]:
        """How many there are, and the names of the first."""
        found = [answer for answer in self.shards.each(_rows_with, node, labels, kept) if answer[0]]
        total, (count, names) = sum(count for count, _ in found), found[0]
        return total, names + f", and {total - count:,} elsewhere" * (total > count)


def _rows_with(
    piece: tuple[Frame, np.ndarray | None], node: tree.Node, labels: Sequence[str], kept: bool
) -> tuple[int, str]:
    frame, keep = piece
    found, wanted = read_labels(frame, node), set(map(tidy, labels))
    has = np.array([*(look in wanted for look in tidied(found.labels)), False])[found.codes]
    rows = np.flatnonzero(has & keep if kept and keep is not None else has)
    return len(rows), frame.name_rows(rows) + (f" of {frame.source}" if frame.source else "")
