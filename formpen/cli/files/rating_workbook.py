"""A rating table as an Excel workbook."""

import math
from pathlib import Path

import pandas as pd
from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Font

from formpen.errors import FormpenError
from formpen.model.saving.atomic import replacing
from formpen.text.display import printable

# Only what is shown is rounded.
_FORMATS = {"relativity": "0.0000", "exposure": "#,##0.0"}
_ROWS_IN_A_SHEET = 1 << 20
# In characters: room for a number, and a limit for a long label.
_NARROWEST, _WIDEST = 14, 60


def write_workbook(table: pd.DataFrame, about: dict[str, str], path: Path) -> None:
    """A second sheet says what the table is of."""
    if len(table) >= _ROWS_IN_A_SHEET:
        raise FormpenError(f"{len(table):,} rows do not fit in a sheet.", hint="Write .csv.")
    book = Workbook(write_only=True)
    rates = book.create_sheet("Rating table")
    rates.freeze_panes = "A2"
    for letter, (_, column) in zip("ABCD", table.items(), strict=True):
        longest = 0 if column.dtype.kind == "f" else column.str.len().max() + 2
        rates.column_dimensions[letter].width = min(max(longest, _NARROWEST), _WIDEST)
    formats = [_FORMATS.get(name, "@") for name in table.columns]
    with replacing(path) as temporary:
        rates.append([_cell(rates, name, is_bold=True) for name in table.columns])
        for row in table.itertuples(index=False):
            rates.append([_cell(rates, *pair) for pair in zip(row, formats, strict=True)])
        notes = book.create_sheet("Model")
        notes.column_dimensions["A"].width = _NARROWEST
        for name, text in about.items():
            notes.append([_cell(notes, name, is_bold=True), _cell(notes, text)])
        book.save(temporary)


def _cell(sheet: object, value: str | float, style: str = "@", is_bold: bool = False) -> object:
    if isinstance(value, str):
        # A workbook cannot hold control characters.
        cell = WriteOnlyCell(sheet, printable(value))
        cell.data_type = "s"  # Otherwise =1+1 would be a formula, and #N/A an error.
    else:
        cell = WriteOnlyCell(sheet, None if math.isnan(value) else value)
    cell.number_format = style
    if is_bold:
        cell.font = Font(bold=True)
    return cell
