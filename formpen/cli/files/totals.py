"""A spreadsheet's row of totals, which as a case would outweigh all the others."""

import re

import numpy as np
import pandas as pd

from formpen.cli.files.layout import Layout
from formpen.errors import DataError

_TOTAL_OR_BLANK = re.compile(r"\s*$|.*\b(total|sum)", re.IGNORECASE)
# Among fewer rows, the last may be the sum of the others by chance: 1, 2, 3, 6.
_ROWS_TO_RULE_OUT_CHANCE = 10


def refuse_totals(name: str, column: pd.Series, layout: Layout) -> None:
    """Stop if a numeric column ends in the sum of its other rows."""
    values = column.to_numpy(dtype=float)
    last, above = values[-1], values[:-1][np.isfinite(values[:-1])]
    # This also passes a column of zeros, and one whose signs cancel.
    if len(above) < 2 or not abs(last) > np.abs(above).max():
        return
    labelled = any(map(_TOTAL_OR_BLANK.match, layout.last_row))
    if not labelled and np.count_nonzero(above) < _ROWS_TO_RULE_OUT_CHANCE:
        return
    # A spreadsheet sums the values before it rounds them for display.
    if np.isclose(last, above.sum(), rtol=1e-3, atol=0):
        raise DataError(
            f"line {layout.line_numbers[-1]} looks like a row of totals: its {name!r} is the sum "
            "of the rows above.\nRemove the line or, if it is a case like the others, move it up."
        )
