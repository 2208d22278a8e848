"""How far a fit is from its optimality conditions, using nothing of formpen but its outputs."""

import math

import numpy as np
import pandas as pd
from scipy import optimize, stats
from scipy.special import expit, softmax

import formpen
from checks.generation import Case, Term
from checks.survival import cox_slopes


def loss_slopes(case: Case, fit: formpen.Fit) -> tuple[np.ndarray, np.ndarray]:
    """Each row's derivative of the loss in its links, and the derivative in any cut-points."""
    y, link = case.data["y"].to_numpy(), fit.predict(case.data, type="link").to_numpy()
    weights = row_weights(case)
    if case.family == "cox":
        return cox_slopes(case, link, weights)[:, None], np.zeros(0)
    if case.family == "multinomial":
        return (softmax(link, axis=1) - np.eye(4)[y]) * weights[:, None], np.zeros(0)
    if case.family == "ordinal":
        cuts = np.concatenate([[-np.inf], fit.thresholds, [np.inf]])
        upper, lower = cuts[y + 1] - link, cuts[y] - link
        # Each density over the probability of the class, in a form that keeps its digits.
        apart = 1 / np.expm1(cuts[y + 1] - cuts[y])
        up, down = weights * (expit(-upper) + apart), weights * (expit(lower) + apart)
        at_cuts = np.bincount(y, down, 4)[1:] - np.bincount(y, up, 4)[:-1]
        return (up - down)[:, None], at_cuts
    sign, mean = 2 * y - 1, np.exp(np.minimum(link, 700))
    slopes = {
        "gaussian": lambda: 2 * (link - y),
        "poisson": lambda: mean - y,
        "negbin": lambda: (mean - y) / (1 + mean / fit.stats["theta"]),
        "gamma": lambda: 1 - y / mean,
        "tweedie": lambda: np.exp(link / 2) - y * np.exp(np.minimum(-link / 2, 700)),
        "logit": lambda: -sign * expit(-sign * link),
        "probit": lambda: -sign * np.exp(stats.norm.logpdf(link) - stats.norm.logcdf(sign * link)),
        "cloglog": lambda: np.where(
            y == 1, -mean / np.expm1(np.clip(mean, 1e-300, 700)) * (mean < 700), mean
        ),
    }
    slope = slopes[case.link if case.family == "binomial" else case.family]()
    return (slope * weights)[:, None], np.zeros(0)


def shape_gain(case: Case, fit: formpen.Fit) -> float:
    """The log likelihood, per unit of weight, that another θ would gain at the fitted means."""
    mean, shape = fit.predict(case.data).to_numpy(), fit.stats["theta"]
    others = np.append(np.geomspace(1e-3, 1e4, 15), min(shape, 1e4) * np.array([0.999, 1.001]))
    return max(_likelihood(case, mean, t) for t in others) - _likelihood(case, mean, shape)


def _likelihood(case: Case, mean: np.ndarray, shape: float) -> float:
    y = case.data["y"].to_numpy()
    law = stats.poisson(mean) if np.isinf(shape) else stats.nbinom(shape, shape / (shape + mean))
    return float(np.average(law.logpmf(y), weights=row_weights(case)))


def row_weights(case: Case) -> np.ndarray:
    columns = list(case.arguments.values())
    return case.data[columns].prod(axis=1).to_numpy(float)


def _null_error(case: Case, weights: np.ndarray) -> float:
    """The root mean squared error of the Gaussian model with no terms."""
    left = (case.data["y"] - case.data["shift"] * case.has_offset).to_numpy(float)
    left = left - np.average(left, weights=weights) * case.intercept
    return math.sqrt(np.average(left**2, weights=weights))


