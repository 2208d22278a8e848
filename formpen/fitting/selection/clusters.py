"""The rows that share a label, numbered alike in every piece."""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from formpen import limits
from formpen.coding.coded_terms import CodedTerm, Part
from formpen.coding.design import DesignSpec
from formpen.data import levels
from formpen.data.columns import read_labels
from formpen.data.spellings import tidied
from formpen.errors import DataError
from formpen.fitting.frame_rows import FrameRows
from formpen.fitting.model_frame import ModelFrame
from formpen.fitting.selection.folds import settled
from formpen.shards.base import Shards
from formpen.syntax import tree

# A few levels seen in one cluster alone just get the mean effect; most rows must not need that.
_LEAST_ESTIMABLE = 0.5


class _Tally(NamedTuple):
    labels: list[str]
    # (2, labels): the rows, and the sum of their responses.
    sums: np.ndarray


@dataclass(frozen=True)
class Clusters:
    """Numbered from 0 in their labels' order; or, if too many to list, by a hash of the label."""

    column: tree.Node
    # Those of a piece's kept rows, for a task to call. A row with no label has -1.
    numbers: Callable[[FrameRows], np.ndarray]
    # Each one's rows and mean response; None if they are too many to list.
    sizes: np.ndarray | None = None
    means: np.ndarray | None = None

    @classmethod
    def of(cls, model_frame: ModelFrame, column: tree.Node) -> Clusters:
        shards = model_frame.shards
        most = model_frame.count if shards.is_local else limits.LISTED_CLUSTERS
        tally = shards.total(_tally, column, most, merge=functools.partial(_merged, most))
        if tally is None:
            return cls(column, functools.partial(_numbers, column, None))
        numbered = {label: number for number, label in enumerate(levels.sort(tally.labels))}
        sizes, sums = tally.sums[:, np.argsort([numbered[label] for label in tally.labels])]
        numbers = settled(shards, functools.partial(_numbers, column, numbered))
        return cls(column, numbers, sizes.astype(np.int64), sums / sizes)

    @property
    def count(self) -> int:
        if self.sizes is None:
            raise DataError(
                f"{self.column} has more than {limits.LISTED_CLUSTERS:,} values, which on a Dask "
                "frame can be kept together by cv(by=), but not told apart.",
                self.column.span,
                'For standard errors, name larger clusters, or pass se="model".',
            )
        return len(self.sizes)


def group_numbers(model_frame: ModelFrame, column: tree.Node) -> np.ndarray:
    """`cluster_numbers`, where all the rows are in memory."""
    return cluster_numbers(model_frame, column)[0].whole(f"grouping by {column}")


def cluster_numbers(model_frame: ModelFrame, column: tree.Node) -> tuple[Shards[np.ndarray], int]:
    """The cluster of each kept row, and how many there are; a row with no label is alone."""
    clusters = Clusters.of(model_frame, column)
    count, numbers = clusters.count, model_frame.shards.map(clusters.numbers)
    assert clusters.sizes is not None
    if clusters.sizes.sum() == model_frame.count:
        return numbers, count
    *firsts, count = itertools.accumulate(numbers.each(_count_unlabelled), initial=count)
    return numbers.map(_with_own_numbers, own=firsts), count


def _count_unlabelled(numbers: np.ndarray) -> int:
    return int(np.count_nonzero(numbers < 0))


def _with_own_numbers(numbers: np.ndarray, first: int) -> np.ndarray:
    return np.where(numbers < 0, first - 1 + np.cumsum(numbers < 0), numbers)


def _labels(rows: FrameRows, column: tree.Node) -> tuple[np.ndarray, list[str]]:
    """As they look, since another piece may spell them with other spaces."""
    found = read_labels(rows.frame, column)
    return found.codes[rows.rows], tidied(found.labels)


def _tally(rows: FrameRows, column: tree.Node, most: int) -> _Tally | None:
    codes, labels = _labels(rows, column)
    slots = codes.astype(np.intp) + 1
    sums = np.array([np.bincount(slots, by, len(labels) + 1)[1:] for by in (None, rows.y)])
    present = list(itertools.compress(labels, sums[0]))
    return None if len(present) > most else _Tally(present, sums[:, sums[0] > 0])


def _merged(most: int, tallies: Sequence[_Tally | None]) -> _Tally | None:
    listed = [tally for tally in tallies if tally]
    if len(listed) < len(tallies):
        return None
    codes, labels = pd.factorize(np.array([name for t in listed for name in t.labels], object))
    sums = [np.bincount(codes, line) for line in np.hstack([tally.sums for tally in listed])]
    return None if len(labels) > most else _Tally(labels.tolist(), np.array(sums))


def _numbers(column: tree.Node, numbered: dict[str, int] | None, rows: FrameRows) -> np.ndarray:
    codes, labels = _labels(rows, column)
    if numbered is None:
        hashes = pd.util.hash_array(np.array(labels, object), categorize=False) >> 1
        return np.asarray(np.append(hashes.astype(np.int64), -1)[codes])
    return np.asarray(np.array([*(numbered.get(name, -1) for name in labels), -1], np.int32)[codes])


def free_term_of(model_frame: ModelFrame, column: tree.Name) -> CodedTerm | None:
    """The first unpenalized term whose effects mostly belong to single clusters."""
    design_spec = model_frame.design_spec
    free = [term for term in design_spec.terms if not term.penalized and _factors(term)]
    if not free:
        return None
    spans = model_frame.shards.total(
        _spans, design_spec, list(map(_factors, free)), column, merge=_widest
    )
    for term, (least, greatest, weights) in zip(free, spans, strict=True):
        if np.average(least < greatest, weights=weights) < _LEAST_ESTIMABLE:
            return term
    return None


# For each cell of a term: the least and the greatest hash of its rows' clusters, and its weight.
type _Span = tuple[np.ndarray, np.ndarray, np.ndarray]


def _spans(
    rows: FrameRows, design_spec: DesignSpec, terms: list[list[Part]], column: tree.Name
) -> list[_Span]:
    clusters, weights, spans = _numbers(column, None, rows), rows.total_weights, []
    for parts in terms:
        cells, size = np.zeros(len(clusters), np.int64), 1
        for part in parts:
            codes = design_spec.level_codes(rows.column_values, part.index, rows.positions)
            cells, size = cells * part.variable.width + codes, size * part.variable.width
        least, greatest = np.full(size, np.iinfo(np.int64).max), np.full(size, -1)
        np.minimum.at(least, cells, clusters)
        np.maximum.at(greatest, cells, clusters)
        spans.append((least, greatest, np.bincount(cells, weights, size)))
    return spans


def _widest(answers: Sequence[list[_Span]]) -> list[_Span]:
    by_term = (zip(*spans, strict=True) for spans in zip(*answers, strict=True))
    return [
        (np.min(least, axis=0), np.max(greatest, axis=0), np.sum(weights, axis=0))
        for least, greatest, weights in by_term
    ]


def _factors(term: CodedTerm) -> list[Part]:
    """Those with an effect for each level; a score knows one level's effect from the others."""
    return [p for p in term.parts if p.contrast and p.width >= p.variable.width - 1]
