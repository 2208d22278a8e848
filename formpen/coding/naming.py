"""Keeps the names of coefficients apart, where one variable's could be read as another's."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from formpen.coding.coded_terms import CodedTerm
from formpen.coding.variables import Factor, Smooth, Variable
from formpen.syntax import tree

# The marks from which longer names are built: a:b, g[B], log(x) and `Intercept`.
_MARK = re.compile(r"[:\[(`]")


def mark_ambiguous(variables: Sequence[Variable], terms: Sequence[CodedTerm]) -> None:
    """Marks the variables that must be named as a formula writes them.

    The levels play no part, so that a fit to other rows gives the same names.
    """
    smooths = [v for v in variables if isinstance(v, Smooth)]
    columns = [(v, v.node.name) for v in variables if isinstance(v.node, tree.Name)]
    if not smooths and not _MARK.search("".join([name for _, name in columns])):
        return
    uses = Counter(name for variable in variables for name in _own_names(variable))
    multiplied = {part.variable for term in terms if len(term.parts) > 1 for part in term.parts}
    openings = {f"{name}:" for variable in multiplied for name in _own_names(variable)}
    openings |= {f"{v.label}[" for v in variables if isinstance(v, Factor)}
    openings |= {f"{smooth.written}[" for smooth in smooths} | {"`"}
    computed = {
        name
        for variable in variables
        for name in _own_names(variable)
        if not (isinstance(variable.node, tree.Name) and name == variable.label)
    }
    for variable, name in columns:
        starts = {name[: mark.end()] for mark in _MARK.finditer(name)}
        if name in computed or starts & openings:
            uses.subtract(_own_names(variable))
            variable.node = replace(variable.node, ambiguous=True)
    for smooth in smooths:
        if any(uses[name] > 1 for name in _own_names(smooth)):
            smooth.node = replace(smooth.node, ambiguous=True)


def _own_names(variable: Variable) -> set[str]:
    return {variable.label, *variable.names} if isinstance(variable, Smooth) else {variable.label}
