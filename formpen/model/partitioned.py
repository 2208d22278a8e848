"""A model applied to a Dask frame, one partition at a time."""

from collections.abc import Callable, Collection
from typing import Any

import pandas as pd

from formpen.errors import FormpenError
from formpen.model.model import Model
from formpen.syntax.arithmetic import columns_in


def input_columns(model: Model) -> set[str]:
    """All that a prediction may read, if the data has them."""
    strata = model.baselines.variables if model.baselines else ()
    names = {column.name for node in strata for column in columns_in(node)}
    return {*names, *model.design.inputs(model.support.needed), *filter(None, model.weighted_by)}


def lazily(predict: Callable[[Any], Any], data: Any, wanted: Collection[str]) -> Any:
    """A mistake in the call, or a missing column, is reported now and not when it is computed."""
    from dask.dataframe.utils import make_meta

    empty = predict(make_meta(data))
    if empty.ndim == 1 and empty.dtype.kind in "iub":
        empty = empty.convert_dtypes()  # A class may be missing in any partition.
    return _projected(data, wanted).map_partitions(_Partition(predict, empty), meta=empty)


class _Partition:
    def __init__(self, predict: Callable[[Any], Any], empty: Any) -> None:
        self._predict, self._dtypes = predict, empty.dtypes

    def __call__(self, rows: pd.DataFrame, partition_info: Any = None) -> Any:
        try:
            return self._predict(rows).astype(self._dtypes)
        except FormpenError as error:
            where = f"in partition {partition_info['number']}: " if partition_info else ""
            raise type(error)(f"{where}{error}") from None


def _projected(data: Any, wanted: Collection[str]) -> Any:
    """With no column at all, Dask would lose count of the rows."""
    return data[[name for name in data.columns if str(name) in wanted] or list(data.columns[:1])]
