"""A model's predictions of new rows, beside their responses."""

import contextlib
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from formpen.coding.response import Response
from formpen.coding.survival import SurvivalResponse
from formpen.data.columns import read_numbers
from formpen.data.frame import Frame, frame_of
from formpen.errors import DataError
from formpen.families.metrics import metric_for
from formpen.families.performance import Predictions, Rated, rated
from formpen.model.model import Model
from formpen.model.partitioned import input_columns
from formpen.model.prediction import coded_rows, row_weights, warn, warn_of_new_gaps
from formpen.model.survival_scoring import SurvivalPredictions
from formpen.syntax.arithmetic import columns_in
from formpen.text.phrases import counted, listing


class _Piece(NamedTuple):
    predictions: Predictions
    # The rows given, and those left out: in all, and by cause.
    given: int
    lost: int
    causes: dict[str, int]
    new_gaps: dict[str, int]


def score(model: Model, data: Any, metric: str, unseen: str) -> float:
    metric_for(metric, model.family)
    with predictions_for(model, data, unseen) as predictions:
        return predictions.mean(metric)


@contextlib.contextmanager
def predictions_for(model: Model, data: Any, unseen: str) -> Iterator[Rated]:
    """Of the rows that can be scored; a warning counts the others. Workers hold them meanwhile."""
    frame, wanted = frame_of(data), input_columns(model) | response_columns(model)
    frames = frame.pieces([name for name in frame.names if name in wanted] or frame.names[:1])
    if model.baselines:
        frames.whole("the score of a Cox model")
    pieces = frames.map(_predicted, model, unseen)
    with frame.reading(), pieces.kept():
        scored, has_event, count, lost, causes, new_gaps = pieces.total(_counts)
        warn_of_new_gaps(new_gaps)
        if not scored:
            raise DataError("no row has the response and all the variables, so none can be scored.")
        if causes:
            why = listing(f"{cause} in {rows:,}" for cause, rows in causes.items())
            warn(f"the score leaves out {counted(lost, 'row')} of {count:,}: {why}.")
        if model.baselines and not has_event:
            event = f"{model.response} = {model.family.settings['event']}"
            raise DataError(f"no row has the event, {event}, so there is nothing to score.")
        with rated(model.family, pieces.map(operator.attrgetter("predictions"))) as predictions:
            yield predictions


def response_columns(model: Model) -> set[str]:
    """With its trials or times."""
    nodes = [model.response, *map(model.family.settings.get, ("trials", "time", "start"))]
    return {column.name for node in nodes if node for column in columns_in(node)}


def _counts(piece: _Piece) -> tuple[Any, ...]:
    y = piece.predictions.y
    return len(y), int(y.any()), *piece[1:]


def _predicted(frame: Frame, model: Model, unseen: str) -> _Piece:
    family, count, positions = model.family, len(frame), np.arange(len(frame))
    response = _response(model, frame)
    offsets = [(node, read_numbers(frame, node)) for node in model.design.design_spec.offsets]
    left_out = {}
    for cause, rows in response.without_exposure(offsets):
        if rows.any():
            left_out[cause], positions = int(rows.sum()), positions[~rows]
            frame = frame.take(positions)
            response = _response(model, frame)
    new, offset = coded_rows(model, frame, unseen)
    eta, weights = new.times(model.raw) + offset, row_weights(model, frame, model.weighted_by)
    causes = dict(response.gaps()) | {
        "no prediction": np.isnan(eta[0]),
        "weight missing": np.isnan(weights),
    }
    skipped = np.any([*causes.values()], axis=0)
    keep = ~skipped & (weights > 0)
    weights = weights if response.trials is None else weights * response.trials
    left_out |= {cause: int(rows.sum()) for cause, rows in causes.items() if rows.any()}
    y = response.values(family, keep) if keep.any() else np.zeros(0)
    # The second of these columns is that of the counts.
    counted_by = model.weighted_by[1:]
    cases = row_weights(model, frame, counted_by)[keep] if any(counted_by) else None
    offset = offset[keep] if offsets else None
    found = (family, eta[:, keep], y, weights[keep], offset, positions[keep], cases)
    predictions = Predictions(*found)
    if isinstance(response, SurvivalResponse) and keep.any():
        predictions = SurvivalPredictions(*found, response.follow_up(keep))
    return _Piece(predictions, count, count - int((~skipped).sum()), left_out, new.new_gaps)


def _response(model: Model, frame: Frame) -> Response:
    if model.baselines:
        return SurvivalResponse(frame, model.response, model.family, model.baselines.variables)
    return Response(frame, model.response, model.family)
