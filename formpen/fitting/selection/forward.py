"""Splits in time: every held-out row is later than all the rows that its fit learns from."""

from dataclasses import replace

import numpy as np

from formpen import limits
from formpen.data.columns import holds_numbers, read_labels, read_numbers
from formpen.data.frame import Frame
from formpen.errors import DataError
from formpen.fitting.model_frame import ModelFrame
from formpen.fitting.selection.arrangement import Arrangement
from formpen.fitting.selection.folds import Partition
from formpen.syntax import tree

# Fits to far fewer rows than the final one would ask for too large a λ.
_TESTED_SHARE = 0.5


def forward_folds(
    model_frame: ModelFrame, time: tree.Name, folds: int | None, tested: float = _TESTED_SHARE
) -> Partition:
    """The latest share `tested` in `folds` periods, or in one for each time; the latest is first.

    Rows of one time stay together, so there may be fewer periods.
    """
    times = _times(model_frame.frame, time)[model_frame.rows]
    distinct, ranks = np.unique(times, return_inverse=True)
    if len(distinct) < 2:
        raise DataError(f"{time} has only one value, so no rows are earlier.", time.span)
    sizes = np.bincount(ranks, model_frame.cases)
    # Each time goes where its middle row would; this is the share of rows after that one.
    later = 1 - (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    is_tested = later < tested
    is_tested[[0, -1]] = False, True
    periods = np.arange(len(sizes))[::-1]
    if folds is not None:
        periods = np.minimum(later / tested * folds, folds - 1).astype(int)
    parts = np.where(is_tested, periods, periods.max() + 1)
    partition = Arrangement.by_part(parts[ranks], model_frame.cases)
    count = partition.held_out - 1
    if count > limits.FOLDS:
        problem = f"{count:,} folds are more than the limit of {limits.FOLDS:,}."
        raise DataError(problem, hint="Use fewer folds.")
    return Partition.of(replace(partition, held_out=count, forward=True))


def _times(frame: Frame, column: tree.Name) -> np.ndarray:
    """Values that sort as the times do."""
    if holds_numbers(frame, column):
        return read_numbers(frame, column)
    labels = read_labels(frame, column)
    if not labels.declared:
        raise DataError(
            f"{column} holds labels, which do not say what comes first.",
            column.span,
            "time= takes dates (as text, in the form 2024-01-31), numbers or ordered categories.",
        )
    return labels.codes