def _null_curvature(case: Case, weights: np.ndarray) -> float:
    """A row's expected second derivative of the loss in its link, with an intercept at most."""
    y = case.data["y"].to_numpy()
    if case.family in ("multinomial", "ordinal"):
        shares = np.bincount(y, weights) / weights.sum() if case.intercept else np.full(4, 1 / 4)
        return (
            (1 - shares @ shares) / 4 if case.family == "multinomial" else (1 - sum(shares**3)) / 3
        )
    mean = np.average(y, weights=weights)
    if case.family == "binomial":
        law = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}[case.link]
        link = law.ppf(mean) * case.intercept
        return law.pdf(link) ** 2 / (law.cdf(link) * law.sf(link))
    if case.family == "negbin":
        mean, bounds = mean if case.intercept else 1.0, (-12, 14)
        best = optimize.minimize_scalar(
            lambda t: -_likelihood(case, np.array(mean), np.exp(t)),
            bounds=bounds,
            options={"xatol": 1e-9},
        )
        return mean / (1 + mean / (case.shape or np.exp(best.x)))
    power = {"poisson": 1, "cox": 1, "tweedie": 0.5}.get(case.family, 0) * case.intercept
    return mean**power * (1 + (case.family == "gaussian"))


def pulls(case: Case, fit: formpen.Fit) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """X, the loss's pull on each coefficient, the most it could be, and that share at any cuts."""
    x, weights = fit.design.matrix(case.data).to_numpy(), row_weights(case)
    slopes, at_cuts = loss_slopes(case, fit)
    if case.intercept:
        # The intercept's own condition holds, so centring changes no pull; it sharpens the test.
        x = np.hstack([x[:, :1], x[:, 1:] - np.median(x[:, 1:], axis=0)])
    y = case.data["y"].to_numpy(float)
    variance = np.cov(y, aweights=weights, ddof=0) if case.family == "gaussian" else 1.0
    # A floor for fits that all but interpolate, whose slopes are mostly rounding.
    length = math.sqrt((slopes**2).sum(axis=1) @ (1 / weights) + 1e-4 * variance * weights.sum())
    reach = np.sqrt(weights @ x**2)[:, None] * length + 1e-300
    return x, -x.T @ slopes, reach, np.abs(at_cuts).max(initial=0) / reach[0, 0]


def worst_violation(case: Case, fit: formpen.Fit) -> float:
    """The largest unbalanced pull on a coefficient, as a share of the most that could act on it."""
    (x, pull, reach, at_cuts), transforms = pulls(case, fit), fit.design.transforms
    theta, owners = fit.theta.to_numpy().reshape(pull.shape), transforms["term"]
    owners = owners.reindex(fit.design.columns)
    weights, is_gaussian = row_weights(case), case.family == "gaussian"
    null_error = _null_error(case, weights) if is_gaussian else 1.0
    lam = fit.lam * (weights.sum() * (1 + is_gaussian) if case.objective == "mean" else 1)
    left = [at_cuts] + [np.abs(pull[0] / reach[0]).max()] * case.intercept
    centred = x - np.average(x, axis=0, weights=weights)
    curvatures = _null_curvature(case, weights) * weights @ centred**2
    blocked = [term for term in case.terms if term.block]
    for terms in [[term] for term in case.terms if not term.block] + [blocked] * bool(blocked):
        at = np.flatnonzero(owners.isin([term.label for term in terms]))
        by_label = {term.label: term for term in terms}
        ranges = np.array(
            [_range(by_label[owners.iloc[j]], transforms, owners.index[j]) for j in at]
        )
        shifts = sum(all("ref=none" in side.options for side in term.sides) for term in terms)
        # A bounded number has its indicator of gaps in a group of its own.
        apart = math.isfinite(terms[0].range[1] - terms[0].range[0]) and not terms[0].block
        for k in np.array_split(np.arange(len(at)), len(at) if apart else 1):
            excess = _excess(
                case,
                terms,
                theta[at[k]],
                pull[at[k]],
                ranges[k],
                lam,
                null_error,
                curvatures[at].sum() / (len(at) - shifts),
            )
            left.append(np.abs(excess / (reach[at[k]] + 1e-3 * lam)).max())
    return float(np.max(left))


