"""Build the problem: a model frame's rows as the solver takes them, and the way back from its θ."""

import functools
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from formpen.coding.design import Design, DesignSpec
from formpen.coding.statistics import ColumnStatistics
from formpen.coding.transform import View
from formpen.errors import FormpenError
from formpen.families import Family, Gaussian
from formpen.families.cox import Cox
from formpen.families.negbin import NegativeBinomial
from formpen.fitting.bounding import bounded
from formpen.fitting.coded_rows import (
    Spread,
    coded_shards,
    condensed_responses,
    response_spread,
)
from formpen.fitting.identification import Identification, identify, require_few_free
from formpen.fitting.model_frame import ModelFrame
from formpen.fitting.null_curvature import null_curvatures
from formpen.fitting.penalty_weights import Groups
from formpen.fitting.selection.folds import Partition, Splits
from formpen.fitting.stacking import Stacking
from formpen.formula.rules import Holdout
from formpen.matrices.linear_map import LinearMap
from formpen.penalties.weights import SQUARE, PenaltyWeights
from formpen.solver.first_fit import ridge_by_gcv
from formpen.solver.forms import require_sendable
from formpen.solver.moments import Moments
from formpen.solver.problem import Problem
from formpen.solver.reml import RemlFit
from formpen.solver.shard import Extent, Shard
from formpen.solver.workers import Workers

if TYPE_CHECKING:
    from formpen.solver.risk_sets import RiskSets

_BY_ROW = "A value for each training row"


