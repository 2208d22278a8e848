"""The safe coding of a bare column, and R's marginality rule."""

import functools
from collections.abc import Sequence

import numpy as np

from formpen.coding.coded_terms import CodedTerm, Part, Rotation
from formpen.coding.codings import (
    CODINGS,
    Coding,
    Contrast,
    Dummy,
    FactorCoding,
    NumericCoding,
    OwnContrasts,
    Random,
    SmoothCoding,
    read_coding,
    with_option,
)
from formpen.coding.variables import Factor, Numeric, Smooth, Variable
from formpen.syntax import tree
from formpen.syntax.terms import Atom, Term

_STD, _RAW, _DUMMY, _BDIFF = (read_coding(tree.Call(n)) for n in ("std", "raw", "dummy", "bdiff"))
_UNCENTRED = with_option(_STD, "center", "false")

# A part to be made: the position of its variable, its coding, and its basis's rotation.
Slot = tuple[int, Coding, Rotation | None]


class Coder:
    """Settles the coding of each term in turn, in the order of the model."""

    def __init__(
        self,
        variables: Sequence[Variable],
        terms: Sequence[Term],
        indices: Sequence[int],
        written: Sequence[Coding | None],
        intercept: bool,
    ) -> None:
        """Each atom of each term has its variable's index, and the coding written for it."""
        self._indices, self._written = indices, written
        self._variables, self._terms, self._intercept = variables, terms, intercept
        self._constant_spanned = intercept
        self._with_option = functools.cache(with_option)

    def code(self, position: int, first: int, penalized: bool, start: int) -> CodedTerm:
        """The term at `position`, whose atoms are counted from `first`."""
        term, index = self._terms[position], self._indices[first]
        variable = self._variables[index]
        if len(term.atoms) == 1 and not self._written[first] and isinstance(variable, Numeric):
            # Wide data has little else, so this case takes the shortest way.
            scaled = penalized and not variable.indicator
            centred = scaled and self._intercept
            part = Part(index, variable, _STD if scaled else _RAW, centred, scaled, None, None)
            return CodedTerm((part,), penalized, term.block, start, start + variable.width, True)
        slots: list[Slot] = []
        for at, atom in enumerate(term.atoms, first):
            index, coding = self._indices[at], self._written[at]
            variable, rotation = self._variables[index], None
            if isinstance(variable, Factor):
                coding = self._factor_coding(position, atom, variable, coding, penalized)
            elif coding is None:
                coding = self._bare_number(term, atom, variable, penalized)
            elif penalized and isinstance(variable, Smooth):
                coding, rotation = self._penalized_basis(term, atom, variable, coding)
            slots.append((index, coding, rotation))
        return make_term(self._variables, slots, penalized, self._intercept, term.block, start)

    def _penalized_basis(
        self, term: Term, atom: Atom, variable: Smooth, coding: Coding
    ) -> tuple[Coding, Rotation]:
        closed = self._closed(term, atom)
        if not closed and "center" not in coding.settings:
            coding = self._with_option(coding, "center", "false")
        others = frozenset(other.identity for other in term.atoms if other is not atom)
        has_level = closed and (bool(others) or self._has_constant)
        about_mean = coding.settings.get("center", self._intercept) or has_level
        is_taken = has_level and variable.basis.has_line and (atom.key, others) in self._lines
        return coding, Rotation(about_mean, is_taken)

    @functools.cached_property
    def _has_constant(self) -> bool:
        """With no intercept, a factor's main effect stands in for one."""
        factors = {str(v.node) for v in self._variables if isinstance(v, Factor)}
        return self._intercept or any(variables <= factors for variables in self._positions)

    @functools.cached_property
    def _lines(self) -> set[tuple[str, frozenset[str]]]:
        """Each variable that a term takes as it is, with what the term multiplies it by."""
        return {
            (atom.key, frozenset(other.identity for other in term.atoms if other is not atom))
            for term in self._terms
            for atom in term.atoms
            if is_plain(atom)
        }

    def _bare_number(self, term: Term, atom: Atom, variable: Numeric, penalized: bool) -> Coding:
        if variable.indicator or not penalized:
            return _RAW
        # Centring adds the term without this variable, so that must be in the model already.
        return _STD if self._closed(term, atom) else _UNCENTRED

    def _closed(self, term: Term, atom: Atom) -> bool:
        """Centring two variables of a term also adds the term without both."""
        others = [
            other.key
            for other in term.atoms
            if other is not atom
            and other.key in self._numeric_keys
            and term.variables - {other.key} in self._positions
        ]
        lower = {term.variables - {atom.key}}
        for key in others:
            lower |= {variables - {key} for variables in lower}
        return all(not variables or variables in self._positions for variables in lower)

    def _factor_coding(
        self, position: int, atom: Atom, factor: Factor, written: Coding | None, penalized: bool
    ) -> Coding:
        if isinstance(written, Random):
            return written
        all_levels = not self._margin_precedes(position, atom)
        if not all_levels and not self._constant_spanned:
            all_levels = self._constant_spanned = True
        # Each group has a curve of its own, whatever else the model has.
        all_levels |= any(map(is_smoothed, self._terms[position].atoms))
        if all_levels and written and written.name == "C" and not isinstance(written, OwnContrasts):
            # As in R and patsy, a named contrast is used only where the model has the rest.
            kept = (option for option in written.call.options if option.name != "contrast")
            written = read_coding(tree.Call("dummy", (), tuple(kept), span=written.call.span))
        if written and (not isinstance(written, Dummy) or "ref" in written.settings):
            return written
        if not written and factor.ordered and len(factor.answers) > 2 and not all_levels:
            return _BDIFF
        one_indicator = not written and 2 in (factor.width, len(factor.answers))
        no_reference = all_levels or (penalized and not one_indicator)
        return self._with_option(written or _DUMMY, "ref", "none" if no_reference else "first")

    def _margin_precedes(self, position: int, atom: Atom) -> bool:
        """R's test: does an earlier term contain this term without the factor?"""
        margin = self._terms[position].variables - {atom.key}
        if not margin or self._positions.get(margin, position) < position:
            return True
        return any(
            margin <= self._terms[i].variables for i in self._uses[min(margin)] if i < position
        )

    @functools.cached_property
    def _positions(self) -> dict[frozenset[str], int]:
        return {
            term.variables: i
            for i, term in reversed(list(enumerate(self._terms)))
            if not term.is_random
        }

    @functools.cached_property
    def _uses(self) -> dict[str, list[int]]:
        uses: dict[str, list[int]] = {}
        for i, term in enumerate(self._terms):
            for atom in () if term.is_random else term.atoms:
                uses.setdefault(atom.key, []).append(i)
        return uses

    @functools.cached_property
    def _numeric_keys(self) -> set[str]:
        return {str(v.node) for v in self._variables if isinstance(v, Numeric) and not v.indicator}


