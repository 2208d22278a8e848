"""Coefficients in original units: β = T·θ, with a name for each."""

import itertools
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from formpen.coding.coded_terms import CodedTerm
from formpen.coding.codings import FactorCoding
from formpen.coding.layout import Block
from formpen.coding.transform import View
from formpen.coding.variables import Factor, Numeric, Smooth, Variable

if TYPE_CHECKING:
    from formpen.coding.design import Design, DesignSpec

INTERCEPT = "Intercept"


class Effect(NamedTuple):
    """The coefficients of one product of variables: a stretch of `OriginalUnits.names`."""

    variables: tuple[Variable, ...]
    indices: Block
    # The terms of the formula with these variables; none if it only arises from centring.
    terms: list[CodedTerm]
    start: int
    stop: int
    # Whether a variable is in s() or the like, so that the coefficients are shown as a curve.
    is_smoothed: bool = False

    @property
    def is_hidden(self) -> bool:
        """What centring a surface leaves in one of its sides belongs to the surface."""
        return self.is_smoothed and not self.terms

    @property
    def title(self) -> str:
        """The label; for a smooth, as a formula writes it, less the options."""
        return self.terms[0].title if self.is_smoothed and self.terms else self.label

    @property
    def label(self) -> str:
        return ":".join([variable.label for variable in self.variables]) or INTERCEPT

    @property
    def factor(self) -> Factor | None:
        """The variable, if this is the main effect of a factor."""
        alone = self.variables[0] if len(self.variables) == 1 else None
        return alone if isinstance(alone, Factor) else None

    @property
    def number(self) -> Numeric | None:
        """The variable, if this is the main effect of a number."""
        alone = self.variables[0] if len(self.variables) == 1 else None
        return alone if isinstance(alone, Numeric) else None

    @property
    def gap(self) -> int | None:
        """The position of x[(missing)], if this is the main effect of a number with gaps."""
        return self.stop - 1 if self.number and self.number.has_missing else None

    @property
    def value_width(self) -> int:
        """How many coefficients it has, apart from `gap`."""
        return (self.gap or self.stop) - self.start

    @property
    def is_stepped(self) -> bool:
        codings = (term.parts[0].coding for term in self.terms if len(term.parts) == 1)
        return any(isinstance(coding, FactorCoding) and coding.step for coding in codings)

    @property
    def is_curve(self) -> bool:
        return len(self.variables) == 1 and self.variables[0].is_smooth

    @property
    def grid(self) -> np.ndarray:
        """For a curve, points across the training range."""
        assert isinstance(self.variables[0], Smooth)
        return self.variables[0].grid

    def listed_columns(self, x: np.ndarray) -> np.ndarray:
        """For a curve, what its coefficients multiply at each point, up to a constant."""
        assert isinstance(self.variables[0], Smooth)
        basis = self.variables[0].basis
        return np.linalg.solve(basis.original()[1:].T, basis.evaluate(x))


class OriginalUnits:
    def __init__(self, design: Design) -> None:
        spec, layout = design.design_spec, design.design_spec.layout
        self._map = spec.transform(design.statistics, View.ORIGINAL)
        touched = np.zeros(layout.width, bool)
        touched[self._map.rows] = True
        touched[0] |= spec.intercept
        self._rebased: list[tuple[slice, int]] = []
        self.effects: list[Effect] = []
        self.names: list[str] = []
        self._rows: list[int] = []
        blocks = _terms_by_block(spec, touched)
        smooths = (term for term in spec.terms if term.has_own_lambda)
        smoothed = {p.index for term in smooths for p in term.parts if p.variable.is_smooth}
        for order in sorted(blocks, key=len):
            terms, start = blocks[order], len(self.names)
            variables = tuple([layout.variables[i] for i in order])
            if len(order) == 1:
                self.names += variables[0].names
                self._rows += range(layout.starts[order], layout.starts[order] + variables[0].width)
            else:
                block = tuple(sorted(order))
                combinations = itertools.product(*(variable.names for variable in variables))
                self.names += [":".join(names) or INTERCEPT for names in combinations]
                cells = np.arange(layout.size(block)).reshape([layout.widths[i] for i in block])
                as_written = cells.transpose([block.index(i) for i in order]).ravel()
                self._rows += (layout.starts[block] + as_written).tolist()
            is_smoothed = not smoothed.isdisjoint(order)
            self.effects.append(
                Effect(variables, order, terms, start, len(self.names), is_smoothed)
            )
            contrast = terms[0].parts[0].contrast if len(order) == len(terms) == 1 else None
            if contrast and contrast.base is not None and touched[0]:
                base, factor = contrast.base, self.effects[-1].factor
                is_chosen = "ref" in terms[0].parts[0].coding.settings
                if factor and self.effects[-1].is_stepped and not is_chosen:
                    # Levels before the first that has rows get its effect, which is estimated.
                    base = int((factor.rows > 0).argmax())
                self._rebased.append((layout.span(order), base))

    def convert(self, theta: np.ndarray) -> np.ndarray:
        """(..., coded columns) to (..., names)."""
        beta = self._map.apply(theta.reshape(-1, theta.shape[-1]))
        for levels, base in self._rebased:
            # A centred interaction can move a base level off 0; the intercept takes that back.
            moved = beta[:, levels][:, [base]]
            beta[:, levels] -= moved
            beta[:, :1] += moved
        return (beta[:, self._rows] + 0.0).reshape(*theta.shape[:-1], len(self._rows))


def _terms_by_block(spec: DesignSpec, touched: np.ndarray) -> dict[Block, list[CodedTerm]]:
    """Each block that has coefficients, with its variables in the order they were first written."""
    found: dict[Block, list[CodedTerm]] = {(): []} if touched[0] else {}
    orders: dict[Block, Block] = {}
    for term in spec.terms:
        order = tuple([part.index for part in term.parts])
        if len(order) > 1:
            order = orders.setdefault(term.own_block, order)
        found.setdefault(order, []).append(term)
    for term in spec.terms:
        for block in term.blocks() if len(term.parts) > 1 else ():
            if touched[spec.layout.span(block)].any():
                order = tuple(part.index for part in term.parts if part.index in block)
                found.setdefault(orders.setdefault(block, order), [])
    return found
