"""R's algebra of terms: from the tree right of '~' to a list of products of variables."""

import fnmatch
import functools
import itertools
import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

from formpen import limits
from formpen.errors import FormulaError
from formpen.syntax import foreign, tree
from formpen.syntax.arithmetic import FUNCTIONS, as_variable, unknown_function
from formpen.syntax.banding import is_banding
from formpen.syntax.grouping import RANDOM, is_nesting
from formpen.syntax.options import column, numeral
from formpen.syntax.smooths import SMOOTHS, check_smooth, without_by


@dataclass(slots=True)
class Atom:
    """A variable, with the coding written around it: the call less its variables."""

    variable: tree.Node
    key: str
    coding: tree.Call | None = None
    from_wildcard: bool = False

    @property
    def identity(self) -> str:
        return self.key if self.coding is None else f"{self.coding}{self.key}"

    @property
    def written(self) -> tree.Node:
        if self.coding is None:
            return self.variable
        return replace(self.coding, arguments=(self.variable, *self.coding.arguments))


@dataclass(slots=True)
class Term:
    atoms: tuple[Atom, ...]
    block: str | None = None

    @property
    def identity(self) -> str:
        return ":".join(sorted([atom.identity for atom in self.atoms]))

    @property
    def variables(self) -> frozenset[str]:
        return frozenset([atom.key for atom in self.atoms])

    @property
    def is_random(self) -> bool:
        coding = self.atoms[-1].coding
        return coding is not None and coding.name == RANDOM


@dataclass
class Expansion:
    terms: list[Term] = field(default_factory=list)
    intercept: bool = True
    offsets: list[tree.Node] = field(default_factory=list)
    strata: list[tree.Node] = field(default_factory=list)
    removed: list[Term] = field(default_factory=list)
    # The terms in the order of the text, before products are put last.
    as_written: list[Term] = field(default_factory=list)


_Terms = dict[str, Term]


def expand(node: tree.Node, codings: Collection[str], columns: Sequence[str]) -> Expansion:
    """The terms in R's order. `columns` are those that `.` and `cols()` may take."""
    # A wildcard leaves a column to any more specific term that codes it as a main effect,
    # so the kinds of wildcard are let in one at a time.
    claims: dict[str, tuple[int, bool]] = {}
    algebra = _Algebra(codings, columns, claims, 0)
    result = algebra.run(node)
    for rank in sorted(algebra.ranks_met):
        for term in result.terms:
            if len(term.atoms) == 1:
                claims.setdefault(term.atoms[0].key, (rank, term.atoms[0].coding is not None))
                if is_nesting(groups := term.atoms[0].variable):
                    for side in groups.operands:
                        claims.setdefault(str(side), (rank, True))
                if is_banding(banded := term.atoms[0].variable):
                    claims.setdefault(str(banded.arguments[0]), (rank, True))
        result = _Algebra(codings, columns, claims, rank).run(node)
    result.as_written = result.terms
    result.terms = sorted(result.terms, key=lambda term: len(term.atoms))
    return result


def select(node: tree.Node, codings: Collection[str], columns: Sequence[str]) -> list[Term]:
    """The terms that a penalty names; here wildcards take every column that they match."""
    return _Algebra(codings, columns, {}, math.inf).run(node).terms


def is_wildcard(node: tree.Node) -> bool:
    return isinstance(node, tree.Dot) or (isinstance(node, tree.Call) and node.name == "cols")


