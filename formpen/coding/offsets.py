"""A formula's offsets, as one amount to add to each row's linear predictors."""

from collections.abc import Sequence

import numpy as np

from formpen import limits
from formpen.data.columns import require_finite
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


def require_link_scale(offsets: Offsets, total: np.ndarray, y: np.ndarray, family: Family) -> None:
    """Refuses an offset whose exponential would overflow, most often for want of a log()."""
    given = family.offset_sign * total
    sizes = np.where((y == 0) & (given >= _NO_EXPOSURE), given, np.abs(given))
    if not family.quadratic and sizes.max() > limits.OFFSET:
        node = max(offsets, key=lambda offset: np.nanmax(np.abs(offset[1])))[0]
        raise DataError(
            f"the offset reaches {sizes.max():,.6g} in size, and on the {family.link_name} scale "
            f"the limit is {limits.OFFSET}.",
            node.span,
            f"If {node} is an exposure, write offset(log({node})).",
        )
