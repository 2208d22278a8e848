"""The terms' penalties as the arrays that the solver takes."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from formpen.coding.coded_terms import CodedTerm
from formpen.coding.codings import Dummy, FactorCoding
from formpen.coding.components import selected_apart
from formpen.coding.design import DesignSpec
from formpen.errors import FormulaError
from formpen.fitting.stacking import Stacking
from formpen.penalties.kinds import MinimaxConcave, Penalty
from formpen.penalties.weights import ABSOLUTE, LOWER, SQUARE, UPPER, PenaltyWeights

# Large enough to outweigh rounding, and small enough to leave the objective's digits alone.
_TIE_BREAKER = 1e-6
# A first fit of exactly 0, as for a constant column, must not give an infinite weight.
_LEAST_FIRST_FIT = 1e-12


@dataclass
class Groups:
    """Stretches of the solver's θ, in order: a term, a block's terms, or a class's fused levels."""

    widths: list[int] = field(default_factory=list)
    sizes: list[float] = field(default_factory=list)
    columns: list[int] = field(default_factory=list)
    # The number of levels whose pairs are penalized, or 0.
    levels: list[int] = field(default_factory=list)
    owners: list[Penalty | None] = field(default_factory=list)
    # Coefficients held at 0, since a fused term with no reference is free to shift.
    anchors: list[int] = field(default_factory=list)
    # The positions of the groups that are a smooth's curve, which is kept or dropped whole.
    curves: list[int] = field(default_factory=list)
    # A group's position, once for each direction in it that only shifts an intercept.
    shifts: list[int] = field(default_factory=list)
    # For concave penalties, the loss's curvature along each coefficient in the model with no terms.
    curvatures: np.ndarray | None = None

    @classmethod
    def of(
        cls, design_spec: DesignSpec, penalties: Sequence[Penalty], stacking: Stacking
    ) -> Groups:
        groups, block = cls(), None
        fuses = {
            p: p.penalizes and p.with_alpha(1).shapes(np.ones(1), 1).fuses for p in set(penalties)
        }
        groups._add(stacking.intercepts, 1, 1, None)
        for term, penalty in zip(design_spec.terms, penalties, strict=True):
            width = term.stop - term.start
            if not width:
                continue
            size = 1.0 if term.is_number else term.size
            if fuses[penalty] and (levels := fused_levels(term, penalty, design_spec.intercept)):
                anchored = int(width == levels)
                for first in stacking.positions[:, term.start].tolist():
                    groups._add(anchored, 1, 1, None)
                    groups._add(width - anchored, size, width, penalty, levels)
                    groups.anchors += [first] * anchored
            elif term.block is None and penalty.penalizes and term.has_own_lambda:
                for width, size, is_curve in selected_apart(term) * stacking.sets:
                    groups.curves += [len(groups.widths)] * is_curve
                    groups._add(width, size, width, penalty)
            elif term.block is not None and term.block == block and not fuses[penalty]:
                groups.widths[-1] += width * stacking.sets
                groups.sizes[-1] += size
                groups.columns[-1] += width
            else:
                groups._add(width * stacking.sets, size, width, penalty)
            if term.has_every_level:
                groups.shifts += [len(groups.widths) - 1] * stacking.sets
            block = term.block
        return groups

    @classmethod
    def free(cls, stacking: Stacking) -> Groups:
        groups = cls()
        groups._add(stacking.size, 1, 1, None)
        return groups

    def _add(
        self, width: int, size: float, columns: int, owner: Penalty | None, levels: int = 0
    ) -> None:
        if width:
            self.widths.append(width)
            self.sizes.append(size)
            self.columns.append(columns)
            self.levels.append(levels)
            self.owners.append(owner)

    @property
    def is_adaptive(self) -> bool:
        return any(owner and owner.settings.get("adaptive") for owner in set(self.owners))

    @property
    def is_concave(self) -> bool:
        return any(isinstance(owner, MinimaxConcave) for owner in set(self.owners))

    def penalty_weights(
        self,
        alpha: float,
        objective: str,
        response_scale: float,
        units: np.ndarray,
        first: np.ndarray | None,
    ) -> PenaltyWeights:
        """`alpha` is for α=cv; `first` is each lane's first fit, for adaptive=true."""
        widths, levels = np.array(self.widths), np.array(self.levels)
        shapes, adapts, done = np.zeros((7, len(widths))), np.zeros(len(widths), bool), 0
        for penalty, run in itertools.groupby(self.owners):
            mine = slice(done, done := done + len(list(run)))
            if penalty is not None:
                sizes = self.columns if penalty.settings.get("size") == "columns" else self.sizes
                found = penalty.with_alpha(alpha).shapes(np.array(sizes[mine]), response_scale)
                for row, value in zip(shapes, found, strict=True):
                    row[mine] = value
                shapes[:3, mine] *= penalty.weight
                adapts[mine] = penalty.settings.get("adaptive", False)
        absolute, square, norm, signed, _, taper, plateau = shapes
        curvatures = np.zeros(widths.sum()) if self.curvatures is None else self.curvatures
        directions = (widths - np.bincount(self.shifts, minlength=len(widths))).clip(1)
        taper *= (norm > 0) * np.add.reduceat(curvatures, np.cumsum(widths) - widths) / directions
        # The signs of a curve's coefficients mean nothing, nor does one of them being 0.
        norm[self.curves] += absolute[self.curves]
        absolute[self.curves] = signed[self.curves] = 0
        # Each level against the reference is |θ|, and the other pairs are a shape of their own.
        absolute = absolute * np.where(levels, 2 / np.maximum(levels, 1), 1)
        pairs = absolute * (levels > 0) * (widths > 1)
        # The norm of one coefficient is its absolute value.
        absolute, norm = absolute + norm * (widths == 1), norm * (widths > 1)
        by_group, by_column = self._first_sizes(first, adapts, absolute, units)
        columns = np.empty((len(by_group), 4, widths.sum()))
        columns[:, ABSOLUTE] = np.repeat(absolute, widths) / by_column
        columns[:, SQUARE] = (
            np.repeat(square, widths) / by_column / (2 if objective == "mean" else 1)
        )
        columns[:, LOWER], columns[:, UPPER] = -np.inf, np.inf
        columns[:, LOWER:, self.anchors] = 0
        # With nothing to bind them, a term's coefficients are stepped one at a time.
        pieces = np.where(norm + pairs > 0, 1, widths)
        edges = np.append(0, np.cumsum(np.repeat(widths // pieces, pieces)))
        groups = np.stack(
            np.broadcast_arrays(norm / by_group, signed, pairs / by_group, taper, plateau), 1
        )
        return PenaltyWeights(
            edges, columns, np.repeat(groups, pieces, axis=2), _TIE_BREAKER * units
        )

    def _first_sizes(
        self, first: np.ndarray | None, adapts: np.ndarray, absolute: np.ndarray, units: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """What divides the weights of each group, and of each coefficient, in each lane."""
        widths = np.array(self.widths)
        if first is None:
            return np.ones((1, len(widths))), np.ones((1, 1))
        sizes = np.maximum(np.abs(first), _LEAST_FIRST_FIT / units)
        norms = np.sqrt(np.add.reduceat(sizes**2, np.cumsum(widths) - widths, axis=1))
        singly = np.repeat((absolute > 0) & (np.array(self.levels) == 0), widths)
        by_column = np.where(singly, sizes, np.repeat(norms, widths, axis=1))
        return np.where(adapts, norms, 1), np.where(np.repeat(adapts, widths), by_column, 1)


def fused_levels(term: CodedTerm, penalty: Penalty, intercept: bool) -> int:
    """How many levels' pairs `fused` acts on; 0 where it is Σ|θ|."""
    # In a factor's own indicators, the level of gaps is one to merge like any other.
    by_level = len(term.parts) == 1 and isinstance(term.parts[0].coding, Dummy)
    wide = [part for part in term.parts if (part.width if by_level else part.value_width) > 1]
    if all(isinstance(part.coding, FactorCoding) and part.coding.step for part in wide):
        return 0
    part = wide[0]
    if len(term.parts) > 1 or not isinstance(part.coding, Dummy) or part.scaled:
        raise FormulaError(
            f"fused() merges the levels of dummy(), bdiff() and fdiff(), which {term} is not.",
            penalty.call.span,
            f"Give that term another penalty, as in + group({term.label}).",
        )
    if part.width == part.variable.width and not intercept:
        raise FormulaError(
            f"fused() leaves the common level of {term} free, which is an intercept.",
            penalty.call.span,
            "Keep the intercept in the formula; the model is the same.",
        )
    return part.variable.width
