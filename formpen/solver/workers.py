"""Threads that share work in kernels and NumPy, which both release the interpreter's lock."""

import collections
import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import threadpoolctl


class Workers:
    def __init__(self, count: int = 1, pool: ThreadPoolExecutor | None = None) -> None:
        self.count, self._pool = count, pool

    def share[Item, Result](
        self,
        task: Callable[[Iterator[Item], int], Result],
        items: Sequence[Item],
        worth_it: bool = True,
    ) -> list[Result]:
        """Calls `task(its items, its number)` in each worker. The split is always the same."""
        count = min(self.count, len(items)) if worth_it else 1
        if self._pool is None or count <= 1:
            return [task(iter(items), 0)]
        stop, settings = threading.Event(), np.geterr()

        def run(number: int) -> Result:
            with np.errstate(**settings):
                return task((item for item in items[number::count] if not stop.is_set()), number)

        others = [self._pool.submit(run, number) for number in range(1, count)]
        try:
            return [run(0), *(other.result() for other in others)]
        finally:
            # After Ctrl-C the others leave off at their next item.
            stop.set()

    def race[Item](
        self, task: Callable[[Iterator[Item], int], None], items: Iterable[Item]
    ) -> None:
        """Like `share`, but each item goes to whichever worker is free."""
        pending = collections.deque(items)

        def take() -> Iterator[Item]:
            with contextlib.suppress(IndexError):
                while True:
                    yield pending.popleft()

        try:
            self.share(lambda _, number: task(take(), number), range(len(pending)))
        finally:
            pending.clear()

    def map[Item, Result](
        self, task: Callable[[Item], Result], items: Sequence[Item], worth_it: bool = True
    ) -> list[Result]:
        shares = self.share(lambda mine, _: [task(item) for item in mine], items, worth_it)
        return [shares[i % len(shares)][i // len(shares)] for i in range(len(items))]


@contextlib.contextmanager
def working(n_jobs: int | None) -> Iterator[Workers]:
    """Workers for one fit, with BLAS held to one thread each meanwhile."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    count = (
        min(cores, 8) if n_jobs is None else max(1, cores + 1 + n_jobs) if n_jobs < 0 else n_jobs
    )
    # Once it has freed a block this large, glibc keeps smaller ones for reuse. Until then it
    # returns every temporary array to the system, and faulting them in again doubles small fits.
    np.empty(30 << 20, np.uint8)
    pool = ThreadPoolExecutor(max(count - 1, 1), "formpen")
    try:
        # Steps that overflow are expected; the line search turns them down.
        with _BLAS.single_threaded(), np.errstate(all="ignore"):
            yield Workers(count, pool)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


class _BlasLimit:
    """The limit is the whole process's, so the first fit in sets it and the last out lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users: set[object] = set()
        self._limit: Any = None

    @contextlib.contextmanager
    def single_threaded(self) -> Iterator[None]:
        with self._lock:
            if self._limit is None:
                self._limit = _controller().limit(limits=1, user_api="blas")
            self._users.add(user := object())
        try:
            yield
        finally:
            with self._lock:
                self._users.discard(user)
                if not self._users and self._limit is not None:
                    self._limit.restore_original_limits()
                    self._limit = None

    def after_fork(self) -> None:
        """Other threads' fits never end in the child, so its own next fit lifts their limit."""
        self._lock, self._users = threading.Lock(), set()


_controller = functools.cache(threadpoolctl.ThreadpoolController)
_BLAS = _BlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_BLAS.after_fork)
