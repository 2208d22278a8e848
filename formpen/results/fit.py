"""`Fit`: what users hold."""

import functools
import numbers
import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from formpen.coding.design import Design
from formpen.coding.new_rows import UNSEEN_CHOICES
from formpen.data.frame import Frame, is_dask
from formpen.errors import FormpenError, FormpenWarning
from formpen.families.performance import Predictions, rated
from formpen.fitting.outline import fit_model
from formpen.fitting.request import Request
from formpen.formula.formula import Formula, read
from formpen.formula.rules import LARGEST_LAMBDA
from formpen.formula.updating import updated
from formpen.model import prediction, scoring, survival
from formpen.model.components import components_table
from formpen.model.covariance import covariance_table, threshold_names
from formpen.model.curve import Curve
from formpen.model.model import Model
from formpen.model.partitioned import input_columns, lazily
from formpen.model.saving.files import read_model, write_model
from formpen.results.performance import Performance, Trial
from formpen.results.report import remarks
from formpen.results.report.equation import Equation, equation
from formpen.results.report.summary import Summary
from formpen.results.report.table import as_ratios, coefficient_table
from formpen.results.stats import fit_statistics, with_likelihood
from formpen.shards.base import Shards
from formpen.syntax.params import TermName

if TYPE_CHECKING:
    from formpen.fitting.selection.tuning import Tuning
    from formpen.results.bootstrap import Bootstrap

_TYPES = ("response", "link", "class", "terms", "survival")
# A float holds no more.
_MOST_DIGITS = 17
_LAZILY = "For predictions as a Dask series, pass the frame: fit.predict(data)."


