"""In an updated fit, rows or clusters keep their random folds, even if others come or go."""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from formpen.fitting.frame_rows import FrameRows
from formpen.fitting.model_frame import ModelFrame
from formpen.fitting.selection.arrangement import Arrangement
from formpen.fitting.selection.clusters import Clusters
from formpen.fitting.selection.folds import Arrange, Partition, Splits
from formpen.syntax import tree


def with_earlier_folds(model_frame: ModelFrame) -> ModelFrame:
    """With those of the last fit beside the rows, unless dealing again would give the same."""
    if not (earlier := _unlike_earlier(model_frame)):
        return model_frame
    assert earlier.labels is not None
    return replace(model_frame, shards=model_frame.shards.paired(earlier.labels).map(_beside))


def remembered(model_frame: ModelFrame, by: tree.Name | None, splits: Splits) -> Splits:
    """The random `splits`, changed to agree with any that were dealt in the same way before."""
    earlier, partitions = _unlike_earlier(model_frame), splits.partitions
    if agrees := bool(earlier and earlier.method == splits.method):
        clusters = Clusters.of(model_frame, by) if by else None
        # A cluster that is dealt by the hash of its label has its fold whatever the others are.
        if clusters is None or clusters.sizes is not None:
            partitions = [_agreeing(model_frame, clusters, *each) for each in enumerate(partitions)]
    labels = model_frame.shards.map(_labels, [own.arrange for own in partitions], agrees)
    dealt = None if agrees else _dealt(model_frame)
    return replace(splits, partitions=partitions, labels=labels, dealt=dealt)


def _dealt(model_frame: ModelFrame) -> object:
    """All that a deal depends on, besides its method."""
    return model_frame.dropped, model_frame.spec.response, model_frame.family.classes


def _unlike_earlier(model_frame: ModelFrame) -> Splits | None:
    earlier = model_frame.request.earlier_splits
    if earlier is None or earlier.labels is None or not model_frame.needs_tuning:
        return None
    return None if earlier.dealt == _dealt(model_frame) else earlier


def _beside(pair: tuple[FrameRows, list[np.ndarray]]) -> FrameRows:
    return replace(pair[0], earlier_folds=pair[1])


def _labels(rows: FrameRows, arranges: list[Arrange], agrees: bool) -> list[np.ndarray]:
    found = []
    for repeat, arrange in enumerate(arranges):
        own = arrange(rows).labels()
        labels = np.full(len(rows.frame), -1, own.dtype)
        if agrees:
            labels = rows.earlier_folds[repeat].copy()
        labels[rows.rows] = own
        found.append(labels)
    return found


def _agreeing(
    model_frame: ModelFrame, clusters: Clusters | None, repeat: int, dealt: Partition
) -> Partition:
    """Unless that would leave a fold empty."""
    shards, known = model_frame.shards, functools.partial(_known, repeat)
    if clusters:
        greatest = functools.partial(np.max, axis=0)
        folds = shards.total(_by_cluster, known, clusters.numbers, clusters.count, merge=greatest)
        known = functools.partial(_of_cluster, folds, clusters.numbers)
    arrange = functools.partial(_merged, known, dealt.arrange, dealt.held_out + 1)
    kept = Partition.over(shards, arrange, dealt.held_out)
    return kept if (len(kept.edges), kept.held_out) == (len(dealt.edges), dealt.held_out) else dealt


type _ByRow = Callable[[FrameRows], np.ndarray]


def _known(repeat: int, rows: FrameRows) -> np.ndarray:
    return rows.earlier_folds[repeat][rows.rows]


def _by_cluster(rows: FrameRows, known: _ByRow, numbers: _ByRow, count: int) -> np.ndarray:
    folds = np.full(count, -1, np.int16)
    np.maximum.at(folds, numbers(rows), known(rows))
    return folds


def _of_cluster(folds: np.ndarray, numbers: _ByRow, rows: FrameRows) -> np.ndarray:
    return folds.take(numbers(rows))


def _merged(known: _ByRow, arrange: Arrange, parts: int, rows: FrameRows) -> Arrangement:
    earlier = known(rows)
    return Arrangement.by_part(np.where(earlier >= 0, earlier, arrange(rows).labels()), parts, None)
