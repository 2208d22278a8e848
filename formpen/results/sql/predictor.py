"""Z times coefficients in SQL, for rows as `coding/new_rows.py` reads them with unseen="nan"."""

import functools
from collections.abc import Iterator

import numpy as np

from formpen.coding import unseen
from formpen.coding.layout import Block
from formpen.coding.variables import Factor, Smooth
from formpen.model.model import Model
from formpen.results.sql.arithmetic import Arithmetic
from formpen.results.sql.columns import Columns
from formpen.results.sql.variables import Levels, Pieces
from formpen.results.sql.writer import (
    ZERO,
    Writer,
    any_of,
    case,
    is_null,
    less,
    number,
    product,
    total,
)


class Predictor:
    def __init__(self, model: Model, writer: Writer) -> None:
        design_spec = model.design.design_spec
        self._model, self._writer, self._support = model, writer, model.support
        self._layout = layout = design_spec.layout
        arithmetic = Arithmetic(Columns(model, writer), design_spec.constants)
        self._numbers, self._levels, self._pieces = {}, {}, {}
        needed = set(self._support.needed or ())
        for index in sorted(needed):
            if isinstance(variable := layout.variables[index], Factor):
                self._levels[index] = Levels(variable, arithmetic)
                continue
            self._numbers[index] = x = arithmetic.number(variable.node)
            if isinstance(variable, Smooth):
                self._pieces[index] = Pieces(variable.basis, less(x.sql, variable.shift), writer)
        self._blocks = [block for block in layout.starts if needed.issuperset(block)]
        self._cells = {b: w for b, w in self._support.cells.items() if needed.issuperset(b)}
        self._offsets = list(map(arithmetic.number, design_spec.offsets))

    def link(self, raw: np.ndarray, offset_sign: int) -> str:
        """From one linear predictor's coefficients. It holds where the row is not `unusable`."""
        offsets = (product(number(offset_sign), offset.sql) for offset in self._offsets)
        return total([*self._terms(raw), *offsets])

    def unusable(self) -> str:
        return any_of([*self._bad_numbers(), *self._bad_levels(), self._left_open()])

    def _bad_numbers(self) -> Iterator[str]:
        yield from (is_null(offset.sql) for offset in self._offsets)
        for index, x in self._numbers.items():
            yield x.undefined if self._takes_gaps(index) else is_null(x.sql)

    def _bad_levels(self) -> Iterator[str]:
        for index, levels in self._levels.items():
            factor = self._factor(index)
            yield levels.undefined
            if index not in self._support.random:
                known = (factor.rows > 0) | (index not in self._support.need_rows)
                yield "" if self._takes_gaps(index) else levels.missing
                yield levels.outside(known[: len(factor.answers)])
        for block, weights in self._cells.items():
            if (empty := unseen.empty_cells(weights)).any():
                yield f"({self._contracted(empty * 1.0, block, averages=False)} = 1)"

    def _left_open(self) -> str:
        directions = self._model.open_directions
        if directions is None or not len(directions):
            return ""
        sizes = (self._writer.call("ABS", total(self._terms(raw))) for raw in directions)
        is_open = any_of(f"({size} > 1)" for size in sizes)
        gaps = {index: is_null(x.sql) for index, x in self._numbers.items()}
        gaps |= {
            i: found.missing for i, found in self._levels.items() if i not in self._support.random
        }
        averaged = any_of(
            gap for i, gap in gaps.items() if not self._layout.variables[i].has_missing
        )
        return f"({is_open} AND NOT {averaged})" if averaged else is_open

    def _takes_gaps(self, index: int) -> bool:
        variable = self._layout.variables[index]
        return variable.has_missing or variable.keeps_gaps

    def _factor(self, index: int) -> Factor:
        return self._layout.factors[index - len(self._layout.numerics)]

    @functools.cached_property
    def _fillers(self) -> dict[Block, unseen.Filler]:
        """An empty cell has no prediction, but counts in the mean effect that a gap gets."""
        return {
            block: unseen.cell_filler(weights)
            for block, weights in self._cells.items()
            if any(self._factor(i).keeps_gaps and not self._factor(i).has_missing for i in block)
        }

    def _terms(self, raw: np.ndarray) -> Iterator[str]:
        layout = self._layout
        (raw,) = unseen.with_cells_filled(raw[None], layout, self._fillers)
        for block in self._blocks:
            table = raw[layout.span(block)].reshape([layout.widths[i] for i in block])
            if len(block) > 1:
                # The text is shortest with a slope written once, and a curve for each level.
                places = [(i in self._pieces, i in self._levels) for i in block]
                order = sorted(range(len(block)), key=places.__getitem__)
                table, block = table.transpose(order), tuple(block[k] for k in order)
            yield self._contracted(table, block)

    def _contracted(self, table: np.ndarray, block: Block, averages: bool = True) -> str:
        """The table has an axis for each variable, along its columns or levels."""
        if not block:
            return number(float(table))
        if not table.any():
            return ZERO
        index, inner = (
            block[0],
            functools.partial(self._contracted, block=block[1:], averages=averages),
        )
        variable = self._layout.variables[index]
        if isinstance(variable, Factor):
            gap = ZERO
            if variable.has_missing:
                gap = inner(table[-1])
            elif averages and variable.keeps_gaps and index not in self._support.random:
                gap = inner(np.average(table, 0, variable.weights))
            results = list(map(inner, table[: len(variable.answers)]))
            return self._levels[index].choose(results, ZERO, gap)
        x, own = self._numbers[index].sql, table[: variable.value_width]
        if index not in self._pieces:
            value = product(less(x, variable.shift), inner(own[0]))
        elif len(block) == 1:
            value = self._pieces[index].curve(own)
        else:
            columns = map(self._pieces[index].curve, np.eye(len(own)))
            value = total(map(product, columns, map(inner, own), strict=True))
        if not self._takes_gaps(index):
            return value
        if variable.has_missing:
            return case([(is_null(x), inner(table[-1]))], value)
        means = self._model.design.statistics.mean[0, self._layout.value_span(index)]
        return case([(is_null(x), inner((own.T @ means).T))], value)
