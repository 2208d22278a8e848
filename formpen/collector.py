"""Python's cycle collector, which is paused while very many lasting objects are made."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """For work that makes very many lasting objects, which would be searched again and again."""
    # Only the thread that will start it again may stop it.
    if was_running := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()
