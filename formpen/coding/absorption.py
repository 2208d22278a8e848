"""Lets the solver see uncentred numbers shifted, wherever unpenalized terms absorb the shift.

The model is the same, but a raw timestamp is no longer all but collinear with the intercept.
"""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np

from formpen import limits
from formpen.coding.coded_terms import CodedTerm, Part
from formpen.coding.variables import Numeric
from formpen.matrices.linear_map import LinearMap

# Contrasts have entries near 1, so least squares on them leaves no more than this in place of 0.
_ROUNDING = 1e-9

_Entries = tuple[np.ndarray, np.ndarray, np.ndarray]


def absorb_shifts(
    terms: Sequence[CodedTerm], intercept: bool
) -> tuple[set[Part], LinearMap | None]:
    """The parts that can be shifted, and the map from the solver's θ to the true θ."""
    absorbed: set[Part] = set()
    candidates = {t: None for t in terms for part in t.parts if not part.scaled and _shift(part)}
    if not candidates:
        return absorbed, None
    free = [term for term in terms if not term.penalized and term.width]
    spans = _Spans([CodedTerm((), False, None, 0, 1)] * intercept + free)
    width = terms[-1].stop
    found: list[_Entries] = [(np.arange(width), np.arange(width), np.ones(width))]
    for term in candidates:
        parts = list(filter(_shift, term.parts))
        for shifted in (parts, *([part] for part in parts)):
            entries = _corrections(term, shifted, spans)
            if entries is not None:
                found += entries
                absorbed.update(shifted)
                break
    rows, columns, values = (np.concatenate(side) for side in zip(*found, strict=True))
    unchained = np.full(width, -1)
    return absorbed, LinearMap.from_entries(rows, columns, values[None], (width, width), unchained)


def _shift(part: Part) -> float:
    if part.centred or part.scaled or not isinstance(part.variable, Numeric):
        return 0.0
    return part.variable.shift


def _corrections(term: CodedTerm, shifted: list[Part], spans: _Spans) -> list[_Entries] | None:
    entries = []
    for count in range(1, len(shifted) + 1):
        for removed in itertools.combinations(shifted, count):
            lower = spans.express(tuple(part for part in term.parts if part not in removed))
            if lower is None:
                return None
            factor = math.prod(-_shift(part) for part in removed)
            # A number's values are shifted, and its indicator of gaps is not.
            own = np.arange(term.start, term.stop).reshape([p.width for p in term.parts], order="F")
            own = own[tuple(0 if part in removed else slice(None) for part in term.parts)]
            entries.append((lower[0], own.ravel("F")[lower[1]], lower[2] * factor))
    return entries


class _Spans:
    def __init__(self, free: list[CodedTerm]) -> None:
        self._by_numbers: dict[frozenset[str], list[CodedTerm]] = {}
        for term in free:
            self._by_numbers.setdefault(_numbers(term.parts), []).append(term)

    def express(self, parts: tuple[Part, ...]) -> _Entries | None:
        """The product of the parts as a combination of free columns, if it is one."""
        terms = self._by_numbers.get(_numbers(parts), [])
        for term in terms:
            if len(term.parts) == len(parts) and all(
                map(Part.same_as, term.parts, parts, strict=True)
            ):
                own = np.arange(term.width)
                return own + term.start, own, np.ones(len(own))
        axes = {part.index: part.variable.width for part in parts if part.variable.width > 1}
        if not axes and terms:
            # With no intercept, a factor that has all its levels stands in for one.
            axes = {part.index: part.variable.width for part in terms[0].parts if part.contrast}
        terms = [t for t in terms if all(p.index in axes or p.variable.width == 1 for p in t.parts)]
        standardized = any(p.contrast and p.scaled for t in terms for p in (*t.parts, *parts))
        if not terms or standardized or math.prod(axes.values()) > limits.DENSE_LEVELS:
            return None
        basis, wanted = np.hstack([_table(t.parts, axes) for t in terms]), _table(parts, axes)
        solution = np.linalg.lstsq(basis, wanted, rcond=None)[0]
        if not np.allclose(basis @ solution, wanted, rtol=0, atol=_ROUNDING):
            return None
        rows, columns = np.nonzero(np.abs(solution) > _ROUNDING)
        positions = np.concatenate([np.arange(term.start, term.stop) for term in terms])
        return positions[rows], columns, solution[rows, columns]


def _numbers(parts: tuple[Part, ...]) -> frozenset[str]:
    return frozenset(f"{part.centred}{part.rotation}{part}" for part in parts if not part.contrast)


def _table(parts: tuple[Part, ...], axes: dict[int, int]) -> np.ndarray:
    """The coded columns of the parts, in every combination of the levels on `axes`."""
    cells = math.prod(axes.values())
    levels = dict(zip(axes, np.indices(tuple(axes.values())).reshape(-1, cells), strict=True))
    sides = [_coding_matrix(part)[levels.get(part.index, np.zeros(cells, int))] for part in parts]
    return functools.reduce(
        lambda table, side: (side[:, :, None] * table[:, None]).reshape(cells, -1),
        sides,
        np.ones((cells, 1)),
    )


def _coding_matrix(part: Part) -> np.ndarray:
    contrast = part.contrast
    if contrast is None:
        return np.eye(part.variable.width, part.width)
    matrix = np.zeros((part.variable.width, contrast.width))
    matrix[contrast.levels, contrast.columns] = contrast.values
    if contrast.constant is not None:
        matrix[:, : len(contrast.names)] += contrast.constant
    chained = matrix[:, : contrast.chained]
    chained[:] = np.cumsum(chained[:, ::-1], axis=1)[:, ::-1]
    if contrast.missing_apart:
        matrix[-1] = np.arange(contrast.width) == contrast.width - 1
    return matrix
