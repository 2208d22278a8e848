"""The coefficients as a tidy table."""

import itertools
from typing import Any

import numpy as np
import pandas as pd

from formpen.coding.variables import Factor
from formpen.model import Model


def coefficient_table(model: Model) -> pd.DataFrame:
    terms: list[str] = []
    levels: list[str | None] = []
    rows: list[float] = []
    for effect in model.units.effects:
        count = effect.stop - effect.start
        factors = [variable for variable in effect.variables if isinstance(variable, Factor)]
        sides = [v.levels if isinstance(v, Factor) else [None] * v.width for v in effect.variables]
        terms += [effect.label] * count
        for cell in itertools.product(*sides):
            levels.append(
                ":".join(str(level) for level in cell if level is not None) if factors else None
            )
        is_main = len(factors) == len(effect.variables) == 1
        rows += factors[0].rows.tolist() if is_main else [np.nan] * count
    columns: dict[str, Any] = {"term": terms, "level": levels, "estimate": model.beta[0]}
    columns |= {name: values[0] for name, values in tests(model).items()}
    return pd.DataFrame(columns | {"rows": rows}, index=model.units.names)


def tests(model: Model) -> dict[str, np.ndarray]:
    """Wald tests shaped like β, NaN for what was not estimated; none under a penalty."""
    if model.inference is None:
        return {}
    from scipy import special

    errors = np.where(model.inference.std_errors > 0, model.inference.std_errors, np.nan)
    statistic = model.beta / errors
    if model.family.has_dispersion:
        tail = special.stdtr(model.inference.residual_df, -np.abs(statistic))
    else:
        tail = special.ndtr(-np.abs(statistic))
    return {"std_error": errors, "statistic": statistic, "p_value": 2 * tail}
