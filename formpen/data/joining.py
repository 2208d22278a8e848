"""One table from a few rows of each piece, whose columns may differ in type and in categories."""

from collections.abc import Sequence

import pandas as pd

from formpen.data.label_counts import common_order
from formpen.data.levels import label_of


def joined(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    if all(table.dtypes.equals(tables[0].dtypes) for table in tables):
        return pd.concat(tables, ignore_index=True)
    return pd.DataFrame({name: _column([table[name] for table in tables]) for name in tables[0]})


def _column(parts: list[pd.Series]) -> pd.Series:
    # A part with no value says nothing of the type, and would make pandas fall back on objects.
    telling = [part for part in parts if part.notna().any()] or parts[:1]
    parts = [part if part.notna().any() else telling[0][:0].reindex(part.index) for part in parts]
    column = pd.concat(parts, ignore_index=True)
    kinds = [part.dtype for part in telling]
    if not all(isinstance(kind, pd.CategoricalDtype) for kind in kinds):
        return column
    values = {label_of(value): value for kind in kinds for value in kind.categories.tolist()}
    listings = frozenset(tuple(map(label_of, kind.categories.tolist())) for kind in kinds)
    if (order := common_order(listings, list(values))) is None:
        return column.astype(pd.CategoricalDtype(sorted(values.values(), key=str)))
    is_ordered = all(kind.ordered for kind in kinds)
    return pd.Series(pd.Categorical(column.astype(object), [values[k] for k in order], is_ordered))
