"""A progress bar that appears only on long jobs, and only where someone is watching."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

_PATIENCE = 1.0  # Seconds. On a shorter job, a bar would only flicker.

_WANTED = ContextVar[bool | None]("progress", default=None)


@contextlib.contextmanager
def progress_bar(title: str, total: int, wanted: bool | None) -> Iterator[Callable[[], None]]:
    """Yields the function to call after each step. `wanted` overrides the choice to show it."""
    in_notebook = "ipykernel" in sys.modules
    watched = in_notebook or (sys.stderr is not None and sys.stderr.isatty())
    due = time.monotonic() + (0 if wanted else _PATIENCE)
    bar: Any = None
    done = 0

    def step() -> None:
        nonlocal bar, done
        done += 1
        if bar is not None:
            bar.total = max(total, done)
            bar.update()
        elif (watched if wanted is None else wanted) and time.monotonic() >= due:
            from tqdm import tqdm

            bar = tqdm(desc=title, total=total, initial=done, leave=False, unit="step")

    try:
        yield step
    finally:
        if bar is not None:
            bar.close()


def showing_progress(wanted: bool | None) -> contextlib.AbstractContextManager[Any]:
    """Meanwhile, `reading_bar` follows this choice."""
    return _WANTED.set(wanted)


def reading_bar(partitions: int) -> contextlib.AbstractContextManager[Callable[[], None]]:
    return progress_bar("Reading partitions", partitions, _WANTED.get())
