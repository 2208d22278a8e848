"""Whether a fit is optimal at the λs that REML reports, and those λs maximize its criterion.

Of formpen it takes the outputs, and the coding's statement of which columns share a variance.
"""

import numpy as np
from scipy.special import expit

import formpen
from checks.generation import Case
from checks.optimality import loss_slopes, pulls, row_weights

_NUDGES = (0.8, 1.25)


def prior_variances(fit: formpen.Fit) -> tuple[np.ndarray, np.ndarray]:
    """(components, coded columns): each one's share of the variance, and where it has any say."""
    components, terms = fit._model.components, fit.design.design_spec.terms
    loadings = np.zeros((len(components), len(fit.design.columns)))
    for position, term in enumerate(terms):
        if own := [k for k, component in enumerate(components) if position in component.terms]:
            for i, (_, values) in enumerate(term.components()):
                loadings[own[0 if term.block else i], term.start : term.stop] += values
    return loadings / fit.components[["lam"]].to_numpy(), loadings.any(axis=0)


def score_violation(case: Case, fit: formpen.Fit, only_random: bool = False) -> float:
    """The loss's pull on a coefficient must be that of its prior, or 0 if it has none."""
    (shares, has_prior), (_, pull, reach, at_cuts) = prior_variances(fit), pulls(case, fit)
    theta, variance = fit.theta.to_numpy().reshape(pull.shape), shares.sum(axis=0)
    is_held = has_prior & (variance == 0)
    assert not theta[is_held].any(), "a coefficient with no variance is not 0"
    precision = np.divide(1, variance, out=np.zeros(len(variance)), where=variance > 0)
    excess = pull - (1 + (case.family == "gaussian")) * precision[:, None] * theta
    checked = ~is_held & (has_prior | (not only_random))
    return float(max(np.abs(excess / reach)[checked].max(initial=0), at_cuts))


def criterion_gain(case: Case, fit: formpen.Fit) -> float:
    """How far -2 log restricted likelihood falls if one variance is nudged. For a logit or Poisson
    counts it is that of the working model; other families are not checked.
    """
    link, weights = fit.predict(case.data, type="link").to_numpy(), row_weights(case)
    kind = case.link if case.family == "binomial" else case.family
    if kind not in ("gaussian", "poisson", "logit"):
        return 0.0
    slopes = loss_slopes(case, fit)[0][:, 0] / (1 + (kind == "gaussian"))
    if kind != "gaussian":
        weights = weights * (np.exp(link) if kind == "poisson" else expit(link) * expit(-link))
    root, (shares, has_prior) = np.sqrt(weights + 1e-300), prior_variances(fit)
    x, theta = pulls(case, fit)[0] * root[:, None], fit.theta.to_numpy()
    target = x[:, has_prior] @ theta[has_prior] - slopes / root
    free = x[:, ~has_prior] / (np.linalg.norm(x[:, ~has_prior], axis=0) + 1e-300)
    basis, sizes, _ = np.linalg.svd(free, full_matrices=False)
    basis = basis[:, sizes > 1e-9]
    both = np.column_stack([x[:, has_prior], target])
    both = np.linalg.qr(both - basis @ (basis.T @ both), mode="r")
    cases = case.data["n"].sum() if "counts" in case.arguments else len(x)

    def criterion(variance: np.ndarray) -> float:
        scaled = both * np.append(np.sqrt(variance[has_prior]), 1)
        prior = np.eye(has_prior.sum(), has_prior.sum() + 1)
        *pivots, rest = np.linalg.qr(np.vstack([scaled, prior]), mode="r").diagonal() ** 2
        misfit = (cases - basis.shape[1]) * np.log(rest) if kind == "gaussian" else rest
        return float(np.log(pivots).sum() + misfit)

    variance = shares.sum(axis=0)
    nudged = [variance + (nudge - 1) * own for own in shares if own.any() for nudge in _NUDGES]
    return criterion(variance) - min(map(criterion, [variance, *nudged]))


def selection_violation(case: Case, fit: formpen.Fit, variable: str) -> float:
    """For s(variable) under `group`, which selects its line and its curves apart."""
    _, pull, reach, _ = pulls(case, fit)
    theta = fit.theta.to_numpy().reshape(pull.shape)
    at = np.flatnonzero(fit.design.transforms["term"].reindex(fit.design.columns) == variable)
    total = row_weights(case).sum() * (1 + (case.family == "gaussian"))
    lam, left = fit.lam * (total if case.objective == "mean" else 1), []
    for part in (at[:1], at[1:]):
        if size := np.linalg.norm(theta[part]):
            excess = pull[part] - lam * theta[part] / size
        else:
            excess = pull[part] * max(1 - lam / np.linalg.norm(pull[part]), 0)
        left.append(np.abs(excess / (reach[part] + 1e-3 * lam)).max())
    return float(max(left))
