"""From the pieces as read to those of a model frame, once the family and the breaks are known."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from formpen.coding.builder import with_bands
from formpen.coding.offsets import require_link_scale, total_offset
from formpen.coding.ranking import KeptRows
from formpen.coding.survival import SurvivalResponse
from formpen.coding.variables import Factor
from formpen.errors import DataError
from formpen.families import Family
from formpen.fitting.frame_rows import FrameRows
from formpen.fitting.read_rows import ReadRows, product
from formpen.syntax.banding import is_banding


class Place(NamedTuple):
    """A piece among the others, as the first reading found it."""

    number: int
    rows_before: int
    kept_before: int
    rows: int
    kept: int


def frame_rows(rows: ReadRows, place: Place, family: Family, of_shares: bool) -> FrameRows:
    """As in R, a binomial response `of_shares` has the weights as its numbers of trials."""
    frame, keep, response = rows.frame, rows.keep, rows.response
    if (len(frame), rows.kept_count) != (place.rows, place.kept):
        raise _changed()
    y = response.values(family, keep) if response else np.zeros(rows.kept_count)
    if (offset := total_offset(frame, rows.offsets, keep, family)) is not None:
        require_link_scale(rows.offsets, offset, y, family)
    weights = rows.fitting_weights
    return FrameRows(
        frame,
        rows.values,
        None if keep is None else np.flatnonzero(keep),
        y,
        offset,
        weights,
        rows.take(rows.counts),
        weights if of_shares else rows.take(response.trials if response else None),
        response.follow_up(keep) if isinstance(response, SurvivalResponse) else None,
        place.number,
        place.rows_before,
        place.kept_before,
    )


def for_ranking(
    rows: FrameRows, training: np.ndarray | Callable[[FrameRows], np.ndarray] | None
) -> KeptRows:
    cases = training(rows) if callable(training) else training
    weights = None if rows.weights is None else product(rows.weights, rows.cases)
    placing = None if cases is None else cases[rows.rows]
    return KeptRows(rows.frame, rows.rows, rows.cases, weights, placing)


def with_levels(rows: FrameRows, factors: Sequence[Factor]) -> FrameRows:
    nodes = [factor.node for factor in factors]
    if any(map(is_banding, nodes)):
        rows = replace(rows, column_values=with_bands(rows.column_values, nodes))
    # The solver checks no index, so a level that the first reading did not see must stop here.
    for factor, found in zip(factors, rows.column_values.labelled, strict=True):
        table = factor.recoding(found) if rows.frame.source else np.zeros(0)
        unknown = (table < 0) | (table == factor.width)
        if unknown.any() and unknown[found.codes[rows.rows]].any():
            raise _changed()
    return rows


def _changed() -> DataError:
    return DataError(
        "the rows are not the same as when they were first read.",
        hint="If files are being written, fit a copy; if the rows are random, pass data.persist().",
    )
