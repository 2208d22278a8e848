"""Completes the smooths of a formula, given the data and the constraints."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from formpen.coding.defaults import is_plain
from formpen.data.columns import columns_of, holds_numbers, read_numbers
from formpen.data.frame import Frame
from formpen.errors import FormulaError
from formpen.syntax import tree
from formpen.syntax.margins import is_smooth, margins
from formpen.syntax.terms import Atom, Term

_MONOTONE = tree.Option("monotone", tree.Name("true"))


def completed(terms: list[Term], frame: Frame) -> list[Term]:
    """With s(.) only where a curve is possible, and with the margins of each smooth product."""
    if not any(is_smooth(atom) for term in terms for atom in term.atoms):
        return terms
    found: dict[str, Term] = {}
    curved = _curved([atom for term in terms for atom in term.atoms if _is_offered(atom)], frame)
    for term in terms:
        atoms = (
            replace(atom, coding=None) if _is_offered(atom) and atom.key not in curved else atom
            for atom in term.atoms
        )
        term = replace(term, atoms=tuple(atoms))
        found.setdefault(term.identity, term)
    written: dict[frozenset[str], list[Term]] = {}
    for term in found.values():
        written.setdefault(term.variables, []).append(term)
    whole = []
    for term in found.values():
        for margin in margins(term):
            alike = written.setdefault(margin.variables, [])
            if not any(_stands_for(other, margin) for other in alike):
                alike.append(margin)
                whole.append(margin)
        whole.append(term)
    return sorted(whole, key=lambda term: len(term.atoms))


def as_monotone(term: Term) -> Term:
    """An s(x) that must rise or fall gets a basis whose columns all rise."""
    atom, coding = term.atoms[0], term.atoms[0].coding
    if len(term.atoms) > 1 or coding is None or coding.name != "s":
        return term
    if any(option.name == "cyclic" for option in coding.options):
        raise FormulaError("a cyclic curve cannot only rise, or only fall.", coding.span)
    others = (option for option in coding.options if option.name != _MONOTONE.name)
    coding = replace(coding, options=(*others, _MONOTONE))
    return replace(term, atoms=(replace(atom, coding=coding),))


def require_direction(terms: Sequence[Term], constrained: set[int]) -> None:
    for position, term in enumerate(terms):
        for atom in filter(is_smooth, term.atoms):
            assert atom.coding
            if position not in constrained and _MONOTONE.name in (
                o.name for o in atom.coding.options
            ):
                hint = f"After the bar, write increasing({atom.key}) or decreasing({atom.key})."
                raise FormulaError("monotone= does not say which way.", atom.coding.span, hint)


def _is_offered(atom: Atom) -> bool:
    return atom.from_wildcard and is_smooth(atom)


def _curved(atoms: list[Atom], frame: Frame) -> set[str]:
    """Those that are numbers with at least three values."""
    nodes = {atom.key: atom.variable for atom in atoms if holds_numbers(frame, atom.variable)}
    if not nodes:
        return set()
    pieces = frame.pieces(columns_of(frame, nodes.values()))
    found = pieces.total(_few_values, list(nodes.values()), merge=_fewest)
    return {key for key, values in zip(nodes, found, strict=True) if len(values) > 2}


def _few_values(frame: Frame, nodes: list[tree.Node]) -> list[np.ndarray]:
    return [_up_to_three(read_numbers(frame, node)) for node in nodes]


def _fewest(answers: Sequence[list[np.ndarray]]) -> list[np.ndarray]:
    return [_up_to_three(np.concatenate(values)) for values in zip(*answers, strict=True)]


def _up_to_three(x: np.ndarray) -> np.ndarray:
    low, high = np.fmin.reduce(x, initial=np.inf), np.fmax.reduce(x, initial=-np.inf)
    return np.unique([low, high, *x[(low < x) & (x < high)][:1]] if low <= high else [])


def _stands_for(term: Term, margin: Term) -> bool:
    """Any coding of the same variables does, except a straight line for a curve."""
    curved = {atom.key for atom in margin.atoms if is_smooth(atom)}
    return not any(is_plain(atom) for atom in term.atoms if atom.key in curved)
