"""One read-only view of pandas, Polars and Arrow tables and of dicts of columns."""

import functools
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from formpen.data.enums import as_enum
from formpen.errors import DataError, FormulaError, Span
from formpen.text.phrases import listing, nearest

# What pandas calls an unnamed index when it writes Arrow or Parquet.
PANDAS_ROW_LABELS = re.compile(r"__index_level_\d+__")


class Frame:
    def __init__(self, data: Any) -> None:
        self._library = type(data).__module__.partition(".")[0]
        if isinstance(data, Frame):
            self.__dict__.update(data.__dict__)
            return
        if self._library == "polars" and hasattr(data, "collect"):
            data = data.collect()
        # A fit keeps its frame, and must not see later edits. These copies share their values.
        if self._library == "polars" and hasattr(data, "schema"):
            data = data.clone()
        if isinstance(data, Mapping):
            data = _from_mapping(data)
        if isinstance(data, pd.DataFrame):
            data = data.copy(deep=False)
            self._library, names, self.index = "pandas", data.columns.tolist(), data.index
        elif self._library in ("polars", "pyarrow") and hasattr(data, "schema"):
            names = data.columns if self._library == "polars" else data.column_names
            self.index = pd.RangeIndex(len(data))
        else:
            raise DataError(
                "data must be a pandas, Polars or Arrow table or a dict of columns, "
                f"not {type(data).__name__}."
            )
        self._data = data
        self.names: list[str] = list(map(str, names))
        self._positions = dict(zip(self.names, range(len(names)), strict=True))
        repeated = len(self._positions) < len(self.names)
        self._repeated = {n for n, k in Counter(self.names).items() if k > 1} if repeated else set()
        if "__index_level_0__" in self._positions or "__index_level_1__" in self._positions:
            self.names = [name for name in self.names if not PANDAS_ROW_LABELS.fullmatch(name)]

    def __len__(self) -> int:
        return len(self.index)

    def position(self, name: str, span: Span | None = None) -> int:
        if name not in self._positions:
            hint = nearest(name, self.names) or f"Its columns are {listing(self.names)}."
            raise FormulaError(f"the data has no column {name!r}.", span, hint)
        if name in self._repeated:
            raise DataError(
                f"the data has two columns named {name!r}.", span, "Rename or drop one."
            )
        return self._positions[name]

    def column(self, name: str, span: Span | None = None) -> pd.Series:
        position = self.position(name, span)
        if self._library == "polars":
            return _from_polars(self._data.to_series(position))
        if self._library == "pandas":
            column = self._data.iloc[:, position]
            if not isinstance(column.dtype, pd.ArrowDtype):
                return column
        # Imported late: most data have no need of pyarrow.
        from formpen.data import arrow

        if self._library == "pandas":
            return arrow.plain_column(column.array.__arrow_array__())
        return arrow.table_column(self._data, position)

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
        shown = listing(self.index[positions[:5]])
        rest = f" and {len(positions) - 5:,} more" if len(positions) > 5 else ""
        return f"{self.index.name or ('row' if len(positions) == 1 else 'rows')} {shown}{rest}"


def _from_mapping(columns: Mapping[Any, Any]) -> pd.DataFrame:
    columns = {
        name: _from_polars(v).array if type(v).__module__.startswith("polars.series") else v
        for name, v in columns.items()
    }
    lengths = {name: len(v) for name, v in columns.items() if pd.api.types.is_list_like(v)}
    if len(set(lengths.values())) > 1:
        found = listing(f"{name} has {length}" for name, length in lengths.items())
        raise DataError(f"the columns differ in length: {found}.")
    try:
        return pd.DataFrame(dict(columns), index=None if lengths else [0])
    except (TypeError, ValueError) as error:
        raise DataError(f"the dict does not make a table: {error}") from None


def _from_polars(column: Any) -> pd.Series:
    # Polars' own conversion would make an Enum ordinal, and a Categorical's order seem chosen.
    kind = type(column.dtype).__name__
    if kind == "Enum":
        codes = column.to_physical().cast(int).fill_null(-1).to_numpy()
        return as_enum(codes, column.dtype.categories.to_list())
    if column.dtype.is_integer() and column.null_count():
        values, missing = column.fill_null(0).to_numpy(), column.is_null().to_numpy()
        return pd.Series(pd.arrays.IntegerArray(values, missing))
    values = column.to_numpy()
    return pd.Series(values if values.ndim == 1 else list(values), copy=False)
