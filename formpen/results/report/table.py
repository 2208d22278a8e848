"""The coefficients as a tidy table."""

import itertools
from typing import Any

import numpy as np
import pandas as pd

from formpen.coding.variables import MISSING, Factor
from formpen.errors import FormpenError
from formpen.model.covariance import Covariance, fewest_df, spread, threshold_names
from formpen.model.model import Model

_STEP_COLUMNS = ("std_error", "p_value", "lower", "upper")
_ON_RATIO_SCALE = ("estimate", "lower", "upper", "step", "step_lower", "step_upper")


def coefficient_table(model: Model, level: float = 0.95) -> pd.DataFrame:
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
    if model.inference:
        errors, df = columns["std_error"], model.inference.df
        columns |= confidence_limits(model, model.beta, errors, df, level) | _steps(model, level)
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
        return frame.iloc[model.listed]
    return pd.concat([frame.iloc[1:], _threshold_table(model, model.thresholds, level)])


def as_ratios(model: Model, table: pd.DataFrame) -> pd.DataFrame:
    """The exponential of each estimate and limit; errors and tests stay on the link's scale."""
    # A multinomial's are ratios of the odds of one class against another.
    if not (model.family.ratio_name or len(model.beta) > 1):
        raise FormpenError(
            f"the effects of this {model.family.name} model are no ratios.",
            hint="ratio=True is for log, logit and cloglog links.",
        )
    with np.errstate(over="ignore"):
        return table.assign(**{c: np.exp(table[c]) for c in _ON_RATIO_SCALE if c in table})


def _steps(model: Model, level: float) -> dict[str, np.ndarray]:
    """Shaped like β: under a difference coding, each level's step from the one before it."""
    assert model.inference is not None
    is_step = np.zeros(model.beta.shape, bool)
    for effect in model.units.effects:
        if effect.is_stepped and effect.factor:
            is_step[:, effect.start + 1 : effect.start + len(effect.factor.answers)] = True
    if not is_step.any() or model.inference.tested_root is None:
        return {}
    covariance, at = Covariance.of(model, "table()"), np.flatnonzero(is_step & ~model.implied)
    steps, errors, df = np.full((3, *model.beta.shape), np.nan)
    steps.flat[at] = covariance.estimates[at] - covariance.estimates[at - 1]
    roots = covariance.roots(at) - covariance.roots(at - 1)
    errors.flat[at] = spread(roots, covariance.errors[at] + covariance.errors[at - 1])
    df.flat[at] = np.fmin(covariance.df[at], covariance.df[at - 1])
    found = wald(model, steps, errors, df) | confidence_limits(model, steps, errors, df, level)
    return {"step": steps} | {f"step_{name}": found[name] for name in _STEP_COLUMNS}


def _threshold_table(model: Model, thresholds: np.ndarray, level: float) -> pd.DataFrame:
    names = threshold_names(model)
    table = {"term": "Cut-point", "level": names, "estimate": thresholds}
    tested = wald(model, thresholds, model.inference.threshold_errors) if model.inference else {}
    if model.inference:
        tested |= confidence_limits(model, thresholds, tested["std_error"], None, level)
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
    from scipy import special

    errors = np.where(errors > 0, errors, np.nan)
    statistic = estimates / errors
    tail = special.stdtr(fewest_df(model) if df is None else df, -np.abs(statistic))
    return {"std_error": errors, "statistic": statistic, "p_value": 2 * tail}


def confidence_limits(
    model: Model, estimates: np.ndarray, errors: np.ndarray, df: np.ndarray | None, level: float
) -> dict[str, np.ndarray]:
    """The Wald interval that goes with `wald`'s test."""
    from scipy import special

    multiple = special.stdtrit(fewest_df(model) if df is None else df, (1 + level) / 2)
    reach = multiple * np.where(errors > 0, errors, np.nan)
    return {"lower": estimates - reach, "upper": estimates + reach}
