"""The columns of Polars and Arrow as pandas columns.

narwhals is not used for this: to it an ordered categorical, which is ordinal, and a Polars Enum,
whose labels only have an order, are one type.
"""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

# The mark is on the categories, so that it stays when the column joins a frame.
_ENUM_MARK = "Polars Enum"
_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


def is_enum(column: pd.Series) -> bool:
    return (
        isinstance(column.dtype, pd.CategoricalDtype) and column.cat.categories.name == _ENUM_MARK
    )


def as_enum(codes: np.ndarray, labels: list[str]) -> pd.Series:
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(labels, name=_ENUM_MARK)))


def polars_column(column: Any) -> pd.Series:
    # Polars' own conversion would make an Enum ordinal, and a Categorical's order seem chosen.
    if type(column.dtype).__name__ == "Enum":
        codes = column.to_physical().cast(int).fill_null(-1).to_numpy()
        return as_enum(codes, column.dtype.categories.to_list())
    if column.dtype.is_integer() and column.null_count():
        values, missing = column.fill_null(0).to_numpy(), column.is_null().to_numpy()
        return pd.Series(pd.arrays.IntegerArray(values, missing))
    values = column.to_numpy()
    if zone := getattr(column.dtype, "time_zone", None):
        return pd.Series(values).dt.tz_localize("UTC").dt.tz_convert(zone)
    return pd.Series(values if values.ndim == 1 else list(values), copy=False)


def table_column(table: pa.Table | pa.RecordBatch, position: int) -> pd.Series:
    """The column as the library that wrote it had it."""
    field, column = table.schema.field(position), table.column(position)
    if not pa.types.is_dictionary(field.type):
        return plain_column(column)
    # Polars marks an Enum as ordered here, though it is as often used for unordered labels.
    if any(key.startswith(b"_PL_ENUM_VALUES") for key in field.metadata or ()):
        labels = _without_views(column).to_pandas().cat
        return as_enum(labels.codes.to_numpy(), labels.categories.tolist())
    if {b"pandas", b"r"} & set(table.schema.metadata or ()):
        return _without_views(column).to_pandas()
    return plain_column(column)


def plain_column(column: pa.ChunkedArray | pa.Array) -> pd.Series:
    column = _without_views(column)
    if pa.types.is_dictionary(column.type):
        if column.type.ordered:
            return column.to_pandas()
        # Its labels are in the order in which they were met, which no one chose.
        column = column.cast(column.type.value_type)
    return pd.Series(pd.arrays.ArrowExtensionArray(column))


def _without_views(column: pa.ChunkedArray | pa.Array) -> pa.ChunkedArray | pa.Array:
    """pandas cannot work with them."""
    kind = column.type
    if pa.types.is_dictionary(kind) and kind.value_type in _VIEWS:
        return column.cast(pa.dictionary(kind.index_type, _VIEWS[kind.value_type], kind.ordered))
    return column.cast(_VIEWS[kind]) if kind in _VIEWS else column
