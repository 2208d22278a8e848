"""A table of text cells, from CSV, TSV or a worksheet."""

import functools
import re
from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from formpen.cli.files.cells import TextColumn
from formpen.cli.files.columns import EXACT_INTEGERS, Kind, read_column
from formpen.cli.files.layout import FileLayout, find_layout
from formpen.cli.files.numbers import NumberDialect, possible_marks, without_stated_missing
from formpen.cli.files.options import FileOptions
from formpen.cli.files.table import DataFile
from formpen.data.spellings import MISSING_MARKERS
from formpen.errors import DataError

_TOTAL_OR_BLANK = re.compile(r"\s*$|.*\b(total|sum)", re.IGNORECASE)
# Among fewer rows, the last may be the sum of the others by chance: 1, 2, 3, 6.
_ROWS_TO_RULE_OUT_CHANCE = 10
# A spreadsheet sums the values before it rounds them for display.
_ROUNDING_OF_TOTALS = 1e-3
_BLOCK_BYTES = 1 << 24  # Arrow needs a whole row in one block, and this holds a million numbers.
_MISSING = pa.array(["", *MISSING_MARKERS])


class DelimitedFile(DataFile):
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
        texts = _split_cells(layout, indices)

        def read(index: int) -> pd.Series | None:
            name, text = self.header[index], texts[str(index)]
            if not layout.names[index] and kinds is None:
                _refuse_unnamed_variable(name, index, text)
                return None
            column = _plain_numbers(text, sampled.get(index, set()), decimal)
            if column is None:
                encoded = text.dictionary_encode().combine_chunks()
                codes = encoded.indices.fill_null(-1).to_numpy()
                cells = TextColumn(name, encoded.dictionary.to_pylist(), codes, layout.line_numbers)
                column = read_column(cells, dialect, options, kind_at[index])
            if column.dtype.kind in "if":
                column = without_stated_missing(column, options.na, decimal)
                if kinds is None:  # A total harms a fit, but not the predictions for other rows.
                    _refuse_totals(name, column, layout)
            return column

        return [functools.partial(read, index) for index in indices]


def _marks_in_first_rows(layout: FileLayout, index: int) -> set[str]:
    texts = {cells[index].strip() for cells in layout.first_rows}
    return possible_marks(texts - MISSING_MARKERS - {""})


def _split_cells(layout: FileLayout, indices: list[int]) -> pa.Table:
    """The columns as text, named by their positions."""
    names, wanted = list(map(str, range(len(layout.names)))), list(map(str, indices))
    return pyarrow.csv.read_csv(
        pa.BufferReader(layout.body),
        pyarrow.csv.ReadOptions(column_names=names, block_size=_BLOCK_BYTES),
        pyarrow.csv.ParseOptions(delimiter=layout.separator, newlines_in_values=True),
        pyarrow.csv.ConvertOptions(
            include_columns=wanted,
            column_types=dict.fromkeys(wanted, pa.string()),
            null_values=["NA"],
            strings_can_be_null=layout.quotes_labels,
        ),
    )


def _plain_numbers(text: pa.ChunkedArray, marks: set[str], decimal: str) -> pd.Series | None:
    """A short cut for most columns of a large file. `marks` are those that its first rows allow."""
    if decimal not in marks:
        return None
    # A column that opens with fractions is neither codes nor in doubt.
    fractional = marks == {decimal}
    if fractional and decimal == ",":
        text = pc.replace_substring(pc.replace_substring(text, ".", "_"), ",", ".")
    numbers = _converted(text, fractional)
    if numbers is None:
        text = pc.ascii_trim_whitespace(text)
        numbers = _converted(pc.if_else(pc.is_in(text, _MISSING), None, text), fractional)
    return numbers


def _converted(text: pa.ChunkedArray, fractional: bool) -> pd.Series | None:
    try:
        numbers = text.cast(pa.float64() if fractional else pa.int64())
    except pa.ArrowInvalid:
        return None
    values = numbers.to_numpy()
    if fractional:
        exact = np.isnan(values).sum() == text.null_count
    else:  # Codes such as 007 would not be written back as they came.
        exact = numbers.cast(pa.string()).equals(text) and not (abs(values) >= EXACT_INTEGERS).any()
    return pd.Series(values, copy=False) if exact else None


def _refuse_unnamed_variable(name: str, index: int, text: pa.ChunkedArray) -> None:
    """Let pass only the row labels that R and pandas write, and what a spare separator leaves."""
    distinct = text.unique().to_pylist()
    is_row_labels = index == 0 and len(distinct) == len(text)
    if not is_row_labels and any(str(cell).strip() for cell in distinct):
        raise DataError(
            f"{name} has values but no name.\nName it in the header, leave it out with "
            f"- `{name}`, or pass --skip if the names are on a later line."
        )


def _refuse_totals(name: str, column: pd.Series, layout: FileLayout) -> None:
    """A spreadsheet's row of totals, taken as a case, would outweigh all the others."""
    values = column.to_numpy(dtype=float)
    last, above = values[-1], values[:-1][np.isfinite(values[:-1])]
    # This also passes a column of zeros, and one whose signs cancel.
    if len(above) < 2 or not abs(last) > np.abs(above).max():
        return
    labelled = any(map(_TOTAL_OR_BLANK.match, layout.last_row))
    if not labelled and np.count_nonzero(above) < _ROWS_TO_RULE_OUT_CHANCE:
        return
    if np.isclose(last, above.sum(), rtol=_ROUNDING_OF_TOTALS, atol=0):
        raise DataError(
            f"line {layout.line_numbers[-1]} looks like a row of totals: its {name!r} is the sum "
            "of the rows above.\nRemove the line or, if it is a case like the others, move it up."
        )
