"""A variable's values in a frame, as numbers or as labels."""

from collections.abc import Iterable, Iterator

import numpy as np

from formpen.data.expressions import (
    computed_labels,
    computed_numbers,
    holds_numbers,
    require_finite,
)
from formpen.data.frame import Frame
from formpen.data.groups import combined
from formpen.data.series import Labelled, column_labels, column_numbers
from formpen.syntax import tree
from formpen.syntax.arithmetic import columns_in, constant
from formpen.syntax.grouping import is_nesting

__all__ = [
    "Labelled",
    "columns_of",
    "holds_numbers",
    "label_of_variable",
    "read_labels",
    "read_numbers",
    "read_spellings",
    "require_finite",
]


def label_of_variable(node: tree.Node) -> str:
    if isinstance(node, tree.Name):
        if node.ambiguous:
            return tree.quote(node.name, "`")
        return "`Intercept`" if node.name == "Intercept" else node.name
    return str(node)


def columns_of(frame: Frame, nodes: Iterable[tree.Node]) -> Iterator[str]:
    """The columns that reading these variables takes."""
    known = set(frame.names)
    for node in nodes:
        for name in columns_in(node):
            if name is node or name.name in known or constant(name) is None:
                frame.position(name.name, name.span)
                yield name.name


def read_numbers(frame: Frame, node: tree.Node) -> np.ndarray:
    """Floats, not to be written to: NaN where an input is missing, inf where not defined."""
    if isinstance(node, tree.Name):
        return column_numbers(frame, node)
    return computed_numbers(frame, node)


def read_labels(frame: Frame, node: tree.Node) -> Labelled:
    return read_spellings(frame, node).merged()


def read_spellings(frame: Frame, node: tree.Node) -> Labelled:
    """Each label just as it is spelled, for matching with levels that are already known."""
    if isinstance(node, tree.Name):
        return column_labels(frame.column(node.name, node.span), node)
    if is_nesting(node):
        return combined([read_labels(frame, side) for side in node.operands])
    return computed_labels(frame, node)
