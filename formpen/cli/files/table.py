"""From a CSV or TSV file to the frame that a formula is fitted to."""

import io
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from formpen.cli.files.cells import Cells
from formpen.cli.files.columns import MISSING_MARKERS, read_column
from formpen.cli.files.layout import Layout, find_layout
from formpen.cli.files.numbers import NumberDialect, possible_marks, to_floats
from formpen.cli.files.options import FileOptions
from formpen.cli.files.totals import refuse_totals
from formpen.errors import DataError


def read_table(
    path: Path, used_columns: Callable[[list[str]], Iterable[str]], options: FileOptions
) -> pd.DataFrame:
    """Read the columns that `used_columns` picks from the file's column names.

    The others are neither parsed nor checked. They are in the frame with every value missing,
    so that `. - id` and hints for a misspelt name still find them.
    """
    layout = find_layout(_read_lines(path, options.encoding), options)
    names = [name or f"column {index + 1}" for index, name in enumerate(layout.names)]
    wanted = set(used_columns(list(dict.fromkeys(names))))
    used = {index: name for index, name in enumerate(names) if name in wanted}
    _refuse_shared_names(used)

    unread = np.broadcast_to(np.nan, len(layout.line_numbers))
    columns = dict.fromkeys(names, unread) | _read_columns(layout, used, options)
    variables = {name: values for name, values in columns.items() if values is not None}
    return pd.DataFrame(variables, copy=False)


def _read_lines(path: Path, encoding: str) -> list[str]:
    try:
        text = path.read_text(encoding)
    except OSError as error:
        raise DataError(f"cannot read '{path}': {error.strerror}.") from error
    except LookupError as error:
        raise DataError(f"--encoding {encoding!r} is not a known text encoding.") from error
    except UnicodeError as error:
        raise _not_text(path, encoding) from error
    if "\0" in text:  # pandas would end the cell there.
        raise _not_text(path, encoding)
    return io.StringIO(text.removeprefix("\ufeff")).readlines()


def _not_text(path: Path, encoding: str) -> DataError:
    return DataError(
        f"'{path}' has bytes that are not {encoding} text.\nName its encoding, such as "
        "--encoding cp1252 or --encoding utf-16, or save it as CSV in UTF-8."
    )


def _refuse_shared_names(used: dict[int, str]) -> None:
    first_with: dict[str, int] = {}
    for index, name in used.items():
        if (first := first_with.setdefault(name, index)) != index:
            raise DataError(
                f"columns {first + 1} and {index + 1} are both named {name!r}.\nRename one of them."
            )


def _read_columns(
    layout: Layout, used: dict[int, str], options: FileOptions
) -> dict[str, pd.Series | None]:
    """Each used column, or `None` for one that is no variable."""
    if not used:
        return {}
    sampled = {index: _marks_in_first_rows(layout, index) for index in used}
    seen = {mark for marks in sampled.values() if len(marks) == 1 for mark in marks}
    dialect = NumberDialect(options.decimal, layout.separator, seen)
    decimal = dialect.likely_mark
    # A column that opens with fractions is neither codes nor in doubt, so pandas may convert it.
    fractional = {index for index, marks in sampled.items() if marks == {decimal}}
    parsed = _split_cells(layout, list(used), fractional, decimal)

    missing_numbers = [
        to_floats([text], decimal)[0] for text in options.na if decimal in possible_marks([text])
    ]
    columns: dict[str, pd.Series | None] = {}
    for index, name in used.items():
        column = parsed[index]
        if not layout.names[index]:
            _refuse_unnamed_variable(name, index, column)
            columns[name] = None
            continue
        if column.dtype.kind not in "if":
            codes, texts = pd.factorize(column)
            cells = Cells(name, list(map(str, texts.tolist())), codes, layout.line_numbers)
            column = read_column(cells, dialect, options)
        if column.dtype.kind in "if":
            if missing_numbers:  # --na -999 also means -999.0.
                column = column.mask(column.isin(missing_numbers))
            refuse_totals(name, column, layout)
        columns[name] = column
    return columns


def _marks_in_first_rows(layout: Layout, index: int) -> set[str]:
    texts = {cells[index].strip() for cells in layout.first_rows}
    return possible_marks(texts - MISSING_MARKERS - {""})


def _split_cells(
    layout: Layout, indices: list[int], fractional: set[int], decimal: str
) -> pd.DataFrame:
    """Columns by position: text, except for the `fractional` ones that hold only plain numbers."""
    try:
        return pd.read_csv(
            io.BytesIO(layout.text.encode()),
            sep=layout.separator,
            decimal=decimal,
            skipinitialspace=True,
            header=None,
            usecols=indices,
            dtype={index: object for index in indices if index not in fractional},
            keep_default_na=False,
            na_values={index: ["", *MISSING_MARKERS] for index in fractional},
            low_memory=False,  # Read in pieces, a column could come out part numbers, part text.
        )
    except pd.errors.ParserError as error:
        # The rows have been checked, so all that can be left is the end of the last one.
        raise DataError(
            f"a quote on line {layout.line_numbers[-1]} is never closed.\nClose it or remove it."
        ) from error


def _refuse_unnamed_variable(name: str, index: int, column: pd.Series) -> None:
    """Let pass only the row labels that R and pandas write, and what a spare separator leaves."""
    is_row_labels = index == 0 and column.is_unique
    if not is_row_labels and any(str(cell).strip() for cell in column.unique()):
        raise DataError(
            f"{name} has values but no name.\nName it in the header, leave it out with "
            f"- `{name}`, or pass --skip if the names are on a later line."
        )
