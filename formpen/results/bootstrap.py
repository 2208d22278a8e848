"""`Bootstrap`: how often a fit selects each term, and how its estimates spread, over resamples."""

import numbers
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from formpen import limits
from formpen.data.columns import read_labels
from formpen.errors import DataError, FormpenError
from formpen.fitting.model_frame import ModelFrame
from formpen.fitting.notes import INDEPENDENT_ROWS
from formpen.fitting.selection.tuning import Tuning
from formpen.formula.rules import Validation
from formpen.model import prediction
from formpen.model.model import Model
from formpen.results.draws import Draws
from formpen.results.report.summary import Summary
from formpen.results.report.table import coefficient_table
from formpen.results.resampling import draws_trials, resampled_fits
from formpen.syntax import tree
from formpen.text.phrases import counted

# Finding the ranges takes several copies of the draws.
_MOST_DRAWN = limits.CELLS // 10


class Bootstrap:
    """The ranges are the spread of the penalized estimate, not confidence intervals."""

    def __init__(self, model: Model, draws: np.ndarray, training: ModelFrame) -> None:
        self._model, self._draws, self._training = model, draws, training

    @property
    def table(self) -> pd.DataFrame:
        """Each coefficient's range, and how often it, its step and its term were selected."""
        return coefficient_table(self._model)

    @property
    def draws(self) -> pd.DataFrame:
        """The coefficients in original units, a row for each resample."""
        columns = prediction.by_class(self._model, self._model.units.names)
        draws = pd.DataFrame(self._draws.reshape(len(self._draws), -1), columns=columns, copy=True)
        return draws.iloc[:, self._model.listed]

    def summary(self, full: bool = False) -> Summary:
        return Summary(self._model, full)

    def plot(self, kind: str = "effects", *, ax: Any = None, term: str | None = None) -> Any:
        """The effects with their ranges; returns the figure."""
        from formpen.results.report.plots import plot

        if kind != "effects":
            raise FormpenError(f'a bootstrap draws "effects"; for {kind!r}, use the fit\'s plot().')
        return plot(self._model, kind, ax=ax, term=term, training=self._training)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def bootstrap(
    tuning: Tuning,
    model: Model,
    times: int,
    by: str | None,
    seed: int,
    level: float,
    progress: bool | None,
) -> Bootstrap:
    most = min(limits.SPLITS, _MOST_DRAWN // model.beta.size)
    if not (isinstance(times, numbers.Integral) and 2 <= times <= most):
        raise FormpenError(f"n must be from 2 to {most:,} for this model, not {times!r}.")
    if not (isinstance(seed, numbers.Integral) and seed >= 0):
        raise FormpenError(f"seed must be a whole number from 0 up, not {seed!r}.")
    if model.refit_of is not None:
        raise FormpenError(
            "a refit's terms were chosen on these rows.", hint="Resample the penalized fit instead."
        )
    model_frame = tuning.setup.model_frame
    named = model_frame.sampled_clusters if by is None else tree.Name(str(by))
    rows = model_frame.shards.whole("the bootstrap")
    if named and (read_labels(model_frame.frame, named).codes[rows.kept] < 0).any():
        raise DataError(f"{named} is missing in some of the fitted rows, so they have no cluster.")
    clusters = named or _coarsest_groups(model)
    draws = Draws(model, times)
    for fitted, aliased in resampled_fits(tuning, model, times, seed, clusters, progress):
        draws.add(fitted, aliased)
    units = "the trials" if draws_trials(model_frame, model) else "the rows"
    units = f"the clusters of {clusters}" if clusters else units
    spread = draws.spread(f"{counted(times, 'resample')} of {units} (seed {seed})", level)
    notes = [note for note in model.notes if not note.startswith(INDEPENDENT_ROWS)] + draws.notes()
    rule = model_frame.spec.rule
    if isinstance(rule, Validation) and rule.time and not clusters:
        notes.append(
            f"Resampling takes the rows as independent, whatever their {rule.time}. "
            "If neighbours in time are alike, resample whole periods with by=."
        )
    return Bootstrap(
        replace(model, resampled=spread, inference=None, notes=notes), draws.beta, model_frame
    )


def _coarsest_groups(model: Model) -> tree.Node | None:
    """Rows that share a random effect are not independent; those with no group are."""
    groups = [term.parts[-1].variable for term in model.design.design_spec.terms if term.is_random]
    return min(groups, key=lambda variable: variable.width).node if groups else None
