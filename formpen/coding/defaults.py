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
    SmoothCoding,
    read_coding,
    with_option,
)
from formpen.coding.variables import Factor, Numeric, Variable
from formpen.syntax import tree
from formpen.syntax.terms import Atom, Term

_STD, _RAW, _DUMMY, _BDIFF = (read_coding(tree.Call(n)) for n in ("std", "raw", "dummy", "bdiff"))
_UNCENTRED = with_option(_STD, "center", "false")

# An atom, the position of its variable, and the coding written for it, if any.
Slot = tuple[Atom, int, Coding | None]


class Coder:
    """Settles the coding of each term in turn, in the order of the model."""

    def __init__(
        self, variables: Sequence[Variable], terms: Sequence[Term], intercept: bool
    ) -> None:
        self._variables, self._terms, self._intercept = variables, terms, intercept
        self._constant_spanned = intercept
        self._with_option = functools.cache(with_option)

    def code(self, position: int, slots: Sequence[Slot], penalized: bool) -> CodedTerm:
        codings = []
        for atom, index, written in slots:
            variable = self._variables[index]
            if isinstance(variable, Numeric):
                coding = written or self._bare_number(position, atom, variable, penalized)
                is_open = (
                    variable.is_smooth
                    and penalized
                    and not self._closed(self._terms[position], atom)
                )
                if is_open and "center" not in coding.settings:
                    coding = self._with_option(coding, "center", "false")
            else:
                coding = self._factor_coding(position, atom, variable, written, penalized)
            codings.append((index, coding))
        block = self._terms[position].block
        coded = make_term(self._variables, codings, penalized, self._intercept, block)
        for (atom, _, _), part in zip(slots, coded.parts, strict=True):
            if penalized and part.variable.is_smooth:
                part.rotation = self._rotation(self._terms[position], atom, part.centred)
        return coded

    def _rotation(self, term: Term, atom: Atom, centred: bool) -> Rotation:
        others = frozenset(other.identity for other in term.atoms if other is not atom)
        has_level = self._closed(term, atom) and (bool(others) or self._has_constant)
        return Rotation(centred or has_level, has_level and (atom.key, others) in self._lines)

    @functools.cached_property
    def _has_constant(self) -> bool:
        """With no intercept, a factor's main effect stands in for one."""
        factors = {str(v.node) for v in self._variables if isinstance(v, Factor)}
        return self._intercept or any(term.variables <= factors for term in self._terms)

    @functools.cached_property
    def _lines(self) -> set[tuple[str, frozenset[str]]]:
        """Each variable that a term takes as it is, with what the term multiplies it by."""
        return {
            (atom.key, frozenset(other.identity for other in term.atoms if other is not atom))
            for term in self._terms
            for atom in term.atoms
            if is_plain(atom)
        }

    def _bare_number(self, position: int, atom: Atom, variable: Numeric, penalized: bool) -> Coding:
        if variable.indicator or not penalized:
            return _RAW
        term = self._terms[position]
        # Centring adds the term without this variable, so that must be in the model already.
        return _STD if len(term.atoms) == 1 or self._closed(term, atom) else _UNCENTRED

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
        all_levels = not self._margin_precedes(position, atom)
        if not all_levels and not self._constant_spanned:
            all_levels = self._constant_spanned = True
        if written and (not isinstance(written, Dummy) or "ref" in written.settings):
            return written
        if not written and factor.ordered and factor.width > 2 and not all_levels:
            return _BDIFF
        one_indicator = not written and factor.width == 2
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
        return {term.variables: i for i, term in reversed(list(enumerate(self._terms)))}

    @functools.cached_property
    def _uses(self) -> dict[str, list[int]]:
        uses: dict[str, list[int]] = {}
        for i, term in enumerate(self._terms):
            for atom in term.atoms:
                uses.setdefault(atom.key, []).append(i)
        return uses

    @functools.cached_property
    def _numeric_keys(self) -> set[str]:
        return {str(v.node) for v in self._variables if isinstance(v, Numeric) and not v.indicator}


def is_plain(atom: Atom) -> bool:
    """Whether it is bare, or at most shifted and scaled."""
    return atom.coding is None or issubclass(CODINGS[atom.coding.name], NumericCoding)


def make_term(
    variables: Sequence[Variable],
    codings: Sequence[tuple[int, Coding]],
    penalized: bool,
    intercept: bool,
    block: str | None,
) -> CodedTerm:
    parts = [_make_part(i, variables[i], coding, penalized, intercept) for i, coding in codings]
    if len(parts) == 1 and intercept and parts[0].contrast and parts[0].variable.width == 1:
        empty = np.zeros(0, int)
        parts[0].contrast = Contrast(empty, empty, np.zeros(0), [], base=0)
    return CodedTerm(tuple(parts), penalized, block)


def _make_part(
    index: int, variable: Variable, coding: Coding, penalized: bool, intercept: bool
) -> Part:
    assert isinstance(coding, SmoothCoding) == variable.is_smooth
    if isinstance(coding, SmoothCoding):
        centred = coding.settings.get("center", penalized and intercept)
        return Part(index, variable, coding, centred, penalized)
    if isinstance(coding, NumericCoding):
        assert isinstance(variable, Numeric)
        # With no intercept to take up the mean, standardizing only scales.
        centred = coding.settings.get("center", coding.centred and (intercept or not coding.scaled))
        return Part(index, variable, coding, centred, coding.scaled)
    assert isinstance(coding, FactorCoding)
    assert isinstance(variable, Factor)
    contrast = coding.contrast(variable, penalized)
    scaled = contrast.standardized
    return Part(index, variable, coding, scaled and intercept, scaled, contrast)
