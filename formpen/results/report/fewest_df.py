"""The degrees of freedom of a sum of coefficients."""

import numpy as np

from formpen.coding.units import Effect
from formpen.model.model import Model


def fewest_df(model: Model, effects: list[Effect]) -> float:
    """Beside random effects, the fewest that a coefficient of these effects has."""
    assert model.inference is not None
    if (each := model.inference.df) is not None:
        found = np.concatenate([each[:, e.start : e.stop].ravel() for e in effects])
        if not np.isnan(found).all():
            return float(np.nanmin(found))
    return min(model.dispersion_df, model.inference.population_df)
