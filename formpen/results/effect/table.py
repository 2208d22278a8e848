"""Average effects, with errors by the delta method."""

import warnings

import numpy as np
import pandas as pd
from scipy import special

from formpen.coding.coded_terms import CodedTerm
from formpen.coding.variables import MISSING
from formpen.data import levels
from formpen.data.columns import read_labels
from formpen.errors import FormpenError, FormpenWarning
from formpen.fitting.model_frame import ModelFrame
from formpen.fitting.robust import of_single_clusters
from formpen.fitting.selection.tuning import Tuning
from formpen.model.covariance import fewest_df
from formpen.model.model import Model
from formpen.results.effect.averaging import is_linear, outcomes, weighted_totals
from formpen.results.effect.changes import Levels, Slope, change_of, columns_of, terms_with
from formpen.results.effect.double_selection import is_regularized, without_regularization
from formpen.results.report.table import wald
from formpen.syntax import tree
from formpen.text.display import printable
from formpen.text.phrases import listing


def effect_table(
    model: Model, tuning: Tuning, column: str, by: str | None, scale: str, level: float
) -> pd.DataFrame:
    for role, name in (("variable", column), ("by", "" if by is None else by)):
        if not isinstance(name, str):
            raise FormpenError(f"{role} must be the name of a column, not {name!r:.40}.")
    # A difference of relative hazards would depend on which row they are relative to.
    scale = "link" if model.family.is_survival else scale
    labels, codes = _groups(tuning.setup.model_frame, by)
    if is_regularized(model):
        model, tuning = without_regularization(model, tuning, column, by)
    if model.inference is None:
        raise FormpenError(
            "a fit with a constraint that binds has no errors for an effect: they would be wrong.",
            hint="Fit without the constraint.",
        )
    model_frame = tuning.setup.model_frame
    terms = terms_with(list(model_frame.design_spec.terms), column)
    change = change_of(model_frame, column, terms)
    found = _averages(model, model_frame, change, terms, scale, codes, len(labels))
    classes = outcomes(model.family, scale)
    sides = [(by, labels)] * (by is not None) + [("class", classes)] * bool(classes)
    index = pd.Index(change.names)
    if sides:
        names, values = zip(*sides, (None, change.names), strict=True)
        index = pd.MultiIndex.from_product(list(values), names=list(names))
    estimates = found[0].ravel()
    errors = np.sqrt((found[1:] ** 2).sum(axis=0).ravel() * model.inference.dispersion)
    effects = [e for e in model.units.effects if not set(e.terms).isdisjoint(terms)]
    errors[np.isnan(estimates) | all(of_single_clusters(tuning.setup, effects))] = np.nan
    _warn(model, index[np.isnan(estimates)])
    df = fewest_df(model, effects)
    margins = special.stdtrit(df, (1 + level) / 2) * errors
    table = {"estimate": estimates, "std_error": errors}
    table |= {"lower": estimates - margins, "upper": estimates + margins}
    if model.family.is_survival:
        with np.errstate(over="ignore"):
            table["hazard_ratio"] = np.exp(estimates)
    p_values = wald(model, estimates, errors, np.array(df))["p_value"]
    return pd.DataFrame(table | {"p_value": p_values}, index)


def _groups(model_frame: ModelFrame, by: str | None) -> tuple[list[str], np.ndarray]:
    """The labels of `by` in the fitted rows, and each of those rows' place among them."""
    if by is None:
        return [""], np.zeros(model_frame.count, int)
    found = read_labels(model_frame.frame, tree.Name(by))
    codes = found.codes[model_frame.shards.whole("effect()").rows]
    present = [found.labels[code] for code in np.unique(codes[codes >= 0]).tolist()]
    labels = present if found.ordered or found.declared or found.listed else levels.sort(present)
    places = np.append(levels.match(found.labels, labels), len(labels))
    return [*labels, *[MISSING] * bool((codes < 0).any())], places[codes]


def _averages(
    model: Model,
    model_frame: ModelFrame,
    change: Levels | Slope,
    terms: list[CodedTerm],
    scale: str,
    codes: np.ndarray,
    count: int,
) -> np.ndarray:
    """(1 + roots, groups, outcomes, comparisons)."""
    fitted = model_frame.shards.whole("effect()")
    whole, weights = model_frame.frame, fitted.total_weights
    positions = np.flatnonzero(fitted.kept)
    if isinstance(change, Slope):
        # A gap has no slope.
        has_value = ~np.isnan(change.values[positions])
        positions, weights, codes = positions[has_value], weights[has_value], codes[has_value]
    totals = np.bincount(codes, weights, count)
    weights = weights / totals[codes]
    groups: list[np.ndarray | slice] = [slice(None)]
    if is_linear(model.family, scale) and _is_constant(model, change, terms):
        positions, weights = positions[:1], np.ones(1)
    elif count > 1:
        edges = np.cumsum(np.bincount(codes, minlength=count))[:-1]
        groups = [*np.split(np.argsort(codes, kind="stable"), edges)]
    rows = whole if len(positions) == len(whole) else whole.take(positions)
    if isinstance(change, Slope):
        below, above = change.around(positions)
        weights = weights / (above - below)
        frames = (change.frame(rows, x) for x in (below, above))
    else:
        frames = (frame for frame in change.frames(whole, rows))
    reference, *others = (weighted_totals(model, f, scale, weights, groups) for f in frames)
    found = np.stack([other - reference for other in others], axis=-1)
    return np.where(totals[:, None, None] > 0, found, np.nan)


def _is_constant(model: Model, change: Levels | Slope, terms: list[CodedTerm]) -> bool:
    """Whether the change moves every row's link alike, so that one row tells all."""
    spec = model.design.design_spec
    if any(change.column in columns_of(term) for term in spec.terms if term.is_random):
        return False
    in_offsets = (part for node in spec.offsets for part in node.walk())
    if any(isinstance(part, tree.Name) and part.name == change.column for part in in_offsets):
        return False
    if isinstance(change, Levels):
        return all(columns_of(term) == {change.column} for term in terms)
    variables = [part.variable for term in terms for part in term.parts]
    first = variables[0]
    return len(variables) == 1 and isinstance(first.node, tree.Name) and not first.is_smooth


def _warn(model: Model, unknown: pd.Index) -> None:
    messages = [f"the effect is unreliable: {model.notes[-1]}"] if not model.converged else []
    if len(unknown):
        names = (", ".join(map(str, n)) if isinstance(n, tuple) else n for n in unknown)
        messages.append(
            f"no estimate for {listing(names, 4)}: for some rows the change leads to an empty "
            "cell, an aliased column or an undefined value. by= shows which."
        )
    for message in messages:
        warnings.warn(printable(message), FormpenWarning, stacklevel=4)
