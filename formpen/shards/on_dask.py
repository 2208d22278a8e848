"""Shards as Dask's tasks, which its current scheduler places, spills and makes again if lost.

A `map` only notes its step. A round then does all the steps to a piece in one task, starting from
the partition or from the nearest piece that is kept, so that no worker holds what lies between.
"""

import contextlib
import functools
import inspect
import itertools
import logging
import operator
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.sizeof import sizeof
from dask.task_spec import DataNode, Task, TaskRef
from distributed.protocol.pickle import dumps

from formpen.errors import FormpenError
from formpen.shards.base import Shards, added, needs_all_rows
from formpen.shards.scheduling import Graph, Holding, compute

# A worker holds so many answers at once to merge them.
_MERGED_AT_ONCE = 8

_LOG = logging.getLogger("formpen.rounds")

# Adds to a graph what the pieces need, and returns for each the task that gives it, in a `_Box`.
_Recipe = Callable[[Graph], list[Any]]


class DaskShards[Piece](Shards[Piece]):
    is_local = False

    def __init__(self, pieces: Sequence[Any] | _Recipe, names: Sequence[str]) -> None:
        """`pieces` are delayed; `names` say which file or partition each came from."""
        self._recipe = pieces if callable(pieces) else functools.partial(_partitions, pieces)
        self._names, self._keepers = names, 0
        self._holding: Holding | None = None

    def __len__(self) -> int:
        return len(self._names)

    def whole(self, wanted_for: str) -> Piece:
        raise needs_all_rows(wanted_for)

    def map[Made](
        self, make: Callable[..., Made], *shared: Any, own: Sequence[Any] | None = None
    ) -> Shards[Made]:
        return DaskShards(functools.partial(self._calls, _Sent(make, shared), own), self._names)

    def paired[Other](self, other: Shards[Other]) -> Shards[tuple[Piece, Other]]:
        return DaskShards(functools.partial(self._pairs, other), self._names)

    def regrouped[Made](
        self, count: int, part: Callable[..., Any], join: Callable[[list[Any]], Made], *shared: Any
    ) -> Shards[Made]:
        split = self.map(_split, count, part, *shared)
        return DaskShards(functools.partial(_groups, split, count, join), ["the data"] * count)

    def each[Answer](self, task: Callable[..., Answer], *shared: Any) -> list[Answer]:
        return self.total(_listed, task, *shared, merge=_chained)

    def total(
        self,
        task: Callable[..., Any],
        *shared: Any,
        merge: Callable[[Sequence[Any]], Any] = added,
        then: Callable[[Any], Any] | None = None,
    ) -> Any:
        graph, sent = Graph(), _Sent(task, shared)
        keys = answers = graph.add(sent.name, self._calls(sent, None, graph))
        while len(keys) > 1:
            batches = itertools.batched(map(TaskRef, keys), _MERGED_AT_ONCE, strict=False)
            keys = graph.add("merge", [Task(None, _merged, merge, *batch) for batch in batches])
        if then:
            keys = graph.add("finish", [Task(None, _apply, then, TaskRef(keys[0]))])
        box = compute(graph, keys[0], answers)
        if box.error:
            raise box.error
        if _LOG.isEnabledFor(logging.DEBUG):
            out, back = (len(dumps(item)) for item in (sent, box.content))
            _LOG.debug("%s: %d bytes sent, %d received", sent.name, out, back)
        return box.content

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        self._keepers += 1
        try:
            yield
        finally:
            self._keepers -= 1
            if not self._keepers and self._holding:
                self._holding.release()
                self._holding = None

    def _pieces(self, graph: Graph) -> list[Any]:
        if not self._keepers:
            return self._recipe(graph)
        if not self._holding:
            making = Graph()
            self._holding = Holding(making, making.add("shard", self._recipe(making)))
            graph.reads_data = True
        return self._holding.references(graph)

    def _calls(self, sent: _Sent, own: Sequence[Any] | None, graph: Graph) -> list[Any]:
        # One node for all the pieces, so that it reaches each worker once.
        key = f"arguments-{uuid.uuid4().hex}"
        graph.tasks[key] = DataNode(key, sent)
        firsts = [()] * len(self) if own is None else [(item,) for item in own]
        return [
            Task(None, _call, TaskRef(key), piece, name, first)
            for piece, name, first in zip(self._pieces(graph), self._names, firsts, strict=True)
        ]

    def _pairs(self, other: Any, graph: Graph) -> list[Any]:
        pairs = zip(self._pieces(graph), other._pieces(graph), strict=True)
        return [Task(None, _merged, tuple, *pair) for pair in pairs]


@dataclass
class _Sent:
    task: Callable[..., Any]
    shared: tuple[Any, ...]

    @property
    def name(self) -> str:
        """Dask expects tasks of one name to take alike. One task may be another's argument."""
        functions = filter(inspect.isfunction, (self.task, *self.shared))
        return "_".join(function.__name__.strip("_") for function in functions) or "task"


@dataclass
class _Box:
    """A task's result, or a user's mistake, which workers would log if it were raised."""

    content: Any
    error: FormpenError | None = None

    def __sizeof__(self) -> int:
        return sizeof(self.content)


def _partitions(delayed: Sequence[Any], graph: Graph) -> list[Any]:
    keys = [piece.key for piece in delayed]
    graph.tasks.update(HighLevelGraph.merge(*(piece.dask for piece in delayed)).cull(set(keys)))
    graph.reads_data = True
    return [Task(None, _Box, TaskRef(key)) for key in keys]


def _groups(split: Any, count: int, join: Callable[[list[Any]], Any], graph: Graph) -> list[Any]:
    wholes = list(map(TaskRef, graph.add("split", split._pieces(graph))))
    groups = (
        graph.add("part", [Task(None, _apply, operator.itemgetter(j), own) for own in wholes])
        for j in range(count)
    )
    return [Task(None, _merged, join, *map(TaskRef, parts)) for parts in groups]


def _split(piece: Any, count: int, part: Callable[..., Any], *shared: Any) -> list[Any]:
    return [part(piece, j, *shared) for j in range(count)]


def _call(sent: _Sent, piece: _Box, name: str, first: tuple[Any, ...]) -> _Box:
    box = _apply(lambda content: sent.task(content, *first, *sent.shared), piece)
    if box.error and not piece.error:
        box.error = type(box.error)(f"in {name}: {box.error}")
    return box


def _apply(function: Callable[[Any], Any], box: _Box) -> _Box:
    try:
        with np.errstate(all="ignore"):
            return box if box.error else _Box(function(box.content))
    except FormpenError as error:
        return _Box(None, error.with_traceback(None))


def _merged(merge: Callable[[list[Any]], Any], *boxes: _Box) -> _Box:
    error = next((box.error for box in boxes if box.error), None)
    return _apply(merge, _Box([box.content for box in boxes], error))


def _listed(piece: Any, task: Callable[..., Any], *shared: Any) -> list[Any]:
    return [task(piece, *shared)]


def _chained(lists: Sequence[list[Any]]) -> list[Any]:
    return list(itertools.chain.from_iterable(lists))
