"""From the pieces as read to those of a model frame, once the family and the breaks are known."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from formpen.coding.builder import with_bands
from formpen.coding.offsets import require_link_scale, total_offset
from formpen.coding.ranking import KeptRows
from formpen.coding.survival import SurvivalResponse
from formpen.families import Family
from formpen.fitting.frame_rows import FrameRows
from formpen.fitting.read_rows import ReadRows, product
from formpen.syntax import tree


def frame_rows(
    rows: ReadRows, place: tuple[int, int, int], family: Family, of_shares: bool
) -> FrameRows:
    """As in R, a binomial response `of_shares` has the weights as its numbers of trials."""
    frame, keep, response = rows.frame, rows.keep, rows.response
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
        *place,
    )


def for_ranking(
    rows: FrameRows, training: np.ndarray | Callable[[FrameRows], np.ndarray] | None
) -> KeptRows:
    cases = training(rows) if callable(training) else training
    weights = None if rows.weights is None else product(rows.weights, rows.cases)
    placing = None if cases is None else cases[rows.rows]
    return KeptRows(rows.frame, rows.rows, rows.cases, weights, placing)


def banded(rows: FrameRows, factors: Sequence[tree.Node]) -> FrameRows:
    return replace(rows, column_values=with_bands(rows.column_values, factors))
