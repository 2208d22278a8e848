"""A model applied to new rows."""

import functools
from typing import Any

import numpy as np
import pandas as pd

from formpen.coding.design import INTERCEPT
from formpen.coding.frame import Frame
from formpen.coding.new_rows import NewRows, read_new_rows
from formpen.coding.values import read_numbers
from formpen.coding.variables import Factor
from formpen.errors import DataError, FormpenError
from formpen.fitting.observing import read_amounts
from formpen.fitting.offsets import total_offset
from formpen.fitting.response import Response
from formpen.model import Model
from formpen.selection.metrics import likeliest, metric_for

_TERMS_AT_ONCE = 100
_ROOTS_AT_ONCE = 8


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
    offset = total_offset(frame, offsets, None, model.family)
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
    if kind == "link":
        return as_table(
            model, eta if model.thresholds is None else model.thresholds[0] - eta[:1], index
        )
    with np.errstate(over="ignore"):
        return as_table(model, family.mean(eta[None])[0], index)


def intervals(
    model: Model, frame: Frame, kind: str, unseen: str, strict: bool, interval: str, level: float
) -> pd.DataFrame:
    """Wald intervals on the link scale, carried to the response scale."""
    family, inference = model.family, model.inference
    if inference is None:
        cause = "a penalty" if model.lam else "a constraint that binds"
        hint = "Use fit.bootstrap() for the spread of its estimates."
        raise FormpenError(f"a fit with {cause} has no intervals: they would be wrong.", hint=hint)
    if family.by_class:
        raise FormpenError(f"there are no intervals for a {family.name} response.")
    if kind not in ("response", "link"):
        raise FormpenError('intervals are for type="response" or "link".')
    if interval == "prediction" and not family.quadratic:
        raise FormpenError(
            "prediction intervals need a Gaussian response.", hint='Use interval="confidence".'
        )
    from scipy import special

    new, offset = read_rows(model, frame, unseen, strict)
    eta, variance = new.times(model.raw)[0] + offset, np.zeros(len(frame))
    for start in range(0, len(inference.root), _ROOTS_AT_ONCE):
        variance += (new.times(inference.root[start : start + _ROOTS_AT_ONCE]) ** 2).sum(axis=0)
    if interval == "prediction":
        if model.is_weighted and model.weighted_by[:1] not in (
            [name] for name in frame.names if name
        ):
            raise DataError(
                "a weighted fit's prediction interval depends on each new row's weight.",
                hint="Fit with weights= naming a column, and give the new rows that column.",
            )
        weights = _weights(model, frame, model.weighted_by[:1])
        variance += np.divide(1, weights, out=np.full(len(frame), np.inf), where=weights != 0)
    upper = (1 + level) / 2
    multiple = (
        special.stdtrit(inference.residual_df, upper)
        if family.has_dispersion
        else special.ndtri(upper)
    )
    values = eta + np.array([[0], [-1], [1]]) * multiple * np.sqrt(variance * inference.dispersion)
    values[0] = eta
    with np.errstate(over="ignore"):
        values = values if kind == "link" else family.mean(values)
    return pd.DataFrame(values.T, frame.index, ["fit", "lower", "upper"])


def as_table(model: Model, values: np.ndarray, index: pd.Index) -> Any:
    """A Series; or with several rows of values, a DataFrame with a column for each class."""
    if len(values) > 1:
        return pd.DataFrame(values.T, index, model.family.classes)
    return pd.Series(values[0], index=index, copy=False)


def term_contributions(model: Model, frame: Frame, unseen: str, strict: bool) -> pd.DataFrame:
    """Each term's coded columns times θ; with the intercept and offset they add up to the link."""
    design, structure = model.design, model.design.structure
    new, offset = read_rows(model, frame, unseen, strict)
    spans = [slice(0, 1)] * structure.intercept + [term.columns for term in structure.terms]
    values = np.zeros((len(model.theta), len(spans) + bool(structure.offsets), len(frame)))
    for coefficients, shares in zip(model.theta, values, strict=True):
        active = [i for i, span in enumerate(spans) if coefficients[span].any()]
        for start in range(0, len(active), _TERMS_AT_ONCE):
            batch = active[start : start + _TERMS_AT_ONCE]
            theta = np.zeros((len(batch), structure.width))
            for row, i in zip(theta, batch, strict=True):
                row[spans[i]] = coefficients[spans[i]]
            shares[batch] = new.times(design.coded.apply(theta))
    values[:, len(spans) :] = offset * model.family.offset_sign
    values[..., new.unusable] = np.nan
    names = [INTERCEPT] * structure.intercept + [term.label for term in structure.terms]
    columns = by_class(model, names + ["offset"] * bool(structure.offsets))
    return pd.DataFrame(values.reshape(len(columns), -1).T, frame.index, columns)


def by_class(model: Model, names: list[str]) -> pd.Index:
    """Column labels for each set of coefficients in turn: (class, name) for a multinomial."""
    if len(model.theta) == 1:
        return pd.Index(names)
    return pd.MultiIndex.from_product([model.family.classes, names], names=["class", None])


def _weights(model: Model, frame: Frame, columns: list[str]) -> np.ndarray:
    """The product of those of the columns that the frame has."""
    present = (
        read_amounts(frame, name, "weights") for name in columns if name and name in frame.names
    )
    return functools.reduce(np.multiply, present, np.ones(len(frame)))  # type: ignore[arg-type]


def score(model: Model, frame: Frame, metric: str, unseen: str) -> float:
    family = model.family
    measure = metric_for(metric, family)
    response = Response(frame, model.response, family)
    eta, weights = (
        linear_predictors(model, frame, unseen),
        _weights(model, frame, model.weighted_by),
    )
    unusable = [np.isnan(eta[0]), ~(weights > 0), *(rows for _, rows in response.gaps())]
    keep, weights = (
        ~np.any(unusable, axis=0),
        weights if response.trials is None else weights * response.trials,
    )
    if not keep.any():
        raise DataError("no row has the response and all the variables, so none can be scored.")
    y = response.values(family, keep)
    with np.errstate(over="ignore"):
        return float(measure.measure(family, eta[None][:, :, keep], y, weights[keep])[0])
