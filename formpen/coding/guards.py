"""Refuses columns that are almost surely not what their bare use would make them."""

import itertools
import re
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from formpen.coding.variables import Factor
from formpen.data import levels
from formpen.data.label_counts import Finder, LabelCounts
from formpen.data.spellings import (
    ACCOUNTING_NEGATIVE,
    MISSING_MARKERS,
    tidied,
    tidy,
    usual_spellings,
)
from formpen.errors import DataError, FormpenWarning
from formpen.syntax import tree

# $12, 12%, and 1,200 or 1,5.
_AMOUNT = re.compile(r"-?[$€£¥₹]? ?-?\d+([.,]\d{3})*([.,]\d+)? ?[%$€£¥₹]?")
# A leading zero, or more digits than a float holds, shows that digits are no quantity.
_CODE = re.compile(r"0\d+|\d{16,}")
# A count, or the open band that ends a short scale of them: 3+, >=3, 3 or more, <1.
_BANDED_COUNT = re.compile(r"(?i)([<>]=?|[≤≥])? ?\d+ ?(\+|or more|or less|or fewer)?")
# With fewer values than this, a pattern among them may be chance.
FEW_ROWS = 10
# As many columns as fit on a screen.
_MOST_NAMED = 20
# AA, Aa and aa differ in case on purpose.
_GENOTYPE = re.compile(r"(?i)(?:([a-z])\1)+")
# Among so many names some are alike by chance, and so few of their rows cannot sway a fit.
_MANY_NAMES, _CHANCE_SHARE = 50, 0.01


class Suspect(NamedTuple):
    node: tree.Node
    problem: str
    # What to do, if it is the only one.
    hint: str


def refuse(suspects: Sequence[Suspect]) -> None:
    """One error for all the columns, so that one edit mends them."""
    if not suspects:
        return
    if len(suspects) == 1:
        raise DataError(suspects[0].problem, suspects[0].node.span, suspects[0].hint)
    named = suspects[:_MOST_NAMED]
    hint = (
        "Convert them to numbers, with stray words as missing; "
        f"for categories, write dummy({', '.join(str(suspect.node) for suspect in named)})."
    )
    lines = [
        f"{len(suspects):,} columns hold numbers as text:",
        *(f"  {suspect.problem}" for suspect in named),
    ]
    lines += [f"  ... and {len(suspects) - len(named):,} more."] * (len(suspects) > len(named))
    raise DataError("\n".join(lines), hint=hint)


def numbers_as_text(
    finder: Finder, factor: Factor, found: LabelCounts, wrapper: str
) -> list[Suspect]:
    """`wrapper` is the call that says that the labels are categories."""
    node = factor.node
    present = _present(factor)
    words = [level for level in present if not levels.is_number(level)]
    numbers = len(present) - len(words)
    if words and len(present) <= FEW_ROWS and all(map(_BANDED_COUNT.fullmatch, present)):
        return []
    # A few words among at least twice as many numbers are strays, not categories.
    if words and numbers >= max(3, 2 * len(words)):
        problem = f"{node} holds numbers, but {_located(finder, factor, words[0])}."
        remedy = "Correct such cells or make them missing"
    elif not words and numbers > FEW_ROWS and any("." in v and type(v) is str for v in present):
        example = next(level for level in present if "." in level)
        problem = f"{node} holds decimal numbers as text, such as {example[:60]!r}."
        remedy = "Convert them to numbers"
    elif len(present) > FEW_ROWS and not found.listed and all(map(_is_amount, present)):
        problem = f"{node} holds numbers as text, such as {present[-1][:60]!r}."
        remedy = "Convert them to numbers"
    else:
        return []
    return [Suspect(node, problem, f"{remedy}; for categories, write {wrapper}({node}).")]


def refuse_spellings(finder: Finder, factor: Factor) -> None:
    """North and north may be one place or two codes, and only the user knows."""
    present = _present(factor)
    rows = factor.rows[factor.rows > 0][: len(present)]
    if (usual := usual_spellings(present, rows)) and not all(map(_GENOTYPE.fullmatch, present)):
        share = rows[[label in usual for label in present]].sum() / rows.sum()
        if len(present) > _MANY_NAMES and share < _CHANCE_SHARE:
            return
        odd = next(iter(usual))
        raise DataError(
            f"{factor.node} has labels that differ only in case, spacing or punctuation: "
            f"{usual[odd][:60]!r}, and {_located(finder, factor, odd)}.",
            factor.node.span,
            "Spell them alike if they are one level. If they are two, make the column "
            "categorical, or list its levels=.",
        )


def refuse_marker(finder: Finder, factor: Factor) -> None:
    """For a response, where one more class makes another family of model."""
    if doubt := _marker_doubt(finder, factor):
        problem, advice = doubt
        hint = f"{advice} If it is a class, state the family, as in multinomial({factor.node})."
        raise DataError(problem, factor.node.span, hint)


def warn_of_marker(finder: Finder, factor: Factor) -> None:
    if doubt := _marker_doubt(finder, factor):
        problem, advice = doubt
        warnings.warn(f"{problem} It is taken as a label. {advice}", FormpenWarning, stacklevel=2)


def bare_factor(finder: Finder, factor: Factor, found: LabelCounts) -> list[Suspect]:
    if suspects := numbers_as_text(finder, factor, found, "dummy"):
        return suspects
    node = factor.node
    if np.count_nonzero(factor.rows) < FEW_ROWS:
        return []
    words = [level for level in _present(factor) if not _AMOUNT.fullmatch(level)]
    if words and all(map(ACCOUNTING_NEGATIVE.fullmatch, words)):
        problem = f"{node} holds numbers as text, such as {words[0]!r}."
        hint = f"Write negative numbers as in -5; for categories, write dummy({node})."
        return [Suspect(node, problem, hint)]
    return []


def is_quantity(label: str) -> bool:
    """A number or an amount, in any of the ways that text writes them."""
    is_number = levels.is_number(label) and not _CODE.fullmatch(label)
    return is_number or _is_amount(label) or bool(ACCOUNTING_NEGATIVE.fullmatch(label))


def _present(factor: Factor) -> list[str]:
    return list(itertools.compress(factor.answers, factor.rows.tolist()))


def _located(finder: Finder, factor: Factor, label: str) -> str:
    return f"{label[:60]!r} in {finder.rows(factor.node, [label])[1]}"


def _is_amount(label: str) -> bool:
    text = tidy(label)
    return type(label) is str and bool(_AMOUNT.fullmatch(text)) and not _CODE.fullmatch(text)


def _marker_doubt(finder: Finder, factor: Factor) -> tuple[str, str] | None:
    present = _present(factor)
    for label, text in zip(present, tidied(present), strict=True):
        if text in MISSING_MARKERS or not text:
            return (
                f"{factor.node} has {_located(finder, factor, label)}, which may mean no value.",
                f"If so, replace {label!r} with a missing value.",
            )
    return None
