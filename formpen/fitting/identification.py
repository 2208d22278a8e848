"""Coefficients that a model leaves undetermined: held at 0 to solve, then set by convention."""

from dataclasses import dataclass, field, replace

import numpy as np

from formpen import limits
from formpen.coding.coded_terms import CodedTerm
from formpen.coding.codings import Coding, Dummy, FactorCoding
from formpen.coding.design import DesignSpec
from formpen.coding.variables import Factor
from formpen.errors import DataError
from formpen.families import Gaussian
from formpen.fitting.stacking import Stacking
from formpen.matrices.linear_map import LinearMap
from formpen.solver.information import independent_columns, information
from formpen.solver.problem import Problem
from formpen.solver.workers import Workers


@dataclass
class Identification:
    """Everything here is in coded columns, and holds for each set of coefficients."""

    # Those that add nothing to the unpenalized columns before them.
    aliased: list[int] = field(default_factory=list)
    # Others at 0: one level of each term that sums to zero, and what a refit leaves out.
    zero: list[int] = field(default_factory=list)
    # The levels of each term that has no reference, and no penalty on its common level.
    sum_to_zero: list[tuple[CodedTerm, np.ndarray]] = field(default_factory=list)
    # Levels that share the coefficient of the first of them.
    merged: list[np.ndarray] = field(default_factory=list)
    # Unpenalized columns of a multinomial, solved against the first class; beside a penalty,
    # which has no reference class, they are then centred over the classes.
    against_first: list[int] = field(default_factory=list)
    centres_classes: bool = False

    @property
    def changes_anything(self) -> bool:
        return self != Identification()

    def held(self, stacking: Stacking) -> np.ndarray:
        held = np.zeros(stacking.size, bool)
        held[stacking.positions[:, self.aliased + self.zero]] = True
        held[stacking.positions[0, self.against_first]] = True
        return held

    def merging(self, transform: LinearMap) -> LinearMap:
        chain = transform.chain.copy()
        for columns in self.merged:
            chain[columns[:-1]] = columns[1:]
        return replace(transform, chain=chain)

    def centre_classes(
        self, theta: np.ndarray, stacking: Stacking, design_spec: DesignSpec
    ) -> np.ndarray:
        """The same fits, as (k, size) of the solver's θ; it is the true θ that gets centred."""
        if not self.centres_classes:
            return theta
        theta, absorbed = theta.copy(), design_spec.true_theta
        # Centring a term moves those that absorb its shifts, so each order takes a round.
        for _ in range(1 + max(len(term.parts) for term in design_spec.terms) if absorbed else 1):
            common = stacking.by_set(theta).mean(axis=1)
            common = absorbed.apply(common) if absorbed else common
            theta[:, stacking.positions[:, self.against_first]] -= common[
                :, None, self.against_first
            ]
        return theta

    def by_convention(self, theta: np.ndarray) -> np.ndarray:
        """(k, sets, coded) coefficients, with merged levels equal and others summing to zero."""
        theta = theta.copy() if self.merged or self.sum_to_zero else theta
        for columns in self.merged:
            theta[..., columns] = theta[..., columns[:1]]
        for _, columns in self.sum_to_zero:
            mean = theta[..., columns].mean(axis=-1, keepdims=True)
            theta[..., columns] -= mean
            theta[..., :1] += mean
        return theta


def require_few_free(count: int) -> None:
    if count > limits.UNPENALIZED_COLUMNS:
        raise DataError(
            f"{count:,} coefficients have no penalty, and the limit is "
            f"{limits.UNPENALIZED_COLUMNS:,}.",
            hint="Add one, such as | ridge(λ=cv).",
        )


