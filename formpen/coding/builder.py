"""From terms and a frame to coded terms: read the variables, then learn from the chosen rows."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from formpen.coding import guards
from formpen.coding.bases import StrayKnots, TooFewValues
from formpen.coding.coded_terms import CodedTerm
from formpen.coding.codings import Coding, FactorCoding, SmoothCoding, read_coding
from formpen.coding.defaults import Coder
from formpen.coding.naming import mark_ambiguous
from formpen.coding.variables import Factor, Numeric, Smooth, Variable, learn_factor
from formpen.data.columns import holds_numbers, read_numbers
from formpen.data.frame import Frame
from formpen.data.values import Values
from formpen.errors import DataError, FormulaError
from formpen.syntax import tree
from formpen.syntax.terms import Atom, Term
from formpen.text.phrases import counted

_SAMPLE_ROWS = 15
_LARGEST_CODE = 9


class DesignBuilder:
    def __init__(self, frame: Frame, terms: Sequence[Term]) -> None:
        self._frame, self._terms = frame, terms
        self._numbers: dict[str, int] = {}
        self._smooth: dict[int, SmoothCoding] = {}
        self._dotted: list[bool] = []
        self._suspects: list[guards.Suspect] = []
        self._factors: dict[str, list[tuple[Atom, Coding | None]]] = {}
        self._uses: list[list[tuple[Atom, bool, Coding | None]]] = []
        read = functools.cache(read_coding)
        numeric: list[tree.Node] = []
        for term in terms:
            self._uses.append([])
            for atom in term.atoms:
                coding = read(atom.coding) if atom.coding else None
                if coding:
                    is_factor = isinstance(coding, FactorCoding)
                else:
                    is_factor = not holds_numbers(frame, atom.variable)
                self._uses[-1].append((atom, is_factor, coding))
                if is_factor:
                    self._factors.setdefault(atom.key, []).append((atom, coding))
                elif (key := _key(atom, coding)) not in self._numbers:
                    if isinstance(coding, SmoothCoding):
                        self._smooth[len(numeric)] = coding
                    self._numbers[key] = len(numeric)
                    self._dotted.append(atom.from_wildcard)
                    numeric.append(atom.variable)
        categorical = [uses[0][0].variable for uses in self._factors.values()]
        self.column_values = Values(frame, numeric, categorical)
        self.column_values.labelled = [found.merged() for found in self.column_values.labelled]

    def missing(self) -> Iterator[tuple[tree.Node, np.ndarray]]:
        """Each variable that may cost rows, with the rows in which it is missing."""
        yield from self.column_values.missing_numbers()
        for uses, found in zip(self._factors.values(), self.column_values.labelled, strict=True):
            if _shared_setting(uses, "missing") != "level" and found.codes.min(initial=0) < 0:
                yield uses[0][0].variable, found.codes < 0

    def learn(
        self,
        keep: np.ndarray | None,
        cases: np.ndarray | None,
        weights: np.ndarray | None,
        penalized: Sequence[bool],
        intercept: bool,
    ) -> tuple[list[Variable], list[CodedTerm]]:
        """The variables, numeric ones first, and a coded term for each term."""
        self.column_values.require_finite(keep)
        variables: list[Variable] = [
            *self._numerics(keep, cases),
            *self._learn_factors(keep, cases, weights),
        ]
        guards.refuse(self._suspects)
        factors = {key: len(self._numbers) + i for i, key in enumerate(self._factors)}
        coder, indices = Coder(variables, self._terms, intercept), (self._numbers, factors)
        coded = [
            coder.code(
                i,
                [(a, indices[kind][_key(a, coding)], coding) for a, kind, coding in uses],
                penalized[i],
            )
            for i, uses in enumerate(self._uses)
        ]
        mark_ambiguous(variables, coded)
        return variables, coded

    def _numerics(self, keep: np.ndarray | None, cases: np.ndarray | None) -> list[Numeric]:
        nodes = self.column_values.numeric
        rows = np.arange(len(self._frame)) if keep is None else np.flatnonzero(keep)
        sampled = rows[np.linspace(0, len(rows) - 1, _SAMPLE_ROWS).astype(int)]
        shift, (indicator, like_codes) = np.zeros(len(nodes)), np.zeros((2, len(nodes)), bool)
        for which, values in self.column_values.slabs():
            sample = np.sort(values[:, sampled], axis=1)
            shift[which] = _typical(sample)
            whole = (sample == np.floor(sample)).all(axis=1)
            for i in np.flatnonzero(whole).tolist():
                node = nodes[which[i]]
                if self._dotted[which[i]] and isinstance(node, tree.Name):
                    self._suspects += guards.dotted_integers(node, values[i])
            small = whole & (sample[:, 0] >= 0) & (sample[:, -1] <= _LARGEST_CODE)
            if small.any():
                kept = values[small] if keep is None else values[small][:, keep]
                low, high = kept.min(axis=1), kept.max(axis=1)
                codes = (kept == np.floor(kept)).all(axis=1) & (low >= 0) & (high <= _LARGEST_CODE)
                indicator[which[small]] = codes & (low == 0) & (high == 1)
                between = ((kept > low[:, None]) & (kept < high[:, None])).any(axis=1)
                like_codes[which[small]] = codes & between
        shift[indicator] = 0
        numerics = list(
            map(
                Numeric,
                nodes,
                shift.tolist(),
                indicator.tolist(),
                like_codes.tolist(),
                strict=True,
            )
        )
        for i, coding in self._smooth.items():
            numerics[i] = _smooth(
                nodes[i], coding, read_numbers(self._frame, nodes[i])[rows], cases
            )
        return numerics

    def _learn_factors(
        self, keep: np.ndarray | None, cases: np.ndarray | None, weights: np.ndarray | None
    ) -> Iterator[Factor]:
        for uses, found in zip(self._factors.values(), self.column_values.labelled, strict=True):
            needs_order = any(isinstance(c, FactorCoding) and c.needs_order for _, c in uses)
            node, declared = uses[0][0].variable, _shared_setting(uses, "levels")
            factor = learn_factor(
                self._frame, node, found, keep, cases, weights, declared, needs_order
            )
            if not any(coding for _, coding in uses) and not found.declared:
                self._suspects += guards.bare_factor(self._frame, factor, found)
            if declared is None and not found.listed:
                guards.refuse_spellings(self._frame, factor, found)
                guards.warn_of_marker(self._frame, factor, found)
            yield factor


def _key(atom: Atom, coding: Coding | None) -> str:
    """Codings of one variable share its columns of Z, except that each basis has its own."""
    return atom.identity if isinstance(coding, SmoothCoding) else atom.key


def _smooth(
    node: tree.Node, coding: SmoothCoding, x: np.ndarray, cases: np.ndarray | None
) -> Smooth:
    written, extent = coding.written(str(node)), (float(x.min()), float(x.max()))
    if max(map(abs, extent)) > 1e60:
        raise DataError(f"{node} has values beyond 1e60.", node.span, "Change its units.")
    try:
        basis = coding.learn(x, np.ones(len(x)) if cases is None else cases)
    except StrayKnots:
        raise DataError(
            f"the knots of {written} must all differ, and lie between the least and the greatest "
            f"value of {node}: {extent[0]:g} and {extent[1]:g}.",
            node.span,
            "Leave out the others, or give df= in place of knots=.",
        ) from None
    except TooFewValues:
        raise DataError(
            f"{node} has {counted(len(np.unique(x)), 'distinct value')}, from {extent[0]:g} to "
            f"{extent[1]:g}, which cannot carry {written}.",
            node.span,
            "Use fewer columns.",
        ) from None
    return Smooth(node, basis=basis, written=written, extent=extent)


def _typical(samples: np.ndarray) -> np.ndarray:
    """The median of each sorted row, which unlike a mean stays put whatever the outliers.

    It is rounded to a tenth or so of the spread, since a saved model must hold no row's value.
    """
    low, median, high = samples[:, [_SAMPLE_ROWS // 4, _SAMPLE_ROWS // 2, -1 - _SAMPLE_ROWS // 4]].T
    step = np.ldexp(1.0, np.frexp(high / 16 - low / 16)[1])
    return np.where(high - low > 1e-300, np.round(median / step) * step, median) + 0.0


def _shared_setting(uses: list[tuple[Atom, Coding | None]], name: str) -> Any:
    """An option that belongs to the variable, whichever of its codings gives it."""
    given = [(atom, c.settings[name]) for atom, c in uses if c and name in c.settings]
    for atom, value in given[1:]:
        if value != given[0][1]:
            span = atom.coding.span if atom.coding else None
            raise FormulaError(f"{atom.key} is given two different {name}=.", span, "Give it once.")
    return given[0][1] if given else None
