"""relax=: a penalized fit, moved some or all of the way to its refit."""

import numpy as np

from formpen import limits
from formpen.fitting.identification import is_kept_by_level
from formpen.fitting.setup import Setup
from formpen.solver.path import Path
from formpen.solver.refits import Refitter

# With more columns than cases, a refit of over this share of the cases mostly fits noise, slowly.
_WIDE_SHARE = 0.5
# As in glmnet, a refit otherwise leaves this many degrees of freedom.
_SPARE_CASES = 2


def refitter_for(setup: Setup, path: Path) -> Refitter:
    """For the lanes of `path`. It frees the coefficients that `Fit.refit` does."""
    design_spec, problem = setup.design_spec, path.problem
    bundles = np.arange(design_spec.width)
    for term in design_spec.terms:
        if term.width > 1 and not is_kept_by_level(term):
            bundles[term.columns] = term.start
    cases = setup.design.statistics.cases[: problem.lanes]
    room = cases * _WIDE_SHARE if setup.is_wide else cases - _SPARE_CASES
    room = np.minimum(room * setup.stacking.sets, limits.UNPENALIZED_COLUMNS)
    bundles, newton = bundles[setup.stacking.columns], path.newton
    return Refitter(problem, bundles, cases, room, newton.rows.workers, newton.moments)


def relaxed(setup: Setup, path: Path, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The blend for (lanes, size) θ, and whether each lane has a refit to blend with."""
    assert setup.relax is not None
    refit = refitter_for(setup, path).refit(theta, exact=True)
    return blend(theta, refit.theta, setup.relax), refit.exists


def blend(penalized: np.ndarray, refit: np.ndarray, share: float) -> np.ndarray:
    """Exact where both agree, as at a bound."""
    return refit if share == 1 else penalized + share * (refit - penalized)
