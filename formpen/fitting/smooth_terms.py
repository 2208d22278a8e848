"""Completes the smooths of a formula, given the data and the constraints."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from formpen.coding.defaults import is_plain
from formpen.data.columns import holds_numbers, read_numbers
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
    for term in terms:
        term = replace(term, atoms=tuple(_bare_unless_curved(atom, frame) for atom in term.atoms))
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


def _bare_unless_curved(atom: Atom, frame: Frame) -> Atom:
    if not (atom.from_wildcard and is_smooth(atom)):
        return atom
    if holds_numbers(frame, atom.variable):
        x = read_numbers(frame, atom.variable)
        low, high = np.fmin.reduce(x, initial=np.inf), np.fmax.reduce(x, initial=-np.inf)
        if ((low < x) & (x < high)).any():
            return atom
    return replace(atom, coding=None)


def _stands_for(term: Term, margin: Term) -> bool:
    """Any coding of the same variables does, except a straight line for a curve."""
    curved = {atom.key for atom in margin.atoms if is_smooth(atom)}
    return not any(is_plain(atom) for atom in term.atoms if atom.key in curved)
