"""Which bases are held as tables, at the distinct values of their numbers."""

import numpy as np
import pandas as pd

from formpen.coding.variables import Smooth
from formpen.matrices.raw_rows import Table

# A table costs a row as much as several columns do, and each pass a few more calls to NumPy.
_LEAST_COLUMNS, LEAST_ROWS = 8, 10_000
# Sums by value should stay in the cache, and each part of the rows multiplies them by the table.
_MOST_VALUES, _ROWS_PER_VALUE = 3000, 10


def tabulated(variable: Smooth, x: np.ndarray, columns: slice, parts: int) -> Table | None:
    """The basis at each value of x, with 0 for a gap; None unless that saves time."""
    most = min(_MOST_VALUES, len(x) // (parts * _ROWS_PER_VALUE))
    # The first rows are enough to rule out a measurement with many digits.
    if variable.value_width < _LEAST_COLUMNS or len(pd.unique(x[: 2 * most])) > most:
        return None
    codes, values = pd.factorize(x, use_na_sentinel=False, size_hint=2 * most)
    if len(values) > most:
        return None
    gaps = np.isnan(values)
    found = variable.basis.evaluate(np.where(gaps, variable.extent[0], values - variable.shift))
    return Table(columns, codes, np.where(gaps, 0.0, found))
