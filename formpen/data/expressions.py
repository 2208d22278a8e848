"""Evaluates R's arithmetic on columns. NaN stands for missing, and inf for undefined."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from formpen.data import levels
from formpen.data.bands import in_bands
from formpen.data.dates import Times, read_times
from formpen.data.frame import Frame
from formpen.data.precision import as_typed, narrow_type
from formpen.data.series import (
    Labelled,
    column_labels,
    column_numbers,
    is_numeric_column,
    part_of_dates,
    read_dates,
)
from formpen.errors import DataError
from formpen.syntax import options, tree
from formpen.syntax.arithmetic import constant, members
from formpen.syntax.banding import is_banding
from formpen.syntax.functions import DATE_PARTS, FUNCTIONS
from formpen.syntax.options import Numeral

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": np.divide,
    "^": np.power,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "&": np.logical_and,
    "|": np.logical_or,
}
_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
# One side with this truth value settles the result, whatever the other side is.
_DECISIVE = {"&": False, "|": True}


def holds_numbers(frame: Frame, node: tree.Node) -> bool:
    """Whether the variable, written bare, is numeric or boolean rather than categorical."""
    if isinstance(node, tree.Name):
        return is_numeric_column(frame, node)
    if isinstance(node, tree.Call) and node.name in ("ifelse", "I"):
        return all(_is_numeric(frame, result) for result in node.arguments[-2:])
    if isinstance(node, tree.Call) and node.name in DATE_PARTS:
        return not DATE_PARTS[node.name]
    return not isinstance(node, tree.String) and not is_banding(node)


def computed_numbers(frame: Frame, node: tree.Node, exact: bool = False) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.broadcast_to(_evaluate(frame, node, exact), len(frame))


def computed_labels(frame: Frame, node: tree.Node) -> Labelled:
    if isinstance(node, tree.String):
        return Labelled(np.zeros(len(frame), np.int8), [node.text])
    if isinstance(node, tree.Name) and _constant(frame, node) is None:
        return column_labels(frame.column(node.name, node.span), node)
    if is_banding(node):
        if node.breaks is None:
            raise _misplaced_bands(node)
        x = computed_numbers(frame, node.arguments[0], exact=True)
        require_finite(frame, node.arguments[0], x)
        return in_bands(node, x)
    if (
        isinstance(node, tree.Call)
        and node.name in ("I", "ifelse")
        and not holds_numbers(frame, node)
    ):
        if node.name == "I":
            return computed_labels(frame, node.arguments[0])
        return _chosen_labels(frame, node)
    values = computed_numbers(frame, node, exact=True)
    require_finite(frame, node, values)
    return column_labels(pd.Series(values), node)


def require_finite(
    frame: Frame, node: tree.Node, values: np.ndarray, keep: np.ndarray | None = None
) -> None:
    bad = np.isinf(values) if keep is None else np.isinf(values) & keep
    if bad.any():
        logs = any(isinstance(n, tree.Call) and n.name.startswith("log") for n in node.walk())
        raise DataError(
            f"{node} is infinite or undefined in {frame.name_rows(np.flatnonzero(bad))}.",
            node.span,
            ("A logarithm needs positive numbers; log1p allows zero. " if logs else "")
            + "Correct those rows, or leave them out.",
        )


def _evaluate(frame: Frame, node: tree.Node, exact: bool) -> np.ndarray:
    """`exact` where the last digit decides something: in a comparison, or in a label."""
    if (value := _constant(frame, node)) is not None:
        return np.array(value)
    if isinstance(node, tree.Name):
        values = column_numbers(frame, node)
        return as_typed(values, narrow) if exact and (narrow := _narrow(frame, node)) else values
    if isinstance(node, tree.Number):
        return np.array(float(node.text))
    if isinstance(node, tree.Call):
        return _call(frame, node, exact)
    if isinstance(node, tree.Unary):
        sign = {"-": np.negative, "+": np.positive, "!": np.logical_not}[node.operator]
        return _apply(sign, _evaluate(frame, node.operand, exact))
    if not isinstance(node, tree.Operation):
        hint = 'Text can only be compared, as in I(site == "north"), or be a result of ifelse().'
        raise DataError(f"{node} cannot be used in arithmetic.", node.span, hint)
    return _operation(frame, node, exact)


def _operation(frame: Frame, node: tree.Operation, exact: bool) -> np.ndarray:
    if node.operators[0] == "%in%":
        return _is_among(frame, *node.operands)
    if node.operators[0] in _COMPARISONS and (days := _days_compared(frame, node)):
        return _apply(_OPERATORS[node.operators[0]], *days)
    if node.operators[0] in ("==", "!="):
        for text, other in (node.operands, node.operands[::-1]):
            if isinstance(text, tree.String):
                found = computed_labels(frame, other).merged()
                same = levels.match(found.labels, [text.text]) == 0
                return np.append(same == (node.operators[0] == "=="), np.nan)[found.codes]
        if not all(_is_numeric(frame, side) for side in node.operands):
            return _compare_labels(frame, node)
    if node.operators[0] in _COMPARISONS:
        return _compare_numbers(frame, node)
    value = _evaluate(frame, node.operands[0], exact)
    for symbol, operand in node.steps():
        sides = value, _evaluate(frame, operand, exact)
        value = _apply(_OPERATORS[symbol], *sides)
        if symbol in _DECISIVE and not np.isfinite(value).all():
            for side in sides:
                decides = np.isfinite(side) & ((side != 0) == _DECISIVE[symbol])
                value = np.where(decides, _DECISIVE[symbol], value)
    return value


def _call(frame: Frame, call: tree.Call, exact: bool) -> np.ndarray:
    if is_banding(call):
        raise _misplaced_bands(call)
    if call.name == "is.na":
        return _is_missing(frame, call.arguments[0])
    if call.name in DATE_PARTS:
        return part_of_dates(frame, call)
    function = FUNCTIONS[call.name]
    inputs = [_evaluate(frame, node, exact or function.jumps) for node in call.arguments]
    settings = options.read_options(call, function.readers)
    if function.sees_gaps:
        return np.asarray(function.compute(*inputs, *settings.values()), dtype=float)
    return _apply(function.compute, *inputs, *map(np.array, settings.values()))


def _misplaced_bands(call: tree.Call) -> DataError:
    return DataError(
        f"{call.name}() makes the levels of a term, and cannot stand here.",
        call.span,
        f"Write {call} as a term, bare or in a coding of levels such as dummy() or score().",
    )


def _is_missing(frame: Frame, node: tree.Node) -> np.ndarray:
    if isinstance(node, tree.Name) and frame.column(node.name, node.span).dtype.kind != "f":
        return frame.column(node.name).isna().to_numpy(dtype=float)
    if not holds_numbers(frame, node):
        return (computed_labels(frame, node).codes < 0).astype(float)
    return np.isnan(_evaluate(frame, node, False)).astype(float)


def _is_among(frame: Frame, node: tree.Node, listed: tree.Node) -> np.ndarray:
    """As in R, the answer is never missing."""
    labels, has_gap = members(listed)
    found = computed_labels(frame, node).merged()
    among = levels.match(found.labels, list(dict.fromkeys(labels))) >= 0
    return np.append(among, has_gap).astype(float)[found.codes]


def _chosen_labels(frame: Frame, call: tree.Call) -> Labelled:
    condition = computed_numbers(frame, call.arguments[0])
    require_finite(frame, call.arguments[0], condition)
    yes, no = (computed_labels(frame, result) for result in call.arguments[1:])
    new = levels.match(no.labels, yes.labels) < 0
    labels = [*yes.labels, *(label for label, is_new in zip(no.labels, new, strict=True) if is_new)]
    otherwise = np.append(levels.match(no.labels, labels), -1)[no.codes]
    codes = np.where(np.isnan(condition), -1, np.where(condition != 0, yes.codes, otherwise))
    return Labelled(codes, labels)


def _constant(frame: Frame, node: tree.Node) -> float | None:
    """A column comes before a constant of its name, as in R."""
    value = constant(node)
    return (
        None
        if value is None or (isinstance(node, tree.Name) and node.name in frame.names)
        else value
    )


def _is_numeric(frame: Frame, node: tree.Node) -> bool:
    is_part = isinstance(node, tree.Call) and node.name in DATE_PARTS
    return is_part or _constant(frame, node) is not None or holds_numbers(frame, node)


def _narrow(frame: Frame, node: tree.Node) -> np.dtype | None:
    if isinstance(node, tree.Name) and node.name in frame.names:
        return narrow_type(frame.column(node.name).dtype)
    return None


def _compare_numbers(frame: Frame, node: tree.Operation) -> np.ndarray:
    """A column of narrow floats equals any number that it would store the same way."""
    left, right = (
        _evaluate(frame, side, not isinstance(side, tree.Name)) for side in node.operands
    )
    for side in node.operands:
        if narrow := _narrow(frame, side):
            left = np.where(left.astype(narrow) == right.astype(narrow), right, left)
    return _apply(_OPERATORS[node.operators[0]], left, right)


def _days_compared(frame: Frame, node: tree.Operation) -> tuple[np.ndarray, ...] | None:
    """Both sides, if they are a column of dates and one in quotes.

    A date with no time zone is on the column's own clock.
    """
    step = -1 if isinstance(node.operands[0], tree.String) else 1
    column, text = node.operands[::step][:2]
    if not (isinstance(text, tree.String) and isinstance(column, tree.Name)):
        return None
    moment, dates = read_times(pd.Series([text.text], dtype=object)), read_dates(frame, column)
    if moment and dates:
        dates = Times(dates.clock) if moment.instants is None else dates
        return (dates.days(), moment.days())[::step]
    if node.operators[0] in ("==", "!=") or not (moment or dates):
        return None
    if dates:
        hint = 'Write it as "2024-01-31" or "2024-01-31 18:30".'
        raise DataError(f"{text} is not a date.", text.span, hint)
    if frame.column(column.name).isna().all():
        return (np.full(len(frame), np.nan),) * 2
    hint = "As text, dates are written 2024-01-31."
    raise DataError(
        f"{column} is compared with a date, but does not hold dates.", column.span, hint
    )


def _compare_labels(frame: Frame, node: tree.Operation) -> np.ndarray:
    left, right = (
        Labelled(np.zeros(1, int), [Numeral(side.text)])
        if isinstance(side, tree.Number)
        else computed_labels(frame, side).merged()
        for side in node.operands
    )
    same = np.append(levels.match(left.labels, right.labels), -1)[left.codes] == right.codes
    return np.where(
        (left.codes < 0) | (right.codes < 0), np.nan, same == (node.operators[0] == "==")
    )


def _apply(function: Callable[..., Any], *inputs: np.ndarray) -> np.ndarray:
    result = np.asarray(function(*inputs), dtype=float)
    if all(np.isfinite(values).all() for values in (*inputs, result)):
        return result
    # Keep an undefined step visible to the end: exp(log(0)) must not pass as 0.
    spread = np.broadcast_arrays(*inputs)
    undefined = ~np.isfinite(result) | np.isinf(spread).any(axis=0)
    return np.where(np.isnan(spread).any(axis=0), np.nan, np.where(undefined, np.inf, result))
