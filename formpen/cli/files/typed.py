"""Columns from a format that declares their types, so that nothing is inferred from text."""

import pandas as pd

from formpen.cli.files.cells import TextColumn
from formpen.cli.files.columns import Kind, read_labels
from formpen.cli.files.numbers import without_stated_missing
from formpen.cli.files.options import FileOptions


def read_typed(name: str, column: pd.Series, options: FileOptions, kind: Kind) -> pd.Series:
    if column.dtype.kind in "iuf":
        return without_stated_missing(column, options.na, ".")
    if isinstance(column.dtype, pd.CategoricalDtype):
        # Declared levels are kept as they are spelled, and in their order.
        levels = column.cat.categories
        return column.cat.set_categories(levels[~levels.map(str).isin(options.na)])
    if pd.api.types.infer_dtype(column) != "string":
        return column
    return read_labels(text_cells(name, column), options, kind if isinstance(kind, list) else None)


def text_cells(name: str, column: pd.Series) -> TextColumn:
    codes, texts = pd.factorize(column)
    return TextColumn(name, texts.tolist(), codes, range(1, len(codes) + 1), "row")
