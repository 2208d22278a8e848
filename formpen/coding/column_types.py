"""What kind of value a column holds, which a database needs to be told and a frame does not."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from formpen.data.dates import are_gaps, is_gap, read_times
from formpen.data.frame import Frame
from formpen.data.series import NUMERIC_OBJECTS
from formpen.errors import DataError
from formpen.syntax import tree
from formpen.syntax.arithmetic import columns_in

COLUMN_TYPES = ("number", "boolean", "text", "date", "zoned date", "duration")
# The fit has read every cell, and refused a column that mixes types, so a few tell its type.
_CELLS_READ = 100


@dataclass(frozen=True)
class ColumnTypes:
    """What the columns hold, in a form that adds up over pieces of the data."""

    types: dict[str, str]
    # In a piece of a larger frame, the columns that are read as numbers, or as days.
    numeric: frozenset[str]

    @classmethod
    def of(cls, frame: Frame, nodes: Sequence[tree.Node]) -> ColumnTypes:
        types, known = {}, set(frame.names)
        is_plain = all(frame.plain_numbers) and not frame.source
        named = () if is_plain else (name for node in nodes for name in columns_in(node))
        for name in dict.fromkeys(column.name for column in named if column.name in known):
            # A piece in which the column is empty says nothing of its type.
            if not (frame.source and are_gaps(frame.column(name))):
                is_number = frame.plain_numbers[frame.position(name)]
                types[name] = "number" if is_number else _type_of(frame.column(name))
        return cls(types, frozenset(name for name, is_so in frame.numeric.items() if is_so))

    def __add__(self, other: ColumnTypes) -> ColumnTypes:
        types = other.types | self.types
        for name, kind in other.types.items():
            both = {kind, types[name]}
            if len(both) == 1:
                continue
            if both == {"date", "zoned date"}:
                types[name] = "zoned date"
            elif name in self.numeric and both & {"date", "zoned date", "duration"}:
                raise DataError(
                    f"{name} holds {' in some partitions, and '.join(map(_plural, sorted(both)))} "
                    "in others.",
                    hint="Give it one type in all. As text, dates are written 2024-01-31.",
                )
            else:
                types[name] = "text" if "text" in both else "number"
        return ColumnTypes(types, self.numeric)

    @property
    def others(self) -> dict[str, str]:
        """Those that hold numbers are left out."""
        return {name: kind for name, kind in self.types.items() if kind != "number"}


def _plural(kind: str) -> str:
    return kind if kind == "text" else f"{kind}s"


def _type_of(column: pd.Series) -> str:
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = pd.Series(column.dtype.categories)
    cells = column.iloc[:_CELLS_READ]
    if cells.dtype.kind == "O" and are_gaps(cells):
        cells = column.dropna()
        first = next((i for i, cell in enumerate(cells) if not is_gap(cell)), 0)
        cells = cells.iloc[first : first + _CELLS_READ]
    if times := read_times(cells):
        if times.are_durations:
            return "duration"
        return "date" if times.instants is None else "zoned date"
    inferred = pd.api.types.infer_dtype(cells)
    if inferred == "boolean":
        return "boolean"
    return "number" if inferred in NUMERIC_OBJECTS else "text"
