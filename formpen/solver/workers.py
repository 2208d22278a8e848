"""Threads that share work in kernels and NumPy, which both release the interpreter's lock."""

import collections
import contextlib
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np

from formpen.shards.base import Shards
from formpen.solver import blas

# Ten folds leave little for further threads to do.
_MOST_BY_DEFAULT = 8


class Workers:
    def __init__(self, count: int = 1, pool: ThreadPoolExecutor | None = None) -> None:
        self.count, self._pool = count, pool
        self._kept = contextlib.ExitStack()

    def keep[Piece](self, shards: Shards[Piece]) -> Shards[Piece]:
        """Has Dask's workers hold these shards until `release`, with which `working` ends."""
        if not shards.is_local:
            self._kept.enter_context(shards.kept())
        return shards

    def release(self) -> None:
        self._kept.close()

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
    count = _thread_count(n_jobs)
    pool = ThreadPoolExecutor(max(count - 1, 1), "formpen", blas.limit_this_thread)
    workers = Workers(count, pool)
    try:
        # Steps that overflow are expected; the line search turns them down.
        with blas.single_threaded(), np.errstate(all="ignore"):
            yield workers
    finally:
        workers.release()
        pool.shutdown(wait=False, cancel_futures=True)


def _thread_count(n_jobs: int | None) -> int:
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    # Unlike os.process_cpu_count, this knows of a container's quota.
    cores = joblib.cpu_count()
    if n_jobs is not None:
        return max(1, cores + 1 + n_jobs)
    # Schedulers and joblib's processes give each job its share this way. In a list, the first
    # number is for the outermost threads.
    share = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cores, _MOST_BY_DEFAULT, (share.isdecimal() and int(share)) or cores)
