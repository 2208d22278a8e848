"""A line for each column: what it holds, or why a formula could not use it."""

import fnmatch
import warnings
from collections.abc import Callable

import pandas as pd

from formpen.cli.files.table import DataFile
from formpen.data.dates import read_times
from formpen.data.levels import sort
from formpen.errors import DataError, FormpenError, FormpenWarning
from formpen.text.display import display_width
from formpen.text.phrases import counted, listing

_MOST_UNASKED = 60  # A tall screen of columns; more are listed by a pattern.
_LEVELS_SHOWN = 6  # They share a line with the name and the kind.


def describe_columns(table: DataFile, pattern: str) -> str:
    header = table.header
    indices = [i for i, name in enumerate(header) if fnmatch.fnmatchcase(name, pattern or "*")]
    if not indices:
        raise FormpenError(f"no column matches {pattern!r}.", hint="A * stands for any text.")
    shown = indices if pattern else indices[:_MOST_UNASKED]
    width = max(display_width(header[index]) for index in shown) + 2
    lines = [
        header[index] + " " * (width - display_width(header[index])) + _describe(read)
        for index, read in zip(shown, table.column_readers(shown, None), strict=True)
    ]
    if len(shown) < len(indices):
        lines.append(f"and {len(indices) - len(shown):,} more; columns * lists them all")
    return "\n".join(lines)


def _describe(read: Callable[[], pd.Series | None]) -> str:
    try:
        with warnings.catch_warnings():
            # They are given when a formula uses the column.
            warnings.simplefilter("ignore", FormpenWarning)
            column = read()
    except DataError as error:
        return f"unusable  {' '.join(str(error).splitlines())}"
    if column is None or not len(values := column.dropna()):
        return "no values"
    missing = f"; {len(column) - len(values):,} missing" if len(values) < len(column) else ""
    if values.dtype.kind in "iuf":
        distinct = counted(values.nunique(), "value")
        return f"number    {values.min():g} to {values.max():g}, {distinct}{missing}"
    if (times := read_times(values)) and not times.are_durations:
        return f"date      {times.clock.min():%Y-%m-%d} to {times.clock.max():%Y-%m-%d}{missing}"
    if isinstance(values.dtype, pd.CategoricalDtype) and values.dtype.ordered:
        return f"ordered   {listing(values.dtype.categories, _LEVELS_SHOWN)}{missing}"
    return (
        f"label     {listing(sort(values.astype(str).unique().tolist()), _LEVELS_SHOWN)}{missing}"
    )
