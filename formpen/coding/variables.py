"""What is learned once about each variable: a number's shift, a factor's levels."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from formpen.coding.bases import Basis, Polynomials
from formpen.data import levels as level_rules
from formpen.data.columns import Labelled, label_of_variable
from formpen.data.label_counts import Finder, LabelCounts
from formpen.errors import DataError, FormulaError
from formpen.syntax import tree
from formpen.text.phrases import counted, listing

MISSING = "(missing)"
# Enough for a curve to look smooth, and for its extremes to be found.
_GRID_POINTS = 101


@dataclass(slots=True, eq=False)
class Numeric:
    """Z holds x - shift, for a typical value of x, so that timestamps keep their digits.

    If training rows lack it, Z holds 0 there, and one more column that is 1 there.
    """

    node: tree.Node
    shift: float = 0.0
    indicator: bool = False
    like_codes: bool = False
    # Whether a row that lacks it is still fitted and predicted, and how many cases did lack it.
    keeps_gaps: bool = False
    missing_rows: float = 0.0
    # Whether the column held dates or durations, which count in days.
    in_days: bool = False
    is_smooth: ClassVar[bool] = False

    @property
    def has_missing(self) -> bool:
        return self.missing_rows > 0

    @property
    def value_width(self) -> int:
        """Its columns, apart from the indicator of gaps."""
        return 1

    @property
    def width(self) -> int:
        return self.value_width + (self.missing_rows > 0)

    @property
    def label(self) -> str:
        return label_of_variable(self.node)

    @property
    def names(self) -> list[str]:
        """Of its coefficients in original units."""
        return self._with_gap(self.value_names, self.label)

    @property
    def value_names(self) -> list[str]:
        return [self.label]

    def in_own_units(self, columns: np.ndarray, observed: np.ndarray | float = 1.0) -> np.ndarray:
        """From its (value_width, ...) columns of Z to what its coefficients multiply."""
        return columns + self.shift * observed

    def _with_gap(self, names: list[str], stem: str) -> list[str]:
        return [*names, f"{stem}[{MISSING}]"] if self.missing_rows else names


@dataclass(slots=True, eq=False, kw_only=True)
class Smooth(Numeric):
    """Z holds the columns of a basis, which `written` names as the formula does."""

    basis: Basis
    written: str
    # The least and the greatest value in training.
    extent: tuple[float, float]
    # Whether its days are those of dates, rather than of durations.
    of_dates: bool = False
    is_smooth: ClassVar[bool] = True

    @property
    def value_width(self) -> int:
        return self.basis.width

    @property
    def grid(self) -> np.ndarray:
        """Points across the training range."""
        return np.linspace(*self.extent, _GRID_POINTS)

    @property
    def label(self) -> str:
        return self.written if self.node.ambiguous else label_of_variable(self.node)

    @property
    def coded_names(self) -> list[str]:
        numbered = [f"{self.written}[{k + 1}]" for k in range(self.value_width)]
        return self._with_gap(numbered, self.written)

    @property
    def value_names(self) -> list[str]:
        if not isinstance(self.basis, Polynomials):
            return self.coded_names[: self.value_width]
        plain = replace(self.node, ambiguous=False)
        powers = (
            tree.Operation(("^",), (plain, tree.Number(str(k + 1))))
            for k in range(1, self.value_width)
        )
        names = [label_of_variable(plain), *(f"I({power})" for power in powers)]
        return [f"{self.written}[{name}]" for name in names] if self.node.ambiguous else names

    def in_own_units(self, columns: np.ndarray, observed: np.ndarray | float = 1.0) -> np.ndarray:
        listed = self.basis.original()
        return np.linalg.solve(listed[1:].T, (columns.T - np.multiply.outer(observed, listed[0])).T)


@dataclass(slots=True, eq=False)
class Factor:
    """Z holds a level's position for each row. A level for missing answers comes last."""

    node: tree.Node
    levels: list[str]
    rows: np.ndarray
    weights: np.ndarray
    has_missing: bool = False
    ordered: bool = False
    order_inferred: bool = False
    keeps_gaps: bool = False
    is_smooth: ClassVar[bool] = False

    @property
    def label(self) -> str:
        return label_of_variable(self.node)

    @property
    def width(self) -> int:
        return len(self.levels)

    @property
    def answers(self) -> list[str]:
        return self.levels[: self.width - self.has_missing]

    @property
    def names(self) -> list[str]:
        label = self.label
        return [f"{label}[{level}]" for level in self.levels]

    def recoding(self, found: Labelled | LabelCounts) -> np.ndarray:
        """A table from the codes of `found` to levels: `width` if unseen, -1 if missing."""
        table = level_rules.match(found.labels, self.answers)
        table[table < 0] = self.width
        return np.append(table, np.int32(self.width - 1 if self.has_missing else -1))

    def position(self, label: str, option: str, span: tree.Span | None) -> int:
        position = int(level_rules.match([label], self.levels)[0])
        if position < 0:
            hint = f"Its levels are {listing(self.levels, 12)}."
            raise FormulaError(f"{option}={label} is not a level of {self.label}.", span, hint)
        return position


