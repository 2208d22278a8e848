"""The solver's θ as the θ that is documented."""

import numpy as np

from formpen.fitting.setup import Setup
from formpen.model.model import Model


def reported(
    model: Model, setup: Setup, solved: np.ndarray, shifted: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """(k, size) of the solver's θ as (k, sets, coded) documented θ and (k, any cut-points)."""
    theta = setup.true_theta(setup.centred(solved), shifted)
    if not model.family.has_thresholds:
        return theta, solved[:, :0]
    # What centring moves into an intercept goes to the cut-points, in original units.
    constant = model.units.convert(theta)[..., 0]
    theta[..., 0] -= constant
    return theta, solved[:, : setup.stacking.intercepts] - constant
