"""From a path to a table. The file's name says what format it is in."""

import gzip
import io
import sys
import zlib
from pathlib import Path

from formpen.cli.files.delimited import DelimitedFile
from formpen.cli.files.options import FileOptions
from formpen.cli.files.table import DataFile
from formpen.errors import DataError

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
_LABELLED = (".dta", ".sav", ".zsav")
FOR_CELLS = ("sep", "decimal", "skip", "skip_under", "names", "sheet")


def open_table(path: Path, options: FileOptions) -> DataFile:
    suffix = path.suffix.lower()
    try:
        if suffix in PARQUET or (str(path) != "-" and path.is_dir()):
            from formpen.cli.files.parquet import ParquetFile

            refuse_flags(path, options, *FOR_CELLS, "encoding")
            return ParquetFile(path, options)
        if suffix in _LABELLED:
            from formpen.cli.files.labelled import LabelledFile

            refuse_flags(path, options, *FOR_CELLS)
            return LabelledFile(path, options)
        if suffix in _WORKBOOKS:
            from formpen.cli.files.workbook import open_sheet

            refuse_flags(path, options, "sep", "encoding")
            return open_sheet(path, options)
        refuse_flags(path, options, "sheet")
        return DelimitedFile(_read_text(path, options.encoding or "utf-8"), options)
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise DataError(f"cannot read '{path}': {cause}.") from error


def is_text(path: Path) -> bool:
    return path.suffix.lower() not in (*PARQUET, *_LABELLED, *_WORKBOOKS)


def refuse_flags(path: Path, options: FileOptions, *flags: str) -> None:
    for flag in flags:
        if getattr(options, flag) != getattr(FileOptions, flag):
            raise DataError(
                f"--{flag.replace('_', '-')} does not apply to a file such as '{path}'."
            )


def _read_text(path: Path, encoding: str) -> bytes:
    """The text as UTF-8, with a line feed ending each line."""
    content = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
    if path.suffix.lower() == ".gz":
        content = gzip.decompress(content)
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding).read()
    except LookupError as error:
        raise DataError(f"--encoding {encoding!r} is not a known text encoding.") from error
    except UnicodeError as error:
        raise _not_text(path, encoding) from error
    if "\0" in text:  # pandas would end the cell there.
        raise _not_text(path, encoding)
    return text.removeprefix("\ufeff").encode().rstrip(b"\n") + b"\n"


def _not_text(path: Path, encoding: str) -> DataError:
    return DataError(
        f"'{path}' has bytes that are not {encoding} text.\n"
        "Name its encoding, such as --encoding cp1252 or --encoding utf-16. "
        "If it is not plain text, its name must end in .gz, .parquet, .xlsx, .dta or .sav."
    )
