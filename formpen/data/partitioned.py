"""A Dask frame: the names and types of its columns here, and its rows in pieces elsewhere."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NoReturn

import dask
import numpy as np
import pandas as pd
import pyarrow as pa

from formpen.data.dates import are_gaps
from formpen.data.frame import Frame
from formpen.data.joining import joined
from formpen.data.series import is_numeric_column
from formpen.errors import DataError, FormpenError, Span
from formpen.shards.base import Shards, needs_all_rows
from formpen.shards.on_dask import DaskShards
from formpen.syntax import tree

# What readers raise for a file that is damaged, gone, or not of the types that they expected.
_READ_ERRORS = (ValueError, TypeError, KeyError, OSError, EOFError, pa.ArrowException)


class PartitionedFrame(Frame):
    is_local = False

    def __init__(self, data: Any, sources: Sequence[str] | None = None) -> None:
        """`sources` name the partitions in messages: by their files, say."""
        # Dask changes a frame in place when a column is assigned.
        self._data, self._types = data.copy(), data.dtypes.tolist()
        self._name_columns(list(map(str, data.columns)))
        self._sources = sources or [f"partition {i}" for i in range(data.npartitions)]
        self.plain_numbers = [isinstance(t, np.dtype) and t.kind in "fiu" for t in self._types]
        self.numeric: dict[str, bool] = {}
        self._last_read: list[str] = []

    @property
    def index(self) -> NoReturn:  # type: ignore[override]
        raise needs_all_rows("this")

    def column(self, name: str, span: Span | None = None) -> pd.Series:
        self.position(name, span)
        raise needs_all_rows(f"this use of {name}")

    def __len__(self) -> int:
        return sum(self._lengths)

    def name_of(self, column: Any) -> str | None:
        name = str(getattr(column, "name", None))
        if not dask.is_dask_collection(column) or name not in self.names:
            return None
        own = self._data[self._data.columns[self.position(name)]]
        return name if own.__dask_keys__() == column.__dask_keys__() else None

    def pieces(self, names: Iterable[str]) -> Shards[Frame]:
        names = list(dict.fromkeys(names))
        numeric = self._numeric_among(names)
        return self._raw(names).map(_typed, numeric)

    def learn_types(self, names: Iterable[str]) -> None:
        """Text may be dates, which its first cells tell. Objects may be anything, anywhere."""
        texts, objects = [], []
        for name in (name for name in dict.fromkeys(names) if name not in self.numeric):
            dtype = self._types[self.position(name)]
            if pd.api.types.is_object_dtype(dtype):
                objects.append(name)
            elif pd.api.types.is_string_dtype(dtype):
                texts.append(name)
            else:
                empty = Frame({name: pd.Series([], dtype=dtype)})
                self.numeric[name] = is_numeric_column(empty, tree.Name(name))
        if texts and not objects:
            self.numeric |= self._raw(texts, [0]).each(_holding_numbers)[0]
        if unknown := [name for name in [*texts, *objects] if name not in self.numeric]:
            found = self._raw(unknown).each(_holding_numbers)
            for name in unknown:
                told = [piece[name] for piece in found if name in piece]
                told = (told if name in objects else told[:1]) or [name in objects]
                self.numeric[name] = all(told)

    def on_rows[Answer](
        self, rows: Sequence[int] | np.ndarray, names: list[str], task: Callable[[Frame], Answer]
    ) -> Answer:
        rows, ends = np.sort(rows), np.cumsum(self._lengths)
        owners = np.searchsorted(ends, rows, "right")
        among = np.unique(owners).tolist()
        own = [rows[owners == i] - (ends[i] - self._lengths[i]) for i in among]
        numeric = self._numeric_among(names)
        taken = self._raw(names, among).map(_typed, numeric).map(_taken, own=own)
        return taken.total(list, then=functools.partial(_on_joined, task, numeric), merge=_chained)

    def _numeric_among(self, names: list[str]) -> dict[str, bool]:
        self.learn_types(names)
        return {name: self.numeric[name] for name in names}

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """Dask's own tasks read the files, and their errors do not say which one it was."""
        try:
            yield
        except _READ_ERRORS as error:
            if isinstance(error, FormpenError) or not (found := self._first_unreadable()):
                raise
            raise DataError(f"{found[0]} cannot be read: {found[1]}") from error

    def _first_unreadable(self) -> tuple[str, str] | None:
        among, problem = list(range(len(self._sources))), None
        while True:
            half = among[: max(len(among) // 2, 1)]
            try:
                self._raw(self._last_read, half).each(len)
            except _READ_ERRORS as error:
                among, problem = half, str(error).strip()
                if len(among) == 1:
                    return self._sources[among[0]], problem
            else:
                if not (among := among[len(half) :]):
                    return None

    @functools.cached_property
    def _lengths(self) -> list[int]:
        # A column of numbers is the quickest to read.
        cheapest = [name for name in self.numeric if self.plain_numbers[self.position(name)]]
        return self._raw((cheapest or list(self.numeric) or self.names)[:1]).each(len)

    def _raw(self, names: list[str], among: Sequence[int] | None = None) -> Shards[Frame]:
        self._last_read = names
        columns = list(self._data.columns[sorted(map(self.position, names))])
        # Dask would join the partitions of a narrow selection, and so renumber them.
        with dask.config.set({"optimization.tune.active": False}):
            partitions = self._data[columns].to_delayed()
        among = range(len(partitions)) if among is None else among
        sources = [self._sources[i] for i in among]
        return DaskShards([partitions[i] for i in among], sources).map(_framed, own=sources)


def _framed(partition: pd.DataFrame, source: str) -> Frame:
    frame = Frame(partition)
    frame.source = source
    return frame


def _holding_numbers(frame: Frame) -> dict[str, bool]:
    """For the columns that have any value here."""
    names = (name for name in frame.names if not are_gaps(frame.column(name)))
    return {name: is_numeric_column(frame, tree.Name(name)) for name in names}


def _typed(frame: Frame, numeric: dict[str, bool]) -> Frame:
    frame = Frame(frame)
    frame.numeric = numeric
    # Among dates, "NA" is a gap; a piece with nothing else does not show that they are dates.
    for name in itertools.compress(numeric, numeric.values()):
        if not frame.plain_numbers[frame.position(name)] and are_gaps(frame.column(name)):
            frame = frame.with_column(name, np.nan, set())
    return frame


def _taken(frame: Frame, rows: np.ndarray) -> list[pd.DataFrame]:
    few = frame.few(rows, frame.names)
    return [pd.DataFrame({name: few.column(name).array for name in few.names})]


def _chained(lists: Sequence[list[pd.DataFrame]]) -> list[pd.DataFrame]:
    return [table for tables in lists for table in tables]


def _on_joined[Answer](
    task: Callable[[Frame], Answer], numeric: dict[str, bool], tables: list[pd.DataFrame]
) -> Answer:
    frame = Frame(joined(tables))
    frame.numeric = numeric
    return task(frame)
