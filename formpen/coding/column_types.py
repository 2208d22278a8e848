"""What kind of value a column holds, which a database needs to be told and a frame does not."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from formpen.coding.design import DesignSpec
from formpen.data.dates import read_times
from formpen.data.frame import Frame
from formpen.data.series import NUMERIC_OBJECTS
from formpen.syntax import tree
from formpen.syntax.arithmetic import columns_in

COLUMN_TYPES = ("number", "boolean", "text", "date", "zoned date", "duration")
# The fit has read every cell, and refused a column that mixes types, so a few tell its type.
_CELLS_READ = 100


def column_types(frame: Frame, design_spec: DesignSpec) -> dict[str, str]:
    nodes = [*(variable.node for variable in design_spec.variables), *design_spec.offsets]
    return ColumnTypes.of(frame, nodes).others


@dataclass(frozen=True)
class ColumnTypes:
    """Those of the columns that are not plain numbers, in a form that adds up over pieces."""

    types: dict[str, str]
    # The columns in which no value bears the type out.
    empty: set[str]

    @classmethod
    def of(cls, frame: Frame, nodes: Sequence[tree.Node]) -> ColumnTypes:
        types, empty = {}, set()
        named = () if all(frame.plain_numbers) else (n for node in nodes for n in columns_in(node))
        known = set(frame.names)
        for name in dict.fromkeys(column.name for column in named):
            if name in known and not frame.plain_numbers[frame.position(name)]:
                types[name] = _type_of(column := frame.column(name))
                empty |= {name} if frame.source and column.isna().all() else set()
        return cls(types, empty)

    def __add__(self, other: ColumnTypes) -> ColumnTypes:
        ours, theirs = (
            {name: kind for name, kind in side.types.items() if name not in side.empty}
            for side in (self, other)
        )
        mixed = {name: "text" for name, kind in theirs.items() if kind == "text"}
        return ColumnTypes(theirs | ours | mixed, set())

    @property
    def others(self) -> dict[str, str]:
        """Those that hold numbers are left out."""
        return {name: kind for name, kind in self.types.items() if kind != "number"}


def _type_of(column: pd.Series) -> str:
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = pd.Series(column.dtype.categories)
    cells = column.iloc[:_CELLS_READ]
    if cells.dtype.kind == "O" and cells.isna().all():
        cells = column.dropna().iloc[:_CELLS_READ]
    if times := read_times(cells):
        if times.are_durations:
            return "duration"
        return "date" if times.instants is None else "zoned date"
    inferred = pd.api.types.infer_dtype(cells)
    if inferred == "boolean":
        return "boolean"
    return "number" if inferred in NUMERIC_OBJECTS else "text"