class Fit:
    """A fitted model. Printing it shows the summary, in original units."""

    def __init__(self, model: Model, tuning: Tuning | None) -> None:
        self._model, self._tuning = model, tuning

    @classmethod
    def of(cls, formula: Formula, request: Request) -> Fit:
        model, tuning = fit_model(formula, request)
        return cls(_warned(model, 4), tuning)

    @property
    def formula(self) -> Formula:
        return self._model.formula

    @property
    def family(self) -> str:
        return self._model.family.name

    @property
    def design(self) -> Design:
        return self._model.design

    @property
    def coef(self) -> Any:
        """Coefficients in original units, with a row for every level."""
        model, names = self._model, pd.Index(self._model.units.names)
        return prediction.as_table(model, model.beta.copy(), names).iloc[model.listed]

    @property
    def theta(self) -> Any:
        """The coded coefficients that the penalty saw."""
        return prediction.as_table(
            self._model, self._model.theta.copy(), pd.Index(self.design.columns)
        )

    @property
    def thresholds(self) -> pd.Series | None:
        """An ordinal model's cut-points ζ: P(y ≤ class) is the logistic of ζ minus the link."""
        cuts = self._model.thresholds
        return None if cuts is None else pd.Series(cuts, threshold_names(self._model), copy=True)

    @property
    def vcov(self) -> pd.DataFrame:
        """The covariance of `coef` and any cut-points; NaN where one has no standard error."""
        return covariance_table(self._model)

    @property
    def alpha(self) -> float | None:
        """The α that α=cv chose."""
        return self._model.alpha

    @property
    def relax(self) -> float | None:
        """With relax=, the refit's share in the coefficients: 1 minus glmnet's gamma."""
        return self._model.relax

    @property
    def lam(self) -> float:
        """λ; 0 with no penalty, or where each term has its own."""
        return self._model.lam or 0.0

    @property
    def components(self) -> pd.DataFrame:
        """A row for each λ that REML estimated: `lam`, `edf`, and a random effect's `sd`."""
        return components_table(self._model.components)

    @property
    def lam_min(self) -> float | None:
        curve = self._model.curve
        return float(curve.lam[curve.best]) if curve else None

    @property
    def lam_1se(self) -> float | None:
        curve = self._model.curve
        return float(curve.lam[curve.within_one_se]) if curve else None

    @property
    def cv(self) -> pd.DataFrame | None:
        """The held-out error at each λ; None unless λ was chosen."""
        return self._model.curve.table() if self._model.curve else None

    @property
    def path(self) -> pd.DataFrame:
        """Coefficients in original units, a row for each λ that was fitted."""
        lams, thetas = self._path()
        beta = self._model.in_original_units(thetas).reshape(len(lams), -1)
        names = prediction.by_class(self._model, self._model.units.names)
        return pd.DataFrame(beta, lams, names).iloc[:, self._model.listed]

    @property
    def theta_path(self) -> pd.DataFrame:
        """Coded coefficients, a row for each λ that was fitted."""
        lams, thetas = self._path()
        return pd.DataFrame(
            thetas.reshape(len(lams), -1),
            lams,
            prediction.by_class(self._model, self.design.columns),
            copy=True,
        )

    @property
    def selected(self) -> list[str]:
        """The terms that have an effect. As a value in `params`, they are those terms again."""
        names = (
            TermName.of(str(term), [read(f"~ {term}").terms])
            if term.is_random
            else TermName.of(term.label, [part.variable.node for part in term.parts])
            for term in self._model.selected
        )
        return list(dict.fromkeys(names))

    @property
    def notes(self) -> list[str]:
        return remarks.notes(self._model)

    @property
    def n_obs(self) -> int:
        """The rows that were fitted; with `counts`, their cases."""
        return int(self._model.cases)

    @property
    def deviance(self) -> float:
        return self._model.deviance

    @property
    def stats(self) -> pd.Series:
        """R² or deviance explained, degrees of freedom, log-likelihood, AIC, BIC and events."""
        return fit_statistics(with_likelihood(self._model, self._tuning))

    @property
    def converged(self) -> bool:
        return self._model.converged

    @property
    def residuals(self) -> Any:
        """The response minus its fitted mean, for each input row; NaN in those left out.

        In a Cox model, the martingale residual.
        """
        setup, model = self._in_memory("residuals", _LAZILY).setup, self._model
        from formpen.results.residuals import residuals

        return prediction.as_table(model, residuals(model, setup), setup.model_frame.frame.index)

    @functools.cached_property
    def held_out(self) -> Any:
        """Each row's prediction, at this λ, by the fit that left it out."""
        setup = self._in_memory("held_out").setup
        if self._curve("held_out").edf is not None:
            raise FormpenError("held_out needs a λ chosen by validation, as in lasso(λ=cv).")
        from formpen.fitting.final_fit import solving
        from formpen.fitting.selection.held_out import HeldOut

        with solving(setup.model_frame) as workers:
            means = HeldOut(setup).means(self.lam, workers)
        return prediction.as_table(self._model, means, setup.model_frame.frame.index)

    def at(self, lam: float | str) -> Fit:
        """The exact fit at another λ: a number, "min" or "1se". A number keeps this `relax`."""
        tuning = self._data("at()")
        self._require_one_lambda("at()")
        if self._model.lam is None:
            raise FormpenError("this fit has no penalty, so it has no λ.")
        if isinstance(lam, str) and lam in ("min", "1se"):
            lam, share = self._curve(f"at({lam!r})").pick(lam)
            tuning = replace(tuning, setup=replace(tuning.setup, relax=share))
        if not isinstance(lam, numbers.Real) or not 0 <= float(lam) <= LARGEST_LAMBDA:
            raise FormpenError(f'λ must be a number from 0 up, "min" or "1se", not {lam!r}.')
        from formpen.fitting.final_fit import solve, solving
        from formpen.fitting.reporting import report

        tuning = replace(tuning, lam=float(lam))
        with solving(tuning.setup.model_frame) as workers:
            model = report(solve(tuning.setup, tuning.lam, tuning.start, workers), workers, tuning)
        return Fit(_warned(model, 3), tuning)

    def update(self, formula: str | Formula, params: Mapping[str, object] | None = None) -> Fit:
        """Another fit on the same data and folds; a dot stands for that part of this formula."""
        request = self._data("update()").next_request()
        asked = self._model.choice.asked if self._model.choice else self.formula
        changed = updated(asked, read(formula).filled(params))
        if changed.response != self.formula.response and changed.specify().family:
            request = replace(request, family=None)
        return Fit.of(changed, request)

    def refit(self) -> Fit:
        """The unpenalized fit on the selected terms, with merged levels kept merged."""
        tuning = self._data("refit()")
        self._require_one_lambda("refit()")
        if not self._model.lam:
            raise FormpenError("this fit has no penalty, so there is nothing to refit.")
        from formpen.fitting.final_fit import solve, solving
        from formpen.fitting.reporting import report

        with solving(tuning.setup.model_frame) as workers:
            setup = tuning.setup.without_penalty(workers, like=self._model.theta)
            model = report(solve(setup, None, None, workers), workers, refit_of=self.lam)
        return Fit(_warned(model, 3), tuning)

    def bootstrap(
        self,
        n: int = 200,
        *,
        by: str | None = None,
        seed: int = 0,
        level: float = 0.95,
        progress: bool | None = None,
    ) -> Bootstrap:
        """How the fit at this λ varies over `n` resamples of the rows, or of the clusters `by`."""
        tuning = self._in_memory("bootstrap()")
        from formpen.results.bootstrap import bootstrap

        return bootstrap(tuning, self._model, n, by, seed, _level(level), progress)

    def predict(
        self,
        data: Any = None,
        type: str = "response",
        unseen: str = "error",
        interval: str | None = None,
        level: float = 0.95,
        population: bool = False,
        *,
        times: Any = None,
    ) -> Any:
        """A value for each row of `data`, or of the training data; NaN where a fit would drop it.

        type: "response", "link", "class", or "terms" for each term's `coef` times its values.
            For a Cox model, "response" is the relative hazard, and "survival" gives the chance of
            surviving each of the `times`.
        unseen: what a new level gets: "error", "nan", or "average" for the mean effect.
        interval: "confidence" or "prediction" at `level`, for a fit with no penalty or by REML.
        population: leaves out the random effects, whose columns are then not needed.

        For a Dask frame, the result is a lazy Dask series or frame.
        """
        _choose("type", type, _TYPES)
        _choose("unseen", unseen, UNSEEN_CHOICES)
        model, strict = self._model, data is not None
        if is_dask(data):
            model = model.for_population() if population else model
            # A fit without its rows, since it is sent to the workers.
            options: dict[str, Any] = {"type": type, "unseen": unseen, "times": times}
            options |= {"interval": interval, "level": level}
            predict = functools.partial(Fit(model, None).predict, **options)
            return lazily(predict, data, input_columns(model))
        times = survival.asked_times(model, type, times)
        setup = None if strict else self._in_memory("predict() without data", _LAZILY).setup
        frame = setup.model_frame.frame if setup else Frame(data)
        if population:
            model, setup = model.for_population(), None
        if not strict and unseen == "error":
            unseen = "nan"
        if interval is not None:
            _choose("interval", interval, ("confidence", "prediction"))
            return prediction.intervals(model, frame, type, unseen, strict, interval, _level(level))
        if type == "terms":
            return prediction.term_contributions(model, frame, unseen, strict)
        if setup is None:
            eta = prediction.linear_predictors(model, frame, unseen)
        else:
            eta = setup.linear_predictors(model.raw)
            if np.isnan(eta).any():
                others = prediction.linear_predictors(model, frame, unseen, strict=False)
                eta = np.where(np.isnan(eta), others, eta)
        if times is not None:
            return survival.survival_table(model, frame, eta[0], times, unseen)
        return prediction.from_predictors(model, eta, type, frame.index)

    def score(self, data: Any, metric: str = "deviance", unseen: str = "error") -> float:
        """The mean deviance, or another metric, on these rows."""
        _choose("unseen", unseen, UNSEEN_CHOICES)
        return scoring.score(self._model, data, metric, unseen)

    def performance(self, data: Any = None, unseen: str = "error") -> Performance:
        """How well it predicts `data`, or else its own rows while each is held out."""
        _choose("unseen", unseen, UNSEEN_CHOICES)
        if data is None:
            pieces, source = self._held_out_predictions
            with rated(self._model.family, pieces) as predictions:
                return Performance(self._model, predictions, source)
        return Performance.on(self._model, data, unseen)

    def summary(self, full: bool = False) -> Summary:
        """The summary; `full` shows every term and level, however many."""
        return Summary(self._model, full)

    def table(self, *, level: float = 0.95, ratio: bool = False) -> pd.DataFrame:
        """The coefficients as a tidy table, with tests and intervals where there is no penalty.

        ratio: gives the estimates and their limits as odds, rate or hazard ratios.
        """
        table = coefficient_table(self._model, _level(level))
        return as_ratios(self._model, table) if ratio else table

    def test(self, hypotheses: str | list[str], *, level: float = 0.95) -> pd.DataFrame:
        """Wald tests of equations in the names of `coef`, such as "grade[C] = grade[B]".

        Several, in a list or parted by commas, get a row each and a last one for their joint test.
        """
        from formpen.results.hypotheses import hypothesis_table

        return hypothesis_table(self._model, hypotheses, _level(level))

    def anova(self) -> pd.DataFrame:
        """A test of each term that no interaction contains, against the model without it."""
        from formpen.results.anova import anova

        return anova(self._model, self._data("anova()"))

    def proportional_hazards(self) -> pd.DataFrame:
        """For a Cox model, a test that each term's effect does not change over time, and of all."""
        survival.require_survival(self._model, "proportional_hazards()")
        setup = self._data("proportional_hazards()").setup
        from formpen.results.proportional_hazards import proportional_hazards

        return proportional_hazards(self._model, setup)

    def effect(
        self, variable: str, *, by: str | None = None, type: str = "response", level: float = 0.95
    ) -> pd.DataFrame:
        """A column's effect through all its terms, averaged over the fitted rows, with its test.

        A row for each level against the reference, or one for a slope. After a penalty it comes
        from a new fit, on the terms that predict the response or the variable.
        by: a column, for an average in each of its levels. type: "response" or "link".
        In a Cox model it is a log hazard ratio, for either type.
        """
        _choose("type", type, ("response", "link"))
        tuning = self._in_memory("effect()")
        from formpen.results.effect.table import effect_table

        return effect_table(self._model, tuning, variable, by, type, _level(level))

    def equation(self, digits: int | None = None) -> Equation:
        """The fitted equation in original units: text, which a notebook shows typeset."""
        if digits is not None and not (
            isinstance(digits, numbers.Integral) and 1 <= digits <= _MOST_DIGITS
        ):
            raise FormpenError(f"digits must be from 1 to {_MOST_DIGITS}, not {digits!r}.")
        return equation(self._model, digits)

    def plot(
        self,
        kind: str = "effects",
        *,
        ax: Any = None,
        term: str | None = None,
        x: str = "lambda",
        data: Any = None,
        unseen: str = "error",
    ) -> Any:
        """The figure of "effects", "cv", "path", "importance", "residuals" or "survival".

        term: one term alone. x: "lambda" or "shrinkage", for plots along the path.
        "calibration", "roc", "lift" and "actual" show held-out predictions, or those of `data`.
        """
        from formpen.results.report.plots import PERFORMANCE_KINDS, plot

        if data is not None and kind not in PERFORMANCE_KINDS:
            raise FormpenError(f"data= is for the plots {', '.join(PERFORMANCE_KINDS)}.")
        trial = functools.partial(self._trial, data, unseen)
        return plot(
            self._model,
            kind,
            ax=ax,
            term=term,
            x=x,
            trial=trial,
            training=self._tuning.setup.model_frame if self._tuning else None,
            setup=lambda: self._in_memory("the plot of residuals").setup,
        )

    def sql(self, dialect: str, type: str = "response", label: object = None) -> str:
        """One SQL expression for `predict(unseen="nan")`, in a dialect such as "postgres".

        type: "response", "link" or "class". label: which class, where each has a prediction.
        """
        _choose("type", type, ("response", "link", "class"))
        from formpen.results.sql import sql

        return sql(self._model, dialect, type, label)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model as JSON, without the training rows; `formpen.load` reads it."""
        from formpen.results.report.subjects import with_histograms

        model = with_likelihood(self._model, self._tuning)
        if self._tuning:
            model = with_histograms(model, self._tuning.setup.model_frame)
        write_model(model, _path("save", path))

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def _trial(self, data: Any, unseen: str) -> Trial:
        _choose("unseen", unseen, UNSEEN_CHOICES)
        if data is not None:
            return Trial.on(self._model, data, unseen)
        model_frame = self._data("performance without data=").setup.model_frame
        frame = model_frame.shards.whole("a plot of predictions").frame
        pieces, source = self._held_out_predictions
        return Trial(self._model, frame, pieces.whole("a plot of predictions"), source)

    @functools.cached_property
    def _held_out_predictions(self) -> tuple[Shards[Predictions], str]:
        tuning = self._data("performance without data=")
        from formpen.results.out_of_sample import held_out_predictions

        return held_out_predictions(self._model, tuning)

    def _data(self, purpose: str) -> Tuning:
        if self._tuning is None:
            raise FormpenError(
                f"{purpose} needs the training data, which a saved model does not hold.",
                hint="Fit the formula again: formpen.fit(fit.formula, data).",
            )
        return self._tuning

    def _in_memory(self, purpose: str, hint: str = "") -> Tuning:
        """For what needs all the rows at once. `hint` says what a Dask fit offers instead."""
        tuning = self._data(purpose)
        if hint and not tuning.setup.model_frame.shards.is_local:
            raise FormpenError(f"{purpose} is not available for a fit to a Dask frame.", hint=hint)
        tuning.setup.model_frame.shards.whole(purpose)
        return tuning

    def _require_one_lambda(self, purpose: str) -> None:
        if self._model.components and self._model.lam is None:
            raise FormpenError(
                f"{purpose} needs one λ for all terms, but here REML gave each its own.",
                hint="They are in fit.components. For held-out error, use formpen.compare.",
            )

    def _curve(self, purpose: str) -> Curve:
        self._require_one_lambda(purpose)
        if self._model.curve is None:
            raise FormpenError(f"{purpose} needs a λ that was chosen, as in lasso(λ=cv).")
        return self._model.curve

    def _path(self) -> tuple[pd.Index, np.ndarray]:
        self._require_one_lambda("a path")
        model = self._model
        if model.curve is None or model.theta_path is None:
            return pd.Index([self.lam], name="lam"), model.theta[None]
        return pd.Index(model.curve.lam, name="lam"), model.theta_path


def load(path: str | os.PathLike[str]) -> Fit:
    """A model that `Fit.save` wrote. It predicts and prints as the original does."""
    return Fit(read_model(_path("load", path), lambda model: str(Summary(model, full=False))), None)


def _path(purpose: str, path: object) -> str | os.PathLike[str]:
    if not isinstance(path, str | os.PathLike):
        raise FormpenError(f"{purpose} takes the path of a file, not {path!r:.40}.")
    return path


def _warned(model: Model, depth: int) -> Model:
    if not model.converged:
        warnings.warn(model.notes[-1], FormpenWarning, stacklevel=depth)
    return model


def _level(level: float) -> float:
    if not (isinstance(level, numbers.Real) and 0 < level < 1):
        raise FormpenError(f"level must be a share such as 0.95, not {level!r}.")
    return float(level)


def _choose(option: str, value: object, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise FormpenError(f"{option} must be {' or '.join(map(repr, choices))}, not {value!r}.")
