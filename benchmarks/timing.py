"""What one contestant did on one row."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Timing:
    name: str
    # "finished", "stopped" (then `seconds` is a lower bound), "screened out", "skipped" or "failed"
    status: str
    seconds: float | None = None
    form: str = ""
    version: str = ""
    reason: str = ""  # why it was screened out or skipped, or how it failed
    objectives: np.ndarray | None = None  # along the full-data path
    excess: float | None = None


def fill_in_excess(timings: list[Timing], reference: np.ndarray) -> None:
    """Sets each one's worst relative excess over the lowest objective known at each λ.

    `reference` holds further known objectives, and NaN where there is none.
    """
    judged = [timing for timing in timings if timing.objectives is not None]
    lowest = np.fmin.reduce([reference, *(timing.objectives for timing in judged)])
    for timing in judged:
        timing.excess = float(np.max(timing.objectives / lowest - 1))
