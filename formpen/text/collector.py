"""Pauses Python's cycle collector while many small, acyclic objects are made."""

import contextlib
import gc
import os
from collections.abc import Iterator

_pauses: set[object] = set()


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """With ten thousand terms, its repeated scans take longer than making the terms."""
    # Only a thread that will turn it on again may turn it off; another may just have done so.
    if not gc.isenabled():
        yield
        return
    _pauses.add(pause := object())
    try:
        gc.disable()
        yield
    finally:
        gc.enable()
        _pauses.discard(pause)


def _after_fork() -> None:
    """The thread that paused it does not live on in the child."""
    if _pauses:
        _pauses.clear()
        gc.enable()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
