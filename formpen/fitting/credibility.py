"""The posterior covariance of a fit by REML, as a root that is small enough to save."""

import numpy as np
from scipy.linalg import lapack, solve_triangular

from formpen.coding.coded_terms import CodedTerm
from formpen.coding.codings import Dummy
from formpen.fitting.setup import Setup
from formpen.solver.posterior import Posterior

# Each level that is kept exactly costs a row of the root; these many numbers are some 2 MB of JSON.
_EXACT_CELLS = 100_000
# So few are always kept exactly.
_FEW_LEVELS = 20


def posterior_root(setup: Setup, posterior: Posterior) -> np.ndarray:
    """R, with RᵀR the covariance of the solver's θ in units of the dispersion.

    The levels of very large factors keep their variances and their covariances with the rest
    of the model, but given that rest are taken as independent. A row of data has one level of
    each, so all those levels can then share one row of R.
    """
    variances, crowded = posterior.variances(), crowded_factors(setup)
    exact = variances > 0
    for term in (term for terms in crowded for term in terms):
        exact[setup.stacking.positions[:, term.columns]] = False
    columns = np.flatnonzero(exact)
    scaled = np.zeros((len(variances), len(columns)))
    scaled[columns, np.arange(len(columns))] = variances[columns] ** -0.5
    root = across = posterior.solve(scaled).T
    if columns.size:
        factor, order, rank, _ = lapack.dpstrf(across[:, columns] * variances[columns] ** -0.5)
        root = solve_triangular(factor[:rank, :rank], across[order[:rank] - 1], trans="T")
    rows = [root]
    for terms in crowded:
        places = [setup.stacking.positions[:, term.columns].ravel() for term in terms]
        whole = posterior.root() if len(terms) > 1 else None
        # Cholesky's method, for the intercept and slopes of every group at once.
        for k, own in enumerate(places):
            known, row = np.vstack(rows), np.zeros((1, len(variances)))
            left = np.sqrt((variances[own] - _products(known, own, own)).clip(0))
            row[0, own] = left
            for other in places[k + 1 :]:
                assert whole is not None
                shared = _products(whole, own, other) - _products(known, own, other)
                shared += posterior.independent()[own, other]
                row[0, other] = np.divide(shared, left, out=np.zeros(len(own)), where=left > 0)
            rows.append(row)
    return np.vstack(rows)


def _products(root: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", root[:, left], root[:, right])


def crowded_factors(setup: Setup) -> list[list[CodedTerm]]:
    """For each factor with too many levels, its terms that have a coefficient for each."""
    by_factor: dict[tuple[int, int], list[CodedTerm]] = {}
    for term in setup.design_spec.terms:
        last = term.parts[-1]
        by_level = isinstance(last.coding, Dummy) and not last.centred and term.width == last.width
        if term.penalized and by_level:
            by_factor.setdefault((last.width, last.index), []).append(term)
    room, crowded = _EXACT_CELLS // setup.stacking.size, []
    for (levels, _), terms in sorted(by_factor.items()):
        room -= levels * len(terms)
        if room < 0 and levels > _FEW_LEVELS:
            crowded.append(terms)
    return crowded
