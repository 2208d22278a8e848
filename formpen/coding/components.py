"""The prior of a term whose λ is estimated: which coded columns share a variance."""

import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from formpen.coding.curves import BrokenLines
from formpen.coding.variables import MISSING, Factor, Smooth

if TYPE_CHECKING:
    from formpen.coding.coded_terms import CodedTerm, Part

# What is added to the term's name, and a loading for each of its columns.
Component = tuple[str, np.ndarray]
# Beyond this many groups, each has too little to say about a λ of its own, and they share one.
_MOST_OWN_CURVES = 12


def smooth_components(term: CodedTerm) -> list[Component]:
    """A component for each product of the parts' lines and curves, but for that of lines alone."""
    if len(term.parts) > 1 and any(map(_broken_lines, term.parts)):
        return [("", _product(map(_pair_loadings, term.parts)))]
    sides = [_subspaces(part) for part in term.parts]
    is_surface = sum(part.coding.has_own_lambda for part in term.parts) > 1
    found, lines = list[Component](), np.zeros(term.width)
    for choice in itertools.product(*sides):
        loadings = _product(loadings for _, loadings, _ in choice)
        if any(is_curve for _, _, is_curve in choice):
            names = [name or "curve" * (is_curve and is_surface) for name, _, is_curve in choice]
            name = ":".join(filter(None, names))
            found.append((name and f"[{name}]", loadings))
        else:
            lines += loadings
    if term.shares_line:
        found.append(("[lines]", lines))
    # Variables often lack the same rows, and only a penalty tells their gaps apart.
    observed = _product(
        np.arange(part.width) < (part.value_width if part.variable.is_smooth else part.width)
        for part in term.parts
    )
    found.append((f"[{MISSING}]", 1.0 - observed))
    return [(name, loadings) for name, loadings in found if loadings.any()]


def selected_apart(term: CodedTerm) -> list[tuple[int, float, bool]]:
    """A smooth's stretches of columns that a penalty selects: width, size, and if it is a curve."""
    first, *others = term.parts
    if not isinstance(first.variable, Smooth) or any(part.variable.is_smooth for part in others):
        # A line has variance 1, and all the curves together have about as much.
        sizes = (2.0 if part.coding.has_own_lambda else part.size for part in term.parts)
        return [(term.width, math.prod(sizes), True)]
    line = first.variable.basis.has_line - first.skipped
    widths = [(line, False), (first.value_width - line, True), (first.variable.has_missing, False)]
    stretches = [(int(width), 1.0, is_curve) for width, is_curve in widths if width]
    return stretches * math.prod(part.width for part in others)


def mark_shared_lines(terms: Sequence[CodedTerm]) -> None:
    """Finds the smooths whose lines another term spans too, as s(x) does for s(x, by=f)."""
    if not any(term.has_own_lambda for term in terms):
        return
    first: dict[frozenset[str], CodedTerm] = {}
    free = [term for term in terms if not term.penalized and not term.has_own_lambda]
    for term in [*free, *filter(_has_lines, terms)]:
        numbers = frozenset(str(part.variable.node) for part in term.parts if not part.contrast)
        other = first.setdefault(numbers, term)
        term.shares_line = other is not term and len(other.parts) <= len(term.parts)


def _has_lines(term: CodedTerm) -> bool:
    bases = (part.variable.basis for part in term.parts if isinstance(part.variable, Smooth))
    return term.has_own_lambda and all(basis.has_line for basis in bases)


def _subspaces(part: Part) -> list[tuple[str, np.ndarray, bool]]:
    """Each with its name, its loadings, and whether it is rough."""
    variable = part.variable
    if part.coding.has_own_lambda and isinstance(variable, Smooth):
        curves = [
            (name, np.pad(loadings[part.skipped :], (0, part.width - part.value_width)), True)
            for name, loadings in variable.basis.spectra()
        ]
        unloaded = ~np.any([loadings for _, loadings, _ in curves], axis=0)
        return [("line", unloaded & (np.arange(part.width) < part.value_width), False), *curves]
    if isinstance(variable, Factor) and part.contrast and part.width <= _MOST_OWN_CURVES:
        names = part.contrast.names + [MISSING] * part.contrast.missing_apart
        return [(name, own, False) for name, own in zip(names, np.eye(part.width), strict=True)]
    return [
        (
            "",
            np.arange(part.width) < (part.value_width if variable.is_smooth else part.width),
            False,
        )
    ]


def _broken_lines(part: Part) -> BrokenLines | None:
    basis = part.variable.basis if isinstance(part.variable, Smooth) else None
    return basis if isinstance(basis, BrokenLines) else None


def _pair_loadings(part: Part) -> np.ndarray:
    """A product with curve() has one λ, and a prior between those of its steps and its bends."""
    loadings = np.ones(part.width)
    if basis := _broken_lines(part):
        loadings[: part.value_width] = basis.smoothness
    return loadings


def _product(sides: Iterable[np.ndarray]) -> np.ndarray:
    """Over a term's columns, whose first part varies fastest."""
    return functools.reduce(lambda found, side: np.kron(side, found), sides, np.ones(1))
