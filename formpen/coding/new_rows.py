"""Z for rows that the design was not learned from."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from formpen.coding import unseen
from formpen.coding.layout import Block, Layout
from formpen.coding.variables import Factor
from formpen.data import levels
from formpen.data.columns import Labelled, label_of_variable, read_numbers
from formpen.data.frame import Frame
from formpen.data.series import holds_times
from formpen.data.values import Values
from formpen.errors import DataError
from formpen.matrices.raw_rows import RawRows
from formpen.text.phrases import counted, listing, nearest

UNSEEN_CHOICES = ("error", "nan", "average")
CHOICES_HINT = (
    'The choices are unseen="error", unseen="nan" (no prediction) and '
    'unseen="average" (the mean effect).'
)
# Among more levels than this, the nearest spelling is slow to find and likely to be chance.
_MOST_COMPARED = 1000


@dataclass
class Support:
    """What a model needs of new rows, and where its training rows leave it nothing to say.

    Variables are given by their positions in the design.
    """

    # The variables that predictions depend on; None for all.
    needed: Sequence[int] | None = None
    # The factors in which a level with no training rows counts as unseen.
    need_rows: Collection[int] = ()
    # The factors in which an unseen level is filled in from its place in the order.
    ordered: Collection[int] = ()
    # The weight in each cell, for crossed factors in which an empty cell counts as unseen.
    cells: Mapping[Block, np.ndarray] = field(default_factory=dict)
    # Of Z's numeric columns. With them, a gap where training had none gets the mean effect.
    means: np.ndarray | None = None
    # The groups of random effects, among which a new or missing one has no effect.
    random: Collection[int] = ()
    # The factors in which an unseen level is no error, and is filled in as for "average".
    lenient: Collection[int] = ()


@dataclass
class NewRows:
    """`rows` holds the needed variables only, as `layout` places them."""

    rows: RawRows
    layout: Layout
    # For each needed variable of the design, its position in `layout`.
    positions: dict[int, int]
    # The columns of the design's Z that are those of `layout`.
    columns: np.ndarray | slice
    column_values: Values
    recodings: list[np.ndarray]
    unusable: np.ndarray
    # The rows with an effect that was filled in.
    averaged: np.ndarray
    fillers: dict[Block, unseen.Filler]
    # Set where each factor has one more level, which stands for the average of the others.
    widened: Layout | None
    # How many rows got a variable's mean effect, for a gap where training had none.
    new_gaps: dict[str, int]
    # The positions in `layout` of the groups of random effects.
    random: Collection[int] = ()

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        """(k, width) coefficients of the design's Z to (k, rows) values, NaN where unusable."""
        layout, coefficients = self.layout, coefficients[:, self.columns]
        if self.widened:
            narrow, coefficients = coefficients, np.zeros((len(coefficients), self.widened.width))
            coefficients[:, : layout.dense_width] = narrow[:, : layout.dense_width]
            for block in layout.products:
                table = self.filled(narrow[:, layout.span(block)], block)
                coefficients[:, self.widened.span(block)] = table.reshape(len(narrow), -1)
        result = self.rows.times(coefficients)
        result[:, self.unusable] = np.nan
        return result

    def filled(self, coefficients: np.ndarray, block: Block) -> np.ndarray:
        """A block's (k, size) coefficients as a table, with what stands in for the unseen."""
        layout = self.layout
        factors = tuple(i for i in block if i >= len(layout.numerics))
        if fill := self.fillers.get(factors):
            coefficients = fill(coefficients.reshape(-1, layout.size(factors)))
        table = coefficients.reshape(-1, *(layout.widths[i] for i in block))
        for axis, variable in enumerate((layout.variables[i] for i in block), start=1):
            if self.widened and isinstance(variable, Factor):
                average = np.average(table, axis, variable.weights, keepdims=True)
                average *= block[axis - 1] not in self.random
                table = np.concatenate([table, average], axis)
        return table

    def levels(self, position: int) -> np.ndarray:
        """Each row's level of the factor at this position of `layout`."""
        at = position - len(self.layout.numerics)
        return self.recodings[at][self.column_values.labelled[at].codes]


