"""From terms and a frame to coded terms: read the variables, then learn from the chosen rows."""

import copy
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from formpen.coding import guards
from formpen.coding.coded_terms import CodedTerm
from formpen.coding.codings import Coding, FactorCoding, SmoothCoding, read_coding
from formpen.coding.defaults import Coder
from formpen.coding.naming import with_distinct_names
from formpen.coding.number_sums import NumberSums
from formpen.coding.ranking import KeptRows, Ranking, banded_numbers
from formpen.coding.variables import Factor, Numeric, Smooth, Variable, learn_factor
from formpen.data.bands import in_bands, in_one_band
from formpen.data.columns import holds_numbers
from formpen.data.frame import Frame
from formpen.data.label_counts import Finder, LabelCounts
from formpen.data.values import Values
from formpen.errors import FormulaError
from formpen.shards.base import Shards
from formpen.syntax import tree
from formpen.syntax.banding import is_banding
from formpen.syntax.terms import Atom, Term


class VariableSums(NamedTuple):
    """All that a first reading of the kept rows says of the variables."""

    numbers: NumberSums
    factors: list[LabelCounts]


class DesignBuilder:
    """It holds no rows: `read`, `missing` and `sums` take one piece of them at a time."""

    def __init__(
        self, frame: Frame, terms: Sequence[Term], keeps_gaps: Callable[[Atom], bool]
    ) -> None:
        self._terms = terms
        self._smooth: dict[int, SmoothCoding] = {}
        self._factors: dict[str, list[tuple[Atom, Coding | None]]] = {}
        self._numbers: list[Atom] = []
        read = functools.cache(read_coding)
        atoms = [atom for term in terms for atom in term.atoms]
        # These lists are flat, an item for each atom: wide data has tens of thousands.
        self._codings = [read(atom.coding) if atom.coding else None for atom in atoms]
        found: list[int | None] = []
        numbers: dict[str, int] = {}
        for atom, coding in zip(atoms, self._codings, strict=True):
            is_bare_factor = coding is None and not holds_numbers(frame, atom.variable)
            if is_bare_factor or isinstance(coding, FactorCoding):
                self._factors.setdefault(atom.key, []).append((atom, coding))
                found.append(None)
                continue
            # Codings of one variable share its columns of Z, except that each basis has its own.
            key = atom.key
            if isinstance(coding, SmoothCoding):
                key = atom.identity
                self._smooth.setdefault(numbers.get(key, len(numbers)), coding)
            if key not in numbers:
                numbers[key] = len(numbers)
                self._numbers.append(atom)
            found.append(numbers[key])
        factors = {key: i for i, key in enumerate(self._factors, len(numbers))}
        self._indices = [
            factors[atom.key] if i is None else i for atom, i in zip(atoms, found, strict=True)
        ]
        self.nodes = [atom.variable for atom in self._numbers]
        self.nodes += [uses[0][0].variable for uses in self._factors.values()]
        # By variable. A coding's own missing= has the last word.
        self._keeps_gaps = list(map(keeps_gaps, self._numbers))
        for uses in self._factors.values():
            written = _shared_setting(uses, "missing")
            self._keeps_gaps.append(written == "level" if written else keeps_gaps(uses[0][0]))

    def read(self, frame: Frame) -> Values:
        split = len(self._numbers)
        values = Values(frame, self.nodes[:split], list(map(in_one_band, self.nodes[split:])))
        values.labelled = [found.merged() for found in values.labelled]
        return values

    def missing(self, values: Values) -> Iterator[tuple[int, np.ndarray]]:
        """The position of each variable that may cost rows, with the rows that lack it."""
        dropping = {i for i, keeps in enumerate(self._keeps_gaps) if not keeps}
        yield from values.missing_numbers(dropping)
        for i, found in enumerate(values.labelled, len(self._numbers)):
            if i in dropping and found.codes.min(initial=0) < 0:
                yield i, found.codes < 0

    @staticmethod
    def sums(
        values: Values,
        keep: np.ndarray | None,
        cases: np.ndarray | None,
        weights: np.ndarray | None,
    ) -> VariableSums:
        values.require_finite(keep)
        factors = [LabelCounts.of(found, keep, cases, weights) for found in values.labelled]
        return VariableSums(NumberSums.of(values, keep, cases), factors)

    def learn(
        self,
        sums: VariableSums,
        kept: Shards[KeptRows],
        finder: Finder,
        penalized: Sequence[bool],
        intercept: bool,
        has_training: bool,
    ) -> tuple[list[Variable], list[CodedTerm]]:
        """The variables, numeric ones first, and a coded term for each term.

        A bare column may turn out to be coded just as another term writes it: both get that one.
        The rows are read again only for knots and breaks.
        """
        split = len(self._numbers)
        banded = {i: node for i, node in enumerate(self.nodes[split:], split) if is_banding(node)}
        ranking = Ranking(kept, {i: self.nodes[i] for i in self._smooth}, banded, has_training)
        with ranking.held():
            learned: list[Variable] = [*self._numerics(sums.numbers, ranking)]
            learned += self._learn_factors(sums.factors, ranking, finder)
        for variable, keeps_gaps in zip(learned, self._keeps_gaps, strict=True):
            variable.keeps_gaps = keeps_gaps
        edges = [0, *itertools.accumulate([len(term.atoms) for term in self._terms])]
        products = (self._indices[a:b] for a, b in itertools.pairwise(edges) if b - a > 1)
        variables = with_distinct_names(learned, products)
        coder = Coder(variables, self._terms, self._indices, self._codings, intercept)
        start, may_repeat = int(intercept), len(variables) < len(self._terms)
        coded: list[CodedTerm] = []
        distinct: dict[frozenset[str], CodedTerm] = {}
        for i, first in enumerate(edges[:-1]):
            term = coder.code(i, first, penalized[i], start)
            if may_repeat:
                term = distinct.setdefault(frozenset(map(str, term.parts)), term)
            coded.append(term)
            start = max(start, term.stop)
        return variables, coded

    def _numerics(self, sums: NumberSums, ranking: Ranking) -> list[Numeric]:
        numerics = sums.numerics(self.nodes[: len(self._numbers)])
        for i, coding in self._smooth.items():
            numerics[i] = ranking.smooth(i, coding)
        for i in np.flatnonzero(sums.missing_rows).tolist():
            numerics[i].missing_rows = float(sums.missing_rows[i])
        for i in np.flatnonzero(sums.in_days).tolist():
            numerics[i].in_days = True
            if isinstance(smooth := numerics[i], Smooth):
                smooth.of_dates = bool(sums.of_dates[i])
        return numerics

    def _learn_factors(
        self, counts: list[LabelCounts], ranking: Ranking, finder: Finder
    ) -> list[Factor]:
        factors, suspects = [], []
        pairs = zip(self._factors.values(), counts, strict=True)
        for i, (uses, summed) in enumerate(pairs, len(self._numbers)):
            needs_order = any(isinstance(c, FactorCoding) and c.needs_order for _, c in uses)
            node, declared = self.nodes[i], _shared_setting(uses, "levels")
            node, found = ranking.bands(i, summed) if is_banding(node) else (node, summed.settled())
            factor = learn_factor(finder, node, found, declared, needs_order)
            if not any(coding for _, coding in uses) and not found.declared:
                suspects += guards.bare_factor(finder, factor, found)
            if declared is None and not found.listed:
                guards.refuse_spellings(finder, factor)
                guards.warn_of_marker(finder, factor)
            factors.append(factor)
        guards.refuse(suspects)
        return factors


def with_bands(values: Values, factors: Sequence[tree.Node]) -> Values:
    """The values as first read, now that the factors that are bands have their breaks."""
    banded = copy.copy(values)
    banded.labelled = [
        in_bands(node, banded_numbers(values.frame, node)) if is_banding(node) else found
        for node, found in zip(factors, values.labelled, strict=True)
    ]
    return banded


def _shared_setting(uses: list[tuple[Atom, Coding | None]], name: str) -> Any:
    """An option that belongs to the variable, whichever of its codings gives it."""
    given = [(atom, c.settings[name]) for atom, c in uses if c and name in c.settings]
    for atom, value in given[1:]:
        if value != given[0][1]:
            span = atom.coding.span if atom.coding else None
            raise FormulaError(f"{atom.key} is given two different {name}=.", span, "Give it once.")
    return given[0][1] if given else None
