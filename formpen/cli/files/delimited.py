"""A table of text cells, from CSV, TSV or a worksheet."""

import functools
import io
import re
from collections.abc import Callable, Iterable, Mapping

import pandas as pd

from formpen.cli.files.cells import Cells
from formpen.cli.files.columns import EXACT_INTEGERS, Kind, read_column
from formpen.cli.files.layout import Layout, find_layout
from formpen.cli.files.numbers import NumberDialect, possible_marks, without_stated_missing
from formpen.cli.files.options import FileOptions
from formpen.cli.files.table import Table
from formpen.cli.files.totals import refuse_totals
from formpen.data.spellings import MISSING_MARKERS
from formpen.errors import DataError

_QUOTED_NA = re.compile(rb'"NA"(?<!""NA")(?!")')


class DelimitedTable(Table):
    def __init__(self, text: bytes, options: FileOptions) -> None:
        self._layout = layout = find_layout(text, options)
        self._options = options
        self.header = [name or f"column {index + 1}" for index, name in enumerate(layout.names)]
        self.index = pd.Index(layout.line_numbers, name="line")
        self.gaps = layout.gaps

    def column_readers(
        self, indices: list[int], kinds: Mapping[str, Kind] | None
    ) -> list[Callable[[], pd.Series | None]]:
        layout, options = self._layout, self._options
        kind_at = {index: (kinds or {}).get(self.header[index]) for index in indices}
        sampled = {
            index: _marks_in_first_rows(layout, index)
            for index in indices
            if not isinstance(kind_at[index], list)
        }
        seen = {mark for marks in sampled.values() if len(marks) == 1 for mark in marks}
        dialect = NumberDialect(options.decimal, layout.separator, seen)
        decimal = dialect.likely_mark
        # A column that opens with fractions is neither codes nor in doubt: pandas may convert it.
        fractional = {index for index, marks in sampled.items() if marks == {decimal}}
        whole = _uncoded_integers(layout, sampled)
        parsed = _split_cells(layout, indices, fractional, whole, decimal)
        # Further down, such a column may hold 1.000 or a long code, which must be judged as text.
        if doubtful := [index for index in whole if not _is_exact(parsed[index])]:
            parsed[doubtful] = _split_cells(layout, doubtful, set(), set(), decimal)[doubtful]

        def read(index: int) -> pd.Series | None:
            name, column = self.header[index], parsed[index]
            if not layout.names[index] and kinds is None:
                _refuse_unnamed_variable(name, index, column)
                return None
            if column.dtype.kind not in "if":
                codes, texts = pd.factorize(column)
                cells = Cells(name, list(map(str, texts.tolist())), codes, layout.line_numbers)
                column = read_column(cells, dialect, options, kind_at[index])
            if column.dtype.kind in "if":
                column = without_stated_missing(column, options.na, decimal)
                if kinds is None:  # A total harms a fit, but not the predictions for other rows.
                    refuse_totals(name, column, layout)
            return column

        return [functools.partial(read, index) for index in indices]


def _marks_in_first_rows(layout: Layout, index: int) -> set[str]:
    texts = {cells[index].strip() for cells in layout.first_rows}
    return possible_marks(texts - MISSING_MARKERS - {""})


def _uncoded_integers(layout: Layout, indices: Iterable[int]) -> set[int]:
    """The columns that open with whole numbers, unless a cell anywhere starts like 007."""
    whole = {i for i in indices if all(cells[i].isdecimal() for cells in layout.first_rows)}
    if not whole:
        return whole
    edges = layout.separator.encode() + b'\n\t "'
    shapes = layout.body.translate(bytes.maketrans(edges + b"23456789", b" " * 5 + b"1" * 8))
    return set() if re.search(rb" 0[01]", b" " + shapes) else whole


def _is_exact(column: pd.Series) -> bool:
    """Whether pandas left the column as text, or made integers that a float can hold."""
    if column.dtype.kind == "i":
        return bool(column.max() <= EXACT_INTEGERS)
    return column.dtype.kind not in "uf"


def _split_cells(
    layout: Layout, indices: list[int], fractional: set[int], whole: set[int], decimal: str
) -> pd.DataFrame:
    """Columns by position: text, but for `fractional` and `whole` ones of plain numbers."""
    converted = fractional | whole
    body, missing = layout.body, {index: ["", *MISSING_MARKERS] for index in fractional}
    if layout.quotes_labels:
        # pandas cannot tell "NA" from NA. A space keeps them apart, and is tidied away later.
        body = _QUOTED_NA.sub(b'"NA "', body)
        missing |= {index: ["NA"] for index in indices if index not in converted}
    try:
        return pd.read_csv(
            io.BytesIO(body),
            sep=layout.separator,
            decimal=decimal,
            skipinitialspace=True,
            header=None,
            usecols=indices,
            dtype={index: _text_type(layout, index) for index in indices if index not in converted},
            keep_default_na=False,
            na_values=missing,
            low_memory=False,  # Read in pieces, a column could come out part numbers, part text.
        )
    except pd.errors.ParserError as error:
        # The rows have been checked, so all that can be left is the end of the last one.
        raise DataError(
            f"a quote on line {layout.line_numbers[-1]} is never closed.\nClose it or remove it."
        ) from error


def _text_type(layout: Layout, index: int) -> str:
    """Categories spare a string for each row, but sorting them is slow where few cells repeat."""
    distinct = {cells[index] for cells in layout.first_rows}
    return "category" if len(distinct) < 0.9 * len(layout.first_rows) else "object"


def _refuse_unnamed_variable(name: str, index: int, column: pd.Series) -> None:
    """Let pass only the row labels that R and pandas write, and what a spare separator leaves."""
    is_row_labels = index == 0 and column.is_unique
    if not is_row_labels and any(str(cell).strip() for cell in column.unique()):
        raise DataError(
            f"{name} has values but no name.\nName it in the header, leave it out with "
            f"- `{name}`, or pass --skip if the names are on a later line."
        )
