"""T, the map from coded coefficients to the columns of Z: X = Z·T."""

import enum
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from formpen.coding.coded_terms import CodedTerm, Part
from formpen.coding.codings import Contrast
from formpen.coding.layout import Layout
from formpen.coding.statistics import CANCELLATION, TINY, ColumnStatistics
from formpen.coding.variables import Smooth
from formpen.matrices.linear_map import LinearMap


class View(enum.Enum):
    CODED = "the coded columns, from Z"
    SOLVER = "the same, less the shifts that free terms absorb"
    ORIGINAL = "the coded columns, from the variables in their own units"


class _Entries(NamedTuple):
    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray  # (lanes, entries)


@dataclass(frozen=True)
class Transform:
    """Builds T, with values for each lane of the statistics."""

    layout: Layout
    absorbed: set[Part]
    statistics: ColumnStatistics
    view: View

    def of(self, terms: Sequence[CodedTerm], intercept: bool) -> LinearMap:
        lanes = len(self.statistics.cases)
        width = terms[-1].stop if terms else int(intercept)
        chain = np.full(width, -1)
        first = np.zeros(int(intercept), int)
        found = [_Entries(first, first, np.ones((lanes, len(first))))]
        numbers = []
        for term in terms:
            if term.is_number:
                numbers.append(term)
            elif term.width:
                found += self._term_entries(term, chain)
        if numbers:
            parts = [term.parts[0] for term in numbers]
            rows = np.array([self.layout.starts[part.index,] for part in parts])
            columns = np.array([term.start for term in numbers])
            slope, constant = self._numeric_map(parts, rows)
            found += [_Entries(rows, columns, slope), _Entries(0 * rows, columns, constant)]
            indices = np.array([part.index for part in parts])
            if (gapped := np.flatnonzero(self.layout.gap_columns[indices])).size:
                rows, columns = rows[gapped], columns[gapped]
                fill = self.statistics.mean[:, rows]
                if self.view is View.ORIGINAL:
                    fill += [self.layout.numerics[i].shift for i in indices[gapped].tolist()]
                found.append(_Entries(rows + 1, columns, slope[:, gapped] * fill))
                found.append(_Entries(rows + 1, columns + 1, np.ones_like(fill)))
        rows, columns, values = (np.concatenate(side, axis=-1) for side in zip(*found, strict=True))
        return LinearMap.from_entries(rows, columns, values, (self.layout.width, width), chain)

    def _numeric_map(
        self, parts: Sequence[Part], rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Slope and constant, by lane, of each part as a function of its column `rows` in Z."""
        centred = np.array([part.centred for part in parts], float)
        scaled = np.array([part.scaled for part in parts], float)
        absorbed = np.array([part in self.absorbed for part in parts], float)
        ddof = np.array([part.coding.settings.get("ddof", 1) for part in parts], float)
        shift = np.array([self.layout.numerics[part.index].shift for part in parts])
        variance = self.statistics.variance[:, rows]
        scale = np.where(scaled, self.statistics.deviation(variance, ddof), 1.0)
        inert = (variance == 0) & (centred + scaled + absorbed > 0)
        slope = np.divide(1, scale, out=np.zeros_like(variance), where=~inert)
        mean = self.statistics.mean[:, rows]
        if self.view is View.ORIGINAL:
            return slope, -slope * centred * (mean + shift)
        uncentred = shift * (1 - absorbed) if self.view is View.SOLVER else shift
        return slope, slope * np.where(centred, -mean, uncentred)

    def _term_entries(self, term: CodedTerm, chain: np.ndarray) -> Iterator[_Entries]:
        """The Kronecker product of the parts, each being its own columns plus a constant."""
        steps = np.cumprod([1, *(part.width for part in term.parts)]).tolist()
        lengths = [part.contrast.chained if part.contrast else 0 for part in term.parts]
        longest = lengths.index(max(lengths))
        if lengths[longest] > 1:
            own = np.arange(term.width)
            linked = own // steps[longest] % term.parts[longest].width < lengths[longest] - 1
            chain[term.columns] = np.where(linked, term.start + own + steps[longest], -1)
        pieces = [
            _factor_pieces(part, part.contrast, self.statistics, keep_chain=i == longest)
            if part.contrast
            else self._numeric_pieces(part)
            for i, part in enumerate(term.parts)
        ]
        for choice in itertools.product(*map(range, map(len, pieces))):
            block = tuple(
                sorted(p.index for p, i in zip(term.parts, choice, strict=True) if i == 0)
            )
            strides = self.layout.strides(block)
            rows, columns = np.array([self.layout.starts[block]]), np.array([term.start])
            values = np.ones((len(self.statistics.cases), 1))
            for part, options, i, step in zip(term.parts, pieces, choice, steps, strict=False):
                piece = options[i]
                rows = np.add.outer(rows, piece.rows * strides.get(part.index, 0)).ravel()
                columns = np.add.outer(columns, piece.columns * step).ravel()
                values = (values[:, :, None] * piece.values[:, None]).reshape(len(values), -1)
            yield _Entries(rows, columns, values)

    def _numeric_pieces(self, part: Part) -> list[_Entries]:
        own, constant = self._rotated_pieces(part) if part.rotation else self._scaled_pieces(part)
        return [self._with_gaps(part, own) if part.variable.has_missing else own, constant]

    def _with_gaps(self, part: Part, own: _Entries) -> _Entries:
        """Each column has in the gaps what it has at the lane's means; their indicator follows."""
        means = self.statistics.mean[:, self.layout.value_span(part.index)]
        if self.view is View.ORIGINAL:
            means = self.layout.numerics[part.index].in_own_units(means.T).T
        filled = means[:, own.rows] * own.values
        gaps = np.array([np.bincount(own.columns, lane, part.width) for lane in filled], float)
        gaps[:, -1] = 1
        return _Entries(
            np.append(own.rows, np.full(part.width, part.variable.width - 1)),
            np.append(own.columns, np.arange(part.width)),
            np.hstack([np.broadcast_to(own.values, filled.shape), gaps]),
        )

    def _scaled_pieces(self, part: Part) -> list[_Entries]:
        own = np.arange(part.value_width)
        first = self.layout.starts[part.index,]
        slope, constant = self._numeric_map([part] * len(own), first + own)
        if self.view is View.ORIGINAL and isinstance(part.variable, Smooth):
            listed = part.variable.basis.original()
            rows, columns = np.nonzero(listed[1:])
            values = listed[1:][rows, columns] * slope[:, columns]
            constant = constant + listed[0] * slope
            return [_Entries(rows, columns, values), _Entries(0 * own, own, constant)]
        return [_Entries(own, own, slope), _Entries(0 * own, own, constant)]

    def _rotated_pieces(self, part: Part) -> list[_Entries]:
        assert isinstance(part.variable, Smooth)
        matrix, own = self.statistics.rotation(part, self.layout), np.arange(part.value_width)
        means = self.statistics.mean[:, self.layout.value_span(part.index)]
        constant = -means @ matrix * part.centred
        if self.view is View.ORIGINAL:
            listed = part.variable.basis.original() @ matrix
            matrix, constant = listed[1:], constant + listed[0]
        rows, columns = np.nonzero(matrix)
        return [
            _Entries(rows, columns, matrix[None, rows, columns]),
            _Entries(0 * own, own, constant),
        ]


def contrast_moments(
    part: Part, contrast: Contrast, statistics: ColumnStatistics
) -> tuple[np.ndarray, np.ndarray]:
    """Mean and standard deviation, by lane, of a contrast's entries in each column."""
    answers = part.variable.width - contrast.missing_apart
    weights = statistics.level_weights[part.index][:, :answers]
    total = np.maximum(weights.sum(axis=1, keepdims=True), TINY)
    weighted = (weights / total)[:, contrast.levels] * contrast.values
    first, second = (
        np.array([np.bincount(contrast.columns, lane, len(contrast.names)) for lane in entries])
        for entries in (weighted, weighted * contrast.values)
    )
    variance = second - first**2
    return first, statistics.deviation(np.where(variance > CANCELLATION * second, variance, 0), 1)


def _factor_pieces(
    part: Part, contrast: Contrast, statistics: ColumnStatistics, keep_chain: bool
) -> list[_Entries]:
    levels, columns, values = contrast.levels, contrast.columns, contrast.values[None]
    every = np.arange(len(contrast.names))
    constant = np.zeros((1, len(every))) if contrast.constant is None else contrast.constant[None]
    if contrast.chained and not keep_chain:
        entries, columns = np.nonzero(columns[:, None] >= every)
        levels, values = levels[entries], values[:, entries]
        constant = np.cumsum(constant[:, ::-1], axis=1)[:, ::-1]
    if contrast.standardized:
        mean, deviation = contrast_moments(part, contrast, statistics)
        slope = np.divide(1, deviation, out=np.zeros_like(deviation), where=deviation > 0)
        values, constant = values * slope[:, columns], slope * (-mean if part.centred else constant)
    if contrast.missing_apart:
        # Missing answers are 0 in the contrasts, and 1 in a column of their own.
        levels = np.append(levels, np.full(len(every) + 1, part.variable.width - 1))
        columns = np.append(columns, np.arange(len(every) + 1))
        values = np.hstack([values, -constant, np.ones((len(values), 1))])
    own = _Entries(levels, columns, values)
    return [own, _Entries(0 * every, every, constant)] if part.has_constant else [own]
