"""One read-only view of pandas, Polars and Arrow tables and of dicts of columns.

narwhals tells the libraries apart, but its own frame is not used. That refuses a table for two
unused columns of one name, takes no RecordBatch, and needs 80 times as long as pandas to list the
types of 10,000 columns. It is imported late, so that those who use pandas do not wait for it.
"""

import contextlib
import functools
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from formpen.data.conversion import plain_column, polars_column, table_column
from formpen.errors import DataError, FormulaError, Span
from formpen.shards.base import Shards, needs_all_rows
from formpen.syntax.tree import quote
from formpen.text.phrases import listing, nearest

# What pandas calls an unnamed index when it writes Arrow or Parquet.
PANDAS_ROW_LABELS = re.compile(r"__index_level_\d+__")
_ROWS_NAMED = 5  # Enough to see a pattern, and few enough for one line.


class Frame:
    is_local = True
    # For a piece of a larger frame: its name, and whether the whole's columns hold numbers.
    source = ""
    numeric: Mapping[str, bool] = MappingProxyType({})

    def __init__(self, data: Any) -> None:
        if is_dask(data):
            raise needs_all_rows("this")
        if isinstance(data, Frame):
            self.__dict__.update(data.__dict__)
            return
        if isinstance(data, Mapping):
            data = _from_mapping(data)
        self._library = _library_of(data)
        # A fit keeps its frame, and must not see later edits. These copies share their values.
        if self._library == "pandas":
            self._data, names = data.copy(deep=False), data.columns.tolist()
        elif self._library == "polars":
            self._data = data.collect() if hasattr(data, "collect") else data.clone()
            names = self._data.columns
        elif self._library == "arrow":
            self._data, names = data, data.column_names
        else:
            raise DataError(
                "data must be a pandas, Polars or Arrow table or a dict of columns, "
                f"not {type(data).__name__}."
            )
        self.index = data.index if self._library == "pandas" else pd.RangeIndex(len(self._data))
        self._added: dict[int, pd.Series] = {}
        # pandas takes longer to hand out a column than most of its readers take over it.
        self._views: dict[int, pd.Series] = {}
        self._name_columns(list(map(str, names)))

    def _name_columns(self, names: list[str]) -> None:
        self.names, self._width = names, len(names)
        self._positions = dict(zip(names, range(len(names)), strict=True))
        repeated = len(self._positions) < len(names)
        self._repeated = {n for n, k in Counter(names).items() if k > 1} if repeated else set()
        if "__index_level_0__" in self._positions or "__index_level_1__" in self._positions:
            self.names = [name for name in names if not PANDAS_ROW_LABELS.fullmatch(name)]

    def pieces(self, names: Iterable[str]) -> Shards[Frame]:
        """The rows, with at least these columns."""
        return Shards(self)

    def learn_types(self, names: Iterable[str]) -> None:
        """Finds out at one go which of these columns hold numbers, if that takes any reading."""

    def on_rows[Answer](
        self, rows: Sequence[int] | np.ndarray, names: list[str], task: Callable[[Frame], Answer]
    ) -> Answer:
        """What a task makes of a few rows of these columns, where the rows are."""
        return task(self if len(rows) == len(self) else self.few(rows, names))

    def few(self, rows: Sequence[int] | np.ndarray, names: list[str]) -> Frame:
        """Some rows, in order, with at least these columns."""
        if all(self.plain_numbers[self.position(name)] for name in names):
            return self.take(rows)
        # Arrow cannot take rows of its string views, which `column` converts.
        return Frame(pd.DataFrame({name: self.column(name).array[rows] for name in names}))

    def name_of(self, column: Any) -> str | None:
        """The name of a Dask series that is one of the columns, as it stands."""
        return None

    def reading(self) -> contextlib.AbstractContextManager[None]:
        """Meanwhile, the failure to read a piece is an error that names it."""
        return contextlib.nullcontext()

    def renamed(self, names: list[str]) -> Frame:
        frame = Frame(self)
        frame._name_columns(names)
        return frame

    def with_column(self, name: str, values: Any, without: set[str]) -> Frame:
        frame = Frame(self)
        frame.names = [other for other in self.names if other not in without]
        frame._positions = {other: self._positions[other] for other in frame.names}
        if name not in frame._positions:
            frame.names.append(name)
        frame._positions[name], frame._width = self._width, self._width + 1
        frame._added = self._added | {self._width: pd.Series(values, self.index, copy=True)}
        frame.plain_numbers = [*self.plain_numbers, False]
        return frame

    def take(self, rows: Sequence[int] | np.ndarray) -> Frame:
        frame, at = Frame(self), np.asarray(rows)
        frame._data = self._data[at] if self._library == "polars" else self._data.take(at)
        frame._added = {position: column.take(at) for position, column in self._added.items()}
        frame.index, frame._views = self.index.take(at), {}
        return frame

    def __len__(self) -> int:
        return len(self.index)

    def position(self, name: str, span: Span | None = None) -> int:
        if name not in self._positions:
            hint = nearest(name, self.names) or f"Its columns are {listing(self.names)}."
            if whole := name_around(span, self.names):
                hint = f"For the column {whole!r}, use backticks: {quote(whole, '`')}."
            raise FormulaError(f"the data has no column {name!r}.", span, hint)
        if name in self._repeated:
            raise DataError(
                f"the data has two columns named {name!r}.", span, "Rename or drop one."
            )
        return self._positions[name]

    def column(self, name: str, span: Span | None = None) -> pd.Series:
        position = self.position(name, span)
        if position in self._added:
            return self._added[position]
        if self._library == "polars":
            return polars_column(self._data.to_series(position))
        if self._library == "arrow":
            return table_column(self._data, position)
        if (column := self._views.get(position)) is None:
            column = self._views[position] = self._data.iloc[:, position]
        is_arrow = isinstance(column.dtype, pd.ArrowDtype)
        return plain_column(column.array.__arrow_array__()) if is_arrow else column

    @functools.cached_property
    def plain_numbers(self) -> list[bool]:
        """For each column, whether `numbers` can read it."""
        if self._library == "pandas":
            return [isinstance(t, np.dtype) and t.kind in "fiu" for t in self._data.dtypes.tolist()]
        if self._library == "polars":
            return [dtype.is_float() or dtype.is_integer() for dtype in self._data.dtypes]
        return [False] * self._data.num_columns

    def numbers(self, positions: Sequence[int]) -> np.ndarray:
        """Many numeric columns at once, as the rows of a matrix."""
        if self._library == "polars":
            return self._data[:, list(positions)].to_numpy().astype(float, copy=False).T
        first, last = positions[0], positions[-1]
        in_one_run = list(positions) == list(range(first, last + 1))
        chosen = slice(first, last + 1) if in_one_run else positions
        return self._data.iloc[:, chosen].to_numpy(dtype=float).T

    def name_rows(self, positions: np.ndarray) -> str:
        """'row 3' or 'rows 3, 8 and 2 more', by the labels of the index."""
        shown, unnamed = listing(self.index[positions[:_ROWS_NAMED]]), len(positions) - _ROWS_NAMED
        rest = f" and {unnamed:,} more" if unnamed > 0 else ""
        return f"{self.index.name or ('row' if len(positions) == 1 else 'rows')} {shown}{rest}"


