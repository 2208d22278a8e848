"""Keeps the names of coefficients apart, where one variable's could be read as another's."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from formpen.coding.variables import Factor, Smooth, Variable
from formpen.syntax import tree

# The marks from which longer names are built: a:b, g[B], log(x) and `Intercept`.
_MARK = re.compile(r"[:\[(`]")


def with_distinct_names(
    variables: Sequence[Variable], products: Iterable[Sequence[int]]
) -> list[Variable]:
    """The variables, with a mark on those that must be named as a formula writes them.

    The levels play no part, so that a fit to other rows gives the same names.
    """
    # Both would have a coefficient x[(missing)].
    levelled = {v.label for v in variables if isinstance(v, Factor) and v.has_missing}
    marked = [
        _ambiguous(v) if levelled and not isinstance(v, Factor) and v.label in levelled else v
        for v in variables
    ]
    smooths = {i: v for i, v in enumerate(variables) if isinstance(v, Smooth)}
    columns = {i: v.node.name for i, v in enumerate(variables) if isinstance(v.node, tree.Name)}
    if not smooths and not _MARK.search("".join(columns.values())):
        return marked
    uses = Counter(name for variable in variables for name in _own_names(variable))
    openings = {f"{name}:" for i in set().union(*products) for name in _own_names(variables[i])}
    openings |= {f"{v.label}[" for v in variables if isinstance(v, Factor) or v.has_missing}
    openings |= {f"{smooth.written}[" for smooth in smooths.values()} | {"`"}
    computed = {
        name
        for variable in variables
        for name in _own_names(variable)
        if not (isinstance(variable.node, tree.Name) and name == variable.label)
    }
    for i, name in columns.items():
        starts = {name[: mark.end()] for mark in _MARK.finditer(name)}
        if name in computed or starts & openings:
            uses.subtract(_own_names(marked[i]))
            marked[i] = _ambiguous(marked[i])
    for i in smooths:
        if any(uses[name] > 1 for name in _own_names(marked[i])):
            marked[i] = _ambiguous(marked[i])
    return marked


def _ambiguous(variable: Variable) -> Variable:
    return replace(variable, node=replace(variable.node, ambiguous=True))


def _own_names(variable: Variable) -> set[str]:
    return {variable.label, *variable.names} if isinstance(variable, Smooth) else {variable.label}
