"""A folder's files, and a large Parquet file's runs of row groups, for one task each."""

import functools
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from formpen.cli.files.columns import Kind, read_column
from formpen.cli.files.opening import FOR_CELLS, PARQUET, is_text, open_table, refuse_flags
from formpen.cli.files.options import FileOptions
from formpen.cli.files.parquet import IN_FOLDER_NAMES, ParquetFile
from formpen.cli.files.table import DataFile
from formpen.cli.files.typed import text_cells
from formpen.data.spellings import tidy
from formpen.errors import DataError

# Enough that a task outweighs its overhead, and few enough for a small worker.
_ROWS_PER_PART = 500_000
_TEXT = (".csv", ".tsv", ".txt", ".dat", ".gz")


@dataclass(frozen=True)
class Part:
    path: Path
    # As the user would write it.
    name: str
    options: FileOptions
    # The columns that folder names such as site=north give.
    keys: Mapping[str, str | None]
    # Of Parquet; None for text.
    row_groups: range | None

    def open(self) -> DataFile:
        if self.row_groups is None:
            table = open_table(self.path, self.options)
        else:
            table = ParquetFile(self.path, self.options, self.row_groups)
        return _WithKeys(table, self.keys, self.options) if self.keys else table

    def keeping_spellings(self) -> Part:
        return replace(self, options=replace(self.options, spellings="keep"))


def parts_of(path: Path, options: FileOptions) -> list[Part]:
    try:
        if str(path) != "-" and path.is_dir():
            files = sorted(_files_in(path), key=Path.as_posix)
            are_text = [file.suffix.lower() in _TEXT for file in files]
        elif path.suffix.lower() in PARQUET or (is_text(path) and str(path) != "-"):
            files, are_text = [path] * bool(path.stat()), [is_text(path)]
        else:
            raise DataError(
                f"workers read Parquet and CSV files, not '{path}'.",
                hint="Leave out --workers and --scheduler, or save it as one of those.",
            )
        if not files:
            raise DataError(f"the folder '{path}' has no Parquet or CSV files.")
        if len(set(are_text)) > 1:
            text, other = (files[are_text.index(kind)] for kind in (True, False))
            raise DataError(
                f"the folder has files of two kinds, such as '{text}' and '{other}'.",
                hint="Move those that are not data, or start their names with _ or a period.",
            )
        if not are_text[0]:
            refuse_flags(path, options, *FOR_CELLS, "encoding")
        parts = []
        for file, has_text in zip(files, are_text, strict=True):
            if not file.is_file():
                raise DataError(f"workers cannot share '{file}': it is not an ordinary file.")
            keys = _keys(file.relative_to(path))
            runs = [None] if has_text else _row_groups(file)
            parts += [Part(file.absolute(), f"'{file}'", options, keys, run) for run in runs]
    except OSError as error:
        raise DataError(f"cannot read '{error.filename or path}': {error.strerror}.") from error
    return parts


def _files_in(folder: Path) -> Iterator[Path]:
    """As Arrow and Spark have it, a name such as _SUCCESS or .crc is not data."""
    for entry in folder.iterdir():
        if not entry.name.startswith((".", "_")):
            yield from _files_in(entry) if entry.is_dir() else [entry]


def _keys(relative: Path) -> dict[str, str | None]:
    named = [folder.partition("=")[0] for folder in relative.parent.parts if "=" in folder]
    # Arrow would take zip=007 for the number 7.
    as_text = ds.partitioning(pa.schema(dict.fromkeys(named, pa.string())), flavor="hive")
    return dict.fromkeys(named) | ds.get_partition_keys(as_text.parse(relative.as_posix()))


def _row_groups(path: Path) -> list[range]:
    try:
        with pa.OSFile(os.fsencode(path)) as file:
            metadata = pq.read_metadata(file)
    except pa.ArrowException as error:
        raise DataError(f"cannot read '{path}' as Parquet: {error}") from error
    runs, start, rows = [], 0, 0
    for group in range(metadata.num_row_groups):
        rows += metadata.row_group(group).num_rows
        if rows >= _ROWS_PER_PART or group == metadata.num_row_groups - 1:
            runs.append(range(start, group + 1))
            start, rows = group + 1, 0
    return runs or [range(0)]


class _WithKeys(DataFile):
    def __init__(
        self, table: DataFile, keys: Mapping[str, str | None], options: FileOptions
    ) -> None:
        self._table, self._options = table, options
        self._keys = {tidy(k): value for k, value in keys.items() if tidy(k) not in table.header}
        self.header, self.index, self.gaps = [*table.header, *self._keys], table.index, table.gaps

    def column_readers(
        self, indices: list[int], kinds: Mapping[str, Kind] | None
    ) -> list[Callable[[], pd.Series | None]]:
        own = [index for index in indices if index < len(self._table.header)]
        keys = [self.header[index] for index in indices[len(own) :]]
        readers = self._table.column_readers(own, kinds) if own else []
        return [*readers, *(functools.partial(self._key, k, (kinds or {}).get(k)) for k in keys)]

    def _key(self, name: str, kind: Kind) -> pd.Series:
        cells = text_cells(name, pd.Series(self._keys[name], range(len(self.index)), "string"))
        return read_column(cells, IN_FOLDER_NAMES, self._options, kind)
