"""One piece of the data, read: the columns that the formula uses, and which rows to keep."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from formpen.coding.builder import DesignBuilder
from formpen.coding.offsets import Offsets
from formpen.coding.response import Response
from formpen.coding.survival import SurvivalResponse
from formpen.data.amounts import read_amounts
from formpen.data.columns import label_of_variable, read_labels, read_numbers
from formpen.data.frame import Frame
from formpen.data.values import Values
from formpen.families import Family
from formpen.syntax import tree

# Rows to leave out: in memory a mask will do, and for any piece a function that makes one.
Excluded = np.ndarray | Callable[[Frame], np.ndarray]
# Why rows are left out, after its place in a list of all the possible causes.
Cause = tuple[int, int, str]


class Reading(NamedTuple):
    """What to read from each piece."""

    response: tree.Node | None
    stated: Family | None
    strata: Sequence[tree.Node]
    builder: DesignBuilder
    offsets: Sequence[tree.Node]
    weights: str | np.ndarray | None
    counts: str | np.ndarray | None
    splitting: Sequence[tree.Name]
    excluded: Sequence[tuple[str, Excluded]]

    @property
    def nodes(self) -> list[tree.Node]:
        trials = self.stated.settings.get("trials") if self.stated else None
        amounts = [tree.Name(name) for name in (self.weights, self.counts) if isinstance(name, str)]
        others = [*self.builder.nodes, *self.offsets, *amounts, *self.splitting]
        return [*filter(None, [self.response, trials]), *others]


class ReadRows(NamedTuple):
    """The columns as read, for all rows of the piece."""

    frame: Frame
    response: Response | None
    values: Values
    offsets: Offsets
    weights: np.ndarray | None
    counts: np.ndarray | None
    # None if all are kept.
    keep: np.ndarray | None
    dropped: dict[Cause, int]

    @property
    def kept_count(self) -> int:
        return len(self.frame) if self.keep is None else int(np.count_nonzero(self.keep))

    def take(self, values: np.ndarray | None) -> np.ndarray | None:
        return values if values is None or self.keep is None else values[self.keep]

    @property
    def fitting_weights(self) -> np.ndarray | None:
        """For the kept rows, the given weights times any column of trials."""
        trials = self.response.trials if self.response else None
        return product(self.take(self.weights), self.take(trials))


def read_rows(frame: Frame, reading: Reading) -> ReadRows:
    response: Response | None = None
    if reading.response and reading.stated and reading.stated.is_survival:
        response = SurvivalResponse(frame, reading.response, reading.stated, reading.strata)
    elif reading.response:
        response = Response(frame, reading.response, reading.stated)
    builder, values = reading.builder, reading.builder.read(frame)
    offsets = [(node, read_numbers(frame, node)) for node in reading.offsets]
    weights = read_amounts(frame, reading.weights, "weights")
    counts = read_amounts(frame, reading.counts, "counts")

    gaps = [(node, np.isnan(offset)) for node, offset in offsets]
    gaps += [(column, read_labels(frame, column).codes < 0) for column in reading.splitting]
    others = [(_lack_of(node), rows) for node, rows in gaps]
    for name, amounts in (("weight", weights), ("count", counts)):
        if amounts is not None:
            others += [(f"{name} missing", np.isnan(amounts)), (f"{name} 0", amounts == 0)]
    if response:
        others += response.without_exposure(offsets)
    others += [(cause, rows(frame) if callable(rows) else rows) for cause, rows in reading.excluded]
    keep, dropped = _rows_left(
        len(frame),
        enumerate(response.gaps() if response else ()),
        ((i, (_lack_of(builder.nodes[i]), rows)) for i, rows in builder.missing(values)),
        enumerate(others),
    )
    return ReadRows(frame, response, values, offsets, weights, counts, keep, dropped)


def product(a: np.ndarray | None, b: np.ndarray | None) -> np.ndarray | None:
    return b if a is None else a if b is None else a * b


def _lack_of(node: tree.Node) -> str:
    return f"{label_of_variable(node)} missing"


def _rows_left(
    count: int, *groups: Iterable[tuple[int, tuple[str, np.ndarray]]]
) -> tuple[np.ndarray | None, dict[Cause, int]]:
    """A row that is left out is counted under each of its causes."""
    keep = np.ones(count, bool)
    by_cause: dict[str, tuple[Cause, np.ndarray]] = {}
    for number, group in enumerate(groups):
        for place, (text, rows) in group:
            if rows.any():
                cause, earlier = by_cause.get(text, ((number, place, text), rows))
                by_cause[text] = cause, rows | earlier
                keep &= ~rows
    dropped = {cause: int(np.count_nonzero(rows)) for cause, rows in by_cause.values()}
    return keep if dropped else None, dropped
