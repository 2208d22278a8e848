"""Where each product of variables sits among the columns of Z, and Z itself."""

import functools
import itertools
import math
from collections.abc import Iterable, Sequence

import numpy as np

from formpen import limits
from formpen.coding.tabulation import LEAST_ROWS, tabulated
from formpen.coding.variables import Factor, Numeric, Smooth, Variable
from formpen.data.values import Values
from formpen.errors import DataError
from formpen.matrices.raw_rows import RawRows, Table
from formpen.matrices.tabulated_rows import TabulatedRows
from formpen.text.phrases import listing

# The positions of some variables, ascending, so numeric ones first; () is the constant.
Block = tuple[int, ...]
# Rows taken at a time, so that temporary arrays stay small on tall data.
SLAB_ROWS = 1 << 16


class Layout:
    """A block's columns run over its variables' columns or levels, the last varying fastest."""

    def __init__(
        self, variables: Sequence[Variable], products: Iterable[Block], spare_level: bool = False
    ) -> None:
        """Every numeric variable has a block; `products` are the others that terms need."""
        self.variables = variables
        self.numerics = [variable for variable in variables if isinstance(variable, Numeric)]
        self.factors = [variable for variable in variables if isinstance(variable, Factor)]
        split = len(self.numerics)
        self.widths = [variable.width for variable in self.numerics]
        self.widths += [factor.width + spare_level for factor in self.factors]
        self.products = [block for block in products if len(block) > 1 or block[0] >= split]
        numeric_parts = (self._split(block)[0] for block in self.products)
        self._dense = list(dict.fromkeys(part for part in numeric_parts if len(part) > 1))
        self._coded = [block for block in self.products if block[-1] >= split]
        self._cells = list(dict.fromkeys(self._split(block)[1] for block in self._coded))
        blocks = [(), *zip(range(split)), *self._dense, *self._coded]
        sizes = [1, *self.widths[:split], *map(self.size, self._dense + self._coded)]
        starts = [0, *itertools.accumulate(sizes)]
        self.starts = dict(zip(blocks, starts, strict=False))
        self.width, self.dense_width = starts[-1], starts[len(blocks) - len(self._coded)]
        self.numeric_width = starts[1 + split]
        # The first column of each number, and its indicator of gaps: 0 if it has none.
        self._firsts = np.array(starts[1 : 1 + split], int)
        has_missing = np.array([variable.has_missing for variable in self.numerics], int)
        self.gap_columns = has_missing * (np.array(starts[2 : 2 + split], int) - 1)
        if self.width > limits.COLUMNS * (1 + spare_level):
            largest = blocks[sizes.index(max(sizes))]
            raise DataError(
                f"the model has {self.width:,} columns, and the limit is {limits.COLUMNS:,}.",
                hint=f"{':'.join(variables[i].label for i in largest)} has {max(sizes):,}.",
            )

    def size(self, block: Block) -> int:
        return math.prod(self.widths[i] for i in block)

    def span(self, block: Block) -> slice:
        return slice(self.starts[block], self.starts[block] + self.size(block))

    def value_span(self, index: int) -> slice:
        """A number's columns, apart from its indicator of gaps."""
        return slice(self.starts[index,], self.starts[index,] + self.numerics[index].value_width)

    def strides(self, block: Block) -> dict[int, int]:
        return {variable: self.size(block[i + 1 :]) for i, variable in enumerate(block)}

    def magnitudes(self, deviations: np.ndarray) -> np.ndarray:
        """The typical size of each column of Z, from those of the numeric variables' columns."""
        sizes = np.ones(self.width)
        sizes[: self.numeric_width] = deviations
        for block in self._dense + self._coded:
            numeric, factors = self._split(block)
            sides = [*(sizes[self.span((i,))] for i in numeric), np.ones(self.size(factors))]
            sizes[self.span(block)] = functools.reduce(np.multiply.outer, sides).ravel()
        return sizes

    def _split(self, block: Block) -> tuple[Block, Block]:
        count = sum(i < len(self.numerics) for i in block)
        return block[:count], block[count:]

    def rows(
        self,
        values: Values,
        levels: Sequence[np.ndarray],
        order: np.ndarray | None,
        means: np.ndarray | None = None,
        parts: int = 0,
    ) -> RawRows:
        """Z for the frame's rows at `order`; `levels` recodes each factor among the values.

        `means`, of the numeric columns, fill the gaps of numbers that have no indicator.
        For a fit that sums so many `parts` of the rows, a basis may be held as a table.
        """
        count = len(values.frame) if order is None else len(order)
        if count * (self.dense_width + len(self._cells) / 2) > limits.CELLS:
            raise DataError(
                f"{count:,} rows of {self.dense_width + len(self._cells):,} numeric columns and "
                f"factors are more than the limit of {limits.CELLS:,} numbers.",
                hint=f"Use fewer terms than {listing(v.label for v in self.variables)}.",
            )
        codes = np.empty((len(self._cells), count), np.int32)
        for out, block in zip(codes, self._cells, strict=True):
            for i, stride in self.strides(block).items():
                at = i - len(self.numerics)
                found = values.labelled[at].codes
                table = (levels[at] * stride).astype(np.int32)
                part = table.take(found if order is None else found.take(order))
                out[:] = part if i == block[0] else out + part
        cells = {block: position for position, block in enumerate(self._cells)}
        strips = []
        for block in self._coded:
            numeric, factors = self._split(block)
            start, step = self.starts[block], self.size(factors)
            for k in range(self.size(numeric)):
                strips.append((cells[factors], self.starts[numeric] + k, start + k * step))
        tables = self._tables(values, order, parts) if parts and count >= LEAST_ROWS else {}
        is_held = np.ones(self.width + 1, bool)
        for table in tables.values():
            is_held[table.columns] = False
        # Where each column is, once those of the tables are left out.
        places, found = np.cumsum(is_held) - is_held, np.array(strips, np.int64).reshape(-1, 3)
        found[:, 1:] = places[found[:, 1:]]
        dense = self._dense_rows(values, order, count, means, places, list(tables))
        plain = RawRows(dense, codes, found, int(places[-1]))
        return TabulatedRows(plain, list(tables.values())) if tables else plain

    def levels_in(self, rows: RawRows, index: int) -> np.ndarray:
        """Each row's level of the factor at `index`, read back from Z."""
        block = min((block for block in self._cells if index in block), key=len)
        codes = rows.codes[self._cells.index(block)]
        return (
            codes if len(block) == 1 else codes // self.strides(block)[index] % self.widths[index]
        )

    def _tables(self, values: Values, order: np.ndarray | None, parts: int) -> dict[int, Table]:
        """By variable. A product needs its sides row by row, so those have none."""
        tables, in_products = {}, set(itertools.chain(*self.products))
        for which, slab in values.slabs():
            for i, x in zip(which.tolist(), slab, strict=True):
                if isinstance(variable := self.numerics[i], Smooth) and i not in in_products:
                    own = x if order is None else x.take(order)
                    if table := tabulated(variable, own, self.value_span(i), parts):
                        tables[i] = table
        return tables

    def _dense_rows(
        self,
        values: Values,
        order: np.ndarray | None,
        count: int,
        means: np.ndarray | None,
        places: np.ndarray,
        in_tables: list[int],
    ) -> np.ndarray:
        def rows_of(span: slice) -> np.ndarray:
            return dense[places[span.start] : places[span.stop]]

        dense = np.empty((places[self.dense_width], count))
        dense[0] = 1
        dense[places[self.gap_columns[self.gap_columns > 0]]] = 0
        shifts = np.array([variable.shift for variable in self.numerics])
        smooth = np.array([variable.is_smooth for variable in self.numerics], bool)
        is_held = np.ones(len(smooth), bool)
        is_held[in_tables] = False
        for which, slab in values.slabs():
            chosen = (slab if order is None else slab.take(order, axis=1)) - shifts[which, None]
            if values.may_have_gaps[which].any():
                gaps, indicators = np.isnan(chosen), self.gap_columns[which]
                dense[places[indicators[indicators > 0]]] = gaps[indicators > 0]
                fill = 0.0 if means is None else means[self._firsts[which]] * (indicators == 0)
                # A basis still needs to find its gaps, below.
                np.copyto(chosen, np.where(smooth[which], np.nan, fill)[:, None], where=gaps)
            held = is_held[which] if in_tables else slice(None)
            dense[places[self._firsts[which[held]]]] = chosen[held]
        for i in np.flatnonzero(smooth & is_held).tolist():
            variable, own = self.numerics[i], self.value_span(i)
            assert isinstance(variable, Smooth)
            fill = 0.0 if means is None or variable.has_missing else means[own, None]
            for start in range(0, count, SLAB_ROWS):
                slab = rows_of(own)[:, start : start + SLAB_ROWS]
                gaps = np.isnan(slab[0])
                slab[:] = variable.basis.evaluate(np.where(gaps, variable.extent[0], slab[0]))
                slab[:, gaps] = fill
        for block in self._dense:
            product, *middle, last = (rows_of(self.span((i,))) for i in block)
            for side in middle:
                product = (product[:, None] * side).reshape(-1, count)
            out = rows_of(self.span(block)).reshape(len(product), len(last), count)
            np.multiply(product[:, None], last, out=out)
        return dense
