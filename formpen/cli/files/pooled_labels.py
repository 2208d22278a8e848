"""A column of text in many files, read as if they were one.

No file alone can show that 12 is a code beside another's 007, or that north is another's North.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from formpen.cli.files.cells import TextColumn
from formpen.cli.files.columns import read_column, read_labels
from formpen.cli.files.numbers import NumberDialect
from formpen.cli.files.options import FileOptions

# More distinct texts than this are identifiers or measurements, which stay on the workers.
_MOST_POOLED = 200_000


class Reading(NamedTuple):
    """The value of each distinct text."""

    texts: pd.Index
    values: pd.Series

    def of(self, column: pd.Series) -> pd.Series:
        values = self.values.array.take(self.texts.get_indexer(column), allow_fill=True)
        return pd.Series(values, column.index)


def tally(column: pd.Series, file: str) -> pd.DataFrame | None:
    """For each distinct text, its rows and the place of the first; None if there are too many."""
    counts = column.value_counts()
    if len(counts) > _MOST_POOLED:
        return None
    first = column.dropna().drop_duplicates()
    places = [f"{line} of {file}" for line in first.index]
    return pd.DataFrame({"rows": counts[first].to_numpy(), "place": places}, first.to_numpy(object))


def merged(tallies: Sequence[pd.DataFrame | None]) -> pd.DataFrame | None:
    if any(found is None for found in tallies):
        return None
    groups = pd.concat(tallies).groupby(level=0, sort=False)
    return groups.agg({"rows": "sum", "place": "first"}) if len(groups) <= _MOST_POOLED else None


def reading_of(name: str, found: pd.DataFrame, options: FileOptions, is_typed: bool) -> Reading:
    """`is_typed` if the files declare that the column holds text."""
    texts, places, rows = found.index.tolist(), found["place"].tolist(), found["rows"].to_numpy(int)
    cells = TextColumn(
        name, texts, np.arange(len(texts)), places, "row" if is_typed else "line", rows
    )
    if is_typed:
        return Reading(found.index, read_labels(cells, options, None))
    dialect = NumberDialect(options.decimal, options.sep or ",", set())
    return Reading(found.index, read_column(cells, dialect, options))
