"""Which expressions are variables: columns, and R's arithmetic on them."""

import math
from collections.abc import Iterable
from dataclasses import replace

from formpen.errors import FormulaError
from formpen.syntax import options, tree
from formpen.syntax.banding import BANDINGS, is_banding, read_banding
from formpen.syntax.functions import FUNCTIONS as FUNCTIONS
from formpen.text.phrases import listing, nearest

_CONSTANTS = {"pi": math.pi, "NA": math.nan}
_TRUTH_VALUES = {"true": 1.0, "false": 0.0}


def as_variable(node: tree.Node) -> tree.Node:
    """The checked expression, in the one spelling that identifies it."""
    if isinstance(node, tree.Name):
        return tree.Name(node.name, span=node.span) if node.quoted else node
    _check(node)
    if not columns_in(node):
        raise FormulaError(f"{node} uses no column.", node.span, _quoting_hint(node))
    node = _unquoted(node)
    return node if isinstance(node, tree.Call) else tree.Call("I", (node,), span=node.span)


def columns_in(node: tree.Node) -> list[tree.Name]:
    if isinstance(node, tree.Name):
        return [node]
    parts = node.arguments if isinstance(node, tree.Call) else node.children()
    return [] if isinstance(node, tree.Items) else [n for part in parts for n in columns_in(part)]


def constant(node: tree.Node) -> float | None:
    """What a name such as pi stands for in arithmetic, unless a column has that name."""
    if not isinstance(node, tree.Name):
        return None
    return _CONSTANTS.get(node.name, _TRUTH_VALUES.get(node.name.lower()))


def members(listed: tree.Node) -> tuple[tuple[str, ...], bool]:
    """The labels on the right of %in%, and whether NA is among them."""
    items = listed.items if isinstance(listed, tree.Items) else (listed,)
    labels = tuple(item for item in items if item != tree.Name("NA"))
    try:
        if isinstance(listed, tree.Name):
            raise options.Expected("a list such as [a, b]")
        return options.labels(tree.Items(labels)), len(labels) < len(items)
    except options.Expected as expected:
        raise FormulaError(f"%in% takes {expected}, not {str(listed)[:60]}.", listed.span) from None


def unknown_function(call: tree.Call, known: Iterable[str]) -> FormulaError:
    names = [*known, *FUNCTIONS, *BANDINGS]
    hint = nearest(call.name, names)
    # A coding or a family is a function too, but only in its own part of the formula.
    return FormulaError(
        f"there is no function {call.name[:60]}() in this part of a formula.",
        call.name_span,
        hint or f"The functions here are {listing(names, 40)}.",
    )


def _unquoted(node: tree.Node) -> tree.Node:
    if isinstance(node, tree.Operation) and node.operators == ("%in%",):
        return replace(
            node, operands=(_unquoted(node.operands[0]), node.operands[1].map(_as_label))
        )
    return as_variable(node) if isinstance(node, tree.Name) else node.map(_unquoted)


def _as_label(item: tree.Node) -> tree.Node:
    """A word in a list is a label, and must not be taken for a column."""
    if isinstance(item, tree.Name) and (item.quoted or item.name != "NA"):
        word = item.name.lower()
        is_truth = word in _TRUTH_VALUES and not item.quoted
        return tree.Number(f"{_TRUTH_VALUES[word]:g}") if is_truth else tree.String(item.name)
    return item


def _quoting_hint(node: tree.Node) -> str:
    if isinstance(node, tree.String | tree.Number):
        return f"For a column of that name, use backticks: {tree.quote(node.text, '`')}."
    return ""


def _check(node: tree.Node) -> None:
    parts = node.children()
    if is_banding(node):
        read_banding(node)
        parts = node.arguments[:1]
    elif isinstance(node, tree.Call):
        _check_call(node)
        parts = node.arguments
    elif isinstance(node, tree.Dot | tree.Items):
        raise FormulaError(f"{str(node)[:40]!r} cannot be used in arithmetic.", node.span)
    elif isinstance(node, tree.Operation) and ":" in node.operators:
        raise FormulaError("':' cannot be used in arithmetic.", node.span, "Multiply with *.")
    elif isinstance(node, tree.Operation) and "||" in node.operators:
        raise FormulaError("'||' cannot be used in arithmetic.", node.span, "For 'or', write |.")
    elif isinstance(node, tree.Operation) and "%in%" in node.operators:
        parts, listed = node.operands[:1], node.operands[1]
        if not any(isinstance(part, tree.Param) for part in listed.walk()):
            members(listed)
    for part in parts:
        _check(part)


def _check_call(call: tree.Call) -> None:
    if call.name not in FUNCTIONS:
        raise unknown_function(call, ())
    function = FUNCTIONS[call.name]
    too_many = len(call.children()) > function.most
    if too_many or len(call.arguments) < function.least:
        raise FormulaError(f"{call.name}() takes {function.takes}.", call.span)
    options.read_options(call, function.readers)
