"""What `auto` has chosen so far, and the formula that says so."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from formpen.coding.codings import Curve
from formpen.coding.variables import Factor, Variable
from formpen.data.columns import read_numbers
from formpen.fitting.frame_rows import FrameRows
from formpen.fitting.model_frame import ModelFrame
from formpen.fitting.parsing import Parsed
from formpen.formula.formula import Formula
from formpen.penalties.kinds import Auto
from formpen.syntax import tree
from formpen.syntax.terms import Term

# Pairs are coarse, since their columns multiply.
PAIR_KNOTS = 6
# In a sample of the rows, a bare factor of more levels could be taken for an identifier.
_MOST_BARE_LEVELS = 10
# Alone, a term of one or two columns says little about its own λ.
_REML = tree.Call("reml", options=(tree.Option("pool", tree.Number("2")),))
_RIDGE = tree.Call("ridge", options=(tree.Option("λ", _REML),))


@dataclass(frozen=True)
class Candidate:
    """A bare variable that is left to `auto`."""

    node: tree.Node
    # Whether it is a number of more than two values.
    may_bend: bool
    # As a term; and as one side of a pair, with at most how many columns it then has.
    main: tree.Node
    side: tree.Node
    width: int

    def curve(self, knots: int) -> tree.Call:
        return _curve(self.node, knots)


Pair = tuple[Candidate, Candidate]


@dataclass(frozen=True)
class Plan:
    parsed: Parsed
    # The terms that stay as they are.
    written: tuple[Term, ...]
    candidates: tuple[Candidate, ...]
    curves: tuple[Candidate, ...] = ()
    knots: int = Curve.default_k
    pairs: tuple[Pair, ...] = ()

    @classmethod
    def of(cls, parsed: Parsed, model_frame: ModelFrame) -> Plan:
        """With straight lines alone, but for a number that must rise or fall."""
        terms = parsed.expansion.terms
        variables = {str(v.node): v for v in model_frame.design_spec.variables if not v.is_smooth}
        mains = Counter(term.atoms[0].key for term in terms if len(term.atoms) == 1)
        constraints = dict(parsed.constraints)
        uses = Counter(atom.key for term in terms for atom in term.atoms)
        numbers = [v.node for v in variables.values() if not isinstance(v, Factor)]
        seen = model_frame.shards.total(_some_values, numbers, merge=_joined)
        written, candidates = [], []
        for position, (term, penalty) in enumerate(zip(terms, parsed.penalties, strict=True)):
            atom = term.atoms[0]
            is_bare = len(term.atoms) == 1 and not (atom.coding or term.block)
            if not (is_bare and isinstance(penalty, Auto) and mains[atom.key] == 1):
                written.append(term)
                continue
            variable = variables[atom.key]
            candidate = _candidate(atom.variable, variable, seen.get(atom.key, set()))
            if position not in constraints:
                candidates.append(candidate)
            elif constraints[position].on_steps and candidate.may_bend and uses[atom.key] == 1:
                written.append(Term((replace(atom, coding=tree.Call("s")),)))
            else:
                written.append(term)
        return cls(parsed, tuple(written), tuple(candidates))

    def is_written(self, a: Candidate, b: Candidate) -> bool:
        return any(term.variables == {str(a.node), str(b.node)} for term in self.written)

    def formula(self) -> Formula:
        expansion = self.parsed.expansion
        terms: list[tree.Node] = [] if expansion.intercept else [tree.Number("0")]
        terms += _in_blocks(self.written)
        terms += [candidate.main for candidate in self.candidates]
        if curved := tuple(c.node for c in self.candidates if c in self.curves):
            terms.append(replace(self.curves[0].curve(self.knots), arguments=curved))
        terms += [tree.joined(":", [a.side, b.side]) for a, b in self.pairs]
        terms += [tree.Call("offset", (node,)) for node in expansion.offsets]
        terms += [tree.Call("strata", tuple(expansion.strata))] * bool(expansion.strata)
        right = tree.joined("+", terms or [tree.Number("1")])
        return Formula(self.parsed.formula.response, right, in_place_of_auto(self.parsed, _RIDGE))


def in_place_of_auto(parsed: Parsed, penalty: tree.Node) -> tree.Node:
    """What follows the bar, with `penalty` taking every term that is not free."""
    pairs = zip(parsed.expansion.terms, parsed.penalties, strict=True)
    free = tuple(_product(term) for term, own in pairs if not own.penalizes)
    calls = [constraint.call for constraint in parsed.spec.constraints]
    return tree.joined("+", [*[tree.Call("free", free)] * bool(free), penalty, *calls])


def _some_values(rows: FrameRows, numbers: list[tree.Node]) -> dict[str, set[float]]:
    """Each one's least and greatest, and one between if there is any."""
    found = {}
    for node in numbers:
        x = read_numbers(rows.frame, node)[rows.rows]
        least, greatest = np.fmin.reduce(x, initial=np.nan), np.fmax.reduce(x, initial=np.nan)
        some = [least, greatest, *x[(least < x) & (x < greatest)][:1]]
        found[str(node)] = set() if np.isnan(least) else set(some)
    return found


def _joined(answers: Sequence[dict[str, set[float]]]) -> dict[str, set[float]]:
    return {name: set().union(*(answer[name] for answer in answers)) for name in answers[0]}


def _candidate(node: tree.Node, variable: Variable, values: set[float]) -> Candidate:
    if isinstance(variable, Factor):
        is_many = variable.width > _MOST_BARE_LEVELS and not variable.ordered
        main = tree.Call("dummy", (node,)) if is_many else node
        return Candidate(node, False, main, main, variable.width)
    if len(values) > 2:
        return Candidate(node, True, node, _curve(node, PAIR_KNOTS), PAIR_KNOTS)
    # Centred, so that the pair leaves the other variable its average effect.
    return Candidate(node, False, node, tree.Call("center", (node,)), variable.width)


def _curve(node: tree.Node, knots: int) -> tree.Call:
    option = tree.Option("k", tree.Number(str(knots)))
    return tree.Call("curve", (node,), (option,) * (knots != Curve.default_k))


def _product(term: Term) -> tree.Node:
    if term.is_random:
        *slopes, groups = term.atoms
        varying: tree.Node = tree.Number("1")
        if slopes:
            varying = tree.joined("+", [tree.Number("0"), _product(Term(tuple(slopes)))])
        return tree.joined("|", [varying, groups.variable])
    return tree.joined(":", [atom.written for atom in term.atoms])


def _in_blocks(terms: Iterable[Term]) -> Iterator[tree.Node]:
    blocks: dict[str | int, list[tree.Node]] = {}
    for position, term in enumerate(terms):
        blocks.setdefault(term.block or position, []).append(_product(term))
    for name, members in blocks.items():
        yield tree.Call("block", tuple(members)) if isinstance(name, str) else members[0]
