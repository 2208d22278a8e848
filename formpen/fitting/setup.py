"""A sample, split into parts, as a problem for the solver; and the way back from its θ."""

from dataclasses import dataclass, field, replace

import numpy as np

from formpen.coding.design import Design
from formpen.coding.statistics import ColumnStatistics
from formpen.coding.transform import View
from formpen.errors import DataError
from formpen.families import Gaussian
from formpen.fitting.bounding import bounded
from formpen.fitting.identification import Identification, identify
from formpen.fitting.model_frame import ModelFrame
from formpen.fitting.penalty_weights import Groups
from formpen.fitting.selection.folds import Partition
from formpen.fitting.stacking import Stacking
from formpen.matrices.linear_map import LinearMap
from formpen.penalties.weights import PenaltyWeights
from formpen.solver.first_fit import ridge_by_gcv
from formpen.solver.moments import Moments
from formpen.solver.problem import Problem
from formpen.solver.workers import Workers


@dataclass
class Setup:
    sample: ModelFrame
    split: Partition
    design: Design
    problem: Problem
    stacking: Stacking
    groups: Groups
    # T for one linear predictor.
    transform: LinearMap
    # The solver's λ for each unit of the documented λ.
    lam_scale: float
    response_scale: float
    # What was taken off a Gaussian response, and belongs to the intercept.
    response_shift: float
    identification: Identification = field(default_factory=Identification)
    # The value of α=cv, and each lane's ridge fit for adaptive=true.
    alpha: float = 1.0
    first_fits: np.ndarray | None = None
    # Kept from tuning a Gaussian model, so that later fits need not sum them again.
    moments: Moments | None = None

    def centred(self, theta: np.ndarray) -> np.ndarray:
        return self.identification.centre_classes(theta, self.stacking, self.sample.design_spec)

    def true_theta(self, theta: np.ndarray, shifted: bool = True) -> np.ndarray:
        """(k, size) of the solver's θ to (k, sets, coded); differences are not `shifted`.

        An ordinal model's cut-points are left out.
        """
        sets, absorbed = self.stacking.by_set(theta), self.design.design_spec.true_theta
        if self.sample.family.has_thresholds:
            sets[..., 0] = 0
        self.identification.restore(sets)
        if absorbed:
            sets = absorbed.apply(sets.reshape(-1, sets.shape[2])).reshape(sets.shape)
        sets[..., :1] += self.response_shift * shifted
        return sets

    def with_alpha(self, alpha: float) -> Setup:
        changed = replace(self, alpha=alpha)
        penalty = changed.weights().pinned(self.identification.held(self.stacking), at_zero=True)
        return replace(changed, problem=replace(self.problem, penalty=penalty))

    def weights(self) -> PenaltyWeights:
        sample, units = self.sample, self.problem.units
        weights = self.groups.weigh(
            self.alpha, sample.spec.objective, self.response_scale, units, self.first_fits
        )
        return bounded(
            weights, sample.constraints, sample.design_spec, self.transform, self.stacking
        )

    def without_penalty(self, workers: Workers, like: np.ndarray | None = None) -> Setup:
        """The problem at λ = 0; given `like`, on the terms and merged levels of that true θ."""
        plain = replace(self, groups=Groups.free(self.stacking), first_fits=None)
        plain.problem = replace(self.problem, penalty=plain.weights()).first_lane()
        return plain.identified(workers, like)

    def identified(self, workers: Workers, like: np.ndarray | None = None) -> Setup:
        """With the coefficients that the model leaves undetermined held at 0."""
        single = replace(self.problem, family=Gaussian(), transform=self.transform)
        found = identify(
            self.sample.design_spec, single, self.stacking, self.groups.anchors, like, workers
        )
        if not found.changes_anything:
            return self
        problem = replace(
            self.problem, penalty=self.problem.penalty.pinned(found.held(self.stacking), True)
        )
        if found.merged:
            problem.transform = self.stacking.stack(found.merging(self.transform.first_lane()))
        return replace(self, problem=problem, identification=found)


def set_up(
    sample: ModelFrame, split: Partition, workers: Workers, like: Setup | None = None
) -> Setup:
    """`like` is the setup of other rows, whose treatment of the response is to be kept."""
    design_spec, family = sample.design_spec, sample.family
    y, offset, weights = split.take(sample.y), split.take(sample.offset), split.take(sample.weights)
    weights = np.ones(len(y)) if weights is None else weights
    if split.cases is not None:
        weights = weights * split.cases
    order = split.within(sample.positions)
    rows, statistics = design_spec.training_rows(
        sample.column_values, order, weights, split.cases, split.edges, split.held_out
    )
    scale, noise, shift = 1.0, 1.0, 0.0
    if family.quadratic:
        y, offset = y if offset is None else y - offset, None
        deviation = _deviation(y, weights)
        noise = deviation or 1.0
        # As in glmnet, the error of the model with no terms, which without an intercept predicts 0.
        missed = 0.0 if design_spec.intercept else y @ weights / weights.sum()
        scale = float(np.hypot(deviation, missed)) or 1.0
        if design_spec.intercept:
            shift = like.response_shift if like else float(np.median(y[:: len(y) // 15 + 1]))
            y = y - shift
    stacking = Stacking(
        family, [t.start for t in design_spec.terms], design_spec.width, design_spec.intercept
    )
    transform, groups = (
        design_spec.transform(statistics, View.SOLVER),
        Groups.of(design_spec, sample.penalties, stacking),
    )
    units, start = (
        _units(sample, transform, statistics)[stacking.columns] / noise,
        np.zeros(stacking.size),
    )
    if design_spec.intercept and not like:
        start[: stacking.intercepts] = family.start(y, weights, offset)
    penalty = groups.weigh(1.0, sample.spec.objective, scale, units, None)
    penalty = bounded(penalty, sample.constraints, design_spec, transform, stacking)
    stacked = stacking.stack(transform)
    problem = Problem(
        rows,
        y,
        weights,
        offset,
        split.edges,
        family,
        stacked,
        penalty,
        units,
        start,
        stacking.intercepts,
    )
    lam_scale = float(weights.sum() if sample.spec.objective == "mean" else 1 / family.loss_scale)
    setup = Setup(
        sample,
        split,
        Design(design_spec, statistics),
        problem,
        stacking,
        groups,
        transform,
        lam_scale,
        scale,
        shift,
    )
    if like:
        return setup
    setup = setup.identified(workers)
    if groups.is_adaptive:
        setup.first_fits = ridge_by_gcv(setup.problem, statistics.cases, workers)
        setup = setup.with_alpha(1.0)
    return setup


def _deviation(y: np.ndarray, weights: np.ndarray) -> float:
    total, shifted = weights.sum(), y - y[0]
    shifted -= shifted @ weights / total
    deviation = float(np.sqrt(np.einsum("i,i,i", shifted, shifted, weights) / total))
    if not deviation < 1e100:
        raise DataError("the response has values beyond 1e100.", hint="Change its units.")
    return deviation


def _units(sample: ModelFrame, transform: LinearMap, statistics: ColumnStatistics) -> np.ndarray:
    layout = sample.design_spec.layout
    deviations = np.sqrt(statistics.variance[0])
    indicators = [layout.starts[i,] for i, number in enumerate(layout.numerics) if number.indicator]
    deviations[[0, *indicators]] = 1
    units = np.zeros(transform.width)
    sizes = np.abs(transform.values[0]) * layout.magnitudes(deviations)[transform.rows]
    np.maximum.at(units, transform.columns, sizes)
    return np.where(units > 0, units, 1.0)
