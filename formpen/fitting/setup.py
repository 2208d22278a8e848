"""A sample, split into parts, as a problem for the solver; and the way back from its θ."""

from dataclasses import dataclass, field, replace

import numpy as np

from formpen import limits
from formpen.coding.codings import Dummy
from formpen.coding.design import Design
from formpen.coding.spread import Spread
from formpen.coding.transform import View
from formpen.coding.variables import Factor
from formpen.errors import DataError
from formpen.families import Gaussian
from formpen.fitting.sample import Sample
from formpen.fitting.weighing import weigh
from formpen.linear_map import LinearMap
from formpen.selection.folds import Split
from formpen.solver.information import independent_columns, information
from formpen.solver.moments import Moments
from formpen.solver.problem import Problem
from formpen.solver.workers import Workers


@dataclass
class Setup:
    sample: Sample
    split: Split
    design: Design
    problem: Problem
    # The solver's λ for each unit of the documented λ.
    lam_scale: float
    response_scale: float
    # What was taken off a Gaussian response, and belongs to the intercept.
    response_shift: float
    aliased: list[int] = field(default_factory=list)
    # The columns of each unpenalized term that has a column for every level.
    sum_to_zero: list[np.ndarray] = field(default_factory=list)
    # Kept from tuning a Gaussian model, so that later fits need not sum them again.
    moments: Moments | None = None

    def true_theta(self, theta: np.ndarray, shifted: bool = True) -> np.ndarray:
        """(k, coded) of the solver's θ as the documented θ; differences are not `shifted`."""
        absorbed = self.design.structure.true_theta
        theta = absorbed.apply(theta) if absorbed else theta.copy()
        for columns in self.sum_to_zero:
            mean = theta[:, columns].mean(axis=1, keepdims=True)
            theta[:, columns] -= mean
            theta[:, :1] += mean
        theta[:, :1] += self.response_shift * shifted
        return theta

    def without_penalty(self, workers: Workers) -> "Setup":
        everything = np.ones(self.problem.transform.width, bool)
        return replace(self, problem=self.problem.first_lane()).identified(everything, workers)

    def identified(self, free: np.ndarray, workers: Workers) -> "Setup":
        """With the free columns that add nothing to those before them held at 0."""
        structure, problem, columns = self.design.structure, self.problem, np.flatnonzero(free)
        if len(columns) <= structure.intercept:
            return self
        if len(columns) > limits.UNPENALIZED_COLUMNS:
            raise DataError(
                f"{len(columns):,} columns have no penalty, and the limit is "
                f"{limits.UNPENALIZED_COLUMNS:,}.",
                hint="Add one, such as | ridge(λ=cv).",
            )
        matrix = information(problem, np.zeros(len(free)), columns, Gaussian(), workers)
        held = np.zeros(len(free), bool)
        held[columns] = ~independent_columns(matrix)
        if not held.any():
            return self
        named, sum_to_zero = held.copy(), []
        for term in structure.terms if structure.intercept else ():
            part = term.parts[0]
            is_full = isinstance(part.coding, Dummy) and term.width == part.variable.width
            if is_full and len(term.parts) == 1 and not part.scaled and held[term.columns].any():
                assert isinstance(part.variable, Factor)
                sum_to_zero.append(term.start + np.flatnonzero(part.variable.rows))
                named[sum_to_zero[-1][-1]] = False
        problem = replace(problem, penalty=problem.penalty.pinned(held))
        aliased = np.flatnonzero(named).tolist()
        return replace(self, problem=problem, aliased=aliased, sum_to_zero=sum_to_zero)


def set_up(sample: Sample, split: Split, workers: Workers, like: Setup | None = None) -> Setup:
    """`like` is the setup of other rows, whose treatment of the response is to be kept."""
    structure, family = sample.structure, sample.family
    y, offset, weights = split.take(sample.y), split.take(sample.offset), split.take(sample.weights)
    weights = np.ones(len(y)) if weights is None else weights
    if split.cases is not None:
        weights = weights * split.cases
    rows, spread = structure.training_rows(
        sample.reading,
        split.within(sample.positions),
        weights,
        split.cases,
        split.edges,
        split.held_out,
    )
    scale, shift = 1.0, 0.0
    if family.quadratic:
        scale = _deviation(y, weights) or 1.0
        y, offset = y if offset is None else y - offset, None
        if structure.intercept:
            shift = like.response_shift if like else float(np.median(y[:: len(y) // 15 + 1]))
            y = y - shift
    transform = structure.transform(spread, View.SOLVER)
    units = _units(sample, transform, spread) / scale
    penalty = weigh(structure, sample.penalties, sample.spec.objective, scale, units)
    start = np.zeros(structure.width)
    if structure.intercept:
        start[:1] = family.start(y, weights, offset)
    problem = Problem(
        rows,
        y,
        weights,
        offset,
        split.edges,
        family,
        transform,
        penalty,
        units,
        start,
        int(structure.intercept),
    )
    lam_scale = weights.sum() if sample.spec.objective == "mean" else 1 / family.loss_scale
    setup = Setup(sample, split, Design(structure, spread), problem, float(lam_scale), scale, shift)
    return setup if like else setup.identified(~penalty.penalized, workers)


def _deviation(y: np.ndarray, weights: np.ndarray) -> float:
    total, shifted = weights.sum(), y - y[0]
    shifted -= shifted @ weights / total
    deviation = float(np.sqrt(np.einsum("i,i,i", shifted, shifted, weights) / total))
    if not deviation < 1e100:
        raise DataError("the response has values beyond 1e100.", hint="Change its units.")
    return deviation


def _units(sample: Sample, transform: LinearMap, spread: Spread) -> np.ndarray:
    layout = sample.structure.layout
    deviations = np.sqrt(spread.variance[0])
    indicators = [layout.starts[i,] for i, number in enumerate(layout.numerics) if number.indicator]
    deviations[[0, *indicators]] = 1
    units = np.zeros(transform.width)
    sizes = np.abs(transform.values[0]) * layout.magnitudes(deviations)[transform.rows]
    np.maximum.at(units, transform.columns, sizes)
    return np.where(units > 0, units, 1.0)
