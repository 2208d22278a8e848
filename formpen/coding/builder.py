"""From terms and a frame to coded terms: read the variables, then learn from the chosen rows."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from formpen.coding import guards
from formpen.coding.bases import StrayKnots, TooFewValues
from formpen.coding.coded_terms import CodedTerm
from formpen.coding.codings import Coding, FactorCoding, SmoothCoding, read_coding
from formpen.coding.defaults import Coder
from formpen.coding.naming import with_distinct_names
from formpen.coding.statistics import LARGEST_VALUE, TINY
from formpen.coding.variables import Factor, Numeric, Smooth, Variable, learn_factor
from formpen.data.bands import in_bands, in_one_band, with_breaks
from formpen.data.columns import holds_numbers, read_numbers
from formpen.data.expressions import computed_numbers
from formpen.data.frame import Frame
from formpen.data.series import holds_times, read_dates
from formpen.data.values import Values
from formpen.errors import DataError, FormulaError
from formpen.syntax import tree
from formpen.syntax.banding import is_banding
from formpen.syntax.terms import Atom, Term
from formpen.text.phrases import counted

# Enough rows to find a typical value, and to rule out most columns as holding codes.
_SAMPLE_ROWS = 15
# Whole numbers of one digit may well stand for categories.
_LARGEST_CODE = 9


class DesignBuilder:
    def __init__(
        self, frame: Frame, terms: Sequence[Term], keeps_gaps: Callable[[Atom], bool]
    ) -> None:
        self._frame, self._terms = frame, terms
        self._smooth: dict[int, SmoothCoding] = {}
        self._factors: dict[str, list[tuple[Atom, Coding | None]]] = {}
        self._numbers: list[Atom] = []
        self._suspects: list[guards.Suspect] = []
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
        categorical = [in_one_band(uses[0][0].variable) for uses in self._factors.values()]
        self.column_values = Values(frame, [atom.variable for atom in self._numbers], categorical)
        self.column_values.labelled = [found.merged() for found in self.column_values.labelled]
        # By variable. A coding's own missing= has the last word.
        self._keeps_gaps = list(map(keeps_gaps, self._numbers))
        for uses in self._factors.values():
            written = _shared_setting(uses, "missing")
            self._keeps_gaps.append(written == "level" if written else keeps_gaps(uses[0][0]))

    def missing(self) -> Iterator[tuple[tree.Node, np.ndarray]]:
        """Each variable that may cost rows, with the rows in which it is missing."""
        values, split = self.column_values, len(self._numbers)
        dropping = {i for i, keeps in enumerate(self._keeps_gaps) if not keeps}
        yield from ((values.numeric[i], rows) for i, rows in values.missing_numbers(dropping))
        for i, (uses, found) in enumerate(
            zip(self._factors.values(), values.labelled, strict=True)
        ):
            if split + i in dropping and found.codes.min(initial=0) < 0:
                yield uses[0][0].variable, found.codes < 0

    def learn(
        self,
        keep: np.ndarray | None,
        cases: np.ndarray | None,
        weights: np.ndarray | None,
        penalized: Sequence[bool],
        intercept: bool,
        training: np.ndarray | None = None,
    ) -> tuple[list[Variable], list[CodedTerm]]:
        """The variables, numeric ones first, and a coded term for each term.

        A bare column may turn out to be coded just as another term writes it: both get that one.
        `training` has the cases of each row of the frame that place the knots; by default all do.
        """
        self.column_values.require_finite(keep)
        learned: list[Variable] = [*self._numerics(keep, cases, training)]
        learned += self._learn_factors(keep, cases, weights)
        guards.refuse(self._suspects)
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

    def _numerics(
        self, keep: np.ndarray | None, cases: np.ndarray | None, training: np.ndarray | None
    ) -> list[Numeric]:
        nodes = self.column_values.numeric
        rows = np.arange(len(self._frame)) if keep is None else np.flatnonzero(keep)
        sampled = rows[np.linspace(0, len(rows) - 1, _SAMPLE_ROWS).astype(int)]
        shift, (indicator, like_codes) = np.zeros(len(nodes)), np.zeros((2, len(nodes)), bool)
        missing_rows = np.zeros(len(nodes))
        for which, values in self.column_values.slabs():
            sample = np.sort(values[:, sampled], axis=1)
            if self.column_values.may_have_gaps[which].any():
                gaps = np.isnan(values) if keep is None else np.isnan(values)[:, keep]
                missing_rows[which] = _count(gaps, cases)
                if (gapped := missing_rows[which] > 0).any():
                    sample[gapped] = _observed_sample(values, rows)[gapped]
            shift[which] = _typical(sample)
            whole = (sample == np.floor(sample)).all(axis=1)
            small = whole & (sample[:, 0] >= 0) & (sample[:, -1] <= _LARGEST_CODE)
            if small.any():
                kept = values[small] if keep is None else values[small][:, keep]
                if missing_rows[which].any():
                    kept = np.where(np.isnan(kept), sample[small, :1], kept)
                low, high = kept.min(axis=1), kept.max(axis=1)
                codes = (kept == np.floor(kept)).all(axis=1) & (low >= 0) & (high <= _LARGEST_CODE)
                indicator[which[small]] = codes & (low == 0) & (high == 1)
                between = ((kept > low[:, None]) & (kept < high[:, None])).any(axis=1)
                like_codes[which[small]] = codes & between
        shift[indicator] = 0
        traits = shift.tolist(), indicator.tolist(), like_codes.tolist()
        numerics = list(map(Numeric, nodes, *traits, strict=True))
        for i, coding in self._smooth.items():
            x = read_numbers(self._frame, nodes[i])[rows]
            observed = ~np.isnan(x) if missing_rows[i] else slice(None)
            own_cases = None if cases is None else cases[observed]
            numerics[i] = _smooth(nodes[i], coding, x[observed], own_cases)
            if training is not None:
                own = ~np.isnan(x) & (training[rows] > 0)
                # Where a part has too few values to carry the basis, it keeps that of all rows.
                with contextlib.suppress(DataError):
                    numerics[i] = _smooth(nodes[i], coding, x[own], training[rows][own])
        for i in np.flatnonzero(missing_rows).tolist():
            numerics[i].missing_rows = float(missing_rows[i])
        if not all(self._frame.plain_numbers):
            for numeric in numerics:
                numeric.in_days = holds_times(self._frame, numeric.node)
                if numeric.in_days and isinstance(numeric, Smooth):
                    numeric.of_dates = read_dates(self._frame, numeric.node) is not None
        return numerics

    def _learn_factors(
        self, keep: np.ndarray | None, cases: np.ndarray | None, weights: np.ndarray | None
    ) -> Iterator[Factor]:
        labelled = self.column_values.labelled
        for at, uses in enumerate(self._factors.values()):
            needs_order = any(isinstance(c, FactorCoding) and c.needs_order for _, c in uses)
            node, declared = uses[0][0].variable, _shared_setting(uses, "levels")
            if is_banding(node):
                x = computed_numbers(self._frame, node.arguments[0], exact=True)
                node = with_breaks(node, x if keep is None else x[keep], cases)
                labelled[at] = in_bands(node, x)
            found = labelled[at]
            factor = learn_factor(
                self._frame, node, found, keep, cases, weights, declared, needs_order
            )
            if not any(coding for _, coding in uses) and not found.declared:
                self._suspects += guards.bare_factor(self._frame, factor, found)
            if declared is None and not found.listed:
                guards.refuse_spellings(self._frame, factor, found)
                guards.warn_of_marker(self._frame, factor, found)
            yield factor


def _smooth(
    node: tree.Node, coding: SmoothCoding, x: np.ndarray, cases: np.ndarray | None
) -> Smooth:
    if not len(x):
        raise DataError(f"{node} is missing in every row.", node.span, "Remove it.")
    written, extent = coding.written(str(node)), (float(x.min()), float(x.max()))
    if max(map(abs, extent)) > LARGEST_VALUE:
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


def _count(rows: np.ndarray, cases: np.ndarray | None) -> np.ndarray:
    # With an axis, NumPy counts many times as slowly.
    return np.array(list(map(np.count_nonzero, rows))) if cases is None else rows @ cases


def _observed_sample(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A sorted sample of each variable's values in these rows; zeros if it has none."""
    # Most variables have enough values among a few rows.
    for some in (rows[:: max(len(rows) // _SAMPLE_ROWS**2, 1)], rows):
        ordered = np.sort(values[:, some], axis=1)
        counts = len(some) - np.isnan(ordered).sum(axis=1, keepdims=True)
        if counts.min() >= min(_SAMPLE_ROWS, len(rows)):
            break
    ranks = (np.arange(_SAMPLE_ROWS) + 0.5) / _SAMPLE_ROWS * counts
    return np.nan_to_num(np.take_along_axis(ordered, ranks.astype(int), axis=1))


def _typical(samples: np.ndarray) -> np.ndarray:
    """The median of each sorted row, which unlike a mean stays put whatever the outliers.

    It is rounded to a tenth or so of the interquartile range, since a saved model must
    hold no row's value.
    """
    low, median, high = samples[:, [_SAMPLE_ROWS // 4, _SAMPLE_ROWS // 2, -1 - _SAMPLE_ROWS // 4]].T
    step = np.ldexp(1.0, np.frexp(high / 16 - low / 16)[1])
    return np.where(high - low > TINY, np.round(median / step) * step, median) + 0.0


def _shared_setting(uses: list[tuple[Atom, Coding | None]], name: str) -> Any:
    """An option that belongs to the variable, whichever of its codings gives it."""
    given = [(atom, c.settings[name]) for atom, c in uses if c and name in c.settings]
    for atom, value in given[1:]:
        if value != given[0][1]:
            span = atom.coding.span if atom.coding else None
            raise FormulaError(f"{atom.key} is given two different {name}=.", span, "Give it once.")
    return given[0][1] if given else None
