"""A Parquet file, whose columns keep the types that it declares."""

import functools
from collections.abc import Callable, Mapping
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from formpen.cli.files.cells import TextColumn
from formpen.cli.files.columns import Kind, read_labels
from formpen.cli.files.numbers import without_stated_missing
from formpen.cli.files.options import FileOptions
from formpen.cli.files.table import DataFile
from formpen.data.conversion import table_column
from formpen.data.frame import PANDAS_ROW_LABELS
from formpen.data.spellings import tidy
from formpen.errors import DataError


class ParquetFile(DataFile):
    def __init__(self, path: Path, options: FileOptions) -> None:
        self._path, self._options = path, options
        try:
            self._file = pq.ParquetFile(pa.BufferReader(path.read_bytes()))
        except pa.ArrowException as error:
            raise DataError(f"cannot read '{path}' as Parquet: {error}") from error
        names = self._file.schema_arrow.names
        self._stored = [name for name in names if not PANDAS_ROW_LABELS.fullmatch(name)]
        self.header = list(map(tidy, self._stored))
        self.index = pd.RangeIndex(1, self._file.metadata.num_rows + 1, name="row")

    def column_readers(
        self, indices: list[int], kinds: Mapping[str, Kind] | None
    ) -> list[Callable[[], pd.Series | None]]:
        try:
            stored = self._file.read([self._stored[index] for index in indices])
        except (pa.ArrowException, OSError) as error:
            raise DataError(f"cannot read '{self._path}' as Parquet: {error}") from error

        def read(index: int) -> pd.Series:
            name = self.header[index]
            column = table_column(stored, stored.column_names.index(self._stored[index]))
            if isinstance(column.dtype, pd.ArrowDtype):
                column = column.array.__arrow_array__().to_pandas()
            if column.dtype.kind in "iuf":
                return without_stated_missing(column, self._options.na, ".")
            if isinstance(column.dtype, pd.CategoricalDtype):
                # Declared levels are kept as they are spelled, and in their order.
                levels = column.cat.categories
                return column.cat.set_categories(levels[~levels.map(str).isin(self._options.na)])
            if pd.api.types.infer_dtype(column) != "string":
                return column
            codes, texts = pd.factorize(column)
            cells = TextColumn(name, texts.tolist(), codes, range(1, len(codes) + 1), "row")
            kind = (kinds or {}).get(name)
            return read_labels(cells, self._options, kind if isinstance(kind, list) else None)

        return [functools.partial(read, index) for index in indices]
