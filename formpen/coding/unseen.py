"""What stands in for a level, or a cell of an interaction, that had no training rows."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np

from formpen.coding.coded_terms import CodedTerm, Part
from formpen.coding.codings import FactorCoding
from formpen.coding.layout import Block, Layout

# Takes and gives (..., cells) effects.
Filler = Callable[[np.ndarray], np.ndarray]
# Margins are collinear by construction, and their null directions come out below this share.
_RANK_TOLERANCE = 1e-12


def has_an_effect_per_level(part: Part) -> bool:
    """A score has fewer columns than that, and knows each level's effect from the others."""
    return bool(part.contrast) and part.width >= part.variable.width - 1


def crossed_factors(terms: Iterable[CodedTerm]) -> set[Block]:
    """The sets of factors for which some term has an effect in every cell."""
    sides = ([part for part in term.parts if part.contrast] for term in terms if not term.is_number)
    return {
        tuple(sorted(part.index for part in parts))
        for parts in sides
        if len(parts) > 1 and all(map(has_an_effect_per_level, parts))
    }


def ordered_factors(terms: Iterable[CodedTerm]) -> set[int]:
    """Those whose coding rests on their order, so that a mean effect would break it."""
    return {
        part.index
        for term in terms
        for part in term.parts
        if isinstance(part.coding, FactorCoding) and part.coding.needs_order
    }


def level_below(has_rows: np.ndarray) -> np.ndarray:
    """For each level, the last one up to it that has rows, or else the first that has."""
    return np.maximum.accumulate(np.where(has_rows, np.arange(len(has_rows)), has_rows.argmax()))


def empty_cells(weights: np.ndarray) -> np.ndarray:
    """The cells with no weight, though each of their levels has some."""
    empty = weights == 0
    for axis in range(weights.ndim):
        others = tuple(other for other in range(weights.ndim) if other != axis)
        empty &= weights.any(axis=others, keepdims=True)
    return empty


def cell_filler(weights: np.ndarray) -> Filler:
    """Gives empty cells what the others predict without this interaction.

    That is Yates's estimate of a missing plot, which no choice of reference levels changes.
    """
    from scipy import sparse

    cells, empty = np.arange(weights.size).reshape(weights.shape), empty_cells(weights).ravel()
    sides = []
    for axis, count in enumerate(weights.shape):
        margin = np.unique(cells.min(axis, keepdims=True).repeat(count, axis), return_inverse=True)
        sides.append(sparse.eye_array(weights.size // count, format="csr")[margin[1].ravel()])
    margins = sparse.hstack(sides, format="csr")
    weighted = margins.multiply(weights.reshape(-1, 1) / weights.sum()).tocsr()
    inverse = np.linalg.pinv((margins.T @ weighted).toarray(), hermitian=True, rtol=_RANK_TOLERANCE)

    def fill(effects: np.ndarray) -> np.ndarray:
        filled = effects.reshape(-1, weights.size).copy()
        filled[:, empty] = filled @ weighted @ inverse @ margins[empty].T
        return filled.reshape(effects.shape)

    return fill


def with_cells_filled(
    raw: np.ndarray, layout: Layout, fillers: Mapping[Block, Filler]
) -> np.ndarray:
    """(k, width) coefficients of Z, with the fillers applied to the blocks of their factors."""
    raw = raw.copy() if fillers else raw
    for block in layout.products if fillers else ():
        factors = tuple(i for i in block if i >= len(layout.numerics))
        if fill := fillers.get(factors):
            table = raw[:, layout.span(block)].reshape(len(raw), -1, layout.size(factors))
            raw[:, layout.span(block)] = fill(table).reshape(len(raw), -1)
    return raw


def cell_names(layout: Layout, factors: Block, cells: np.ndarray) -> list[str]:
    """For (cells, factors) levels, names such as a[x]:b[y]."""
    sides = [layout.variables[i].names for i in factors]
    return [":".join(map(list.__getitem__, sides, cell, strict=True)) for cell in cells.tolist()]