def _range(term: Term, transforms: pd.DataFrame, column: str) -> tuple[float, float]:
    if column.endswith("[(missing)]"):
        return -math.inf, math.inf
    low, high = term.range
    if term.sides[0].coding == "fdiff":
        return -high, -low
    scale = transforms.loc[column, "scale"] if math.isfinite(high - low) else 1
    return low * scale, high * scale


def _excess(
    case: Case,
    terms: list[Term],
    theta: np.ndarray,
    pull: np.ndarray,
    ranges: np.ndarray,
    lam: float,
    null_error: float,
    curvature: float,
) -> np.ndarray:
    """The part of the pull that no subgradient of the penalty, and no bound, can balance."""
    first, mix = terms[0], case.alpha
    lam *= first.weight
    if first.penalty == "fused" and first.sides[0].coding == "dummy":
        sets = zip(theta.T, pull.T, strict=True)
        levels = first.sides[0].levels + int(case.data[first.label].hasnans)
        return np.array([_fused_excess(*pair, lam, levels) for pair in sets]).T
    root = math.sqrt(sum(math.prod(side.size for side in term.sides) for term in terms))
    absolute, square, norm = lam * np.array(
        {
            "free": (0, 0, 0),
            "ridge": (0, 1, 0),
            "lasso": (1, 0, 0),
            "fused": (1, 0, 0),
            "enet": (mix, (1 - mix) / null_error, 0),
            "group": (0, 0, root),
            "coop": (0, 0, root),
            "mcp": (0, 0, root),
            "scad": (0, 0, root),
            "sgl": (mix, 0, (1 - mix) * root),
        }[first.penalty]
    )
    fall = curvature * np.linalg.norm(theta)
    if first.penalty == "mcp":
        norm = max(norm - fall / case.gamma, 0)
    elif first.penalty == "scad":
        norm = np.clip((case.gamma * norm - fall) / (case.gamma - 1), 0, norm)
    low, high = ranges[:, :1], ranges[:, 1:]
    if (theta < low - 1e-12 * np.abs(low)).any() or (theta > high + 1e-12 * np.abs(high)).any():
        return np.full(theta.shape, np.inf)
    parts = [theta.clip(min=0), theta.clip(max=0)] if first.penalty == "coop" else [theta]
    pull = (
        pull - square * theta * (1 if case.objective == "mean" else 2) - absolute * np.sign(theta)
    )
    pull = pull - sum(norm * part / np.linalg.norm(part) for part in parts if part.any())
    slack = absolute * (theta == 0)
    at_low, at_high = (np.isclose(theta, end, rtol=1e-12, atol=0) for end in (low, high))
    excess = pull - np.clip(
        pull, np.where(at_low, -np.inf, -slack), np.where(at_high, np.inf, slack)
    )
    sides = [excess > 0, excess < 0] if first.penalty == "coop" else [excess != 0]
    for part, side in zip(parts, sides, strict=True):
        held = side & (theta == 0)
        if held.any() and not part.any():
            excess[held] *= max(1 - norm / np.linalg.norm(excess[held]), 0)
    return excess


def _fused_excess(theta: np.ndarray, pull: np.ndarray, lam: float, levels: int) -> np.ndarray:
    """No subset of merged levels may be pulled away harder than its pairs hold it."""
    count, weight = len(theta), 2 * lam / levels
    if count < levels:
        theta, pull = np.append(theta, 0), np.append(pull, -pull.sum())
    pull, excess = pull - weight * np.sign(theta[:, None] - theta).sum(axis=1), np.zeros(levels)
    for value in np.unique(theta):
        members = np.flatnonzero(theta == value)
        sizes, ordered = np.arange(1, len(members) + 1), np.sort(pull[members])
        beyond = np.abs([ordered.cumsum(), ordered[::-1].cumsum()]) - weight * sizes * (
            len(members) - sizes
        )
        # Charged to the level with the largest pull: a level with no rows has no reach.
        charged = members[members < count]
        excess[charged[np.abs(pull[charged]).argmax()] if len(charged) else -1] = max(
            beyond.max(), 0
        )
    return np.full(count, 0.0) if excess.max() <= 1e-7 * weight else excess[:count]
