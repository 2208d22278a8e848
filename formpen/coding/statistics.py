"""Means and variances of the variables, in all rows and in each training fold."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from formpen.coding.coded_terms import Part, Rotation
from formpen.coding.layout import SLAB_ROWS, Block, Layout
from formpen.coding.variables import Smooth
from formpen.errors import DataError
from formpen.matrices.lanes import training_sums
from formpen.matrices.raw_rows import RawRows
from formpen.shards.base import Shards

# Sums of products of larger values could overflow.
LARGEST_VALUE = 1e60
# Just above where floats underflow: anything less cannot be divided by.
TINY = 1e-300
# A variance below this share of the mean square is what cancellation left of 0.
CANCELLATION = 1e-13
# A standard deviation below this share of the mean lies in the values' last digits.
_LAST_DIGITS = 1e-15
# So many numbers stay in the cache between being centred and being multiplied.
_CACHED_CELLS = 100_000


@dataclass
class ColumnStatistics:
    """A row for each lane: all the data first, then each training fold."""

    cases: np.ndarray
    # Of Z's numeric columns, so of shifted values. The variance of a constant is exactly 0.
    # A number with gaps has the mean of its values, and its variance once filled with that mean.
    mean: np.ndarray
    variance: np.ndarray
    # The weight of each level, for the factors whose columns are standardized.
    level_weights: dict[int, np.ndarray]
    # Of the columns of each basis, in all the data: the folds share a rotation, as they do knots.
    covariances: dict[int, np.ndarray]
    _rotations: dict[tuple[int, Rotation], np.ndarray] = field(default_factory=dict)

    def first_lane(self) -> ColumnStatistics:
        weights = {index: table[:1] for index, table in self.level_weights.items()}
        cases, mean, variance = self.cases[:1], self.mean[:1], self.variance[:1]
        return replace(self, cases=cases, mean=mean, variance=variance, level_weights=weights)

    def rotation(self, part: Part, layout: Layout) -> np.ndarray:
        """A rotated part's columns before centring, as combinations of those of its basis."""
        assert part.rotation
        assert isinstance(part.variable, Smooth)
        if (key := (part.index, part.rotation)) not in self._rotations:
            gram, mean = self.covariances[part.index], self.mean[0, layout.value_span(part.index)]
            if not part.rotation.about_mean:
                gram = gram + np.outer(mean, mean)
            found = part.variable.basis.rotation(gram)[:, part.skipped :]
            self._rotations[key] = found / self.deviation(np.ones(1), 1)[0]
        return self._rotations[key]

    @functools.cached_property
    def deviations(self) -> np.ndarray:
        """The standard deviation of each of Z's numeric columns, in all the data."""
        return self.deviation(self.variance, 1)[0]

    def deviation(self, variance: np.ndarray, ddof: np.ndarray | int) -> np.ndarray:
        cases = self.cases[:, None]
        return np.sqrt(variance * cases / np.maximum(cases - ddof, 1))


class WeightedRows(Protocol):
    """A piece of Z, sorted into parts at `edges`. The weights include the cases."""

    @property
    def rows(self) -> RawRows: ...
    @property
    def weights(self) -> np.ndarray: ...
    @property
    def cases(self) -> np.ndarray | None: ...
    @property
    def edges(self) -> Sequence[int]: ...


def measure[Piece: WeightedRows](
    shards: Shards[Piece], layout: Layout, scaled: Sequence[int], held_out: int, forward: bool
) -> ColumnStatistics:
    """Each of the first `held_out` parts is left out in turn; `scaled` are standardized factors."""

    def by_lane(by_part: np.ndarray) -> np.ndarray:
        return np.array(training_sums(list(by_part), held_out, forward), float)

    counts, powers, levels = shards.total(_sums_by_part, layout, scaled)
    moments = by_lane(powers)
    first, second = (moments / moments[:, :1, :1]).swapaxes(0, 1)
    widths = layout.widths[: len(layout.numerics)]
    shifts = np.repeat([0.0, *(variable.shift for variable in layout.numerics)], [1, *widths])
    _require_moderate(layout, second[0], shifts, widths)
    shifts[layout.gap_columns] = 0
    mean = _observed_means(layout, first, widths)
    variance = second - first * mean
    variance[variance <= np.fmax(CANCELLATION * second, (_LAST_DIGITS * (mean + shifts)) ** 2)] = 0
    covariances = {}
    if smooths := [index for index, variable in enumerate(layout.numerics) if variable.is_smooth]:
        for index, scatter in shards.total(_scatters, layout, smooths, mean[0]).items():
            varies = variance[0, layout.value_span(index)] > 0
            covariances[index] = scatter / moments[0, 0, 0] * np.outer(varies, varies)
    level_weights = {index: by_lane(table) for index, table in levels.items()}
    return ColumnStatistics(by_lane(counts), mean, variance, level_weights, covariances)


