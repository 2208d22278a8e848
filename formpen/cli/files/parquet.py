"""A Parquet file or a folder of them, whose columns keep the types that they declare."""

import functools
import os
from collections.abc import Callable, Mapping
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from formpen.cli.files.columns import Kind, read_column
from formpen.cli.files.numbers import NumberDialect
from formpen.cli.files.options import FileOptions
from formpen.cli.files.table import DataFile
from formpen.cli.files.typed import read_typed, text_cells
from formpen.data.conversion import table_column
from formpen.data.frame import PANDAS_ROW_LABELS
from formpen.data.spellings import tidy
from formpen.errors import DataError

IN_FOLDER_NAMES = NumberDialect(".", ",", set())


class ParquetFile(DataFile):
    def __init__(self, path: Path, options: FileOptions, row_groups: range | None = None) -> None:
        self._path, self._options = path, options
        self._keys: list[str] = []
        before = 0
        try:
            if path.is_dir():
                folder, self._keys = _open_folder(path)
                self._load, schema, rows = folder.to_table, folder.schema, folder.count_rows()
            elif row_groups is not None:
                file = pq.ParquetFile(pa.OSFile(os.fsencode(path)))
                self._load = functools.partial(file.read_row_groups, row_groups)
                sizes = [file.metadata.row_group(k).num_rows for k in range(row_groups.stop)]
                schema, rows = file.schema_arrow, sum(sizes[row_groups.start :])
                before = sum(sizes) - rows
            else:
                file = pq.ParquetFile(pa.BufferReader(path.read_bytes()))
                self._load, schema, rows = file.read, file.schema_arrow, file.metadata.num_rows
        except pa.ArrowException as error:
            raise DataError(f"cannot read '{path}' as Parquet: {error}") from error
        self._stored = [name for name in schema.names if not PANDAS_ROW_LABELS.fullmatch(name)]
        self.header = list(map(tidy, self._stored))
        self.index = pd.RangeIndex(before + 1, before + rows + 1, name="row")

    def column_readers(
        self, indices: list[int], kinds: Mapping[str, Kind] | None
    ) -> list[Callable[[], pd.Series | None]]:
        try:
            stored = self._load(columns=[self._stored[index] for index in indices])
        except (pa.ArrowException, OSError) as error:
            raise DataError(f"cannot read '{self._path}' as Parquet: {error}") from error

        def read(index: int) -> pd.Series:
            name = self.header[index]
            kind = (kinds or {}).get(name)
            column = table_column(stored, stored.column_names.index(self._stored[index]))
            if column.dtype.kind in "iu" and column.hasnans:
                # As floats, large identifiers would lose their last digits.
                column = column.convert_dtypes(dtype_backend="numpy_nullable")
            elif isinstance(column.dtype, pd.ArrowDtype):
                column = column.array.__arrow_array__().to_pandas()
            if self._stored[index] in self._keys:
                return read_column(text_cells(name, column), IN_FOLDER_NAMES, self._options, kind)
            return read_typed(name, column, self._options, kind)

        return [functools.partial(read, index) for index in indices]


def _open_folder(path: Path) -> tuple[ds.Dataset, list[str]]:
    """The files as one table, and its columns that only folder names such as site=north hold."""
    root = path.resolve()
    if text := next(root.glob("[!._]*.[ct]sv", case_sensitive=False), None):
        raise DataError(
            f"the folder '{path}' has files that are not Parquet, such as '{text.name}'.",
            hint="fit, predict, score and compare read a folder of CSV files with --workers N.",
        )
    plain = ds.dataset(root, format="parquet")
    if not plain.files:
        raise DataError(f"the folder '{path}' has no Parquet files.")
    folders = Path(plain.files[0]).relative_to(root).parent.parts
    named = (folder.partition("=")[0] for folder in folders if "=" in folder)
    keys = [key for key in named if key not in plain.schema.names]
    # Arrow would take zip=007 for the number 7.
    as_text = ds.partitioning(pa.schema(dict.fromkeys(keys, pa.string())), flavor="hive")
    return ds.dataset(root, format="parquet", partitioning=as_text), keys
