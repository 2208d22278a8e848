"""A worksheet, handed on as text: people type the same titles, totals and labels as in a CSV."""

import csv
import functools
import io
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from formpen.cli.files.delimited import DelimitedFile
from formpen.cli.files.numbers import is_number
from formpen.cli.files.options import FileOptions
from formpen.data.spellings import tidy
from formpen.errors import DataError
from formpen.text.phrases import listing


def open_sheet(path: Path, options: FileOptions) -> DelimitedFile:
    merged = path.suffix.lower() != ".ods"  # calamine does not report that format's merged cells.
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes()))
        sheet = _choose_sheet(workbook, options.sheet, merged)
        # With the empty rows above the table, line numbers and --skip count the sheet's rows.
        rows = sheet.to_python(skip_empty_area=False)
    except CalamineError as error:
        raise DataError(f"cannot read '{path}' as a workbook: {error}.") from error
    # A cell merged down several rows shows its value in each, but stores it in the first alone.
    for (top, left), (bottom, right) in (merged and sheet.merged_cell_ranges) or ():
        for row in rows[top + 1 : bottom + 1] if left == right < len(rows and rows[0]) else ():
            row[left] = rows[top][left]
    text, decimal = io.StringIO(), options.decimal or "."
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    commas = _columns_with_typed_commas(rows)
    writer.writerows(
        [_as_text(cell, decimal, index in commas) for index, cell in enumerate(row)] for row in rows
    )
    return DelimitedFile(text.getvalue().encode(), replace(options, sep="\t"))


def _choose_sheet(workbook: CalamineWorkbook, wanted: str | None, merged: bool) -> CalamineSheet:
    names = workbook.sheet_names
    load = functools.partial(workbook.get_sheet_by_name, load_merged_cells=merged)
    if wanted is None:
        sheets = list(map(load, names))
        filled = [sheet for sheet in sheets if sheet.height]
        if len(filled) > 1:
            choices = listing((repr(sheet.name) for sheet in filled), len(filled))
            raise DataError(f"the workbook has several sheets: {choices}.\nPass --sheet NAME.")
        return (filled or sheets)[0]
    if wanted in names:
        return load(wanted)
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return load(names[int(wanted) - 1])
    raise DataError(f"there is no sheet {wanted!r}.\nThe sheets are {listing(map(repr, names))}.")


def _columns_with_typed_commas(rows: Sequence[Sequence[object]]) -> set[int]:
    return {
        index
        for row in rows
        for index, cell in enumerate(row)
        if isinstance(cell, str) and "," in cell and is_number(tidy(cell))
    }


def _as_text(cell: object, decimal: str, among_commas: bool) -> str:
    if not isinstance(cell, float):
        return str(cell).replace("\r\n", "\n").replace("\r", "\n")
    text = repr(cell).removesuffix(".0")
    if among_commas and text[-4:-3] == ".":
        text += "0"  # Beside a typed 2,5, a stored 1.234 would pass for over a thousand.
    return text.replace(".", decimal)
