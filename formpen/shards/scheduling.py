"""Graphs of tasks, handed to the current `Client` or else to Dask's local scheduler."""

import contextlib
import signal
import threading
import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import dask.threaded
from dask.base import get_scheduler
from dask.callbacks import Callback
from dask.task_spec import DataNode, Task, TaskRef
from distributed import Client, KilledWorker, as_completed

from formpen.errors import DataError
from formpen.text.progress import reading_bar

Key = tuple[str, int]


class Graph:
    def __init__(self) -> None:
        self.tasks: dict[Any, Any] = {}
        # Whether it waits for partitions to be read, which takes long enough to show progress.
        self.reads_data = False

    def add(self, name: str, tasks: Sequence[Task]) -> list[Key]:
        label = f"{name}-{uuid.uuid4().hex}"
        keys = [(label, i) for i in range(len(tasks))]
        for key, task in zip(keys, tasks, strict=True):
            self.tasks[key] = Task(key, task.func, *task.args)
        return keys


class Holding:
    """Results that stay where they were made: on a cluster, with its workers."""

    def __init__(self, graph: Graph, keys: list[Key]) -> None:
        self._client = _client()
        if self._client:
            held = _submitted(self._client, graph, keys)
        else:
            held = list(map(DataNode, keys, _computed_here(graph, keys, keys), strict=True))
        self._held = dict(zip(keys, held, strict=True))

    def references(self, graph: Graph) -> list[TaskRef]:
        graph.tasks.update(self._held)
        return list(map(TaskRef, self._held))

    def release(self) -> None:
        """At once, even where a traceback still refers to them."""
        if self._client:
            _release(self._held.values())


def compute(graph: Graph, wanted: Key, steps: list[Key]) -> Any:
    """The `wanted` result; the `steps` towards it are what a progress bar counts."""
    if not (client := _client()):
        return _computed_here(graph, [wanted], steps)[0]
    watched = [key for key in steps if key != wanted] if graph.reads_data else []
    futures = _submitted(client, graph, [wanted, *watched])
    try:
        with reading_bar(len(watched)) as step:
            for future in as_completed(futures[1:], loop=client.loop):
                if future.status == "error":
                    break
                # Merged answers would otherwise fill the workers' memory.
                future.release()
                step()
        return futures[0].result()
    except KilledWorker as error:
        raise DataError(
            "the same task has ended several of Dask's workers, most likely for lack of memory.",
            hint="Use smaller partitions, or give each worker more memory.",
        ) from error
    finally:
        # After Ctrl-C, this cancels what is left.
        _release(futures)


def _submitted(client: Client, graph: Graph, keys: list[Key]) -> list[Any]:
    futures: list[Any] = []
    try:
        with _uninterrupted():
            futures = client.get(graph.tasks, keys, sync=False)
    except BaseException:
        _release(futures)
        raise
    return futures


def _release(futures: Iterable[Any]) -> None:
    with _uninterrupted():
        for future in futures:
            future.release()


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ctrl-C waits. Inside Dask it would leave futures that only its traceback knows of."""
    handler, pressed = signal.getsignal(signal.SIGINT), []
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    signal.signal(signal.SIGINT, lambda *how: pressed.append(how))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if pressed:
            handler(*pressed[0])


def _client() -> Client | None:
    owner = getattr(get_scheduler(), "__self__", None)
    return owner if isinstance(owner, Client) else None


def _computed_here(graph: Graph, keys: list[Key], steps: list[Key]) -> Sequence[Any]:
    get, watched = get_scheduler() or dask.threaded.get, set(steps if graph.reads_data else ())
    with (
        reading_bar(len(watched)) as step,
        Callback(posttask=lambda key, *_: key in watched and step()),
    ):
        return get(graph.tasks, keys)
