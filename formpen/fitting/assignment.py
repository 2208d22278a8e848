"""Which penalty takes which term."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from formpen.coding.codings import CODINGS, Coding
from formpen.coding.defaults import is_plain
from formpen.errors import FormulaError
from formpen.penalties.kinds import Free, Penalty
from formpen.syntax import tree
from formpen.syntax.banding import is_banding
from formpen.syntax.terms import Atom, Term, select
from formpen.text.phrases import listing, nearest

_NO_PENALTY = Free(tree.Call("free"), {})


def assign(terms: Sequence[Term], penalties: Sequence[Penalty]) -> list[tuple[Term, Penalty]]:
    """Each term with its penalty; the terms of a block come together, where its first was."""
    owners: dict[int, Penalty] = {}
    terms = list(terms)
    for penalty in penalties:
        for position, term in named_terms(terms, penalty.call).items():
            terms[position] = term
            if owners.setdefault(position, penalty) is not penalty:
                raise FormulaError(
                    f"{_label(terms[position])} is taken by both {owners[position].call.name}() "
                    f"and {penalty.call.name}().",
                    penalty.call.span,
                    "Each term has one penalty.",
                )
    unnamed = [penalty for penalty in penalties if not penalty.call.arguments]
    if not (unnamed and unnamed[0].penalizes):
        # Penalizing a variable by name must not leave another coding of it without a penalty.
        for penalty in (p for p in penalties if p.penalizes):
            for wanted, positions in _mentions(terms, penalty.call):
                if not any(atom.coding for atom in wanted.atoms):
                    owners |= {i: penalty for i in positions if i not in owners}
    if penalties and not unnamed and len(owners) < len(terms):
        named = {terms[i].variables for i in owners}
        left = [
            _label(term, coded=term.variables in named)
            for i, term in enumerate(terms)
            if i not in owners
        ]
        raise FormulaError(
            f"no penalty takes {listing(left)}.",
            penalties[-1].call.span,
            "Add a penalty that names no terms, such as + lasso() or + free(). "
            "A variable names its main effect only.",
        )
    rest = unnamed[0] if unnamed else _NO_PENALTY
    pairs = [(term, owners.get(i, rest)) for i, term in enumerate(terms)]
    return _gather_blocks(pairs) if any(term.block for term in terms) else pairs


def named_terms(terms: Sequence[Term], call: tree.Call) -> dict[int, Term]:
    """The terms that a call names, by position, each in any block that is written there."""
    found: dict[int, Term] = {}
    for wanted, positions in _mentions(terms, call):
        if len(positions) > 1:
            positions = _closest(wanted, {i: terms[i] for i in positions})
        if not positions:
            shared = any(term.variables == wanted.variables for term in terms)
            label, labels = _label(wanted, shared), [_label(term, shared) for term in terms]
            raise FormulaError(
                f"{call.name}() names {label}, which is not a term of the model.",
                wanted.atoms[0].variable.span,
                nearest(label, labels) or f"Its terms are {listing(labels)}.",
            )
        for position in positions:
            term = found.get(position, terms[position])
            found[position] = Term(term.atoms, term.block or wanted.block)
    return found


def _mentions(terms: Sequence[Term], call: tree.Call) -> Iterator[tuple[Term, list[int]]]:
    """Each term that a call names, with the positions of those that have its variables."""
    if not call.arguments:
        return
    by_variables: dict[frozenset[str], list[int]] = {}
    for position, term in enumerate(terms):
        by_variables.setdefault(term.variables, []).append(position)
    mains = (term.atoms[0].variable for term in terms if len(term.atoms) == 1)
    bands = _bands_by_variable(terms)
    mains = (node.arguments[0] if is_banding(node) else node for node in mains)
    columns = list(dict.fromkeys(node.name for node in mains if isinstance(node, tree.Name)))
    for wanted in select(tree.joined("+", list(call.arguments)), CODINGS, columns):
        if wanted.variables in by_variables or not bands:
            yield wanted, by_variables.get(wanted.variables, [])
            continue
        # A variable also names its bands.
        choices = (
            [
                atom,
                *(replace(atom, variable=node, key=str(node)) for node in bands.get(atom.key, ())),
            ]
            for atom in wanted.atoms
        )
        banded = (Term(atoms, wanted.block) for atoms in itertools.product(*choices))
        for term in [term for term in banded if term.variables in by_variables] or [wanted]:
            yield term, by_variables.get(term.variables, [])


def _bands_by_variable(terms: Sequence[Term]) -> dict[str, set[tree.Call]]:
    bands: dict[str, set[tree.Call]] = {}
    for node in filter(is_banding, (atom.variable for term in terms for atom in term.atoms)):
        bands.setdefault(str(node.arguments[0]), set()).add(node)
    return bands


def _closest(wanted: Term, terms: dict[int, Term]) -> list[int]:
    """Among codings of the same variables: x is x itself, or else std(x), before it is ns(x)."""

    def distance(atom: Atom) -> float:
        asked = next(other for other in wanted.atoms if other.key == atom.key)
        if asked.identity == atom.identity:
            return 0
        return math.inf if asked.coding else 1 if is_plain(atom) else 2

    distances = {i: sum(map(distance, term.atoms)) for i, term in terms.items()}
    least = min(distances.values())
    return [i for i, found in distances.items() if found == least < math.inf]


def _gather_blocks(pairs: list[tuple[Term, Penalty]]) -> list[tuple[Term, Penalty]]:
    groups: dict[str | int, list[tuple[Term, Penalty]]] = {}
    for position, (term, penalty) in enumerate(pairs):
        members = groups.setdefault(term.block or position, [])
        if members and members[0][1] is not penalty:
            raise FormulaError(
                f"{term.block} is one group, but its terms have different penalties.",
                term.atoms[0].variable.span,
                "Name all of its terms in one penalty.",
            )
        members.append((term, penalty))
    return [pair for members in groups.values() for pair in members]


def _label(term: Term, coded: bool = False) -> str:
    """`coded` is for terms that their variables alone do not tell apart."""
    return ":".join(
        Coding(atom.coding).written(atom.key) if coded and atom.coding else atom.key
        for atom in term.atoms
    )
