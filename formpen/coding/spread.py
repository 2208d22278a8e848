"""Means and variances of the variables, in all rows and in each training fold."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from formpen.coding.layout import Layout
from formpen.errors import DataError
from formpen.folding import training_sums
from formpen.raw_rows import RawRows

_SLAB_ROWS = 1 << 16


@dataclass
class Spread:
    """A row for each lane: all the data first, then each training fold."""

    cases: np.ndarray
    # Of Z's numeric columns, so of shifted values. The variance of a constant is exactly 0.
    mean: np.ndarray
    variance: np.ndarray
    # The weight of each level, for the factors whose columns are standardized.
    level_weights: dict[int, np.ndarray]

    def first_lane(self) -> Spread:
        weights = {index: table[:1] for index, table in self.level_weights.items()}
        return Spread(self.cases[:1], self.mean[:1], self.variance[:1], weights)

    def deviation(self, variance: np.ndarray, ddof: np.ndarray | int) -> np.ndarray:
        cases = self.cases[:, None]
        return np.sqrt(variance * cases / np.maximum(cases - ddof, 1))


def measure(
    layout: Layout,
    rows: RawRows,
    weights: np.ndarray,
    cases: np.ndarray | None,
    edges: Sequence[int],
    held_out: int,
    levels: dict[int, np.ndarray],
) -> Spread:
    """Rows are sorted into parts at `edges`; each of the first `held_out` is left out in turn.

    `levels` has each row's level for the factors that are standardized.
    """
    parts = [slice(start, stop) for start, stop in itertools.pairwise(edges)]
    sums = np.zeros((len(parts), 2, layout.numeric_width))
    with np.errstate(over="ignore", invalid="ignore"):
        for total, part in zip(sums, parts, strict=True):
            for start in range(part.start, part.stop, _SLAB_ROWS):
                slab = slice(start, min(start + _SLAB_ROWS, part.stop))
                values = rows.dense[: layout.numeric_width, slab]
                total[0] += values @ weights[slab]
                total[1] += np.einsum("ij,ij,j->i", values, values, weights[slab])
    moments = np.array(training_sums(list(sums), held_out))
    first, second = (moments / moments[:, :1, :1]).swapaxes(0, 1)
    widths = layout.widths[: len(layout.numerics)]
    shifts = np.repeat([0.0, *(variable.shift for variable in layout.numerics)], [1, *widths])
    _require_moderate(layout, second[0], shifts, widths)
    variance = second - first**2
    # What is left after cancellation, or lies in the values' last digits, is rounding.
    variance[(variance <= 1e-13 * second) | (variance <= (1e-15 * (first + shifts)) ** 2)] = 0
    counts = [part.stop - part.start if cases is None else cases[part].sum() for part in parts]
    level_weights = {}
    for index, codes in levels.items():
        tables = [np.bincount(codes[part], weights[part], layout.widths[index]) for part in parts]
        level_weights[index] = np.array(training_sums(tables, held_out))
    return Spread(np.array(training_sums(counts, held_out), float), first, variance, level_weights)


def _require_moderate(
    layout: Layout, second: np.ndarray, shifts: np.ndarray, widths: list[int]
) -> None:
    extreme = np.flatnonzero(~(second < 1e120) | (np.abs(shifts) > 1e60))
    if extreme.size:
        variable = layout.numerics[np.searchsorted(np.cumsum(widths), extreme[0])]
        raise DataError(
            f"{variable.label} has values beyond 1e60, too large to square and add up.",
            variable.node.span,
            "Change its units, or make missing any value that stands for 'unknown'.",
        )