@dataclass(frozen=True)
class Setup:
    """The solver's problem for one partition of the rows, with what gives its θ a meaning."""

    model_frame: ModelFrame
    partition: Partition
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
    # Of a Gaussian response as the solver has it.
    spread: Spread | None
    identification: Identification = field(default_factory=Identification)
    # The value of α=cv, and each lane's ridge fit for adaptive=true.
    alpha: float = 1.0
    first_fits: np.ndarray | None = None
    # With relax=, the refit's share in a fit, once it has been chosen.
    relax: float | None = None
    # Kept from tuning a Gaussian model, so that later fits need not sum them again.
    moments: Moments | None = None
    # With refit=false, the held-out rows, which `problem` then lacks.
    validation: Setup | None = None
    # Where each term has its own λ, those and the fit at them.
    estimate: RemlFit | None = None
    # Beside a shared λ, the fit by REML whose variances the random effects keep.
    variance_fit: RemlFit | None = None

    @property
    def family(self) -> Family:
        return self.model_frame.family

    @property
    def design_spec(self) -> DesignSpec:
        return self.model_frame.design_spec

    @property
    def cases(self) -> float:
        return float(self.design.statistics.cases[0])

    @property
    def is_wide(self) -> bool:
        return self.design_spec.width - self.design_spec.intercept > self.cases

    def centred(self, theta: np.ndarray) -> np.ndarray:
        if self.family.is_survival:
            # The intercept has no effect. By convention, it makes the mean predictor 0.
            means = self.raw_means @ self.problem.transform.as_sparse()
            return np.column_stack([-theta[:, 1:] @ means[1:], theta[:, 1:]])
        return self.identification.centre_classes(theta, self.stacking, self.design_spec)

    @functools.cached_property
    def raw_means(self) -> np.ndarray:
        """Of Z's columns, over all rows."""
        return np.asarray(self.problem.shards.total(_column_totals) / self.problem.lane_weights[0])

    def means_about_shifts(self) -> np.ndarray | None:
        """(intercepts, size) means of the penalized columns with a number that is not centred.

        The solver has it less any typical value, on which nothing that users see may depend.
        """
        spec, is_shifted = self.design_spec, np.zeros(self.design_spec.width, bool)
        shifted = {
            i for i, x in enumerate(spec.layout.numerics) if not (x.is_smooth or x.indicator)
        }
        for term in spec.terms if self.problem.penalty.square.any() else ():
            if term.penalized and any(p.index in shifted and not p.centred for p in term.parts):
                is_shifted[term.columns] = True
        if not (is_shifted.any() and self.problem.intercepts):
            return None
        each = np.kron(np.eye(self.family.predictors), self.raw_means)
        means = each @ self.problem.transform.as_sparse()
        return np.asarray(means * is_shifted[self.stacking.columns])

    def documented(self, solved: np.ndarray, shifted: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """(k, size) of the solver's θ as (k, sets, coded) documented θ, and (k, any cut-points).

        Differences of θ are not `shifted` by the response's typical value.
        """
        theta, absorbed = self.stacking.by_set(self.centred(solved)), self.design_spec.true_theta
        if self.family.has_thresholds:
            theta[..., 0] = 0
        theta = self.identification.by_convention(theta)
        if absorbed:
            theta = absorbed.apply(theta.reshape(-1, theta.shape[2])).reshape(theta.shape)
        theta[..., :1] += self.response_shift * shifted
        if not self.family.has_thresholds:
            return theta, solved[:, :0]
        # What centring moves into an intercept goes to the cut-points, in original units.
        constant = self.design.units.convert(theta)[..., 0]
        theta[..., 0] -= constant
        return theta, solved[:, : self.stacking.intercepts] - constant

    def in_data_order(self, values: np.ndarray, rows: slice = slice(None)) -> np.ndarray:
        """(k, the problem's rows) to (k, the data's rows), with NaN in those that it lacks.

        A row whose cases are in several folds gets their mean.
        """
        kept = self.model_frame.shards.whole(_BY_ROW)
        arrangement, count = self.partition.arrange(kept), len(kept.frame)
        order, cases = arrangement.within(kept.positions), arrangement.cases
        if order is None:
            return values
        cases = np.ones(values.shape[1]) if cases is None else cases[rows]
        totals = np.bincount(order[rows], cases, count)
        sums = np.array([np.bincount(order[rows], line * cases, count) for line in values])
        return sums / np.where(totals > 0, totals, np.nan)

    def linear_predictors(self, raw: np.ndarray) -> np.ndarray:
        """(predictors, the data's rows) for coefficients of Z."""
        kept = self.model_frame.shards.whole(_BY_ROW)
        eta = self.problem.shards.whole(_BY_ROW).rows.times(raw)
        offset = self.partition.arrange(kept).take(kept.offset)
        return self.in_data_order(eta if offset is None else eta + offset)

    def with_alpha(self, alpha: float) -> Setup:
        changed = replace(self, alpha=alpha)
        penalty = changed.weights().pinned(self.identification.held(self.stacking), at_zero=True)
        return replace(changed, problem=replace(self.problem, penalty=penalty))

    def weights(self) -> PenaltyWeights:
        model_frame, units = self.model_frame, self.problem.units
        weights = self.groups.penalty_weights(
            self.alpha, model_frame.spec.objective, self.response_scale, units, self.first_fits
        )
        weights = bounded(
            weights, model_frame.constraints, model_frame.design_spec, self.transform, self.stacking
        )
        if self.variance_fit is None:
            return weights
        random, prior = np.zeros(self.stacking.size, bool), self.variance_fit.prior
        for term in self.design_spec.terms:
            random[self.stacking.positions[:, term.columns]] = term.is_random
        varies = random & (prior > 0)
        weights.columns[:, SQUARE, varies] = 0.5 / prior[varies]
        return replace(weights, steady=random).pinned(random & ~varies, at_zero=True)

    def with_variances(self, variance_fit: RemlFit) -> Setup:
        setup = self.with_leverage(variance_fit)
        return replace(setup, variance_fit=variance_fit).with_alpha(self.alpha)

    def with_family(self, family: Family | None) -> Setup:
        """With the shape that was estimated, if the family has one."""
        if family is None or not family.estimates_shape:
            return self
        model_frame = replace(self.model_frame, family=family)
        return replace(self, model_frame=model_frame, problem=replace(self.problem, family=family))

    def with_leverage(self, fit: RemlFit) -> Setup:
        """Any shape is still to be estimated, allowing for the noise that `fit` takes up."""
        family = fit.family
        return self.with_family(family.at(None)) if isinstance(family, NegativeBinomial) else self

    def without_penalty(self, workers: Workers, like: np.ndarray | None = None) -> Setup:
        """The problem at λ = 0; given `like`, on the terms and merged levels of that true θ."""
        if self.variance_fit:
            raise FormpenError(
                "a random effect keeps its penalty, so this fit cannot be left without one.",
                hint="Fit the terms that you want in a formula with no bar.",
            )
        plain = replace(self, groups=Groups.free(self.stacking), first_fits=None)
        problem = replace(self.problem, penalty=plain.weights()).first_lane()
        return replace(plain, problem=problem).identified(workers, like)

    def identified(self, workers: Workers, like: np.ndarray | None = None) -> Setup:
        """With the coefficients that the model leaves undetermined held at 0."""
        family = self.family if self.family.is_survival else Gaussian()
        single = replace(self.problem, family=family, transform=self.transform)
        found = identify(
            self.design_spec, single, self.stacking, self.groups.anchors, like, workers
        )
        if not found.changes_anything:
            return self
        penalty = self.problem.penalty.pinned(found.held(self.stacking), at_zero=True)
        problem = replace(self.problem, penalty=penalty)
        if found.merged:
            merged = self.stacking.stack(found.merging(self.transform.first_lane()))
            problem = replace(problem, transform=merged)
        return replace(self, problem=problem, identification=found)


def build_problems(model_frame: ModelFrame, splits: Splits, workers: Workers) -> list[Setup]:
    """One for each repeat of the folds, with a lane for all rows and one for each fold."""
    rule, first = model_frame.spec.rule, splits.partitions[0]
    if first.held_out and isinstance(rule, Holdout) and not rule.refit:
        training = build_problem(model_frame, first.only(1), workers)
        validation = build_problem(model_frame, first.only(0), workers, like=training)
        return [replace(training, validation=validation)]
    return [build_problem(model_frame, partition, workers) for partition in splits.partitions]


def build_problem(
    model_frame: ModelFrame, partition: Partition, workers: Workers, like: Setup | None = None
) -> Setup:
    """`like` is the setup of other rows, whose treatment of the response is to be kept."""
    design_spec, family = model_frame.design_spec, model_frame.family
    if model_frame.by_reml and not model_frame.constraints:
        # With a curve for each of their levels, T alone would take long to build.
        require_few_free(sum(term.width for term in design_spec.terms if not term.penalized))
    typical = model_frame.typical_response if family.quadratic else 0.0
    shift = like.response_shift if like else typical * design_spec.intercept
    shards = coded_shards(model_frame, partition, shift)
    numeric = design_spec.layout.dense_width * family.predictors
    require_sendable(shards, (partition.held_out + 1) * numeric**2)
    workers.keep(shards)
    extent = shards.total(Extent.of, merge=Extent.merged)
    statistics = design_spec.statistics(shards, partition.held_out, partition.forward)
    scale, noise, spread = 1.0, 1.0, None
    if family.quadratic:
        spread = response_spread(shards, typical - shift)
        noise = spread.deviation or 1.0
        # As in glmnet, the error of the model with no terms, which without an intercept predicts 0.
        scale = (
            float(np.hypot(spread.deviation, 0 if design_spec.intercept else spread.mean)) or 1.0
        )
    stacking = Stacking(
        family, [t.start for t in design_spec.terms], design_spec.width, design_spec.intercept
    )
    transform, groups = (
        design_spec.transform(statistics, View.SOLVER),
        Groups.of(design_spec, model_frame.penalties, stacking),
    )
    units, start = (
        _units(design_spec, transform, statistics)[stacking.columns] / noise,
        np.zeros(stacking.size),
    )
    if design_spec.intercept and not (like or family.quadratic):
        responses = condensed_responses(shards, family, extent.has_offset)
        start[: stacking.intercepts] = family.start(*responses)
    penalty = groups.penalty_weights(1.0, model_frame.spec.objective, scale, units, None)
    penalty = bounded(penalty, model_frame.constraints, design_spec, transform, stacking)
    stacked = stacking.stack(transform)
    problem = Problem(
        shards,
        extent,
        family,
        stacked,
        penalty,
        units,
        start,
        stacking.intercepts,
        partition.forward,
        risk_sets=risk_sets_of(model_frame, partition),
    )
    lam_scale = float(
        problem.lane_weights[0] if model_frame.spec.objective == "mean" else 1 / family.loss_scale
    )
    setup = Setup(
        model_frame,
        partition,
        Design(design_spec, statistics),
        problem,
        stacking,
        groups,
        transform,
        lam_scale,
        scale,
        shift,
        spread,
    )
    if like:
        return setup
    setup = setup.identified(workers)
    if groups.is_concave:
        curvatures = null_curvatures(problem, transform, statistics, stacking, workers)
        setup = replace(setup, groups=replace(groups, curvatures=curvatures)).with_alpha(1.0)
    if groups.is_adaptive:
        first_fits = ridge_by_gcv(setup.problem, statistics.cases, workers)
        setup = replace(setup, first_fits=first_fits).with_alpha(1.0)
    return setup


def risk_sets_of(model_frame: ModelFrame, partition: Partition) -> RiskSets | None:
    """None but for a survival response."""
    if not isinstance(family := model_frame.family, Cox):
        return None
    # Imported only now, so that other fits do not wait for its kernels to be compiled.
    from formpen.solver.risk_sets import RiskSets

    rows = model_frame.shards.whole("a Cox model")
    own = rows.subset(partition.arrange(rows))
    assert own.follow_up
    return RiskSets(own.follow_up, own.y, own.total_weights, own.cases, family.efron)


def _column_totals(shard: Shard) -> np.ndarray:
    return shard.rows.totals(shard.weights)


def _units(
    design_spec: DesignSpec, transform: LinearMap, statistics: ColumnStatistics
) -> np.ndarray:
    layout = design_spec.layout
    deviations = np.sqrt(statistics.variance[0])
    indicators = [layout.starts[i,] for i, number in enumerate(layout.numerics) if number.indicator]
    deviations[[0, *indicators]] = deviations[layout.gap_columns] = 1
    units = np.zeros(transform.width)
    sizes = np.abs(transform.values[0]) * layout.magnitudes(deviations)[transform.rows]
    np.maximum.at(units, transform.columns, sizes)
    return np.where(units > 0, units, 1.0)
