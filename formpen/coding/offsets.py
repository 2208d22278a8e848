"""A formula's offsets, as one amount to add to each row's linear predictors."""

from collections.abc import Sequence

import numpy as np

from formpen import limits
from formpen.data.columns import read_numbers, require_finite
from formpen.data.frame import Frame
from formpen.errors import DataError
from formpen.families import Family
from formpen.syntax import tree

Offsets = Sequence[tuple[tree.Node, np.ndarray]]
# An offset far below 0 is how a row with no exposure is marked; down to this, it is let through.
_NO_EXPOSURE = -1e9


def total_offset(
    frame: Frame, offsets: Offsets, keep: np.ndarray | None, family: Family
) -> np.ndarray | None:
    for node, values in offsets:
        require_finite(frame, node, values, keep)
    kept = [values if keep is None else values[keep] for _, values in offsets]
    return family.offset_sign * np.sum(kept, axis=0) if kept else None


def unexposed(frame: Frame, offsets: Offsets) -> np.ndarray:
    """The rows in which an offset is the logarithm of 0."""
    rows = np.zeros(len(frame), bool)
    for node, values in offsets:
        if np.isinf(values).any():
            rows |= _is_log_of_zero(frame, node)
    return rows


def _is_log_of_zero(frame: Frame, node: tree.Node) -> np.ndarray:
    parts: list[tree.Node] = []
    if isinstance(node, tree.Name):
        return read_numbers(frame, node) == -np.inf
    if isinstance(node, tree.Call) and node.name == "log":
        return read_numbers(frame, node.arguments[0]) == 0
    if isinstance(node, tree.Call) and node.name == "I":
        parts = [*node.arguments]
    elif isinstance(node, tree.Operation) and node.operators[0] in ("+", "-"):
        parts = [node.operands[0], *(part for sign, part in node.steps() if sign == "+")]
    return np.any([np.zeros(len(frame), bool), *(_is_log_of_zero(frame, p) for p in parts)], axis=0)


def require_link_scale(offsets: Offsets, total: np.ndarray, y: np.ndarray, family: Family) -> None:
    """Refuses an offset whose exponential would overflow, most often for want of a log()."""
    given = family.offset_sign * total
    sizes = np.where((y == 0) & (given >= _NO_EXPOSURE), given, np.abs(given))
    if not family.quadratic and sizes.max(initial=0) > limits.OFFSET:
        node = max(offsets, key=lambda offset: np.nanmax(np.abs(offset[1])))[0]
        raise DataError(
            f"the offset reaches {sizes.max():,.6g} in size, and on the {family.link_name} scale "
            f"the limit is {limits.OFFSET}.",
            node.span,
            f"If {node} is an exposure, write offset(log({node})).",
        )
