"""Fills `$name` with the caller's values, as nodes: their text is never parsed."""

import math
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from formpen.errors import FormulaError, Span
from formpen.syntax import tree
from formpen.text.phrases import nearest


class TermName(str):
    """A term's label, such as a:log(b), that a `$name` takes as the term and not as a column."""

    __slots__ = ("term",)
    term: tree.Node

    @classmethod
    def of(cls, label: str, variables: list[tree.Node]) -> TermName:
        name = cls(label)
        name.term = tree.joined(":", variables)
        return name


def fill(
    node: tree.Node, params: Mapping[str, object], as_term: bool = True, among_terms: bool = False
) -> tree.Node:
    """Among terms, text is a column and a list is their sum; in an option they are values."""
    if isinstance(node, tree.Param):
        values = _values(node, params, as_term)
        if not _is_list(params[node.name]):
            return values[0]
        return (
            tree.joined("+", values, node.span)
            if as_term and values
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
    if among_terms and isinstance(node, tree.Operation) and node.operators == ("^",):
        base, exponent = (fill(side, params, among_terms=True) for side in node.operands)
        # A list that happens to hold one term has no interactions, and is not being squared.
        listed = node.operands[0]
        is_sum = isinstance(base, tree.Operation) and base.operators[0] == "+"
        if isinstance(listed, tree.Param) and _is_list(params[listed.name]) and not is_sum:
            return base
        return replace(node, operands=(base, exponent))
    return node.map(lambda child: fill(child, params, as_term, among_terms))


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
            # With nothing in its place, free($c) would take all the terms rather than none.
            nothing = [tree.Items((), span=node.span)] * as_term
            filled += _values(node, params, as_term) or nothing
        else:
            filled.append(fill(node, params, as_term))
    return tuple(filled)


def _placed(node: tree.Node, span: Span | None) -> tree.Node:
    """Written afresh, without the places and what else it had in the model that it came from."""
    written = node.map(lambda child: _placed(child, span))
    if isinstance(written, tree.Call):
        return tree.Call(written.name, written.arguments, written.options, span=span)
    return replace(written, span=span, ambiguous=False)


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
    if isinstance(value, TermName) and as_term:
        return _placed(value.term, span)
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