class _Algebra:
    def __init__(
        self,
        codings: Collection[str],
        columns: Sequence[str],
        claims: dict[str, tuple[int, bool]],
        rank: float,
    ) -> None:
        self.codings, self.columns, self.claims, self.rank = codings, columns, claims, rank
        self.ranks_met: set[int] = set()
        self.result = Expansion()
        self.removing = False
        # Repeats add no term, but they take as long to make, so they count towards the limits.
        self.products = self.matched = 0
        self.offsets: dict[tree.Node, None] = {}

    def run(self, node: tree.Node) -> Expansion:
        self.result.terms = list(self.summand(node).values())
        self.result.offsets = list(self.offsets)
        return self.result

    def count_products(self, count: int, node: tree.Node) -> None:
        self.products += count
        _check_count(self.products, node)

    def summand(self, node: tree.Node) -> _Terms:
        """Terms at a place where 0, 1 and offsets may stand too."""
        if isinstance(node, tree.Number) and node.text in ("0", "1"):
            self.result.intercept = (node.text == "1") != self.removing
            return {}
        if isinstance(node, tree.Call) and node.name == "offset":
            if len(node.arguments) != 1 or node.options:
                raise FormulaError("offset() takes one expression.", node.span)
            offset = as_variable(node.arguments[0])
            self.offsets.pop(offset, None)
            if not self.removing:
                self.offsets[offset] = None
            return {}
        if isinstance(node, tree.Call) and node.name == "strata":
            if not node.arguments or node.options or any(map(is_wildcard, node.walk())):
                raise FormulaError("strata() takes one or more variables.", node.span)
            named = dict.fromkeys(map(as_variable, node.arguments))
            others = [variable for variable in self.result.strata if variable not in named]
            self.result.strata = others if self.removing else [*others, *named]
            return {}
        return self.terms(node)

    def terms(self, node: tree.Node) -> _Terms:
        if isinstance(node, tree.Operation):
            return self.operation(node)
        if isinstance(node, tree.Unary) and node.operator != "!":
            return self.sum([(node.operator, node.operand)])
        if is_wildcard(node):
            return {atom.key: Term((atom,)) for atom in self.matches(node, None)}
        if isinstance(node, tree.Call) and node.name not in FUNCTIONS and not is_banding(node):
            return self.call(node)
        if _holds_no_term(node):
            return {}
        if isinstance(node, tree.Number):
            typed = foreign.as_typed(node)
            hint = f"Put arithmetic in I(), and a column's name in backticks: `{typed}`."
            raise FormulaError(f"the number {node} is not a term.", node.span, hint)
        return _variable_term(node)

    def operation(self, node: tree.Operation) -> _Terms:
        first = node.operators[0]
        if first in "+-":
            return self.sum([("+", node.operands[0]), *node.steps()])
        if first == "^":
            return self.power(node)
        if first in ("|", "||"):
            return self.random(node)
        if first == "%in%" and isinstance(node.operands[1], tree.Name | tree.Call):
            # Between terms it is R's nesting.
            return self.operation(tree.Operation((":",), node.operands[::-1], span=node.span))
        if first not in "*/:":
            raise FormulaError(f"{first!r} does not join terms.", node.span, f"Write I({node}).")
        left = self.terms(node.operands[0])
        for operator, operand in node.steps():
            right = self.terms(operand)
            outer = [_product(left.values())] if operator == "/" and left else list(left.values())
            self.count_products(len(outer) * len(right), node)
            products = _keyed(_product((a, b)) for a in outer for b in right.values())
            left = {":": {}, "/": left, "*": left | right}[operator]
            left = left | {key: term for key, term in products.items() if key not in left}
        return left

    def random(self, node: tree.Operation) -> _Terms:
        """An intercept and slopes for each group: the product of a number with its indicators."""
        if len(node.operands) > 2:
            raise FormulaError("a random effect has one bar, as in (1|g) or (x||g).", node.span)
        varying, groups = (
            _Algebra(self.codings, self.columns, {}, math.inf).run(side) for side in node.operands
        )
        slopes = [term.atoms for term in varying.terms]
        if any(
            s.offsets or s.strata or any(t.is_random for t in s.terms) for s in (varying, groups)
        ):
            raise FormulaError("a random effect holds only variables.", node.span)
        if node.operators == ("|",) and len(slopes) + varying.intercept > 1:
            left, right = node.operands
            hint = f"Write ({left} || {right}) for independent ones, with the numbers centred."
            raise FormulaError("formpen has no correlated random effects.", node.span, hint)
        is_empty = not (groups.terms and (slopes or varying.intercept))
        if is_empty and not any(map(_may_be_many, node.walk())):
            raise FormulaError("a random effect is written (1|g) or (x||g).", node.span)
        raw, coding = tree.Call("raw", span=node.span), tree.Call(RANDOM, span=node.span)
        self.count_products(len(groups.terms) * (len(slopes) + 1), node)
        found = []
        for term in groups.terms:
            variable = tree.joined(":", [atom.variable for atom in term.atoms], node.span)
            for atoms in [()] * varying.intercept + slopes:
                if any(atom.key in term.variables for atom in atoms):
                    raise FormulaError("a slope cannot vary by its own variable.", node.span)
                numbers = (Atom(atom.variable, atom.key, atom.coding or raw) for atom in atoms)
                found.append(Term((*numbers, Atom(variable, str(variable), coding))))
        return _keyed(found)

    def sum(self, steps: list[tuple[str, tree.Node]]) -> _Terms:
        total: _Terms = {}
        for operator, run in itertools.groupby(steps, lambda step: step[0]):
            apply = self.remove if operator == "-" else self.add
            apply(total, [operand for _, operand in run])
        return total

    def add(self, total: _Terms, nodes: Sequence[tree.Node]) -> None:
        for node in nodes:
            # Most summands of a long formula are plain names.
            found = _variable_term(node) if type(node) is tree.Name else self.summand(node)
            for key, term in found.items():
                known = total.setdefault(key, term)
                if known is term:
                    continue
                if known.block and term.block and known.block != term.block:
                    raise FormulaError("a term cannot be in two blocks.", node.span)
                if term.block or known.atoms[0].from_wildcard:
                    total[key] = Term(term.atoms, term.block or known.block)
            _check_count(len(total), node)

    def remove(self, total: _Terms, nodes: Sequence[tree.Node]) -> None:
        """Takes many at once, since each call goes through all the terms."""
        self.removing = not self.removing
        unwanted = [term for node in nodes for term in self.summand(node).values()]
        self.removing = not self.removing
        self.result.removed += unwanted
        if not unwanted:
            return
        bare = {term.variables for term in unwanted if not any(a.coding for a in term.atoms)}
        coded = {term.identity for term in unwanted}
        for key in [key for key, term in total.items() if key in coded or term.variables in bare]:
            del total[key]

    def power(self, node: tree.Operation) -> _Terms:
        base, exponent = node.operands
        terms = list(self.terms(base).values())
        if isinstance(exponent, tree.Param):
            return _keyed(terms)
        degree = float(numeral(exponent) or "nan")
        several = is_wildcard(base) or len(terms) != 1 or any(map(_may_be_many, base.walk()))
        if not several or not degree.is_integer() or degree < 1:
            hint = f"Write I({node}). Among terms, (a + b)^2 means a + b + a:b."
            raise FormulaError("'^' is a power only inside I().", node.span, hint)
        sizes = range(1, int(min(degree, len(terms))) + 1)
        for size in sizes:
            self.count_products(math.comb(len(terms), size), node)
        subsets = (subset for size in sizes for subset in itertools.combinations(terms, size))
        return _keyed(map(_product, subsets))

    def call(self, node: tree.Call) -> _Terms:
        if node.name == "offset":
            raise FormulaError("an offset can only be added: ... + offset(x).", node.span)
        if node.name == "strata":
            hint = "For a slope in each stratum, write x:g + strata(g)."
            raise FormulaError("strata can only be added: ... + strata(g).", node.span, hint)
        if node.name != "block" and node.name not in self.codings:
            raise unknown_function(node, [*self.codings, "block", "cols", "offset", "strata"])
        if all(map(numeral, node.arguments)):
            raise FormulaError(f"{node.name}() needs a variable.", node.span)
        if node.name == "block":
            if node.options:
                raise FormulaError("block() has no options.", node.options[0].span)
            members, label = _Terms(), str(node)
            self.add(members, node.arguments)
            for term in members.values():
                term.block = label
            return members
        if node.name in SMOOTHS:
            return self.smooth(node)
        settings = tuple(part for part in node.arguments if numeral(part))
        coding = tree.Call(node.name, settings, node.options, span=node.span)
        variables = (part for part in node.arguments if not numeral(part))
        return _main_effects(atom for part in variables for atom in self.coded(part, coding))

    def smooth(self, node: tree.Call) -> _Terms:
        """te(x, z) is te(x):te(z), and s(x, by=f) is s(x):f."""
        check_smooth(node, any(map(is_wildcard, node.walk())))
        call, by = without_by(node)
        coding = tree.Call(node.name, (), call.options, span=node.span)
        sides = [_main_effects(self.coded(part, coding)) for part in node.arguments]
        sides += map(self.terms, by)
        self.count_products(math.prod(map(len, sides)), node)
        return _keyed(map(_product, itertools.product(*(side.values() for side in sides))))

    def coded(self, node: tree.Node, coding: tree.Call) -> list[Atom]:
        if is_wildcard(node):
            return self.matches(node, coding)
        if isinstance(node, tree.Operation) and is_wildcard(node.operands[0]):
            if set(node.operators) != {"-"}:
                hint = "Separate variables by commas, and remove them with -."
                raise FormulaError("a selection of columns is not arithmetic.", node.span, hint)
            chosen = _main_effects(self.matches(node.operands[0], coding))
            self.remove(chosen, node.operands[1:])
            return [term.atoms[0] for term in chosen.values()]
        if _holds_no_term(node):
            return []
        variable = as_variable(node)
        return [Atom(variable, str(variable), coding)]

    def matches(self, node: tree.Node, coding: tree.Call | None) -> list[Atom]:
        names = _matching(node, self.columns) if isinstance(node, tree.Call) else self.columns
        rank = 1 + 2 * isinstance(node, tree.Dot) + (coding is None)
        if not self.removing:
            self.ranks_met.add(rank)
            if rank > self.rank:
                return []
        # Twice the limit leaves room for selections to overlap, as in . - cols("old_*").
        self.matched += len(names)
        _check_count(self.matched // 2, node)
        atoms, is_dot = [], isinstance(node, tree.Dot)
        for name in names:
            variable = tree.Name(name, span=node.span)
            key = str(variable)
            claim = self.claims.get(key)
            if self.removing or not (claim and claim[0] <= rank and (claim[1] or coding)):
                atoms.append(Atom(variable, key, coding, is_dot))
        return atoms


def _may_be_many(node: tree.Node) -> bool:
    return is_wildcard(node) or _holds_no_term(node)


def _holds_no_term(node: tree.Node) -> bool:
    """A `$name` that has no value yet, or the empty list that it may be given."""
    return isinstance(node, tree.Param) or (isinstance(node, tree.Items) and not node.items)


def _matching(call: tree.Call, columns: Sequence[str]) -> list[str]:
    usable = tree.String | tree.Name | tree.Param
    if call.options or not call.arguments or not all(isinstance(a, usable) for a in call.arguments):
        raise FormulaError('cols() takes patterns in quotes, as in cols("gene_*").', call.span)
    names: dict[str, None] = {}
    for argument in call.arguments if columns else ():
        pattern = column(argument).name
        found = [name for name in columns if fnmatch.fnmatchcase(name, pattern)]
        if not found:
            hint = "In a pattern, * stands for any text and ? for one character."
            raise FormulaError(f"no column matches {pattern!r}.", argument.span, hint)
        names |= dict.fromkeys(found)
    return list(names)


def _variable_term(node: tree.Node) -> _Terms:
    variable = as_variable(node)
    key = str(variable)
    return {key: Term((Atom(variable, key),))}


def _main_effects(atoms: Iterable[Atom]) -> _Terms:
    return {atom.identity: Term((atom,)) for atom in atoms}


def _keyed(terms: Iterable[Term]) -> _Terms:
    keyed: _Terms = {}
    for term in terms:
        keyed.setdefault(term.identity, term)
    return keyed


def _product(terms: Iterable[Term]) -> Term:
    return functools.reduce(_times, terms)


def _times(left: Term, right: Term) -> Term:
    if left.is_random or right.is_random:
        hint = "Add it with +. For a slope in each group, write (x||g)."
        raise FormulaError(
            "a random effect cannot be multiplied.", right.atoms[0].variable.span, hint
        )
    atoms = {atom.key: atom for atom in left.atoms}
    for atom in right.atoms:
        known = atoms.setdefault(atom.key, atom)
        if known.coding is None:
            atoms[atom.key] = atom
        elif atom.coding not in (None, known.coding):
            raise FormulaError(f"{atom.key} has two codings in one term.", atom.variable.span)
    if len(atoms) > limits.VARIABLES_PER_TERM:
        problem = f"a term may multiply at most {limits.VARIABLES_PER_TERM} variables."
        raise FormulaError(problem, right.atoms[0].variable.span)
    block = None
    if left.block or right.block:
        block = ":".join(side.block or side.identity for side in (left, right))
    return Term(tuple(atoms.values()), block)


def _check_count(count: int, node: tree.Node) -> None:
    if count > limits.TERMS:
        raise FormulaError(f"this expands to more than {limits.TERMS:,} terms.", node.span)
