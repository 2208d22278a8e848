"""Which expressions are variables: columns, and R's arithmetic on them."""

from collections.abc import Callable, Iterable

import numpy as np

from formpen.errors import FormulaError
from formpen.syntax import tree
from formpen.text.phrases import listing, nearest

FUNCTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "I": lambda values: values,
}

_FOREIGN_FUNCTIONS = {
    **dict.fromkeys(("C", "factor", "as.factor", "relevel"), "Write dummy(f), or dummy(f, ref=a)."),
    **dict.fromkeys(("scale", "standardize"), "Write std(x)."),
    **dict.fromkeys(("np.log", "ln"), "Write log(x)."),
    "ordered": "Write bdiff(f, levels=[low, high]).",
    "c": "Write a list as [a, b, c].",
    "cbind": "Write binomial(successes, trials=n).",
    "s": "Write ns(x, df=4) for a smooth term.",
}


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
    return [part for part in node.walk() if isinstance(part, tree.Name)]


def unknown_function(call: tree.Call, known: Iterable[str]) -> FormulaError:
    names = [*known, *FUNCTIONS]
    hint = _FOREIGN_FUNCTIONS.get(call.name) or nearest(call.name, names)
    # A coding or a family is a function too, but only in its own part of the formula.
    place = "" if call.name in _FOREIGN_FUNCTIONS else " in this part of a formula"
    return FormulaError(
        f"there is no function {call.name[:60]}(){place}.",
        call.name_span,
        hint or f"The functions here are {listing(names, 40)}.",
    )


def _unquoted(node: tree.Node) -> tree.Node:
    return as_variable(node) if isinstance(node, tree.Name) else node.map(_unquoted)


def _quoting_hint(node: tree.Node) -> str:
    if isinstance(node, tree.String | tree.Number):
        return f"For a column of that name, use backticks: {tree.quote(node.text, '`')}."
    return ""


def _check(expression: tree.Node) -> None:
    for node in expression.walk():
        if isinstance(node, tree.Call):
            if node.name not in FUNCTIONS:
                raise unknown_function(node, ())
            if len(node.arguments) != 1 or node.options:
                raise FormulaError(f"{node.name}() takes one expression.", node.span)
        elif isinstance(node, tree.Dot | tree.Items):
            raise FormulaError(f"{str(node)[:40]!r} cannot be used in arithmetic.", node.span)
        elif isinstance(node, tree.Operation) and ":" in node.operators:
            raise FormulaError("':' cannot be used in arithmetic.", node.span, "Multiply with *.")
