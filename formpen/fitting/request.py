"""The data of a call, and how to use them, apart from any one formula."""

import contextlib
import itertools
import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from formpen.data.amounts import read_amounts
from formpen.data.frame import Frame, frame_of
from formpen.errors import DataError, FormpenError
from formpen.fitting.frame_rows import FrameRows
from formpen.fitting.read_rows import Excluded
from formpen.fitting.selection.folds import Splits
from formpen.syntax import tree

# Columns are searched in slabs of about 32 MB, so that large data is never copied whole.
_SLAB_CELLS = 1 << 22
# More threads than any machine has cores is a slip of the pen.
_MOST_THREADS = 1024
_KINDS_OF_SE = ("robust", "HC0", "HC1", "HC2", "HC3", "model")


@dataclass(frozen=True)
class Request:
    frame: Frame
    family: str | None = None
    # Each is a column's name, or an array that nothing else changes.
    weights: str | np.ndarray | None = None
    counts: str | np.ndarray | None = None
    n_jobs: int | None = None
    progress: bool | None = None
    se: str | None = None
    # The column that the call names as the units that were sampled.
    cluster: str | None = None
    missing: str | None = None
    # Whether the fit that is being updated kept the rows that lack each variable, if any do.
    earlier_gaps: Mapping[str, bool] = field(default_factory=dict)
    # Columns that wildcards must leave out, since an earlier formula gave them another role.
    reserved: list[str] = field(default_factory=list)
    # Rows to leave out, each with its cause.
    excluded: Sequence[tuple[str, Excluded]] = field(default_factory=list)
    # The columns that those functions need, which the formula may not name.
    also_read: list[str] = field(default_factory=list)
    # Those of the fit that is being updated, whose rows keep their folds.
    earlier_splits: Splits | None = None
    # The column whose rows stay together, unless the formula names its own.
    clusters: tree.Name | None = None
    # The column by which a comparison keeps later rows from every fit.
    time: tree.Name | None = None
    # In a comparison, the cases that each row has in the training part, which place the knots.
    training_cases: np.ndarray | Callable[[FrameRows], np.ndarray] | None = None

    @classmethod
    def of(cls, data: Any, weights: Any, counts: Any, **settings: Any) -> Request:
        """`counts=data.Freq` is taken as `counts="Freq"`, so that `.` leaves that column out."""
        frame = frame_of(data)
        weights = _named_if_column(frame, weights, "weights")
        counts = _named_if_column(frame, counts, "counts")
        return cls(frame, weights=weights, counts=counts, **settings)

    def __post_init__(self) -> None:
        n_jobs = self.n_jobs
        if n_jobs is not None and not (
            isinstance(n_jobs, numbers.Integral) and 0 < abs(n_jobs) <= _MOST_THREADS
        ):
            raise FormpenError(
                f"n_jobs must be a number of threads, or -1 for all, not {n_jobs!r}."
            )
        if not (self.se is None or (isinstance(self.se, str) and self.se in _KINDS_OF_SE)):
            raise FormpenError(
                f'se must be "robust", "HC0" to "HC3", "model" or None, not {self.se!r:.40}.',
                hint='For clustered errors, name the column: cluster="state".',
            )
        if not isinstance(self.cluster, str | None):
            raise FormpenError(f"cluster must be one column's name, not {self.cluster!r:.40}.")
        if self.cluster is not None and self.se in ("HC0", "HC2", "HC3"):
            raise FormpenError(
                f'clustered errors are CR1, so they cannot be se="{self.se}" too.',
                hint="Leave one of the two out.",
            )
        missing = self.missing
        if not (missing is None or (isinstance(missing, str) and missing in ("keep", "drop"))):
            raise FormpenError(f'missing must be "keep", "drop" or None, not {missing!r:.40}.')

    @property
    def stated_clusters(self) -> tree.Name | None:
        return None if self.cluster is None else tree.Name(self.cluster)

    @property
    def weight_columns(self) -> list[str]:
        """Those of the weights and of the counts; "" for one that is not a column."""
        return [name if isinstance(name, str) else "" for name in (self.weights, self.counts)]


def _named_if_column(frame: Frame, given: Any, role: str) -> str | np.ndarray | None:
    """The name of the column that holds just these weights or counts; or else a copy of them."""
    if given is None or isinstance(given, str):
        return given
    if not frame.is_local:
        if (own := frame.name_of(given)) is None:
            hint = f'Add them as one: data.assign(w=...), then pass {role}="w".'
            raise DataError(f"on a Dask frame, {role} must be one of its columns.", hint=hint)
        return own
    values = read_amounts(frame, given, role)
    assert values is not None
    name = str(getattr(given, "name", None))
    if name in frame.names and _holds(frame, name, values):
        return name
    # Equal weights say nothing of where they came from.
    if not len(values) or (values == values[0]).all():
        return values
    return next((n for n in _likely_columns(frame, values) if _holds(frame, n, values)), values)


def _likely_columns(frame: Frame, values: np.ndarray) -> Iterator[str]:
    """The columns, less the plain numbers that one row rules out."""
    row = int(np.nan_to_num(values).argmax())
    plain = np.flatnonzero(frame.plain_numbers).tolist()
    for slab in itertools.batched(plain, max(_SLAB_CELLS // len(values), 1), strict=False):
        matches = frame.numbers(list(slab))[:, row] == values[row]
        yield from (frame.names[at] for at in itertools.compress(slab, matches))
    yield from itertools.compress(frame.names, np.logical_not(frame.plain_numbers))


def _holds(frame: Frame, name: str, values: np.ndarray) -> bool:
    # Two columns of one name cannot be named.
    with contextlib.suppress(DataError):
        column = frame.column(name)
        if pd.api.types.is_numeric_dtype(column):
            numbers = column.to_numpy(dtype=float, na_value=np.nan)
            return np.array_equal(numbers, values, equal_nan=True)
    return False
