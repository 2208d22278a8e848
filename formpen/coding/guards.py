"""Refuses columns that are almost surely not what their bare use would make them."""

import re

import numpy as np

from formpen.coding import levels
from formpen.coding.frame import Frame
from formpen.coding.values import Labelled
from formpen.coding.variables import Factor
from formpen.errors import DataError
from formpen.syntax import tree

_IDENTIFIER = re.compile(
    r"(?i:(.*[_. ])?id|id[_. ].*|row[_. ]?(names?|id|num|number|no)?|index|unnamed: \d+)"
    r"|.*[a-z]I[Dd]"
)
_FEW_ROWS = 10


def check_numbers_as_text(frame: Frame, factor: Factor, found: Labelled, wrapper: str) -> None:
    """`wrapper` is the call that says that the labels are categories."""
    node = factor.node
    present = [level for level, rows in zip(factor.levels, factor.rows, strict=True) if rows]
    words = [level for level in present if not levels.is_number(level)]
    numbers = len(present) - len(words)
    if words and numbers >= max(3, 2 * len(words)):
        rows = np.flatnonzero(found.codes == found.labels.index(words[0]))
        raise DataError(
            f"{node} holds numbers, but {words[0][:60]!r} in {frame.name_rows(rows)}.",
            node.span,
            f"Correct such cells or make them missing; for categories, write {wrapper}({node}).",
        )
    if not words and numbers > _FEW_ROWS and any("." in v and type(v) is str for v in present):
        raise DataError(
            f"{node} holds decimal numbers as text, such as {present[0][:60]!r}.",
            node.span,
            f"Convert them to numbers; for categories, write {wrapper}({node}).",
        )


def check_bare_factor(frame: Frame, factor: Factor, found: Labelled) -> None:
    check_numbers_as_text(frame, factor, found, "dummy")
    node, present = factor.node, np.flatnonzero(factor.rows)
    if len(present) >= _FEW_ROWS and len(present) > 0.8 * factor.rows.sum():
        raise DataError(
            f"{node} has {len(present):,} levels in {factor.rows.sum():,.0f} rows, "
            "like an identifier.",
            node.span,
            f"Remove it with - {node}, or write dummy({node}) to use it all the same.",
        )


def check_dotted_integers(node: tree.Name, values: np.ndarray) -> None:
    """For a column that `.` took in, and whose first values are whole numbers."""
    if _IDENTIFIER.fullmatch(node.name) and _distinct_integers(values):
        what = "looks like an identifier"
    elif len(values) >= _FEW_ROWS and values[1] - values[0] == 1 and (np.diff(values) == 1).all():
        what = "rises by one in each row, like a row counter"
    else:
        return
    raise DataError(
        f"'.' takes in {node}, which {what}.",
        node.span,
        f"Remove it with - {node}, or name it as a term (+ {node}) to use it.",
    )


def _distinct_integers(values: np.ndarray) -> bool:
    known = values[~np.isnan(values)]
    distinct = len(np.unique(known))
    return distinct > max(2, 0.9 * len(known)) and bool((known == np.floor(known)).all())
