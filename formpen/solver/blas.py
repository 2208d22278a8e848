"""Holds BLAS to one thread while fits run, since they share out the cores themselves."""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator
from typing import Any

import threadpoolctl


@contextlib.contextmanager
def single_threaded() -> Iterator[None]:
    with _SHARED.held(), limit_this_thread():
        yield


def limit_this_thread() -> Any:
    return _libraries(per_thread=True).limit(limits=1)


@functools.cache
def _libraries(per_thread: bool) -> Any:
    """Those whose limit is each thread's own, or those whose limit is the whole process's."""
    blas = threadpoolctl.ThreadpoolController().select(user_api="blas")
    paths = [
        library["filepath"]
        for library in blas.info()
        if per_thread
        == (library["internal_api"] == "mkl" or library.get("threading_layer") == "openmp")
    ]
    return blas.select(filepath=paths)


class _SharedLimit:
    """The first fit in sets it and the last out lifts it, whichever threads they run in."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users: set[object] = set()
        self._limit: Any = None

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        # Once a thread has limited OpenBLAS, threadpoolctl ignores all others until that thread
        # leaves a `with` block. The empty blocks let the next thread have its turn.
        libraries = _libraries(per_thread=False)
        with self._lock:
            if self._limit is None:
                self._limit = libraries.limit(limits=1)
                with libraries.limit():
                    pass
            self._users.add(user := object())
        try:
            yield
        finally:
            with self._lock:
                self._users.discard(user)
                if not self._users and self._limit is not None:
                    with self._limit:  # Leaving it restores the limits that it found.
                        self._limit = None

    def after_fork(self) -> None:
        """Other threads' fits never end in the child, so its own next fit lifts their limit."""
        self._lock, self._users = threading.Lock(), set()


_SHARED = _SharedLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_SHARED.after_fork)