def read_new_rows(
    whole: Layout, frame: Frame, choice: str, support: Support | None = None, strict: bool = True
) -> NewRows:
    """Unless `strict`, an undefined value makes its row unusable rather than an error."""
    support = support or Support()
    layout, positions, columns = _narrowed(whole, support.needed)
    _require_same_units(layout, frame)
    values = Values(frame, [v.node for v in layout.numerics], [f.node for f in layout.factors])
    unusable, strange = np.zeros((2, len(frame)), bool)
    # The variables for whose gaps nothing was learned.
    unlearned = {i for i, variable in enumerate(layout.variables) if not variable.has_missing}
    gaps = dict(values.missing_numbers(unlearned))
    recodings: dict[int, np.ndarray] = {}
    has_new_groups = False
    factors = zip(list(positions)[len(layout.numerics) :], layout.factors, strict=True)
    for (index, factor), found in zip(factors, values.labelled, strict=True):
        table = factor.recoding(found)
        if index in support.random:
            table[-1] = factor.width - factor.has_missing
            has_new_groups |= bool((table == factor.width)[found.codes].any())
            recodings[index] = table
            continue
        if index in support.need_rows:
            table[np.append(factor.rows == 0, [False, False])[table]] = factor.width
        if (table == factor.width).any() and (new := (table == factor.width)[found.codes]).any():
            if choice == "error" and index not in support.lenient:
                raise _unseen_error(factor, found, new)
            strange |= new
            if index in support.ordered:
                _place_in_order(table, factor, found)
        if not factor.has_missing and (missing := found.codes < 0).any():
            gaps[positions[index]] = missing
            table[-1] = factor.width if factor.keeps_gaps and support.means is not None else 0
        recodings[index] = np.maximum(table, 0)
    for i in list(gaps):
        if support.means is None or not layout.variables[i].keeps_gaps:
            unusable |= gaps.pop(i)
    found_by_index, fillers = dict(zip(recodings, values.labelled, strict=True)), {}
    for block, weights in support.cells.items():
        if not positions.keys() >= set(block):
            continue
        cells = tuple(recodings[i][found_by_index[i].codes] for i in block)
        if (new := np.pad(unseen.empty_cells(weights), (0, 1))[cells] & ~unusable).any():
            if choice == "error":
                raise _empty_cell_error(whole, block, np.array(cells)[:, new])
            strange |= new
        # An empty cell also counts in the mean effect that a gap or an unseen level gets.
        if new.any() or any(
            (at == size).any() for at, size in zip(cells, weights.shape, strict=True)
        ):
            fillers[tuple(positions[i] for i in block)] = unseen.cell_filler(weights)
    if choice == "nan":
        unusable |= strange
    for undefined in () if strict else values.undefined_numbers():
        unusable |= undefined
    values.require_finite(~unusable)
    needs_spare = has_new_groups or strange.any() or any(i >= len(layout.numerics) for i in gaps)
    widened = Layout(layout.variables, layout.products, spare_level=True) if needs_spare else None
    tables, means, new_gaps = list(recodings.values()), support.means, dict[str, int]()
    if means is not None and not isinstance(columns, slice):
        means = means[columns[: layout.numeric_width]]
    for i, missing in sorted(gaps.items()):
        strange |= missing
        if count := int(np.count_nonzero(missing & ~unusable)):
            new_gaps[label_of_variable(layout.variables[i].node)] = count
    with np.errstate(invalid="ignore"):
        rows = (widened or layout).rows(values, tables, None, means)
    if unusable.any():
        rows.dense[1:, unusable] = 0
    return NewRows(
        rows,
        layout,
        positions,
        columns,
        values,
        tables,
        unusable,
        strange,
        fillers,
        widened,
        new_gaps,
        {positions[index] for index in support.random if index in positions},
    )


def _require_same_units(layout: Layout, frame: Frame) -> None:
    """Dates count in days, and other numbers in whatever they did."""
    has_text = not all(frame.plain_numbers)
    for variable in layout.numerics:
        node = variable.node
        differs = (has_text or variable.in_days) and variable.in_days != holds_times(frame, node)
        # Gaps have no kind, and a stray word gets its own error when it is read.
        if differs and not np.isnan(read_numbers(frame, node)).all():
            then, now = ("dates", "numbers")[:: 1 if variable.in_days else -1]
            raise DataError(f"{node} held {then} in training, but holds {now} here.")


def _narrowed(
    whole: Layout, needed: Sequence[int] | None
) -> tuple[Layout, dict[int, int], np.ndarray | slice]:
    every = range(len(whole.variables))
    positions = {index: k for k, index in enumerate(every if needed is None else needed)}
    if len(positions) == len(every):
        return whole, positions, slice(None)
    products = (block for block in whole.products if positions.keys() >= set(block))
    layout = Layout(
        [whole.variables[i] for i in positions], [tuple(positions[i] for i in b) for b in products]
    )
    indices = list(positions)
    spans = (whole.span(tuple(indices[k] for k in block)) for block in layout.starts)
    return layout, positions, np.concatenate([np.arange(span.start, span.stop) for span in spans])


def _place_in_order(table: np.ndarray, factor: Factor, found: Labelled) -> None:
    """Recodes an unseen label whose place among the levels is known as the level below it."""
    has_rows = factor.rows[: len(factor.answers)] > 0
    below, listed = unseen.level_below(has_rows), factor.recoding(found)
    seen = np.flatnonzero(has_rows)
    are_numbers = seen.size and all(levels.is_number(factor.levels[k]) for k in seen)
    values = np.array([float(factor.levels[k]) if are_numbers else 0.0 for k in seen])
    rising = np.argsort(values)
    for code in np.flatnonzero(table == factor.width).tolist():
        if listed[code] < len(below):
            table[code] = below[listed[code]]
        elif are_numbers and code < len(found.labels) and levels.is_number(found.labels[code]):
            place = np.searchsorted(values[rising], float(found.labels[code]), "right")
            table[code] = seen[rising[max(int(place) - 1, 0)]]


def _unseen_error(factor: Factor, found: Labelled, strange: np.ndarray) -> DataError:
    codes = np.unique(found.codes[strange]).tolist()
    labels = [found.labels[code] if code >= 0 else factor.levels[-1] for code in codes]
    seen = list(itertools.compress(factor.levels, factor.rows))
    may_be_typo = len(seen) < _MOST_COMPARED and not labels[0].isdigit()
    guess = nearest(labels[0], seen) if may_be_typo else ""
    return DataError(
        f"{factor.label} has {'a level' if len(labels) == 1 else 'levels'} not seen in training: "
        f"{listing(map(repr, labels))}, in {counted(strange.sum(), 'row')}.",
        hint=f"{guess} {CHOICES_HINT}".strip(),
    )


def _empty_cell_error(layout: Layout, factors: Block, cells: np.ndarray) -> DataError:
    names = unseen.cell_names(layout, factors, np.unique(cells, axis=1).T)
    return DataError(
        f"{'a combination of levels was' if len(names) == 1 else 'combinations of levels were'} "
        f"not seen in training: {listing(names)}, in {counted(cells.shape[1], 'row')}.",
        hint=CHOICES_HINT,
    )
