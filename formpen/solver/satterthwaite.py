"""Satterthwaite's degrees of freedom, which say how well a contrast's variance is known."""

import numpy as np
from scipy import sparse

from formpen.solver.reml import RemlFit
from formpen.solver.variance_search import average_information

# Components that do the same work leave a direction with less than this share of information.
_SINGULAR = 1e-9


def satterthwaite(
    fit: RemlFit,
    loadings: sparse.csr_array,
    cases: float | None,
    root: np.ndarray,
    contrasts: np.ndarray,
) -> np.ndarray:
    """2 / var(log lᵀCl), for C = RᵀR and each column Rl of `contrasts`.

    `cases` is None where the dispersion is known. As in lmerTest, a variance of 0 counts as known.
    """
    posterior, loadings = fit.posterior, loadings[np.flatnonzero(fit.variances > 0)]
    free = np.isinf(posterior.prior[posterior.blocks.others]).sum()
    residual_df = None if cases is None else max(cases - free, 1)
    precision = posterior.precision()
    pull, per_df = precision * fit.theta, 1 / (residual_df or np.inf)
    information = average_information(posterior, loadings, pull, fit.dispersion, residual_df)
    # How each variance moves log lᵀCl: directly, and through the dispersion that goes with it.
    slopes = (loadings * precision**2) @ (root.T @ contrasts) ** 2 / (contrasts**2).sum(axis=0)
    slopes -= (loadings @ pull**2 / fit.dispersion * per_df)[:, None]
    sizes = np.sqrt(information.diagonal().clip(0))
    scale = np.divide(1, sizes, out=np.zeros(len(sizes)), where=sizes > 0)[:, None]
    values, vectors = np.linalg.eigh(information * scale * scale.T)
    known = values > _SINGULAR
    spread = (1 / values[known]) @ (vectors[:, known].T @ (slopes * scale)) ** 2
    with np.errstate(divide="ignore"):
        return np.maximum(1 / (per_df + spread), 1)
