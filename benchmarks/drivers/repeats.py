"""How often a run is repeated, for formpen and its peers alike."""

import time
from collections.abc import Callable, Iterator

MOST_RUNS = 25
REPEAT_SECONDS = 2.0


def timed_runs[Answer](run: Callable[[], Answer]) -> Iterator[tuple[float, Answer]]:
    """Yields each run's seconds and answer, until there are enough or they have taken long."""
    spent = 0.0
    for _ in range(MOST_RUNS):
        start = time.perf_counter()
        answer = run()
        seconds = time.perf_counter() - start
        yield seconds, answer
        spent += seconds
        if spent > REPEAT_SECONDS:
            return
