"""Values as JSON, and back with their types and shapes checked."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from formpen import limits
from formpen.syntax import tree
from formpen.syntax.arithmetic import as_variable
from formpen.syntax.banding import is_banding
from formpen.syntax.grouping import is_nesting
from formpen.syntax.options import Numeral
from formpen.syntax.parser import parse_text


def checked[Kind](value: Any, kind: type[Kind]) -> Kind:
    if type(value) is not kind:
        raise ValueError(f"{value!r:.40} is not of type {kind.__name__}")
    return value


def from_numbers(values: Any) -> Any:
    """JSON has no infinity or NaN, so those are written as text."""
    array = np.asarray(np.asarray(values, float) + 0.0)
    if np.isfinite(array).all():
        return array.tolist()
    values = array.astype(object)
    values[~np.isfinite(array)] = array[~np.isfinite(array)].astype(str).tolist()
    return values.tolist()


def to_numbers(value: Any, *shape: int, finite: bool = True) -> np.ndarray:
    """-1 in the shape allows any length."""
    array = np.array(value, float)
    if array.size == 0 and 0 in shape:
        array = array.reshape([len(array) if size < 0 else size for size in shape])
    fits = array.ndim == len(shape) and all(
        b in (a, -1) for a, b in zip(array.shape, shape, strict=True)
    )
    if not fits or (finite and not np.isfinite(array).all()):
        raise ValueError(f"{value!r:.40} is not {math.prod(shape)} finite numbers")
    return array


def to_number(value: Any, finite: bool = True) -> float:
    is_plain = type(value) is float and math.isfinite(value)
    return float(value if is_plain else to_numbers(value, finite=finite))


def to_texts(value: Any) -> list[str]:
    return [checked(item, str) for item in checked(value, list)]


def to_position(value: Any, count: int) -> int:
    if not 0 <= checked(value, int) < count:
        raise ValueError(f"{value} is not a position among {count}")
    return int(value)


def from_labels(labels: Sequence[str]) -> list[Any]:
    """A label that was a number is marked, since it also matches other spellings of itself."""
    return [{"number": str(label)} if isinstance(label, Numeral) else label for label in labels]


def to_labels(value: Any) -> list[str]:
    items = checked(value, list)
    return [item if type(item) is str else Numeral(checked(item["number"], str)) for item in items]


def from_variable(node: tree.Node) -> dict[str, Any]:
    record: dict[str, Any] = (
        {"column": node.name} if isinstance(node, tree.Name) else {"expression": str(node)}
    )
    if is_banding(node):
        record["breaks"] = from_numbers(node.breaks)
    return {**record, "ambiguous": True} if node.ambiguous else record


def to_variable(record: Any) -> tree.Node:
    if "column" in checked(record, dict):
        node: tree.Node = tree.Name(checked(record["column"], str))
    else:
        node = to_node(record["expression"])
        node = node.map(as_variable) if is_nesting(node) else as_variable(node)
    if is_banding(node):
        breaks = to_numbers(record["breaks"], -1)
        if (np.diff(breaks) <= 0).any() or len(breaks) >= limits.DENSE_LEVELS:
            raise ValueError(f"the breaks of {node} are out of order, or too many")
        node = replace(node, breaks=tuple(breaks.tolist()))
    return replace(node, ambiguous=True) if checked(record.get("ambiguous", False), bool) else node


def to_node(text: Any) -> tree.Node:
    return parse_text(f"~ {checked(text, str)}")[1]
