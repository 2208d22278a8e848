"""A fit's link to its data: choosing λ, and all that later needs the rows again."""

from dataclasses import replace

import numpy as np

from formpen.errors import DataError
from formpen.fitting.final_fit import conclude
from formpen.fitting.model_frame import ModelFrame
from formpen.fitting.reporting import reported
from formpen.fitting.request import Request
from formpen.fitting.selection.folds import Partition
from formpen.fitting.selection.tuning import Tuning, tune
from formpen.fitting.setup import Setup, set_up
from formpen.formula.formula import Formula
from formpen.formula.rules import Fixed, Validation
from formpen.model.model import Model
from formpen.solver.forms import TooLarge
from formpen.solver.workers import Workers, working

INDEPENDENT_ROWS = "The standard errors take the rows as independent"


class Training:
    setup: Setup

    def __init__(
        self, formula: Formula, request: Request, sample: ModelFrame, infers: bool = True
    ) -> None:
        """Without `infers`, an unpenalized fit gets no standard errors."""
        self.formula, self.request, self.sample, self._infers = formula, request, sample, infers
        self.tuning: Tuning | None = None

    def fit(self) -> Model:
        try:
            return self._fit()
        except TooLarge as error:
            widest = max(self.sample.design_spec.terms, key=lambda term: term.width)
            name = ":".join(str(part.variable.node) for part in widest.parts)
            size = f"The widest has {widest.width:,} columns."
            hint = f"Use fewer folds or terms. {size} Remove it with - {name}."
            raise DataError(str(error), hint=hint) from None

    def _fit(self) -> Model:
        sample, rule = self.sample, self.sample.spec.rule
        sample.require_every_kind()
        with working(self.request.n_jobs) as workers:
            is_given = isinstance(rule, Fixed) and not (sample.tunes_alpha and rule.value)
            if is_given or not sample.is_penalized:
                self.setup = set_up(sample, Partition.whole(len(sample.y), sample.cases), workers)
                lam = rule.value if isinstance(rule, Fixed) and sample.is_penalized else None
                return self._conclude(lam, workers)
            self.tuning = tune(sample, workers, self.request)
            self.setup, curve = self.tuning.trial.setup, self.tuning.curve
            if isinstance(rule, Fixed):
                curve.lam[0] = rule.value
            is_simplest = isinstance(rule, Validation) and rule.rule == "1se"
            return self._conclude(
                float(curve.lam[curve.within_one_se if is_simplest else curve.best]), workers
            )

    def request_again(self) -> Request:
        """For another formula on the same data, clusters and folds."""
        reserved = [*self.request.reserved, *(name.name for name in self.sample.spec.other_columns)]
        folds = self.tuning.folds if self.tuning else self.request.earlier_folds
        return replace(
            self.request, reserved=reserved, earlier_folds=folds, clusters=self.sample.clusters
        )

    def at(self, lam: float) -> Model:
        with working(self.request.n_jobs) as workers:
            return self._conclude(lam, workers)

    def refit(self, selecting: Model) -> Model:
        with working(self.request.n_jobs) as workers:
            setup = self.setup.without_penalty(workers, like=selecting.theta)
            model = conclude(self.formula, setup, None, workers, refit_of=selecting.lam)
        model.weighted_by = selecting.weighted_by
        model.notes.insert(
            0,
            "The same data selected these terms, so the p-values are optimistic and the "
            "standard errors too small.",
        )
        return model

    def start_near(self, lam: float | None) -> np.ndarray | None:
        """The solver's θ at the nearest λ of the path."""
        tuning = self.tuning
        if tuning and lam and lam > tuning.curve.lam[-1] / 2:
            return tuning.thetas[np.abs(np.log(tuning.curve.lam / lam)).argmin()]
        return None

    def _conclude(self, lam: float | None, workers: Workers) -> Model:
        tuning, setup = self.tuning, self.setup.without_penalty(workers) if lam == 0 else self.setup
        converged = not tuning or tuning.converged
        model = conclude(
            self.formula, setup, lam, workers, self.start_near(lam), converged, self._infers
        )
        model.weighted_by = self.request.weight_columns
        if model.inference and (clusters := self.sample.clusters):
            model.notes.append(
                f"{INDEPENDENT_ROWS}; bootstrap() resamples whole values of {clusters}."
            )
        if tuning:
            model.curve, model.theta_path = (
                tuning.curve,
                reported(model, self.setup, tuning.thetas)[0],
            )
            model.notes[:0] = tuning.notes + tuning.curve.caveats()
        return model

    def linear_predictors(self, model: Model) -> np.ndarray:
        """(predictors, frame rows) for the rows that were fitted, and NaN in the others."""
        setup = self.setup
        eta = setup.problem.rows.times(model.raw)
        offset = setup.split.take(self.sample.offset)
        return self._in_frame_order(eta if offset is None else eta + offset, setup, slice(None))

    def held_out_means(self, lam: float) -> np.ndarray:
        assert self.tuning is not None
        setup = self.tuning.trial.judged_on
        with working(self.request.n_jobs) as workers:
            eta, rows = self.tuning.trial.held_out_predictors(lam, workers)
        offset = setup.split.take(self.sample.offset)
        if self.sample.family.quadratic:
            eta += setup.response_shift + (0 if offset is None else offset[rows])
        return self._in_frame_order(self.sample.family.mean(eta[None])[0], setup, rows)

    def response(self) -> np.ndarray:
        y = np.full(len(self.sample.frame), np.nan)
        y[self.sample.rows] = self.sample.y
        return y

    def _in_frame_order(self, values: np.ndarray, setup: Setup, rows: slice) -> np.ndarray:
        """A row whose cases are in several folds gets their mean."""
        order, count = setup.split.within(self.sample.positions), len(self.sample.frame)
        if order is None:
            return values
        cases = np.ones(values.shape[1]) if setup.split.cases is None else setup.split.cases[rows]
        totals = np.bincount(order[rows], cases, count)
        sums = np.array([np.bincount(order[rows], line * cases, count) for line in values])
        return sums / np.where(totals > 0, totals, np.nan)
