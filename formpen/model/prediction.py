"""A model applied to new rows."""

import functools
import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from formpen.coding.new_rows import NewRows, read_new_rows
from formpen.coding.offsets import total_offset
from formpen.coding.units import Effect
from formpen.coding.variables import Factor
from formpen.data.amounts import read_amounts
from formpen.data.columns import read_numbers
from formpen.data.frame import Frame
from formpen.errors import DataError, FormpenError, FormpenWarning
from formpen.families.metrics import likeliest
from formpen.model.model import Model
from formpen.text.display import printable
from formpen.text.phrases import counted, listing

# Rows of the covariance's root taken together, so that memory stays a few numbers a row.
_ROOTS_AT_ONCE = 8
# A warning points at the first caller outside this folder.
_PACKAGE = f"{Path(__file__).parents[1]}{os.sep}"


def warn(message: str) -> None:
    warnings.warn(printable(message), FormpenWarning, skip_file_prefixes=(_PACKAGE,))


def read_rows(model: Model, frame: Frame, unseen: str, strict: bool = True) -> tuple[NewRows, Any]:
    new, offset = coded_rows(model, frame, unseen, strict)
    warn_of_new_gaps(new.new_gaps)
    return new, offset


def warn_of_new_gaps(gaps: Mapping[str, int]) -> None:
    if gaps:
        where = listing(f"{name} in {counted(n, 'row')}" for name, n in gaps.items())
        warn(f"gaps where training had none get their term's mean effect: {where}.")


def coded_rows(model: Model, frame: Frame, unseen: str, strict: bool = True) -> tuple[NewRows, Any]:
    """The frame's Z and its offset, which is 0 if there is none."""
    design_spec = model.design.design_spec
    design_spec.require_same_constants(frame, model.support.needed)
    new = read_new_rows(design_spec.layout, frame, unseen, model.support, strict)
    if model.open_directions is not None:
        is_open = (np.abs(new.times(model.open_directions)) > 1).any(axis=0) & ~new.averaged
        if unseen == "error" and is_open.any():
            raise DataError(
                f"the training rows say nothing about {frame.name_rows(np.flatnonzero(is_open))}: "
                "variables that were aliased there go together otherwise here.",
                hint='Penalize them, or remove one that the summary names. unseen="nan" leaves '
                'such rows out, and unseen="average" takes the dropped columns as 0.',
            )
        new.averaged |= is_open
        new.unusable |= is_open & (unseen == "nan")
    offsets = [(node, read_numbers(frame, node)) for node in design_spec.offsets]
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
    of_groups = _of_new_groups(model, new)
    variance += of_groups
    # Without a group's own rows, the mean is known only as well as the spread between groups.
    between = np.where(model.is_population | (of_groups > 0), variance, 0.0)
    if interval == "prediction":
        column = next(iter(model.weighted_by), "")
        if model.is_weighted and not (column and column in frame.names):
            raise DataError(
                "a weighted fit's prediction interval depends on each new row's weight.",
                hint="Fit with weights= naming a column, and give the new rows that column.",
            )
        weights = row_weights(model, frame, [column])
        variance += np.divide(1, weights, out=np.full(len(frame), np.inf), where=weights != 0)
    variance[new.averaged] = np.nan  # Nothing was estimated there, so nothing bounds the error.
    df: np.ndarray | float = model.dispersion_df
    if between.any() and inference.population_df < df:
        # Welch's rule for a sum of two estimated variances.
        share = np.divide(between, variance, out=np.zeros(len(frame)), where=between > 0)
        with np.errstate(divide="ignore"):
            df = np.minimum(1 / (share**2 / inference.population_df + (1 - share) ** 2 / df), df)
    multiple = special.stdtrit(df, (1 + level) / 2)
    values = eta + np.array([[0], [-1], [1]]) * multiple * np.sqrt(variance * inference.dispersion)
    values[0] = eta
    with np.errstate(over="ignore"):
        values = values if kind == "link" else family.mean(values)
    return pd.DataFrame(values.T, frame.index, ["fit", "lower", "upper"])


def _of_new_groups(model: Model, new: NewRows) -> np.ndarray | float:
    """The effect of a group that training did not see varies as the groups do."""
    variance: np.ndarray | float = 0.0
    for component in model.components if new.widened and not model.is_population else ():
        term = model.design.design_spec.terms[component.terms[0]]
        if term.is_random:
            spread = np.zeros_like(model.theta)
            spread[:, term.columns] = component.lam**-0.5
            raw = model.design.coded.apply(spread)
            variance += (replace(new, random=()).times(raw) - new.times(raw))[0] ** 2
    return variance


def as_table(model: Model, values: np.ndarray, index: pd.Index) -> Any:
    """A Series; or with several rows of values, a DataFrame with a column for each class."""
    if len(values) > 1:
        return pd.DataFrame(values.T, index, model.family.classes)
    return pd.Series(values[0], index=index, copy=False)


def term_contributions(model: Model, frame: Frame, unseen: str, strict: bool) -> pd.DataFrame:
    """Each term's `coef` times its raw values; with the intercept and offset they make the link."""
    design_spec, effects = model.design.design_spec, model.units.effects
    new, offset = read_rows(model, frame, unseen, strict)
    places = {label: k for k, label in enumerate(dict.fromkeys(e.label for e in effects))}
    values = np.zeros((len(model.beta), len(places) + bool(design_spec.offsets), len(frame)))
    for effect in effects:
        if (beta := model.beta[:, effect.start : effect.stop]).any():
            values[:, places[effect.label]] += _contribution(effect, beta, new)
    values[:, len(places) :] = offset * model.family.offset_sign
    values[..., new.unusable] = np.nan
    columns = by_class(model, [*places, *["offset"] * bool(design_spec.offsets)])
    return pd.DataFrame(values.reshape(len(columns), -1).T, frame.index, columns)


def _contribution(effect: Effect, beta: np.ndarray, new: NewRows) -> np.ndarray:
    """(sets, rows) from an effect's (sets, names) coefficients."""
    positions = [new.positions[index] for index in effect.indices]
    table = beta.reshape(len(beta), *(variable.width for variable in effect.variables))
    table = table.transpose(0, *np.argsort(positions) + 1).reshape(len(beta), -1)
    block, layout = tuple(sorted(positions)), new.layout
    levels = (new.levels(i) for i in block if isinstance(layout.variables[i], Factor))
    table = new.filled(table, block)
    cells: tuple[Any, ...] = (..., *levels)
    table = table[cells] if len(cells) > 1 else table[..., None]
    for i in block:
        if not isinstance(variable := layout.variables[i], Factor):
            columns, own = new.rows.dense[layout.span((i,))].copy(), slice(variable.value_width)
            observed = 1 - columns[-1] if variable.has_missing else 1.0
            columns[own] = variable.in_own_units(columns[own], observed)
            table = np.einsum("sj...n,jn->s...n", table, columns)
    return table


def by_class(model: Model, names: list[str]) -> pd.Index:
    """Column labels for each set of coefficients in turn: (class, name) for a multinomial."""
    if len(model.theta) == 1:
        return pd.Index(names)
    return pd.MultiIndex.from_product([model.family.classes, names], names=["class", None])


def row_weights(model: Model, frame: Frame, columns: list[str]) -> np.ndarray:
    """The product of those of the columns that the frame has."""
    present = (
        read_amounts(frame, name, "weights") for name in columns if name and name in frame.names
    )
    return functools.reduce(np.multiply, present, np.ones(len(frame)))  # type: ignore[arg-type]
