"""A fit's answer to a question, and its text for a terminal."""

import numbers
from dataclasses import replace
from typing import TYPE_CHECKING

import pandas as pd

from formpen.cli.files.table import DataFile
from formpen.cli.questions import Asked
from formpen.results.fit import Fit
from formpen.results.report.figures import count_or_number, p_value
from formpen.results.report.text import in_columns
from formpen.results.stats import STATISTIC_DIGITS

if TYPE_CHECKING:
    from formpen.cli.files.partitioned import PartitionedFile

# A coefficient's name already says these.
_REPEATED = ["term", "level"]


def answer_to(asked: Asked, fit: Fit, table: DataFile | PartitionedFile) -> object:
    if isinstance(table, DataFile):
        fit = with_column(fit, table, asked.keywords.get("by"))
    found = getattr(fit, asked.name)
    return found(*asked.arguments, **asked.keywords) if callable(found) else found


def with_column(fit: Fit, table: DataFile, name: object) -> Fit:
    """A fit holds only the file's columns that its formula uses. This one has another, too."""
    if not isinstance(name, str) or name not in table.names:
        return fit
    tuning = fit._data("a column")
    model_frame = tuning.setup.model_frame
    if name in model_frame.frame.names and model_frame.frame.column(name).notna().any():
        return fit
    frame = model_frame.frame.with_column(name, table.read([name])[name], set())
    model_frame = replace(model_frame, request=replace(model_frame.request, frame=frame))
    rows = replace(model_frame.shards.whole("a column"), frame=frame)
    model_frame = model_frame.with_rows(rows)
    return Fit(fit._model, replace(tuning, setup=replace(tuning.setup, model_frame=model_frame)))


def as_text(answer: object) -> str:
    if isinstance(answer, pd.Series):
        rows = [
            [str(name), _cell(name, value, STATISTIC_DIGITS)]
            for name, value in answer.dropna().items()
        ]
    elif isinstance(answer, pd.DataFrame):
        table = answer.drop(columns=_REPEATED) if "rows" in answer and "term" in answer else answer
        table = table.dropna(axis=1, how="all")
        rows = [["", *map(_label, table.columns)]]
        for name, *values in table.itertuples(name=None):
            rows.append([_label(name), *map(_cell, table.columns, values, strict=True)])
    else:
        return str(answer)
    return "\n".join(map(str.rstrip, in_columns(rows)))


def _label(name: object) -> str:
    return ", ".join(map(str, name)) if isinstance(name, tuple) else str(name)


def _cell(column: object, value: object, digits: int = 4) -> str:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        return "" if pd.isna(value) else str(value)
    figure = float(value)
    if column == "p_value":
        return p_value(figure)
    return count_or_number(figure, digits)