def frame_of(data: Any) -> Frame:
    """Unlike `Frame`, it takes a Dask frame too."""
    if isinstance(data, Frame) and not data.is_local:
        return data
    if not is_dask(data):
        return Frame(data)
    from formpen.data.partitioned import PartitionedFrame

    return PartitionedFrame(data)


def is_dask(data: Any) -> bool:
    """No one can have a Dask frame without having imported Dask."""
    if isinstance(data, Frame):
        return not data.is_local
    module = sys.modules.get("dask.dataframe")
    return module is not None and isinstance(data, module.DataFrame)


def name_around(span: Span | None, names: Sequence[str]) -> str | None:
    """A column such as a-b that the formula spells out here, but reads as several parts."""
    if span is None or span.source.startswith(("`", "$"), span.start):
        return None
    source, start, end = span
    for name in sorted((name for name in names if len(name) > end - start), key=len, reverse=True):
        at = source.find(name, max(end - len(name), 0), start + len(name))
        before, after = source[max(at - 1, 0) : at], source[at + len(name) :][:1]
        if at >= 0 and not re.search(r"[\w.]", before + after):
            return name
    return None


def is_table(data: Any) -> bool:
    return _library_of(data) is not None


def enum_labels(column: Any) -> list[str] | None:
    """The labels of a Polars Enum, in their order; None for any other column."""
    import narwhals as nw

    if not nw.dependencies.is_polars_series(column):
        return None
    dtype = nw.from_native(column, series_only=True).dtype
    return list(dtype.categories) if isinstance(dtype, nw.Enum) else None


def _library_of(data: Any) -> str | None:
    if isinstance(data, pd.DataFrame):
        return "pandas"
    if isinstance(data, pa.Table | pa.RecordBatch):
        return "arrow"
    from narwhals.dependencies import is_polars_dataframe, is_polars_lazyframe

    return "polars" if is_polars_dataframe(data) or is_polars_lazyframe(data) else None


def _from_mapping(columns: Mapping[Any, Any]) -> pd.DataFrame:
    from narwhals.dependencies import is_polars_series

    columns = {
        name: polars_column(v).array if is_polars_series(v) else v for name, v in columns.items()
    }
    lengths = {name: len(v) for name, v in columns.items() if pd.api.types.is_list_like(v)}
    if len(set(lengths.values())) > 1:
        found = listing(f"{name} has {length}" for name, length in lengths.items())
        raise DataError(f"the columns differ in length: {found}.")
    try:
        return pd.DataFrame(dict(columns), index=None if lengths else [0])
    except (TypeError, ValueError) as error:
        raise DataError(f"the dict does not make a table: {error}") from None
