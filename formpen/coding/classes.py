"""The classes of a categorical response, in the order that its family gives a meaning to."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from formpen import limits
from formpen.coding import guards
from formpen.coding.variables import learn_factor
from formpen.data import levels
from formpen.data.columns import Labelled
from formpen.data.label_counts import Finder, LabelCounts
from formpen.errors import DataError, FormulaError
from formpen.families import Family
from formpen.syntax import tree
from formpen.syntax.options import Numeral
from formpen.text.phrases import counted, listing

# Says how to regain rows that missing values have cost: those that a test picks by their classes.
GapsAdvice = Callable[[Callable[[Labelled], np.ndarray]], str]


def choose_classes(
    family: Family,
    node: tree.Node,
    found: LabelCounts,
    all_rows: int,
    is_stated: bool,
    finder: Finder,
    gaps_advice: GapsAdvice,
) -> list[Any]:
    """A class with no rows is left out: its probability would be 0.

    `found` counts the kept rows, and weighs its labels by their rows among all.
    """
    declared = family.settings.get("levels")
    factor = learn_factor(finder, node, found, declared, family.has_thresholds)
    present = list(itertools.compress(factor.levels, factor.rows))
    if len(present) < 2:
        lost = bool(found.weights[:-1][levels.match(found.labels, present) < 0].any())
        left = f" in the {counted(factor.rows.sum(), 'row')} left of {all_rows:,}" * lost
        raise DataError(
            f"{node} has one class only{left}, {present[0]!r}, so there is nothing to tell apart.",
            node.span,
            gaps_advice(functools.partial(_are_not, present)) if lost else "",
        )
    if not is_stated and not found.declared:
        guards.refuse(guards.numbers_as_text(finder, factor, found, "multinomial"))
    if declared is None and not found.listed:
        guards.refuse_spellings(finder, factor)
        (guards.warn_of_marker if is_stated else guards.refuse_marker)(finder, factor)
    if len(present) > limits.CLASSES:
        raise DataError(
            f"{node} has {len(present):,} classes, and the limit is {limits.CLASSES}.",
            node.span,
            f"If they are measurements, write gaussian({node}).",
        )
    if not family.by_class:
        present = _with_event_last(node, present, family.settings.get("event"))
    return list(map(levels.value_of, present))


def _are_not(classes: list[str], found: Labelled) -> np.ndarray:
    return np.append(levels.match(found.labels, classes) < 0, False)[found.codes]


def _with_event_last(node: tree.Node, present: list[str], event: str | None) -> list[str]:
    numbers = all(isinstance(label, Numeral) for label in present)
    if len(present) > 2:
        one = (
            f"I({node} > {present[len(present) // 2]})"
            if numbers
            else f"I({node} == {tree.String(present[-1])})"
        )
        counts = f"binomial({node}, trials=n) for counts, " * numbers
        if numbers and all(0 <= float(label) <= 1 for label in present):
            hint = "Pass weights= with each row's number of trials, or write binomial(k, trials=n)."
            raise DataError(f"{node} holds shares, but of how many trials?", node.span, hint)
        raise DataError(
            f"a binomial response has two classes, but {node} has {len(present):,}: "
            f"{listing(present)}.",
            node.span,
            f"Write {counts}{one} for two classes, or multinomial({node}) or ordinal({node}) "
            "for all.",
        )
    if event is not None:
        position = levels.match([event], present)[0]
        if position < 0:
            hint = f"Its classes are {listing(present)}."
            raise FormulaError(f"event={event} is not a class of {node}.", node.span, hint)
        return [present[1 - position], present[position]]
    if numbers and not set(present) <= {"0", "1", "False", "True"}:
        raise DataError(
            f"a binomial response of numbers is 0 or 1, but {node} has {listing(present)}.",
            node.span,
            f"Name the event: binomial({node}, event={present[-1]}).",
        )
    return sorted(present) if numbers else present