Variable = Numeric | Factor


def learn_factor(
    finder: Finder,
    node: tree.Node,
    found: LabelCounts,
    declared: tuple[str, ...] | None = None,
    needs_order: bool = False,
) -> Factor:
    rows, weight, present = found.rows, found.weights, found.present
    inferred = False
    if declared is not None:
        levels = _declared_levels(finder, node, present, declared)
    elif found.ordered:
        levels = found.labels
    elif found.declared or (found.listed and not needs_order):
        levels = present
    elif needs_order:
        levels, inferred = _evident_levels(node, present), True
    else:
        levels = level_rules.sort(present)
    has_missing = bool(rows[-1])
    if has_missing and MISSING in levels:
        raise DataError(
            f"{node} has the label {MISSING!r} and missing values, which would share a name.",
            node.span,
            "Give those rows that label too, or rename it.",
        )
    empty = np.zeros(0)
    factor = Factor(node, [*levels, *[MISSING] * has_missing], empty, empty, has_missing)
    table = factor.recoding(found) % (factor.width + 1)
    factor.rows, factor.weights = (
        np.bincount(table, totals, factor.width + 1)[:-1] for totals in (rows, weight)
    )
    factor.ordered, factor.order_inferred = found.ordered or needs_order, inferred
    return factor


def _declared_levels(
    finder: Finder, node: tree.Node, present: list[str], declared: tuple[str, ...]
) -> list[str]:
    levels = list(declared)
    if len(set(levels)) < len(levels):
        twice = next(level for i, level in enumerate(levels) if level in levels[:i])
        raise FormulaError(f"levels= lists {twice} twice.", node.span)
    positions = level_rules.match(present, levels).tolist()
    strays = [label for label, position in zip(present, positions, strict=True) if position < 0]
    if strays:
        count, where = finder.rows(node, strays, kept=True)
        raise DataError(
            f"{node} has {listing(map(repr, strays))} in {counted(count, 'row')} "
            f"({where}), which levels= does not list.",
            node.span,
            "Add to the list, or correct those rows.",
        )
    # The data's own spelling decides what later data must match.
    for label, position in zip(present, positions, strict=True):
        levels[position] = label
    return levels


def _evident_levels(node: tree.Node, present: list[str]) -> list[str]:
    levels = level_rules.evident_order(present)
    if levels is None:
        spelled = [tree.spell_label(label) for label in level_rules.sort(present)]
        raise DataError(
            f"the levels of {node} need an order, and their labels do not show one.",
            node.span,
            f"Rearrange these from lowest to highest: levels=[{listing(spelled, 100)}]",
        )
    return levels