def weights_by_cell(piece: WeightedRows, layout: Layout, factors: Block) -> np.ndarray:
    """(parts, levels of each factor...) sums of the rows' weights."""
    shape = [layout.widths[i] for i in factors]
    cells = np.ravel_multi_index([layout.levels_in(piece.rows, i) for i in factors], shape)
    tables = [np.bincount(cells[p], piece.weights[p], layout.size(factors)) for p in _parts(piece)]
    return np.array(tables, float).reshape(-1, *shape)


def _parts(piece: WeightedRows) -> list[slice]:
    return list(itertools.starmap(slice, itertools.pairwise(piece.edges)))


def _sums_by_part(
    piece: WeightedRows, layout: Layout, scaled: Sequence[int]
) -> tuple[np.ndarray, np.ndarray, dict[int, np.ndarray]]:
    """The cases, the numeric columns and their squares, and the weights of levels."""
    parts, weights, cases = _parts(piece), piece.weights, piece.cases
    sums = np.zeros((len(parts), 2, layout.numeric_width))
    plain, places, bases = piece.rows.apart()
    stored = places[places < layout.numeric_width]
    with np.errstate(over="ignore", invalid="ignore"):
        for total, part in zip(sums, parts, strict=True):
            for start in range(part.start, part.stop, SLAB_ROWS):
                slab = slice(start, min(start + SLAB_ROWS, part.stop))
                values = plain.dense[: len(stored), slab]
                total[0, stored] += values @ weights[slab]
                total[1, stored] += np.einsum("ij,ij,j->i", values, values, weights[slab])
            for basis in bases:
                powers = np.array([basis.values, basis.values**2])
                total[:, basis.columns] = powers @ basis.totals(weights, part)
    counts = [part.stop - part.start if cases is None else cases[part].sum() for part in parts]
    levels = {index: weights_by_cell(piece, layout, (index,)) for index in scaled}
    return np.array(counts, float), sums, levels


def _scatters(
    piece: WeightedRows, layout: Layout, smooths: Sequence[int], mean: np.ndarray
) -> dict[int, np.ndarray]:
    """Of each basis about the `mean` of all rows, which a first pass found, so no digit is lost."""
    (plain, places, bases), weights, scatters = piece.rows.apart(), piece.weights, {}
    for index in smooths:
        own, gaps = layout.value_span(index), layout.gap_columns[index]
        first_row, gap_row = np.searchsorted(places, [own.start, gaps])
        observed = weights * (1 - plain.dense[gap_row]) if gaps else weights
        if found := [basis for basis in bases if basis.columns == own]:
            values, observed = found[0].values, found[0].totals(observed)
        else:
            values = plain.dense[first_row : first_row + own.stop - own.start]
        scatters[index] = _scatter(values, mean[own], observed)
    return scatters


def _observed_means(layout: Layout, first: np.ndarray, widths: list[int]) -> np.ndarray:
    """From means over all rows, with 0 in the gaps. A lane that has only gaps gets 0."""
    gaps = np.repeat([0, *layout.gap_columns], [1, *widths])
    gaps[layout.gap_columns] = 0
    observed = 1 - first[:, gaps] * (gaps > 0)
    return np.divide(first, observed, out=np.zeros_like(first), where=observed > CANCELLATION)


def _scatter(columns: np.ndarray, mean: np.ndarray, weights: np.ndarray) -> np.ndarray:
    total = np.zeros((len(mean), len(mean)))
    step, is_weighted = max(_CACHED_CELLS // max(len(mean), 1), 1), (weights != 1).any()
    for start in range(0, len(weights), step):
        slab = slice(start, start + step)
        centred = columns[:, slab] - mean[:, None]
        if is_weighted:
            centred *= np.sqrt(weights[slab])
        total += centred @ centred.T
    return total


def _require_moderate(
    layout: Layout, second: np.ndarray, shifts: np.ndarray, widths: list[int]
) -> None:
    extreme = np.flatnonzero(~(second < LARGEST_VALUE**2) | (np.abs(shifts) > LARGEST_VALUE))
    if extreme.size:
        variable = layout.numerics[np.searchsorted(np.cumsum(widths), extreme[0])]
        raise DataError(
            f"{variable.label} has values beyond 1e60, too large to square and add up.",
            variable.node.span,
            "Change its units, or make missing any value that stands for 'unknown'.",
        )
