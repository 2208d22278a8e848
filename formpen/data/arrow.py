"""Arrow's columns as pandas columns."""

import pandas as pd
import pyarrow as pa

from formpen.data.enums import as_enum

_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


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