def identify(
    design_spec: DesignSpec,
    problem: Problem,
    stacking: Stacking,
    anchors: list[int],
    like: np.ndarray | None,
    workers: Workers,
) -> Identification:
    """`problem` has the whole penalty, but one Gaussian or Cox predictor. `like` is a refit's."""
    found, anchored = Identification(), np.zeros(design_spec.width, bool)
    anchored[stacking.columns[anchors]] = True
    penalized = stacking.by_column(problem.penalty.penalized)
    # A constrained column may be aliased, but dropping another for it would change the model.
    free = ~penalized & ~stacking.by_column(problem.penalty.bounded)
    if like is not None:
        _keep_selection(found, design_spec, like)
        free[found.zero] = False
    if stacking.sets > 1:
        found.against_first, found.centres_classes = (
            np.flatnonzero(free).tolist(),
            bool(penalized.any()),
        )
    columns, held = np.flatnonzero(free), np.zeros(design_spec.width, bool)
    require_few_free(len(columns) * stacking.sets)
    if len(columns) > design_spec.intercept:
        problem = replace(problem, transform=found.merging(problem.transform))
        matrix = information(problem, np.zeros(len(free)), columns, workers)
        if problem.family.is_survival:
            matrix = _within_risk_sets(matrix, problem, columns, workers)
        held[columns] = ~independent_columns(matrix)
    for term in design_spec.terms if design_spec.intercept and (held.any() or anchors) else ():
        part = term.parts[0]
        if len(term.parts) > 1 or not isinstance(part.coding, Dummy) or part.scaled:
            continue
        assert isinstance(part.variable, Factor)
        if term.width == part.variable.width and anchored[term.start]:
            found.sum_to_zero.append((term, np.arange(term.start, term.stop)))
        elif term.width == part.variable.width:
            levels = term.start + np.flatnonzero(part.variable.rows)
            if held[levels].any():
                found.sum_to_zero.append((term, levels))
                found.zero.append(int(levels[held[levels]][-1]))
                held[found.zero[-1]] = False
    found.aliased = np.flatnonzero(held).tolist()
    return found


def _within_risk_sets(
    matrix: np.ndarray, problem: Problem, columns: np.ndarray, workers: Workers
) -> np.ndarray:
    """The information, were each column shifted by its size.

    Of one that is constant in each risk set, only rounding is left. Unshifted, that would be
    measured against itself.
    """
    plain = replace(problem, family=Gaussian())
    squares = information(plain, np.zeros(problem.transform.width), columns, workers).diagonal()
    sizes = np.sqrt(squares * matrix[0, 0] / squares[0])
    return np.asarray(
        matrix - np.outer(matrix[0], matrix[0]) / matrix[0, 0] + np.outer(sizes, sizes)
    )


def is_kept_by_level(term: CodedTerm) -> bool:
    """Whether a refit keeps only the selected columns of a term, rather than all or none."""
    return all(
        isinstance(c, Dummy) or (isinstance(c, FactorCoding) and c.step) for c in _codings(term)
    )


def _codings(term: CodedTerm) -> list[Coding]:
    """Those of the parts that have several columns."""
    return [
        part.coding
        for part in term.parts
        if (part.width if isinstance(part.coding, Dummy) else part.value_width) > 1
    ]


def _keep_selection(found: Identification, design_spec: DesignSpec, theta: np.ndarray) -> None:
    """Penalized terms that (sets, coded) θ drops stay dropped, and equal levels stay equal."""
    for term in design_spec.terms:
        own, columns = theta[:, term.columns], np.arange(term.start, term.stop)
        codings = _codings(term)
        if term.penalized and (is_kept_by_level(term) or not own.any()):
            found.zero += columns[~own.any(axis=0)].tolist()
        if term.penalized and len(term.parts) == 1 and codings and isinstance(codings[0], Dummy):
            values, clusters, counts = np.unique(
                own, axis=1, return_inverse=True, return_counts=True
            )
            for cluster in np.flatnonzero((counts > 1) & values.any(axis=0)):
                found.merged.append(columns[clusters.ravel() == cluster])
                found.zero += found.merged[-1][1:].tolist()
