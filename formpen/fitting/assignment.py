"""Which penalty takes which term."""

from collections.abc import Sequence

from formpen.coding.codings import CODINGS
from formpen.errors import FormulaError
from formpen.penalties.kinds import Free, Penalty
from formpen.phrases import listing, nearest
from formpen.syntax import tree
from formpen.syntax.terms import Term, select

_NO_PENALTY = Free(tree.Call("free"), {})


def assign(terms: Sequence[Term], penalties: Sequence[Penalty]) -> list[tuple[Term, Penalty]]:
    """Each term with its penalty; the terms of a block come together, where its first was."""
    owners: dict[int, Penalty] = {}
    for penalty in penalties:
        for position in named_terms(terms, penalty.call):
            if owners.setdefault(position, penalty) is not penalty:
                raise FormulaError(
                    f"{_label(terms[position])} is taken by both {owners[position].call.name}() "
                    f"and {penalty.call.name}().",
                    penalty.call.span,
                    "Each term has one penalty.",
                )
    unnamed = [penalty for penalty in penalties if not penalty.call.arguments]
    if penalties and not unnamed and len(owners) < len(terms):
        left = [_label(term) for i, term in enumerate(terms) if i not in owners]
        raise FormulaError(
            f"no penalty takes {listing(left)}.",
            penalties[-1].call.span,
            "Add a penalty that names no terms, such as + lasso() or + free(). "
            "A variable names its main effect only.",
        )
    rest = unnamed[0] if unnamed else _NO_PENALTY
    pairs = [(term, owners.get(i, rest)) for i, term in enumerate(terms)]
    return _gather_blocks(pairs) if any(term.block for term in terms) else pairs


def named_terms(terms: Sequence[Term], call: tree.Call) -> list[int]:
    """The positions of the terms that a call names. A block written there becomes one."""
    if not call.arguments:
        return []
    by_variables: dict[frozenset[str], list[int]] = {}
    for position, term in enumerate(terms):
        by_variables.setdefault(term.variables, []).append(position)
    mains = (term.atoms[0].variable for term in terms if len(term.atoms) == 1)
    columns = list(dict.fromkeys(node.name for node in mains if isinstance(node, tree.Name)))
    found = []
    for wanted in select(tree.joined("+", list(call.arguments)), CODINGS, columns):
        positions = by_variables.get(wanted.variables, [])
        if len(positions) > 1 and any(atom.coding for atom in wanted.atoms):
            positions = [i for i in positions if terms[i].identity == wanted.identity]
        if not positions:
            labels = [_label(term) for term in terms]
            raise FormulaError(
                f"{call.name}() names {_label(wanted)}, which is not a term of the model.",
                wanted.atoms[0].variable.span,
                nearest(_label(wanted), labels) or f"Its terms are {listing(labels)}.",
            )
        for position in positions:
            terms[position].block = terms[position].block or wanted.block
        found += positions
    return found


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


def _label(term: Term) -> str:
    return ":".join(atom.key for atom in term.atoms)
