"""Z for rows that the design was not learned from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from formpen.coding.frame import Frame
from formpen.coding.layout import Layout
from formpen.coding.reading import Reading
from formpen.coding.values import Labelled
from formpen.coding.variables import Factor
from formpen.errors import DataError
from formpen.phrases import counted, listing, nearest
from formpen.raw_rows import RawRows

UNSEEN_CHOICES = ("error", "nan", "average")


@dataclass
class NewRows:
    rows: RawRows
    unusable: np.ndarray
    layout: Layout
    # Set where each factor has one more level, which stands for the average of the others.
    widened: Layout | None = None

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        """(k, width) coefficients of Z to (k, rows) values, NaN in the unusable rows."""
        if self.widened:
            coefficients = self._with_averages(coefficients, self.widened)
        result = self.rows.times(coefficients)
        result[:, self.unusable] = np.nan
        return result

    def _with_averages(self, coefficients: np.ndarray, widened: Layout) -> np.ndarray:
        layout = self.layout
        result = np.zeros((len(coefficients), widened.width))
        result[:, : layout.dense_width] = coefficients[:, : layout.dense_width]
        for block in layout.products:
            table = coefficients[:, layout.span(block)].reshape(
                -1, *(layout.widths[i] for i in block)
            )
            for axis, variable in enumerate((layout.variables[i] for i in block), start=1):
                if isinstance(variable, Factor):
                    average = np.average(table, axis, variable.weights, keepdims=True)
                    table = np.concatenate([table, average], axis)
            result[:, widened.span(block)] = table.reshape(len(coefficients), -1)
        return result


def read_new_rows(
    layout: Layout, frame: Frame, unseen: str, need_rows: Sequence[Factor] = (), strict: bool = True
) -> NewRows:
    """For the factors in `need_rows`, a level that had no training rows counts as unseen.

    Unless `strict`, an undefined value makes its row unusable rather than an error.
    """
    reading = Reading(frame, [v.node for v in layout.numerics], [f.node for f in layout.factors])
    unusable = np.zeros(len(frame), bool)
    for _, missing in reading.missing_numbers():
        unusable |= missing
    tables, any_unseen = [], False
    for factor, found in zip(layout.factors, reading.labelled, strict=True):
        table = factor.recoding(found)
        if factor in need_rows:
            table[np.append(factor.rows == 0, [False, False])[table]] = factor.width
        if (table == factor.width).any() and (
            strange := (table == factor.width)[found.codes]
        ).any():
            if unseen == "error":
                raise _unseen_error(factor, found, strange)
            any_unseen = True
            if unseen == "nan":
                unusable |= strange
        if not factor.has_missing:
            unusable |= found.codes < 0
        tables.append(np.maximum(table, 0))
    for undefined in () if strict else reading.undefined_numbers():
        unusable |= undefined
    reading.require_finite(~unusable)
    widened = Layout(layout.variables, layout.products, spare_level=True) if any_unseen else None
    with np.errstate(invalid="ignore"):
        rows = (widened or layout).rows(reading, tables, None)
    if unusable.any():
        rows.dense[1:, unusable] = 0
    return NewRows(rows, unusable, layout, widened)


def _unseen_error(factor: Factor, found: Labelled, strange: np.ndarray) -> DataError:
    labels = [found.labels[code] for code in np.unique(found.codes[strange]).tolist()]
    seen = [level for level, rows in zip(factor.levels, factor.rows, strict=True) if rows]
    guess = nearest(labels[0], seen) if len(seen) < 1000 and not labels[0].isdigit() else ""
    return DataError(
        f"{factor.label} has {'a level' if len(labels) == 1 else 'levels'} not seen in training: "
        f"{listing(map(repr, labels))}, in {counted(strange.sum(), 'row')}.",
        hint=(guess and guess + " ")
        + 'The choices are unseen="error", unseen="nan" (no prediction) and '
        'unseen="average" (the mean effect).',
    )
