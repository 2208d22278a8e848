"""A model's predictions of new rows, beside their responses."""

import numpy as np

from formpen.coding.response import Response
from formpen.coding.survival import SurvivalResponse
from formpen.data.columns import read_numbers
from formpen.data.frame import Frame
from formpen.errors import DataError
from formpen.families.metrics import metric_for
from formpen.families.performance import Predictions
from formpen.model.model import Model
from formpen.model.prediction import read_rows, row_weights, warn
from formpen.model.survival_scoring import SurvivalPredictions
from formpen.text.phrases import counted, listing


def score(model: Model, frame: Frame, metric: str, unseen: str) -> float:
    metric_for(metric, model.family)
    return predictions_for(model, frame, unseen).mean(metric)


def predictions_for(model: Model, frame: Frame, unseen: str) -> Predictions:
    """Of the rows that can be scored; a warning counts the others."""
    family, count, positions = model.family, len(frame), np.arange(len(frame))
    response = _response(model, frame)
    offsets = [(node, read_numbers(frame, node)) for node in model.design.design_spec.offsets]
    left_out = {}
    for cause, rows in response.without_exposure(offsets):
        if rows.any():
            left_out[cause], positions = int(rows.sum()), positions[~rows]
            frame = frame.take(positions)
            response = _response(model, frame)
    new, offset = read_rows(model, frame, unseen)
    eta, weights = new.times(model.raw) + offset, row_weights(model, frame, model.weighted_by)
    causes = dict(response.gaps()) | {
        "no prediction": np.isnan(eta[0]),
        "weight missing": np.isnan(weights),
    }
    skipped = np.any([*causes.values()], axis=0)
    keep = ~skipped & (weights > 0)
    weights = weights if response.trials is None else weights * response.trials
    if not keep.any():
        raise DataError("no row has the response and all the variables, so none can be scored.")
    left_out |= {cause: int(rows.sum()) for cause, rows in causes.items() if rows.any()}
    if left_out:
        why = listing(f"{cause} in {rows:,}" for cause, rows in left_out.items())
        lost = counted(count - int((~skipped).sum()), "row")
        warn(f"the score leaves out {lost} of {count:,}: {why}.")
    y, offset = response.values(family, keep), offset[keep] if offsets else None
    # The second of these columns is that of the counts.
    counted_by = model.weighted_by[1:]
    cases = row_weights(model, frame, counted_by)[keep] if any(counted_by) else None
    found = (family, eta[:, keep], y, weights[keep], offset, positions[keep], cases)
    if not isinstance(response, SurvivalResponse):
        return Predictions(*found)
    if not y.any():
        event = f"{model.response} = {family.settings['event']}"
        raise DataError(f"no row has the event, {event}, so there is nothing to score.")
    return SurvivalPredictions(*found, response.follow_up(keep))


def _response(model: Model, frame: Frame) -> Response:
    if model.baselines:
        return SurvivalResponse(frame, model.response, model.family, model.baselines.variables)
    return Response(frame, model.response, model.family)
