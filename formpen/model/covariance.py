"""The covariance of the coefficients and cut-points, in original units."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from formpen.coding.units import Effect
from formpen.errors import FormpenError
from formpen.model import prediction
from formpen.model.model import Model, shrunken

# A spread below this share of its parts' is rounding: they are tied, as merged levels are.
_TIED = 1e-9


class Covariance(NamedTuple):
    """Arrays have an item for each coefficient, set after set, and then for each cut-point."""

    estimates: np.ndarray
    # 0 where the coding fixes the coefficient; NaN where it has no standard error.
    errors: np.ndarray
    df: np.ndarray
    # R, with RᵀR the covariance of those whose errors are above 0.
    root: np.ndarray

    @classmethod
    def of(cls, model: Model, purpose: str) -> Covariance:
        inference = model.inference
        if inference is None:
            cause = "a penalty" if model.lam else "a constraint that binds"
            hint = "Use effect() for one variable, or refit(), whose errors are optimistic."
            raise FormpenError(
                f"{purpose} needs standard errors, and a fit with {cause} has none.",
                hint=hint if model.lam else "Use bootstrap() for the spread of its estimates.",
            )
        if inference.tested_root is None:
            raise FormpenError(
                f"{purpose} needs covariances that an older version of formpen did not save.",
                hint="Fit the formula again: formpen.fit(fit.formula, data).",
            )
        errors = inference.std_errors
        if model.components:
            errors = np.where(shrunken(model.design), np.nan, errors)
        cuts = () if model.thresholds is None else model.thresholds
        estimates = np.append(model.beta, cuts)
        df = np.full(len(estimates), fewest_df(model), float)
        if inference.df is not None:
            df[: inference.df.size] = inference.df.ravel()
        root = inference.tested_root * np.sqrt(inference.dispersion)
        return cls(estimates, np.append(errors, inference.threshold_errors), df, root)

    def roots(self, positions: np.ndarray) -> np.ndarray:
        """The root's columns for these coefficients; 0 or NaN where their errors are."""
        errors, places = self.errors[positions], np.cumsum(self.errors > 0) - 1
        columns = np.tile(errors, (max(len(self.root), 1), 1))
        columns[: len(self.root), errors > 0] = self.root[:, places[positions[errors > 0]]]
        return columns


def fewest_df(model: Model, effects: Sequence[Effect] = ()) -> float:
    """The degrees of freedom of an error that rests on these effects; inf for a z test.

    Beside random effects, the fewest among their coefficients, or else among all.
    """
    assert model.inference is not None
    if (each := model.inference.df) is not None:
        own = np.concatenate([[], *(each[:, e.start : e.stop].ravel() for e in effects)])
        if (own > 0).any():
            return float(own[own > 0].min())
    return min(model.dispersion_df, model.inference.population_df)


def spread(roots: np.ndarray, of_parts: np.ndarray) -> np.ndarray:
    """The standard errors of sums, from their roots and the totals of their parts' errors."""
    errors = np.linalg.norm(roots, axis=0)
    return np.where(errors <= _TIED * of_parts, 0.0, errors)


def threshold_names(model: Model) -> list[str]:
    return [f"{below}|{above}" for below, above in itertools.pairwise(model.family.classes)]


def covariance_table(model: Model) -> pd.DataFrame:
    covariance, labels = Covariance.of(model, "vcov"), model.units.names
    # The cut-points, or the baselines, stand in the intercept's place.
    if first := int(model.thresholds is not None or model.family.is_survival):
        labels = [*labels[1:], *threshold_names(model)]
    # After selection most are 0, so only the others are multiplied.
    errors = covariance.errors[first:]
    matrix, tested = np.zeros((len(errors), len(errors))), np.flatnonzero(errors > 0)
    roots = covariance.roots(tested + first)
    matrix[np.ix_(tested, tested)] = roots.T @ roots
    matrix[np.isnan(errors)] = matrix[:, np.isnan(errors)] = np.nan
    index = prediction.by_class(model, labels)
    return pd.DataFrame(matrix, index, index, copy=False)
