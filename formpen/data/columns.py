"""A variable's values in a frame, as numbers or as labels."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from formpen.data import levels
from formpen.data.conversion import is_enum
from formpen.data.frame import Frame
from formpen.data.precision import as_typed, narrow_type
from formpen.data.spellings import tidied
from formpen.errors import DataError
from formpen.syntax import tree
from formpen.syntax.arithmetic import FUNCTIONS
from formpen.syntax.options import Numeral
from formpen.text.phrases import LONGEST_QUOTE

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
_NUMERIC_OBJECTS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")
_TIME_OBJECTS = ("date", "datetime", "datetime64", "time", "timedelta", "timedelta64", "period")
# Without a hint, pandas sizes its hash table for as many levels as rows, which misses the cache.
_USUAL_LEVELS = 500


@dataclass
class Labelled:
    """A code for each row, -1 where it is missing, and the label of each code."""

    codes: np.ndarray
    labels: list[str]
    ordered: bool = False
    # A Polars Enum lists its levels in an order, without claiming that they are ordinal.
    declared: bool = False
    # So may a pandas categorical, which is enough to say which level comes first.
    listed: bool = False

    def merged(self) -> Labelled:
        """With labels that look the same, such as "yes" and "yes ", as one."""
        looks = tidied(self.labels)
        if looks == self.labels or len(set(looks)) == len(looks):
            return self
        spelled: dict[str, str] = {}
        for look, label in zip(looks, self.labels, strict=True):
            spelled[look] = look if look in spelled else label
        labels = list(spelled.values())
        table = np.append(levels.match(self.labels, labels), -1).astype(self.codes.dtype)
        return replace(self, codes=table[self.codes], labels=labels)


def label_of_variable(node: tree.Node) -> str:
    if isinstance(node, tree.Name):
        if node.ambiguous:
            return tree.quote(node.name, "`")
        return "`Intercept`" if node.name == "Intercept" else node.name
    return str(node)


def holds_numbers(frame: Frame, node: tree.Node) -> bool:
    """Whether the variable, written bare, is numeric or boolean rather than categorical."""
    if not isinstance(node, tree.Name) or frame.plain_numbers[frame.position(node.name, node.span)]:
        return True
    column = frame.column(node.name)
    _refuse_times(column, node)
    if column.dtype == object:
        return pd.api.types.infer_dtype(column) in _NUMERIC_OBJECTS
    return bool(pd.api.types.is_numeric_dtype(column) or pd.api.types.is_bool_dtype(column))


def read_numbers(frame: Frame, node: tree.Node) -> np.ndarray:
    """Floats, not to be written to: NaN where an input is missing, inf where not defined."""
    if isinstance(node, tree.Name):
        return _column_numbers(frame, node)
    return _computed(frame, node, exact=False)


def read_labels(frame: Frame, node: tree.Node) -> Labelled:
    return read_spellings(frame, node).merged()


def read_spellings(frame: Frame, node: tree.Node) -> Labelled:
    """Each label just as it is spelled, for matching with levels that are already known."""
    if isinstance(node, tree.Name):
        return _column_labels(frame.column(node.name, node.span), node)
    values = _computed(frame, node, exact=True)
    require_finite(frame, node, values)
    return _column_labels(pd.Series(values), node)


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


def _refuse_times(column: pd.Series, node: tree.Name) -> None:
    dtype = column.dtype
    inspect = dtype == np.dtype(object) or isinstance(dtype, pd.PeriodDtype | pd.ArrowDtype)
    if dtype.kind in "mM" or (inspect and pd.api.types.infer_dtype(column) in _TIME_OBJECTS):
        raise DataError(
            f"{node} holds dates or times, which have no unit of their own.",
            node.span,
            "Add a numeric column, such as the days since the first date; "
            f"write dummy({node}) for an effect per date; or remove it with - {node}.",
        )


def _column_numbers(frame: Frame, node: tree.Name) -> np.ndarray:
    column = frame.column(node.name, node.span)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub":
        return column.to_numpy(dtype=float)
    if column.dtype.kind in "fiub":
        return column.to_numpy(dtype=float, na_value=np.nan)
    _refuse_times(column, node)
    found = _column_labels(column, node)
    words = {"true": 1.0, "false": 0.0, "inf": np.inf, "-inf": np.inf}
    numbers = [
        float(label) if levels.is_number(label) else words.get(label.lower(), np.nan)
        for label in found.labels
    ]
    values = np.array([*numbers, np.nan])[found.codes]
    stray = np.flatnonzero(np.isnan(values) & (found.codes >= 0))
    if stray.size:
        raise DataError(
            f"{node} is used as a number, but {frame.name_rows(stray[:1])} holds "
            f"{found.labels[found.codes[stray[0]]][:LONGEST_QUOTE]!r}.",
            node.span,
            f"Correct such cells or make them missing; for categories, write dummy({node}).",
        )
    return values


def _column_labels(column: pd.Series, node: tree.Node) -> Labelled:
    ordered = False
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, values, ordered = column.array.codes, column.dtype.categories, column.dtype.ordered
    else:
        # pandas takes twice as long over Python's strings in a Series as in a bare array.
        in_numpy = (
            isinstance(column.array, pd.arrays.NumpyExtensionArray) and column.dtype.kind == "O"
        )
        try:
            cells = np.asarray(column) if in_numpy else column
            codes, values = pd.factorize(cells, size_hint=_USUAL_LEVELS)
        except TypeError, NotImplementedError:
            problem = f"{node} holds lists or other objects, not numbers or labels."
            raise DataError(problem, node.span, f"Remove it with - {node}.") from None
    narrow = narrow_type(column.dtype) or narrow_type(values.dtype)
    exact = np.asarray(values, dtype=narrow) if narrow else values.tolist()
    labels = list(map(levels.label_of, exact))
    distinct = list(dict.fromkeys(labels))
    if len(distinct) < len(labels):
        codes = np.append(levels.match(labels, distinct), -1)[codes]
    codes = codes.astype(np.min_scalar_type(-len(distinct) - 1), copy=False)
    declared = bool(ordered or is_enum(column))
    listed = isinstance(column.dtype, pd.CategoricalDtype)
    return Labelled(codes, distinct, bool(ordered), declared, listed)


def _computed(frame: Frame, node: tree.Node, exact: bool) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.broadcast_to(_evaluate(frame, node, exact), len(frame))


def _evaluate(frame: Frame, node: tree.Node, exact: bool) -> np.ndarray:
    """`exact` where the last digit decides something: in a comparison, or in a label."""
    if isinstance(node, tree.Name):
        if node.name not in frame.names and node.name.lower() in ("true", "false"):
            return np.array(float(node.name.lower() == "true"))
        values = _column_numbers(frame, node)
        return as_typed(values, narrow) if exact and (narrow := _narrow(frame, node)) else values
    if isinstance(node, tree.Number):
        return np.array(float(node.text))
    if isinstance(node, tree.Call):
        return _apply(FUNCTIONS[node.name], _evaluate(frame, node.arguments[0], exact))
    if isinstance(node, tree.Unary):
        sign = {"-": np.negative, "+": np.positive, "!": np.logical_not}[node.operator]
        return _apply(sign, _evaluate(frame, node.operand, exact))
    if not isinstance(node, tree.Operation):
        hint = 'Text can only be compared, as in I(site == "north").'
        raise DataError(f"{node} cannot be used in arithmetic.", node.span, hint)
    if node.operators[0] in ("==", "!="):
        for text, other in (node.operands, node.operands[::-1]):
            if isinstance(text, tree.String):
                found = read_labels(frame, other)
                same = levels.match(found.labels, [text.text]) == 0
                return np.append(same == (node.operators[0] == "=="), np.nan)[found.codes]
        if not all(isinstance(n, tree.Number) or _is_numeric(frame, n) for n in node.operands):
            return _compare_labels(frame, node)
    if node.operators[0] in _COMPARISONS:
        return _compare_numbers(frame, node)
    value = _evaluate(frame, node.operands[0], exact)
    for symbol, operand in node.steps():
        value = _apply(_OPERATORS[symbol], value, _evaluate(frame, operand, exact))
    return value


def _is_numeric(frame: Frame, node: tree.Node) -> bool:
    is_truth = isinstance(node, tree.Name) and node.name.lower() in ("true", "false")
    return is_truth or holds_numbers(frame, node)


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


def _compare_labels(frame: Frame, node: tree.Operation) -> np.ndarray:
    left, right = (
        Labelled(np.zeros(1, int), [Numeral(side.text)])
        if isinstance(side, tree.Number)
        else read_labels(frame, side)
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