def is_plain(atom: Atom) -> bool:
    """Whether it is bare, or at most shifted and scaled."""
    return atom.coding is None or issubclass(CODINGS.get(atom.coding.name, Coding), NumericCoding)


def is_smoothed(atom: Atom) -> bool:
    """Whether it is in s() or the like."""
    return (
        atom.coding is not None
        and issubclass(kind := CODINGS[atom.coding.name], SmoothCoding)
        and kind.has_own_lambda
    )


def make_term(
    variables: Sequence[Variable],
    slots: Sequence[Slot],
    penalized: bool,
    intercept: bool,
    block: str | None,
    start: int,
) -> CodedTerm:
    """A term whose first coded column is at `start`."""
    parts, width = [], 1
    for index, coding, rotation in slots:
        variable, contrast = variables[index], None
        assert isinstance(coding, SmoothCoding) == variable.is_smooth
        if isinstance(coding, NumericCoding):
            assert isinstance(variable, Numeric)
            # With no intercept to take up the mean, standardizing only scales.
            centred, scaled = coding.centred and (intercept or not coding.scaled), coding.scaled
        elif isinstance(coding, FactorCoding):
            assert isinstance(variable, Factor)
            contrast = coding.contrast(variable, penalized)
            centred, scaled = contrast.standardized and intercept, contrast.standardized
            if len(slots) == 1 and intercept and variable.width == 1:
                contrast = Contrast.from_matrix(np.zeros((1, 0)), [], size=1.0, base=0)
        else:
            centred, scaled = penalized and intercept, penalized
        centred = coding.settings.get("center", centred)
        parts.append(Part(index, variable, coding, centred, scaled, contrast, rotation))
        width *= parts[-1].width
    is_number = len(slots) == 1 and isinstance(coding, NumericCoding)
    return CodedTerm(tuple(parts), penalized, block, start, start + width, is_number)
