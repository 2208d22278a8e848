"""`Bootstrap`: how often a fit selects each term, and how its estimates spread, over resamples."""

import numbers
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from formpen import limits, prediction
from formpen.coding.values import read_labels
from formpen.coding.variables import Factor
from formpen.errors import DataError, FormpenError, counted
from formpen.fitting.resampling import resampled_fits
from formpen.fitting.training import Training
from formpen.model import Model, Resampled
from formpen.report.summary import Summary
from formpen.report.table import coefficient_table
from formpen.syntax import tree


class Bootstrap:
    """The ranges are the spread of the penalized estimate, not confidence intervals."""

    def __init__(self, model: Model, draws: np.ndarray) -> None:
        self._model, self._draws = model, draws

    @property
    def table(self) -> pd.DataFrame:
        """Each coefficient's range, and how often it, its step and its term were selected."""
        return coefficient_table(self._model)

    @property
    def draws(self) -> pd.DataFrame:
        """The coefficients in original units, a row for each resample."""
        columns = prediction.by_class(self._model, self._model.units.names)
        return pd.DataFrame(self._draws.reshape(len(self._draws), -1), columns=columns, copy=True)

    def summary(self, full: bool = False) -> Summary:
        return Summary(self._model, full)

    def plot(self, kind: str = "effects", *, ax: Any = None, term: str | None = None) -> Any:
        """The effects with their ranges; returns the figure."""
        from formpen.report.plots import plot

        if kind != "effects":
            raise FormpenError(f'a bootstrap draws "effects"; for {kind!r}, use the fit\'s plot().')
        return plot(self._model, kind, ax=ax, term=term)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def bootstrap(
    training: Training,
    model: Model,
    times: int,
    by: str | None,
    seed: int,
    level: float,
    progress: bool | None,
) -> Bootstrap:
    most = min(limits.SPLITS, limits.CELLS // 10 // model.beta.size)
    if not (isinstance(times, numbers.Integral) and 2 <= times <= most):
        raise FormpenError(f"n must be from 2 to {most:,} for this model, not {times!r}.")
    if not (isinstance(seed, numbers.Integral) and seed >= 0):
        raise FormpenError(f"seed must be a whole number from 0 up, not {seed!r}.")
    if model.refit_of is not None:
        raise FormpenError(
            "a refit's terms were chosen on these rows.", hint="Resample the penalized fit instead."
        )
    sample, structure, effects = training.sample, model.design.structure, model.units.effects
    clusters = getattr(sample.spec.rule, "by", None) if by is None else tree.Name(str(by))
    if clusters and (read_labels(sample.frame, clusters).codes[sample.kept] < 0).any():
        raise DataError(
            f"{clusters} is missing in some of the fitted rows, so they have no cluster."
        )
    draws, selected = (
        np.full((times, *model.beta.shape), np.nan),
        np.zeros((times, len(structure.terms))),
    )
    curves = {
        e.start: np.empty((times, len(model.beta), len(e.grid))) for e in effects if e.is_curve
    }
    places, troubled = {name: at for at, name in enumerate(model.units.names)}, 0
    for k, (fitted, aliased) in enumerate(
        resampled_fits(training, model, times, seed, clusters, progress)
    ):
        draws[k] = 0
        listed = [(i, places[name]) for i, name in enumerate(fitted.units.names) if name in places]
        same = fitted.units.names == model.units.names
        source, target = (
            (slice(None), slice(None)) if same else map(list, zip(*listed, strict=True))
        )
        draws[k][:, target] = fitted.beta[:, source]
        selected[k] = structure.selected(fitted.theta).any(axis=0)
        troubled += fitted.separated or not fitted.converged
        for effect in effects if aliased or curves else ():
            if any(term.start <= j < term.stop for term in effect.terms for j in aliased):
                # A level with no rows in this resample leaves its unpenalized term undetermined.
                draws[k][:, [0, *range(effect.start, effect.stop)]] = np.nan
            if effect.is_curve:
                curves[effect.start][k] = fitted.curve_of(effect, effect.grid)
    units = f"the clusters of {clusters}" if clusters else "the rows"
    description = f"{counted(times, 'resample')} of {units} (seed {seed})"
    notes = [f"{counted(troubled, 'resample')} had separation or did not converge."] * bool(
        troubled
    )
    resampled = _summarized(model, draws, selected, curves, description, level)
    return Bootstrap(
        replace(model, resampled=resampled, inference=None, notes=model.notes + notes), draws
    )


def _summarized(
    model: Model,
    draws: np.ndarray,
    selected: np.ndarray,
    curves: dict[int, np.ndarray],
    description: str,
    level: float,
) -> Resampled:
    effects, shares = model.units.effects, [(1 - level) / 2, (1 + level) / 2]
    known = ~np.isnan(draws)
    with warnings.catch_warnings():
        warnings.simplefilter(
            "ignore", RuntimeWarning
        )  # A coefficient may be unknown in every draw.
        lower, upper = (np.quantile if known.all() else np.nanquantile)(draws, shares, axis=0)
    steps = np.full(model.beta.shape, np.nan)
    for effect in effects:
        if effect.is_stepped and isinstance(factor := effect.variables[0], Factor):
            levels = draws[..., effect.start : effect.start + len(factor.answers)]
            steps[:, effect.start + 1 : effect.start + len(factor.answers)] = (
                np.diff(levels) != 0
            ).mean(axis=0)
    positions = {id(term): i for i, term in enumerate(model.design.structure.terms)}
    by_effect = [
        selected[:, [positions[id(term)] for term in effect.terms]].any(axis=1).mean()
        if effect.terms
        else np.nan
        for effect in effects
    ]
    bands = {start: np.quantile(values, shares, axis=0) for start, values in curves.items()}
    return Resampled(
        description,
        level,
        lower,
        upper,
        (draws != 0).mean(axis=0),
        steps,
        np.array(by_effect),
        bands,
    )
