"""`Fit`: what users hold."""

import functools
import numbers
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from formpen import prediction
from formpen.coding.design import Design
from formpen.coding.frame import Frame
from formpen.coding.new_rows import UNSEEN_CHOICES
from formpen.errors import FormpenError
from formpen.formula import Formula
from formpen.model import Model
from formpen.report import remarks
from formpen.report.summary import Summary
from formpen.report.table import coefficient_table
from formpen.selection.curve import Curve

if TYPE_CHECKING:
    from formpen.fitting.training import Training

_TYPES = ("response", "link", "class", "terms")


class Fit:
    """A fitted model. Printing it shows the summary, in original units."""

    def __init__(self, model: Model, training: "Training | None") -> None:
        self._model, self._training = model, training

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
        return prediction.as_table(
            self._model, self._model.beta.copy(), pd.Index(self._model.units.names)
        )

    @property
    def theta(self) -> Any:
        """The coded coefficients that the penalty saw."""
        return pd.Series(self._model.theta, index=self.design.columns, copy=True)

    @property
    def lam(self) -> float:
        """λ; 0 with no penalty."""
        return self._model.lam or 0.0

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
        return pd.DataFrame(self._model.units.convert(thetas), lams, self._model.units.names)

    @property
    def theta_path(self) -> pd.DataFrame:
        """Coded coefficients, a row for each λ that was fitted."""
        lams, thetas = self._path()
        return pd.DataFrame(thetas, lams, self.design.columns, copy=True)

    @property
    def selected(self) -> list[str]:
        """The terms that have an effect."""
        return [term.label for term in self._model.selected]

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
    def converged(self) -> bool:
        return self._model.converged

    @property
    def residuals(self) -> Any:
        """The response minus its fitted mean, for each input row; NaN in those left out."""
        training, model = self._data("residuals"), self._model
        means = model.family.mean(training.linear_predictors(model)[None])[0]
        return prediction.as_table(model, training.response() - means, training.sample.frame.index)

    @functools.cached_property
    def held_out(self) -> Any:
        """Each row's prediction, at this λ, by the fit that left it out."""
        training = self._data("held_out")
        self._curve("held_out")
        means = training.held_out_means(self.lam)
        return prediction.as_table(self._model, means, training.sample.frame.index)

    def at(self, lam: float | str) -> "Fit":
        """The exact fit at another λ: a number, "min" or "1se"."""
        training = self._data("at()")
        if self._model.lam is None:
            raise FormpenError("this fit has no penalty, so it has no λ.")
        if lam in ("min", "1se"):
            curve = self._curve(f"at({lam!r})")
            lam = float(curve.lam[curve.best if lam == "min" else curve.within_one_se])
        if not isinstance(lam, numbers.Real) or not 0 <= float(lam) <= 1e150:
            raise FormpenError(f'λ must be a number from 0 up, "min" or "1se", not {lam!r}.')
        return Fit(training.at(float(lam)), training)

    def predict(self, data: Any = None, type: str = "response", unseen: str = "error") -> Any:
        """A value for each row of `data`, or of the training data; NaN where an input is missing.

        type: "response", "link", "class", or "terms" for each term's share of the link.
        unseen: what a new level gets: "error", "nan", or "average" for the mean effect.
        """
        _choose("type", type, _TYPES)
        _choose("unseen", unseen, UNSEEN_CHOICES)
        model, strict = self._model, data is not None
        frame = Frame(data) if strict else self._data("predict() without data").sample.frame
        if not strict and unseen == "error":
            unseen = "nan"
        if type == "terms":
            return prediction.term_contributions(model, frame, unseen, strict)
        if strict:
            eta = prediction.linear_predictors(model, frame, unseen)
        else:
            eta = self._data("").linear_predictors(model)
            if np.isnan(eta).any():
                others = prediction.linear_predictors(model, frame, unseen, strict=False)
                eta = np.where(np.isnan(eta), others, eta)
        return prediction.from_predictors(model, eta, type, frame.index)

    def score(self, data: Any, metric: str = "deviance", unseen: str = "error") -> float:
        """The mean deviance, or another metric, on these rows."""
        _choose("unseen", unseen, UNSEEN_CHOICES)
        return prediction.score(self._model, Frame(data), metric, unseen)

    def summary(self, full: bool = False) -> Summary:
        """The summary; `full` shows every term and level, however many."""
        return Summary(self._model, full)

    def table(self) -> pd.DataFrame:
        """The coefficients as a tidy table, with tests where there is no penalty."""
        return coefficient_table(self._model)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def _data(self, purpose: str) -> "Training":
        if self._training is None:
            raise FormpenError(
                f"{purpose} needs the training data, which a saved model does not hold.",
                hint="Fit the formula again: formpen.fit(fit.formula, data).",
            )
        return self._training

    def _curve(self, purpose: str) -> Curve:
        if self._model.curve is None:
            raise FormpenError(f"{purpose} needs a λ chosen by validation, as in lasso(λ=cv).")
        return self._model.curve

    def _path(self) -> tuple[pd.Index, np.ndarray]:
        model = self._model
        if model.curve is None or model.theta_path is None:
            return pd.Index([self.lam], name="lam"), model.theta[None]
        return pd.Index(model.curve.lam, name="lam"), model.theta_path


def _choose(option: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise FormpenError(f"{option} must be {' or '.join(map(repr, choices))}, not {value!r}.")
