"""Fills `$name` with the caller's values, as nodes: their text is never parsed."""

import math
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from formpen.errors import FormulaError
from formpen.syntax import tree
from formpen.text.phrases import nearest


def fill(node: tree.Node, params: Mapping[str, object], as_term: bool = True) -> tree.Node:
    """Among terms, text is a column and a list is their sum; in an option they are values."""
    if isinstance(node, tree.Param):
        values = _values(node, params, as_term)
        if not _is_list(params[node.name]):
            return values[0]
        if as_term and not values:
            raise FormulaError(f"{node} is an empty list, so it names no column.", node.span)
        return (
            tree.joined("+", values, node.span)
            if as_term
            else tree.Items((*values,), span=node.span)
        )
    if isinstance(node, tree.Call):
        node = _with_matrix(node, params) if node.name == "C" else node
        options = (replace(opt, value=fill(opt.value, params, False)) for opt in node.options)
        arguments = _spliced(node.arguments, params, as_term)
        return replace(node, arguments=arguments, options=tuple(options))
    if isinstance(node, tree.Items):
        return replace(node, items=_spliced(node.items, params, False))
    if isinstance(node, tree.Operation) and node.operators == ("%in%",):
        left, right = node.operands
        return replace(node, operands=(fill(left, params, as_term), fill(right, params, False)))
    return node.map(lambda child: fill(child, params, as_term))


def _with_matrix(call: tree.Call, params: Mapping[str, object]) -> tree.Call:
    """Writes out the matrix in C(f, $matrix), with the labels of a DataFrame."""
    for at, option in enumerate(call.options):
        param = option.value
        if option.name != "contrast" or not isinstance(param, tree.Param):
            continue
        if not _is_list(value := params.get(param.name)):
            continue
        is_array = hasattr(value, "__array__")
        given: dict[str, Any] = {"contrast": np.asarray(value).tolist() if is_array else value}
        for name, attribute in (("rows", "index"), ("columns", "columns")):
            labels = getattr(value, attribute, None)
            if isinstance(labels, Iterable) and not isinstance(labels, pd.RangeIndex):
                given[name] = labels
        written = (tree.Option(k, _nested(param, v, 2), span=param.span) for k, v in given.items())
        return replace(call, options=(*call.options[:at], *written, *call.options[at + 1 :]))
    return call


def _nested(param: tree.Param, value: Any, depth: int) -> tree.Node:
    if not depth or not _is_list(value):
        return _node(param, value, False)
    return tree.Items(tuple(_nested(param, item, depth - 1) for item in value), span=param.span)


def _spliced(
    nodes: Iterable[tree.Node], params: Mapping[str, object], as_term: bool
) -> tuple[tree.Node, ...]:
    filled: list[tree.Node] = []
    for node in nodes:
        if isinstance(node, tree.Param):
            filled += _values(node, params, as_term)
        else:
            filled.append(fill(node, params, as_term))
    return tuple(filled)


def _is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def _values(param: tree.Param, params: Mapping[str, object], as_term: bool) -> list[tree.Node]:
    if param.name not in params:
        hint = nearest(param.name, [str(name) for name in params])
        hint = hint or f'Pass params={{"{param.name}": ...}}.'
        raise FormulaError(f"{param} has no value.", param.span, hint)
    value = params[param.name]
    items = list(value) if isinstance(value, Iterable) and _is_list(value) else [value]
    return [_node(param, item, as_term) for item in items]


def _node(param: tree.Param, value: object, as_term: bool) -> tree.Node:
    span = param.span
    if isinstance(value, str):
        return tree.Name(value, span=span) if as_term else tree.String(value, span=span)
    if value is None or isinstance(value, bool | np.bool_):
        return tree.Name(str(value), span=span)
    if isinstance(value, numbers.Real) and math.isfinite(value):
        size = abs(int(value) if isinstance(value, numbers.Integral) else float(value))
        number = tree.Number(repr(size), span=span)
        return tree.Unary("-", number, span=span) if value < 0 else number
    raise FormulaError(
        f"{param} holds {value!r:.40}, which cannot stand in a formula.",
        span,
        "Give a finite number, text, or a list of them.",
    )
