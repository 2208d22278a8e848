"""Splits in time: every held-out row is later than all the rows that its fit learns from."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from formpen import limits
from formpen.data.columns import holds_numbers, read_labels, read_numbers
from formpen.errors import DataError
from formpen.fitting.frame_rows import FrameRows
from formpen.fitting.model_frame import ModelFrame
from formpen.fitting.selection.arrangement import Arrangement
from formpen.fitting.selection.folds import Partition
from formpen.shards.base import Shards
from formpen.syntax import tree

# Fits to far fewer rows than the final one would ask for too large a λ.
_TESTED_SHARE = 0.5
# A span of times in which a period starts is cut into so many in each round; if the
# spans are many, into about so many in all.
_CUTS, _MOST_CUTS = 256, 50_000
# Times beyond this count as one, so that a difference of two does not overflow.
_LATEST = 1e300


class _Timeline(NamedTuple):
    """A piece's times in order, and the cases before each and after the last."""

    times: np.ndarray
    before: np.ndarray
    # Where the times are ordered categories, their labels.
    labels: tuple[str, ...]


class _Spans(NamedTuple):
    firsts: np.ndarray
    lasts: np.ndarray
    cases: np.ndarray
    labels: set[tuple[str, ...]]


def forward_folds(
    model_frame: ModelFrame, time: tree.Name, folds: int | None, tested: float = _TESTED_SHARE
) -> Partition:
    """The latest share `tested` in `folds` periods, or in one for each time; the latest is first.

    Rows of one time stay together, so there may be fewer periods.
    """
    timelines = model_frame.shards.map(_timeline, time)
    with timelines.kept():
        firsts, sizes = _fine_enough(timelines, time, folds, tested)
    if len(firsts) < 2:
        raise DataError(f"{time} has only one value, so no rows are earlier.", time.span)
    # Each time goes where its middle row would; this is the share of rows after that one.
    later = 1 - (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    is_tested = later < tested
    is_tested[[0, -1]] = False, True
    periods = np.arange(len(sizes))[::-1]
    if folds is not None:
        periods = np.minimum(later / tested * folds, folds - 1).astype(int)
    parts = np.where(is_tested, periods, periods.max() + 1)
    starts = firsts[1:][np.diff(parts) != 0]
    if len(starts) > limits.FOLDS:
        problem = f"the folds would be more than the limit of {limits.FOLDS:,}."
        raise DataError(problem, hint="Use fewer folds.")
    rows = None if "cases" in model_frame.given else np.bincount(parts, sizes)
    arrange = functools.partial(_by_period, time, starts)
    found = None if rows is None else rows[rows > 0]
    return Partition.over(model_frame.shards, arrange, len(starts), found, forward=True)


def _by_period(time: tree.Name, starts: np.ndarray, rows: FrameRows) -> Arrangement:
    parts = len(starts) - starts.searchsorted(_times(rows, time)[0], "right")
    return Arrangement.by_part(parts, len(starts) + 1, rows.cases)


def _fine_enough(
    timelines: Shards[_Timeline], time: tree.Name, folds: int | None, tested: float
) -> tuple[np.ndarray, np.ndarray]:
    """The first time and the cases of spans, of which each is one time or lies in one period."""
    starts = np.array([-_LATEST])
    while True:
        spans = timelines.total(_spans, starts, merge=_merged)
        if len(spans.labels) > 1:
            raise DataError(
                f"the partitions order the categories of {time} differently.",
                time.span,
                "Give them all the same categories, or give time= dates or numbers.",
            )
        firsts, lasts, cases = (values[spans.cases > 0] for values in spans[:3])
        # In cases from the last, give or take one for rounding.
        near = cases.sum() - cases.cumsum() - 1
        far, reach = near + cases + 2, tested * cases.sum()
        if folds is None:
            is_cut = (near <= reach) & (np.count_nonzero(far < reach) <= limits.FOLDS)
        else:
            is_cut = (near <= reach) & (near // (reach / folds) < far // (reach / folds))
        is_cut[0] = True
        if not (is_cut := is_cut & (firsts < lasts)).any():
            return firsts, cases
        cuts = np.clip(_MOST_CUTS // is_cut.sum(), 4, _CUTS)
        starts = np.union1d(firsts, np.linspace(firsts[is_cut], lasts[is_cut], cuts))


def _spans(timeline: _Timeline, starts: np.ndarray) -> _Spans:
    edges = np.append(timeline.times.searchsorted(starts), len(timeline.times))
    some = np.diff(edges) > 0
    firsts, lasts = np.full(len(starts), np.inf), np.full(len(starts), -np.inf)
    firsts[some], lasts[some] = timeline.times[[edges[:-1][some], edges[1:][some] - 1]]
    labels = {timeline.labels} if some.any() else set()
    return _Spans(firsts, lasts, np.diff(timeline.before[edges]), labels)


def _merged(answers: Sequence[_Spans]) -> _Spans:
    firsts, lasts, cases, labels = zip(*answers, strict=True)
    return _Spans(np.min(firsts, 0), np.max(lasts, 0), np.sum(cases, 0), set().union(*labels))


def _timeline(rows: FrameRows, time: tree.Name) -> _Timeline:
    times, labels = _times(rows, time)
    if rows.cases is None:
        return _Timeline(np.sort(times), np.arange(len(times) + 1), labels)
    order = times.argsort()
    return _Timeline(times[order], np.append(0, rows.cases[order].cumsum()), labels)


def _times(rows: FrameRows, column: tree.Name) -> tuple[np.ndarray, tuple[str, ...]]:
    """Values that sort as the times do, and any labels that they stand for."""
    if not len(rows.y):
        return np.zeros(0), ()
    if holds_numbers(rows.frame, column):
        return read_numbers(rows.frame, column)[rows.rows].clip(-_LATEST, _LATEST), ()
    found = read_labels(rows.frame, column)
    if not found.declared:
        raise DataError(
            f"{column} holds labels, which do not say what comes first.",
            column.span,
            "time= takes dates (as text, in the form 2024-01-31), numbers or ordered categories.",
        )
    return found.codes[rows.rows].astype(float), tuple(found.labels)
