"""Everything that keeps a file's rows from being predicted, so that one round of edits mends it."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from formpen.cli.files.cells import name_places
from formpen.coding.new_rows import read_new_rows
from formpen.data.columns import read_numbers
from formpen.data.frame import Frame
from formpen.errors import DataError
from formpen.model.model import Model
from formpen.syntax.arithmetic import columns_in


def all_at_once(
    model: Model, data: pd.DataFrame, unseen: str, unread: Mapping[str, DataError]
) -> DataError | None:
    """`unread` has the errors of the columns that could not be read; `data` has the others."""
    found = [*map(str, unread.values()), *_problems(model, Frame(data), unseen, set(unread))]
    return DataError("\n".join(dict.fromkeys(found))) if found else None


def _problems(model: Model, frame: Frame, unseen: str, unread: set[str]) -> Iterator[str]:
    """A model stops at the first bad variable, so each is put to it alone."""
    spec, support = model.design.design_spec, model.support
    needed = range(len(spec.variables)) if support.needed is None else support.needed
    numeric = [spec.variables[i].node for i in needed if i < len(spec.layout.numerics)]
    for node in [*numeric, *spec.offsets]:
        if (rows := np.isinf(read_numbers(frame, node))).any():
            yield f"{node} is infinite or undefined in {_places(frame, rows)}."
    for index in needed[len(numeric) :] if unseen == "error" else ():
        columns = {name.name for name in columns_in(spec.variables[index].node)}
        if unread & columns:
            continue
        alone = replace(support, needed=[index])
        try:
            read_new_rows(spec.layout, frame, unseen, alone)
        except DataError as error:
            cause, *advice = str(error).split("\n")
            with contextlib.suppress(DataError):  # A level that is undefined names its own rows.
                rows = read_new_rows(spec.layout, frame, "nan", alone).averaged
                for name in columns:  # A gap gets a mean effect too, but is no fault.
                    rows &= frame.column(name).notna().to_numpy()
                cause += f" See {_places(frame, rows)}."
            yield "\n".join([cause, *advice])


def _places(frame: Frame, rows: np.ndarray) -> str:
    return name_places(frame.index.name, frame.index[rows])
