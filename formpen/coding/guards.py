"""Refuses columns that are almost surely not what their bare use would make them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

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
_MOST_NAMED = 20


class Suspect(NamedTuple):
    node: tree.Node
    problem: str
    # What to do, if it is the only one.
    hint: str
    is_identifier: bool


def refuse(suspects: Sequence[Suspect]) -> None:
    """One error for all the columns that have one remedy, so that one edit mends them."""
    identifiers = [suspect for suspect in suspects if suspect.is_identifier]
    alike = identifiers or suspects
    if not alike:
        return
    if len(alike) == 1:
        raise DataError(alike[0].problem, alike[0].node.span, alike[0].hint)
    named = alike[:_MOST_NAMED]
    names = [str(suspect.node) for suspect in named]
    if identifiers:
        what = "seem to name or count the rows"
        hint = (
            f"Remove them with - {' - '.join(names)}. "
            "To use one, write + name for numbers, or dummy(name) for labels."
        )
    else:
        what = "hold numbers as text"
        hint = (
            "Convert them to numbers, with stray words as missing; "
            f"for categories, write dummy({', '.join(names)})."
        )
    lines = [f"{len(alike):,} columns {what}:", *(f"  {suspect.problem}" for suspect in named)]
    lines += [f"  ... and {len(alike) - len(named):,} more."] * (len(alike) > len(named))
    raise DataError("\n".join(lines), hint=hint)


def numbers_as_text(frame: Frame, factor: Factor, found: Labelled, wrapper: str) -> list[Suspect]:
    """`wrapper` is the call that says that the labels are categories."""
    node = factor.node
    present = [level for level, rows in zip(factor.levels, factor.rows, strict=True) if rows]
    words = [level for level in present if not levels.is_number(level)]
    numbers = len(present) - len(words)
    if words and numbers >= max(3, 2 * len(words)):
        rows = np.flatnonzero(found.codes == found.labels.index(words[0]))
        problem = f"{node} holds numbers, but {words[0][:60]!r} in {frame.name_rows(rows)}."
        remedy = "Correct such cells or make them missing"
    elif not words and numbers > _FEW_ROWS and any("." in v and type(v) is str for v in present):
        example = next(level for level in present if "." in level)
        problem = f"{node} holds decimal numbers as text, such as {example[:60]!r}."
        remedy = "Convert them to numbers"
    else:
        return []
    return [Suspect(node, problem, f"{remedy}; for categories, write {wrapper}({node}).", False)]


def bare_factor(frame: Frame, factor: Factor, found: Labelled) -> list[Suspect]:
    if suspects := numbers_as_text(frame, factor, found, "dummy"):
        return suspects
    node, present, rows = factor.node, np.count_nonzero(factor.rows), factor.rows.sum()
    if present < _FEW_ROWS or present <= 0.8 * rows:
        return []
    problem = f"{node} has {present:,} levels in {rows:,.0f} rows, like an identifier."
    hint = f"Remove it with - {node}, or write dummy({node}) to use it all the same."
    return [Suspect(node, problem, hint, True)]


def dotted_integers(node: tree.Name, values: np.ndarray) -> list[Suspect]:
    """For a column that `.` took in, and whose first values are whole numbers."""
    if _IDENTIFIER.fullmatch(node.name) and _distinct_integers(values):
        what = "looks like an identifier"
    elif len(values) >= _FEW_ROWS and values[1] - values[0] == 1 and (np.diff(values) == 1).all():
        what = "rises by one in each row, like a row counter"
    else:
        return []
    hint = f"Remove it with - {node}, or name it as a term (+ {node}) to use it."
    return [Suspect(node, f"'.' takes in {node}, which {what}.", hint, True)]


def _distinct_integers(values: np.ndarray) -> bool:
    known = values[~np.isnan(values)]
    distinct = len(np.unique(known))
    return distinct > max(2, 0.9 * len(known)) and bool((known == np.floor(known)).all())
