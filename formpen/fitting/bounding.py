"""Constraints in original units as bounds on the solver's θ."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from formpen.coding.coded_terms import CodedTerm
from formpen.coding.codings import FactorCoding
from formpen.coding.design import DesignSpec
from formpen.coding.variables import Variable
from formpen.errors import FormulaError
from formpen.fitting.stacking import Stacking
from formpen.matrices.linear_map import LinearMap
from formpen.penalties.constraints import Constraint
from formpen.penalties.weights import LOWER, UPPER, PenaltyWeights
from formpen.syntax.arithmetic import columns_in


def bounded(
    weights: PenaltyWeights,
    constraints: Sequence[tuple[CodedTerm, Constraint]],
    design_spec: DesignSpec,
    transform: LinearMap,
    stacking: Stacking,
) -> PenaltyWeights:
    """`transform` is T for one predictor. Bounds differ by lane, as the scaling does."""
    if not constraints:
        return weights
    for term, constraint in constraints:
        # Inside a norm a bound must be 0, so a term's columns for gaps are then penalized apart.
        is_alone = term.block is None and all(part.value_width == 1 for part in term.parts)
        if is_alone and any(0 < abs(end) < np.inf for end in constraint.range):
            at = int(stacking.positions[0, term.start])
            weights = weights.ungrouped(at) if weights.in_norm[at] else weights
    lanes = len(transform.values)
    columns, groups = (
        np.broadcast_to(array, (lanes, *array.shape[1:])).copy()
        for array in (weights.columns, weights.groups)
    )
    in_norm = weights.in_norm
    inputs = [
        {name.name for part in term.parts for name in columns_in(part.variable.node)}
        for term in design_spec.terms
    ]
    for term, constraint in constraints:
        if stacking.sets > 1:
            raise _no_meaning(
                term, constraint, "a multinomial effect is only relative to other classes"
            )
        mine = inputs[design_spec.terms.index(term)]
        if other := next(
            (
                t
                for t, names in zip(design_spec.terms, inputs, strict=True)
                if t is not term and mine <= names
            ),
            None,
        ):
            raise _no_meaning(
                term, constraint, f"{other} changes with it too, so it is only part of the effect"
            )
        for column, gain in _gains(term, constraint, design_spec, transform):
            at = stacking.positions[0, column]
            # A constant column has no effect, and stays at 0.
            with np.errstate(divide="ignore", invalid="ignore"):
                ends = np.sort(
                    np.where(gain != 0, np.array(constraint.range)[:, None] / gain, 0), axis=0
                )
            if in_norm[at] and (np.isfinite(ends) & (ends != 0)).any():
                raise _no_meaning(
                    term, constraint, "in a block under a group penalty, a bound must be 0"
                )
            columns[:, LOWER, at] = np.maximum(columns[:, LOWER, at], ends[0])
            columns[:, UPPER, at] = np.minimum(columns[:, UPPER, at], ends[1])
            if columns[0, LOWER, at] > columns[0, UPPER, at]:
                raise _no_meaning(term, constraint, "it contradicts another constraint")
    return replace(weights, columns=columns, groups=groups)


def _gains(
    term: CodedTerm, constraint: Constraint, design_spec: DesignSpec, transform: LinearMap
) -> list[tuple[int, np.ndarray]]:
    """Each constrained column, and by lane what a unit of it adds to what is constrained."""
    part, own = term.parts[0], design_spec.layout.span(term.own_block)
    if len(term.parts) == 1 and isinstance(part.coding, FactorCoding) and part.contrast:
        # The effect of a gap stands outside any order, and is not constrained.
        answers = part.variable.width - part.variable.has_missing
        count = part.width if part.contrast.base == answers else part.value_width
        # A bound is on the level that `coef` does not put at 0.
        sign = -1 if part.contrast.base == 1 and not constraint.on_steps else 1
        if part.coding.step and (constraint.on_steps or count == 1):
            gain = np.array([float(sign * part.coding.step)])
            return [(term.start + j, gain) for j in range(count)]
        if count == 1 and (constraint.on_steps or answers == 2):
            steps = np.diff(_entries(transform, term.start, own)[:, :answers], axis=1)
            is_monotone = (steps >= 0).all() or (steps <= 0).all()
            if is_monotone and (constraint.on_steps or part.contrast.base is not None):
                return [(term.start, sign * steps.sum(axis=1))]
        if not count:
            return []
    elif len(term.parts) == 1 and part.coding.settings.get("monotone") and constraint.on_steps:
        if not term.penalized:
            raise _no_meaning(term, constraint, "a monotone curve needs its penalty")
        return [(term.start + j, np.ones(1)) for j in range(part.value_width)]
    elif all(_is_one_column(p.variable) for p in term.parts):
        return [(term.start, _entries(transform, term.start, own)[:, 0])]
    wanted = (
        "a plain number, to s(x) with no by=, or to the steps of bdiff() or fdiff()"
        if constraint.on_steps
        else "one coefficient"
    )
    raise _no_meaning(term, constraint, f"it applies to {wanted}")


def _is_one_column(variable: Variable) -> bool:
    return variable.width - variable.has_missing == 1 and not variable.is_smooth


def _entries(transform: LinearMap, column: int, rows: slice) -> np.ndarray:
    """(lanes, rows) of one column of T."""
    entries = np.arange(transform.starts[column], transform.starts[column + 1])
    entries = entries[
        (transform.rows[entries] >= rows.start) & (transform.rows[entries] < rows.stop)
    ]
    table = np.zeros((len(transform.values), rows.stop - rows.start))
    table[:, transform.rows[entries] - rows.start] = transform.values[:, entries]
    return table


def _no_meaning(term: CodedTerm, constraint: Constraint, reason: str) -> FormulaError:
    return FormulaError(
        f"{constraint.call.name}() cannot hold for {term}: {reason}.", constraint.call.span
    )
