"""What an update does to the earlier terms as a whole: coding them anew, and narrowing `.`."""

import fnmatch
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeGuard

from formpen.coding.codings import CODINGS
from formpen.syntax import terms, tree
from formpen.syntax.options import numeral


def is_sum(node: tree.Node | None) -> TypeGuard[tree.Operation]:
    return isinstance(node, tree.Operation) and node.operators[0] in "+-"


def flattened(node: tree.Node) -> tree.Node:
    """`(a + b) - c` as `a + b - c`."""
    first = next(iter(node.children()), None)
    if is_sum(node) and is_sum(first):
        operands = first.operands + node.operands[1:]
        return replace(node, operators=first.operators + node.operators, operands=operands)
    return node


def without_columns(node: tree.Node, columns: Sequence[str]) -> tree.Node:
    """The terms, with these columns taken out of each wildcard that would match them."""
    if terms.is_wildcard(node):
        patterns = [getattr(p, "text", None) or getattr(p, "name", "") for p in node.children()]
        matched = (c for c in columns if any(fnmatch.fnmatchcase(c, p) for p in patterns or "*"))
        return tree.joined("-", [node, *map(tree.Name, matched)])
    return flattened(node.map(lambda child: without_columns(child, columns)))


def with_dots_recoded(call: tree.Call, old: tree.Node) -> tree.Node:
    """A coding such as `std(. - a, b)`, in which the dot stands for the `old` terms."""
    settings = tuple(filter(numeral, call.arguments))
    coding = replace(call, arguments=settings)
    summands: list[tree.Node] = []
    others = []
    for argument in call.arguments:
        first, *removed = argument.operands if _is_difference(argument) else [argument]
        if isinstance(first, tree.Dot):
            summands.append(tree.joined("-", [_recoded(old, coding, removed), *removed]))
        elif not numeral(argument):
            others.append(argument)
    if not summands:
        return call
    if others:
        summands.append(replace(call, arguments=(*others, *settings)))
    return flattened(tree.joined("+", summands))


def _is_difference(node: tree.Node) -> TypeGuard[tree.Operation]:
    return isinstance(node, tree.Operation) and set(node.operators) == {"-"}


def _recoded(
    node: tree.Node, coding: tree.Call, spared: list[tree.Node], removing: bool = False
) -> tree.Node:
    """The same terms, with each variable but the `spared` under that coding."""
    name = node.name if isinstance(node, tree.Call) else None
    if isinstance(node, tree.Operation):
        signs = ("+", *node.operators)
        operands = (
            _recoded(operand, coding, spared, removing != (sign == "-"))
            for sign, operand in zip(signs, node.operands, strict=True)
        )
        return replace(node, operands=tuple(operands))
    if name == "block" or (isinstance(node, tree.Unary) and node.operator != "!"):
        negates = isinstance(node, tree.Unary) and node.operator == "-"
        return node.map(lambda child: _recoded(child, coding, spared, removing != negates))
    # A bare variable after a minus removes its term however that is coded.
    if name in ("offset", "strata") or numeral(node) or (removing and name not in CODINGS):
        return node
    is_coded = isinstance(node, tree.Call) and name in CODINGS
    variables = node.arguments if isinstance(node, tree.Call) and is_coded else (node,)
    changed = [v for v in variables if not numeral(v) and v not in spared]
    if not changed:
        return node
    recoded: list[tree.Node] = [replace(coding, arguments=(*changed, *coding.arguments))]
    if isinstance(node, tree.Call) and any(variable in spared for variable in variables):
        recoded.append(replace(node, arguments=tuple(v for v in variables if v not in changed)))
    return tree.joined("+", recoded)
