"""The negative binomial's θ for a final fit, after which it is held like one that was given."""

import numpy as np

from formpen.fitting.setup import Setup
from formpen.solver.path import Path
from formpen.solver.reweighting import ReweightedNewton


def with_shape(setup: Setup, path: Path, solved: np.ndarray) -> tuple[Setup, float, float]:
    """With the θ that is best for these coefficients; at that θ, their loss and the null loss."""
    assert isinstance(path.newton, ReweightedNewton)
    setup = setup.with_family(path.newton.fitted_family(solved[None]))
    held = Path(setup.problem.first_lane(), path.newton.rows.workers)
    return setup, held.newton.evaluate(solved[None]).loss[0], held.null_loss()
