"""The terms' penalties as the arrays that the solver takes."""

import itertools
from collections.abc import Sequence

import numpy as np

from formpen.coding.design import Structure
from formpen.penalties.kinds import Penalty
from formpen.penalties.weights import ABSOLUTE, LOWER, SQUARE, UPPER, PenaltyWeights

# Large enough to outweigh rounding, and small enough to leave the objective's digits alone.
_TIE_BREAKER = 1e-6


def weigh(
    structure: Structure,
    penalties: Sequence[Penalty],
    objective: str,
    response_scale: float,
    units: np.ndarray,
) -> PenaltyWeights:
    # One item for each group: a term, or the terms of a block.
    starts, sizes, owners, block = [], [], [], None
    for term, penalty in zip(structure.terms, penalties, strict=True):
        if term.stop == term.start:
            continue
        size = (
            1.0 if term.stop - term.start == 1 == len(term.parts) and term.is_number else term.size
        )
        if term.block is not None and term.block == block:
            sizes[-1] += size
        else:
            starts.append(term.start)
            sizes.append(size)
            owners.append(penalty)
        block = term.block
    widths = np.diff([*starts, structure.width]).astype(int)
    shapes, done = np.zeros((4, len(starts))), 0
    for penalty, run in itertools.groupby(owners):
        mine = slice(done, done := done + len(list(run)))
        by_columns = penalty.settings.get("size") == "columns"
        found = penalty.shapes(
            widths[mine] if by_columns else np.array(sizes[mine]), response_scale
        )
        for row, value in zip(shapes, found, strict=True):
            row[mine] = value
        shapes[:3, mine] *= penalty.weight
    if structure.intercept:
        widths, shapes = np.append(1, widths), np.hstack([np.zeros((4, 1)), shapes])
    absolute, square, norm, signed = shapes
    # The norm of one coefficient is its absolute value.
    absolute, norm = absolute + norm * (widths == 1), norm * (widths > 1)
    columns = np.empty((1, 4, structure.width))
    columns[0, ABSOLUTE] = np.repeat(absolute, widths)
    columns[0, SQUARE] = np.repeat(square, widths) / (2 if objective == "mean" else 1)
    columns[0, LOWER], columns[0, UPPER] = -np.inf, np.inf
    # Without a norm to bind them, a term's coefficients are stepped one at a time.
    pieces = np.where(norm > 0, 1, widths)
    edges = np.append(0, np.cumsum(np.repeat(widths // pieces, pieces)))
    groups = np.repeat([[norm, signed]], pieces, axis=2)
    return PenaltyWeights(edges, columns, groups, _TIE_BREAKER * units)
