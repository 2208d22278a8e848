"""What kind of value a column holds, which a database needs to be told and a frame does not."""

import pandas as pd

from formpen.coding.design import DesignSpec
from formpen.data.dates import read_times
from formpen.data.frame import Frame
from formpen.data.series import NUMERIC_OBJECTS
from formpen.syntax.arithmetic import columns_in

COLUMN_TYPES = ("number", "boolean", "text", "date", "zoned date", "duration")
# The fit has read every cell, and refused a column that mixes types, so a few tell its type.
_CELLS_READ = 100


def column_types(frame: Frame, design_spec: DesignSpec) -> dict[str, str]:
    """Those that hold numbers are left out."""
    if all(frame.plain_numbers):
        return {}
    nodes = [*(variable.node for variable in design_spec.variables), *design_spec.offsets]
    names = dict.fromkeys(column.name for node in nodes for column in columns_in(node))
    columns = (name for name in names if name not in design_spec.constants)
    others = (name for name in columns if not frame.plain_numbers[frame.position(name)])
    types = {name: _type_of(frame.column(name)) for name in others}
    return {name: kind for name, kind in types.items() if kind != "number"}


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
