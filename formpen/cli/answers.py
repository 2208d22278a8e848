"""An answer to one of the questions, as text for a terminal."""

import numbers

import pandas as pd

from formpen.results.report.figures import number, p_value
from formpen.results.report.text import pad
from formpen.text.display import display_width, printable

# A coefficient's name already says these.
_REPEATED = ["term", "level"]
# Beside the size of a log-likelihood, its differences are small.
_DIGITS = 6


def as_text(answer: object) -> str:
    if isinstance(answer, pd.Series):
        rows = [[str(name), _cell(name, value, _DIGITS)] for name, value in answer.dropna().items()]
    elif isinstance(answer, pd.DataFrame):
        table = answer.drop(columns=_REPEATED) if "rows" in answer and "term" in answer else answer
        table = table.dropna(axis=1, how="all")
        rows = [["", *map(_label, table.columns)]]
        for name, *values in table.itertuples(name=None):
            rows.append([_label(name), *map(_cell, table.columns, values, strict=True)])
    else:
        return str(answer)
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(display_width, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(pad(cell, widths[i], left=not i) for i, cell in enumerate(row)).rstrip()
        for row in rows
    )


def _label(name: object) -> str:
    return ", ".join(map(str, name)) if isinstance(name, tuple) else str(name)


def _cell(column: object, value: object, digits: int = 4) -> str:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        return "" if pd.isna(value) else str(value)
    if column == "p_value":
        return p_value(float(value))
    return (
        f"{value:,.0f}"
        if float(value).is_integer() and abs(value) < 1e15
        else number(float(value), digits)
    )
