"""A Polars Enum as a pandas column: its labels have an order, without being ordinal."""

import numpy as np
import pandas as pd

# The mark is on the categories, so that it stays when the column joins a frame.
_MARK = "Polars Enum"


def as_enum(codes: np.ndarray, labels: list[str]) -> pd.Series:
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(labels, name=_MARK)))


def is_enum(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.categories.name == _MARK
