"""The terms that a smooth brings with it."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from formpen.syntax.smooths import SMOOTHS
from formpen.syntax.terms import Atom, Term


def is_smooth(atom: Atom) -> bool:
    return atom.coding is not None and atom.coding.name in SMOOTHS


def margins(term: Term) -> Iterator[Term]:
    """A smooth is centred, so the groups' levels and a surface's edges are terms of their own."""
    smooth = list(filter(is_smooth, term.atoms))
    others = tuple(atom for atom in term.atoms if not is_smooth(atom))
    for size in range(int(not others), len(smooth)):
        for atoms in itertools.combinations(smooth, size):
            yield Term((*(atoms if size > 1 else map(_as_curve, atoms)), *others), term.block)


def _as_curve(atom: Atom) -> Atom:
    assert atom.coding
    return replace(atom, coding=replace(atom.coding, name="s"))
