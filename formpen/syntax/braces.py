"""Alternatives in braces: `{lasso, group}(λ=cv)` stands for one formula with each."""

import itertools
import math
import re

from formpen import limits
from formpen.errors import FormulaError, Span
from formpen.syntax.comments import PASSED_OVER, refuse_stata_interaction

_MARKS = re.compile(PASSED_OVER + r"|[][(){},]", re.DOTALL)
# All the alternatives are parsed before any is fitted, which should take seconds at most.
_ALL_CHARACTERS = 10 * limits.FORMULA_CHARACTERS


def expand(text: str) -> list[tuple[tuple[str, ...], str]]:
    """Each combination: the alternatives chosen, and the formula's text with them in place."""
    refuse_stata_interaction(text)
    fixed, choices = _split(text)
    count = math.prod(map(len, choices))
    if count > limits.ALTERNATIVES or count * len(text) > _ALL_CHARACTERS:
        raise FormulaError(
            f"the braces give {min(count, 10**12):,} formulas of {len(text):,} characters, and "
            f"the limit is {limits.ALTERNATIVES:,}, or fewer if they are very long."
        )
    return [
        (chosen, "".join(a + b for a, b in zip(fixed, (*chosen, ""), strict=True)))
        for chosen in itertools.product(*choices)
    ]


def _split(text: str) -> tuple[list[str], list[list[str]]]:
    """The text around the braces, and the alternatives in each pair."""
    fixed: list[str] = []
    choices: list[list[str]] = []
    opened, start, depth = None, 0, 0
    for found in _MARKS.finditer(text):
        mark, span = found[0], Span(text, *found.span())
        if mark == "{":
            if opened:
                raise FormulaError(
                    "braces cannot be nested.", span, "List the alternatives in one pair."
                )
            fixed.append(text[start : span.start])
            choices.append([])
            opened, start, depth = span, span.end, 0
        elif mark == "}" and not opened:
            raise FormulaError("'}' closes nothing.", span)
        elif opened and (mark == "}" or (mark == "," and depth == 0)):
            choices[-1].append(text[start : span.start].strip(" "))
            opened, start = opened if mark == "," else None, span.end
        else:
            depth += (mark in ("(", "[")) - (mark in (")", "]"))
    if opened:
        raise FormulaError("a closing '}' is missing.", opened)
    return [*fixed, text[start:]], choices
