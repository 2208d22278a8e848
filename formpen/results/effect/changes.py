"""The changes to a column whose effect is asked for: from one level to another, or a nudge."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from formpen.coding.coded_terms import CodedTerm
from formpen.coding.variables import Factor, Numeric, Variable
from formpen.data.columns import holds_numbers, label_of_variable, read_labels, read_numbers
from formpen.data.frame import Frame
from formpen.errors import FormpenError
from formpen.fitting.model_frame import ModelFrame
from formpen.syntax import tree
from formpen.syntax.arithmetic import columns_in
from formpen.syntax.functions import DATE_PARTS, FUNCTIONS
from formpen.text.phrases import listing, nearest

# A central difference over this share of a number's scale is exact to about 8 digits.
_NUDGE = 1e-4
_SMOOTH_OPERATORS = {"+", "-", "*", "/", "^"}


@dataclass(frozen=True)
class Levels:
    """Every row is given each level in turn. The first is the reference."""

    column: str
    # Of the comparisons with the reference.
    names: list[str]
    # For each level, a row of the frame that has it; and each row's level, or -1.
    examples: list[int]
    codes: np.ndarray

    def frames(self, whole: Frame, rows: Frame) -> Iterator[Frame]:
        values = whole.column(self.column).array
        for example in self.examples:
            yield rows.with_column(self.column, values.take(np.full(len(rows), example)), set())

    def regressors(self) -> Iterator[np.ndarray]:
        """Each level's indicator; of two levels, one says all."""
        first = int(len(self.examples) == 2)
        return ((self.codes == k).astype(float) for k in range(first, len(self.examples)))


@dataclass(frozen=True)
class Slope:
    """Every row is moved a little down, and a little up."""

    column: str
    names: list[str]
    values: np.ndarray
    spread: float
    in_days: bool

    def around(self, positions: np.ndarray) -> list[np.ndarray]:
        x = self.values[positions]
        # Near 0 the nudge shrinks, since log(x) bends ever faster there.
        nudge = _NUDGE * np.abs(x).clip(_NUDGE * self.spread, self.spread)
        return [x - nudge, x + nudge]

    def frame(self, rows: Frame, x: np.ndarray) -> Frame:
        values: Any = pd.to_datetime(x, unit="D") if self.in_days else x
        return rows.with_column(self.column, values, set())

    def regressors(self) -> Iterator[np.ndarray]:
        yield np.where(np.isnan(self.values), np.nanmean(self.values), self.values)


def columns_of(term: CodedTerm) -> set[str]:
    return {name.name for part in term.parts for name in columns_in(part.variable.node)}


def terms_with(terms: list[CodedTerm], column: str) -> list[CodedTerm]:
    """The fixed terms that read the column."""
    own = [term for term in terms if column in columns_of(term)]
    if fixed := [term for term in own if not term.is_random]:
        return fixed
    if own:
        raise FormpenError(
            f"{column} is only in the random effect {own[0]}, which averages 0.",
            hint="Each group's effect is in fit.coef.",
        )
    names = sorted({name for term in terms for name in columns_of(term)})
    raise FormpenError(
        f"no term of the model has a column {column!r}.",
        hint=nearest(column, names) or f"Its columns are {listing(names) or 'none'}.",
    )


def change_of(model_frame: ModelFrame, column: str, terms: list[CodedTerm]) -> Levels | Slope:
    """`terms` are those that read the column."""
    frame, node = model_frame.frame, tree.Name(column)
    kept = model_frame.shards.whole("effect()").kept
    parts = [part for term in terms for part in term.parts if _reads(part.variable.node, column)]
    variables = list(dict.fromkeys(part.variable for part in parts))
    plain = [v for v in variables if isinstance(v.node, tree.Name)]
    bases = {p.variable: p.contrast.base or 0 for p in reversed(parts) if p.contrast}
    for factor in (v for v in plain if isinstance(v, Factor)):
        return _levels(model_frame, column, factor.node, factor, bases[factor])
    in_days = any(isinstance(v, Numeric) and v.in_days for v in plain)
    jumping = [v for v in variables if isinstance(v, Factor) or _jumps(v.node, column)]
    if len(variables) == 1 and jumping and _is_categorical_of(only := variables[0], column):
        known = only if isinstance(only, Factor) else None
        return _levels(model_frame, column, only.node, known, bases.get(only, 0))
    if not (plain or holds_numbers(frame, node)):
        return _levels(model_frame, column, node, None, 0)
    values = np.where(kept, read_numbers(frame, node), np.nan)
    zeros, ones = values == 0, values == 1
    if zeros.any() and ones.any() and (zeros | ones | np.isnan(values)).all():
        examples = [int(zeros.argmax()), int(ones.argmax())]
        return Levels(column, [label_of_variable(node)], examples, ones + (ones | zeros) * 1 - 1)
    if jumping:
        raise FormpenError(
            f"{jumping[0].label} moves in steps, so {column} has no slope.",
            hint="Make the steps a column of their own, and ask for its effect.",
        )
    spread = float(np.nanstd(values))
    if not spread > 0:
        raise FormpenError(f"{column} has one value in all the fitted rows, so it has no effect.")
    return Slope(column, [label_of_variable(node)], values, spread, in_days)


def _levels(
    model_frame: ModelFrame, column: str, node: tree.Node, factor: Factor | None, base: int
) -> Levels:
    found = read_labels(model_frame.frame, node)
    labels, codes = found.labels, found.codes
    if factor:
        labels, codes = factor.answers, factor.recoding(found)[codes]
    kept = model_frame.shards.whole("effect()").kept
    codes = np.where(kept & (codes < len(labels)), codes, -1)
    examples = np.full(len(labels) + 1, -1)
    examples[codes] = np.arange(len(codes))
    present = np.flatnonzero(examples[:-1] >= 0).tolist()
    if len(present) < 2:
        raise FormpenError(f"{node} has one level in all the fitted rows, so it has no effect.")
    order = sorted(present, key=lambda k: (k != base, k) if factor else (labels[k],))
    reference, *others = (f"{label_of_variable(node)}[{labels[k]}]" for k in order)
    places = np.full(len(examples), -1)
    places[order] = np.arange(len(order))
    names = [f"{other} - {reference}" for other in others]
    return Levels(column, names, examples[order].tolist(), places[codes])


def _reads(node: tree.Node, column: str) -> bool:
    return any(name.name == column for name in columns_in(node))


def _is_categorical_of(variable: Variable, column: str) -> bool:
    is_alone = {name.name for name in columns_in(variable.node)} == {column}
    return is_alone and (isinstance(variable, Factor) or variable.indicator)


def _jumps(node: tree.Node, column: str) -> bool:
    def is_step(part: tree.Node) -> bool:
        if isinstance(part, tree.Call):
            return part.name in DATE_PARTS or (
                part.name in FUNCTIONS and FUNCTIONS[part.name].jumps
            )
        return isinstance(part, tree.Operation) and not set(part.operators) <= _SMOOTH_OPERATORS

    return any(is_step(part) and _reads(part, column) for part in node.walk())
