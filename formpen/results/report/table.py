"""The coefficients as a tidy table."""

import itertools
from typing import Any

import numpy as np
import pandas as pd

from formpen.coding.variables import MISSING, Factor
from formpen.model.model import Model


def coefficient_table(model: Model) -> pd.DataFrame:
    terms: list[str] = []
    levels: list[str | None] = []
    rows: list[float] = []
    for effect in model.units.effects:
        count = effect.stop - effect.start
        sides = [
            v.levels
            if isinstance(v, Factor)
            else [None] * v.value_width + [MISSING] * v.has_missing
            for v in effect.variables
        ]
        terms += [effect.label] * count
        for cell in itertools.product(*sides):
            named = [str(level) for level in cell if level is not None]
            levels.append(":".join(named) if named else None)
        rows += effect.factor.rows.tolist() if effect.factor else [np.nan] * count
        if effect.number and effect.gap is not None:
            rows[-1] = effect.number.missing_rows
    sets, columns = len(model.beta), {"estimate": model.beta, **tests(model)}
    if model.inference and model.inference.df is not None:
        columns["df"] = np.where(np.isnan(columns["statistic"]), np.nan, model.inference.df)
    if model.implied.any():
        columns["implied"] = model.implied
    if resampled := model.resampled:
        sizes = [effect.stop - effect.start for effect in model.units.effects]
        columns |= {
            "lower": resampled.lower,
            "upper": resampled.upper,
            "selected": resampled.selected,
        }
        columns["step_selected"] = resampled.step_selected
        columns["term_selected"] = np.tile(np.repeat(resampled.effect_selected, sizes), (sets, 1))
    table: dict[str, Any] = {}
    if sets > 1:
        table["class"] = np.repeat(np.array(model.family.classes, object), len(terms))
    table |= {"term": terms * sets, "level": levels * sets}
    table |= {name: values.ravel() for name, values in columns.items()}
    frame = pd.DataFrame(table | {"rows": rows * sets}, index=model.units.names * sets, copy=True)
    if model.thresholds is None:
        return frame
    return pd.concat([frame.iloc[1:], _threshold_table(model, model.thresholds)])


def threshold_names(model: Model) -> list[str]:
    return [f"{below}|{above}" for below, above in itertools.pairwise(model.family.classes)]


def _threshold_table(model: Model, thresholds: np.ndarray) -> pd.DataFrame:
    names = threshold_names(model)
    table = {"term": "Cut-point", "level": names, "estimate": thresholds}
    tested = wald(model, thresholds, model.inference.threshold_errors) if model.inference else {}
    if model.resampled:
        tested = dict(zip(("lower", "upper"), model.resampled.threshold_range, strict=True))
    return pd.DataFrame(table | tested, index=names)


def tests(model: Model) -> dict[str, np.ndarray]:
    """Tests shaped like β; none under a penalty."""
    if model.inference is None:
        return {}
    # An implied coefficient is a multiple of an interaction's, and would only repeat its test.
    errors = np.where(model.implied, np.nan, model.inference.std_errors)
    found = wald(model, model.beta, errors, model.inference.df)
    # Nor has a number's gap a test, which would only ask whether it acts like a value of 0.
    gaps = [effect.gap for effect in model.units.effects if effect.gap is not None]
    found["statistic"][:, gaps] = found["p_value"][:, gaps] = np.nan
    return found


def wald(
    model: Model, estimates: np.ndarray, errors: np.ndarray, df: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """NaN for what was not estimated."""
    assert model.inference is not None
    from scipy import special

    errors = np.where(errors > 0, errors, np.nan)
    statistic = estimates / errors
    fewest = min(model.dispersion_df, model.inference.population_df)
    tail = special.stdtr(fewest if df is None else df, -np.abs(statistic))
    return {"std_error": errors, "statistic": statistic, "p_value": 2 * tail}
