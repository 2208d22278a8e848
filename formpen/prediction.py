"""A model applied to new rows."""

from typing import Any

import numpy as np
import pandas as pd

from formpen.coding.design import INTERCEPT
from formpen.coding.frame import Frame
from formpen.coding.new_rows import NewRows, read_new_rows
from formpen.coding.values import read_numbers
from formpen.coding.variables import Factor
from formpen.errors import DataError, FormpenError
from formpen.fitting.response import Response
from formpen.fitting.sample import read_amounts, total_offset
from formpen.model import Model
from formpen.selection.metrics import likeliest, metric_for

_TERMS_AT_ONCE = 100


def read_rows(model: Model, frame: Frame, unseen: str, strict: bool = True) -> tuple[NewRows, Any]:
    """The frame's Z and its offset, which is 0 if there is none."""
    structure = model.design.structure
    # Only a penalty says anything about a level that had no rows.
    sparse = [f for f in structure.layout.factors if not f.rows.all()]
    free = (term for term in structure.terms if not model.is_penalized(term))
    need_rows = (
        [p.variable for term in free for p in term.parts if p.variable in sparse] if sparse else []
    )
    new = read_new_rows(
        structure.layout, frame, unseen, [f for f in need_rows if isinstance(f, Factor)], strict
    )
    offsets = [(node, read_numbers(frame, node)) for node in structure.offsets]
    if not strict:
        offsets = [(node, np.where(np.isinf(values), np.nan, values)) for node, values in offsets]
    offset = total_offset(frame, offsets, None)
    return new, 0.0 if offset is None else offset


def linear_predictors(model: Model, frame: Frame, unseen: str, strict: bool = True) -> np.ndarray:
    new, offset = read_rows(model, frame, unseen, strict)
    eta = new.times(model.raw)
    eta += offset
    return eta


def from_predictors(model: Model, eta: np.ndarray, kind: str, index: pd.Index) -> Any:
    family = model.family
    if kind == "class":
        if not family.classes:
            raise FormpenError(f'type="class" needs classes, not a {family.name} response.')
        labels = pd.Series(family.classes).take(likeliest(family, np.nan_to_num(eta)[None])[0])
        known = ~np.isnan(eta[0])
        return (labels if known.all() else labels.where(known)).set_axis(index)
    with np.errstate(over="ignore"):
        return as_table(model, eta if kind == "link" else family.mean(eta[None])[0], index)


def as_table(model: Model, values: np.ndarray, index: pd.Index) -> Any:
    return pd.Series(values[0], index=index, copy=False)


def term_contributions(model: Model, frame: Frame, unseen: str, strict: bool) -> pd.DataFrame:
    """Each term's coded columns times θ; with the intercept and offset they add up to the link."""
    design, structure = model.design, model.design.structure
    new, offset = read_rows(model, frame, unseen, strict)
    spans = [slice(0, 1)] * structure.intercept + [term.columns for term in structure.terms]
    values = np.zeros((len(spans) + bool(structure.offsets), len(frame)))
    active = [i for i, span in enumerate(spans) if model.theta[span].any()]
    for start in range(0, len(active), _TERMS_AT_ONCE):
        batch = active[start : start + _TERMS_AT_ONCE]
        theta = np.zeros((len(batch), structure.width))
        for row, i in zip(theta, batch, strict=True):
            row[spans[i]] = model.theta[spans[i]]
        values[batch] = new.times(design.coded.apply(theta))
    values[len(spans) :] = offset
    values[:, new.unusable] = np.nan
    names = [INTERCEPT] * structure.intercept + [term.label for term in structure.terms]
    return pd.DataFrame(values.T, frame.index, names + ["offset"] * bool(structure.offsets))


def score(model: Model, frame: Frame, metric: str, unseen: str) -> float:
    family = model.family
    measure = metric_for(metric, family)
    response = Response(frame, model.response, bool(family.classes))
    eta, weights = linear_predictors(model, frame, unseen), np.ones(len(frame))
    for name in model.weighted_by:
        amounts = read_amounts(frame, name if name in frame.names else None, "weights")
        weights = weights if amounts is None else weights * amounts
    keep = ~response.missing & ~np.isnan(eta[0]) & (weights > 0)
    if not keep.any():
        raise DataError("no row has the response and all the variables, so none can be scored.")
    y = response.values(family, keep)
    with np.errstate(over="ignore"):
        return float(measure.measure(family, eta[None][:, :, keep], y, weights[keep])[0])
