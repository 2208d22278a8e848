"""What a Cox model keeps of its rows besides the coefficients: a baseline for each stratum."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from formpen.syntax import tree


class Baseline(NamedTuple):
    # The times of events, and the cumulative hazard from each on.
    times: np.ndarray
    hazard: np.ndarray
    # When the last row left; nothing is known of later times.
    end: float

    def at(self, times: np.ndarray) -> np.ndarray:
        hazard = np.append(0, self.hazard)[np.searchsorted(self.times, times, side="right")]
        return np.where(times <= self.end, hazard, np.nan)


@dataclass(frozen=True)
class Baselines:
    """The strata's arrays lie end to end, as matched sets make thousands of strata."""

    variables: list[tree.Node]
    labels: list[str]
    # Where each stratum's times begin, and where the last one's stop.
    edges: np.ndarray
    times: np.ndarray
    hazard: np.ndarray
    ends: np.ndarray
    # The hazards are those of a row with this link: the mean, which is that of the offset.
    link: float

    def __getitem__(self, stratum: int) -> Baseline:
        own = slice(*self.edges[stratum : stratum + 2])
        return Baseline(self.times[own], self.hazard[own], float(self.ends[stratum]))

    def levels(self) -> Iterator[tuple[tree.Node, list[str]]]:
        """Each variable with its values, read back from labels such as "site=east, sex=1"."""
        rest = [f", {label}" for label in self.labels]
        for node in reversed(self.variables):
            rest, _, values = map(
                list, zip(*(r.rpartition(f", {node}=") for r in rest), strict=True)
            )
            yield node, list(dict.fromkeys(values))


def survival(hazard: np.ndarray, log_ratio: np.ndarray) -> np.ndarray:
    """exp(-hazard · ratio), by logarithms, since a ratio may overflow where the hazard is 0."""
    with np.errstate(divide="ignore", over="ignore"):
        return np.exp(-np.exp(np.log(hazard) + log_ratio))
