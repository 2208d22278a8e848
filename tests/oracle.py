"""The penalized objective, written from its definition and minimized by cvxpy.

A test describes the coded columns as a list of `Group`s, in the design's order. Nothing here
asks formpen what it thinks the groups, sizes or penalties are. A new family is one entry of
`FAMILIES`, a new penalty one of `PENALTIES`, and a constraint a `Group`'s `constraints`.
"""

import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest
from scipy.special import expit, gammaln, xlogy


class WithoutCvxpy:
    """Skips a test at its first use of cvxpy, so that the others in its file still run."""

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        pytest.skip("cvxpy needs osqp and qdldl, which have no build for Python 3.15")


try:
    import cvxpy as cp
except ModuleNotFoundError:
    if sys.version_info < (3, 15):
        raise
    cp = WithoutCvxpy()


@dataclass(frozen=True)
class Family:
    loss: Callable  # (y, cvxpy linear predictor) -> loss of each row
    slope: Callable  # (y, linear predictor) -> its derivative
    unit_deviance: Callable  # (y, mean) -> deviance of each row
    mean_divisor: float = 1  # objective=mean divides the loss by this many total weights


FAMILIES = {
    "gaussian": Family(
        loss=lambda y, eta: cp.square(y - eta),
        slope=lambda y, eta: 2 * (eta - y),
        unit_deviance=lambda y, mean: (y - mean) ** 2,
        mean_divisor=2,
    ),
    "binomial": Family(
        loss=lambda y, eta: cp.logistic(eta) - cp.multiply(y, eta),
        slope=lambda y, eta: expit(eta) - y,
        unit_deviance=lambda y, mean: -2 * (xlogy(y, mean) + xlogy(1 - y, 1 - mean)),
    ),
    "poisson": Family(
        loss=lambda y, eta: cp.exp(eta) - cp.multiply(y, eta) + gammaln(y + 1),
        slope=lambda y, eta: np.exp(eta) - y,
        unit_deviance=lambda y, mean: 2 * (xlogy(y, y / mean) - y + mean),
    ),
    "gamma": Family(
        loss=lambda y, eta: cp.multiply(y, cp.exp(-eta)) + eta - np.log(y) - 1,
        slope=lambda y, eta: 1 - y * np.exp(-eta),
        unit_deviance=lambda y, mean: 2 * (y / mean - np.log(y / mean) - 1),
    ),
    "tweedie": Family(
        loss=lambda y, eta: 2 * cp.multiply(y, cp.exp(-eta / 2)) + 2 * cp.exp(eta / 2) - 4 * y**0.5,
        slope=lambda y, eta: np.exp(eta / 2) - y * np.exp(-eta / 2),
        unit_deviance=lambda y, mean: 4 * (y**0.5 - mean**0.5) ** 2 / mean**0.5,
    ),
}


@dataclass(frozen=True)
class Group:
    width: int
    penalty: str
    size: float = 1
    weight: float = 1
    alpha: float = 0.5
    constraints: Callable = lambda theta: []


@dataclass(frozen=True)
class Penalty:
    # (cvxpy coefficients, group, factor on squares, Gaussian sd) -> pen(θ)
    value: Callable
    # (minus the loss's gradient, group) -> for each column, the λ above which it must be zero
    entry: Callable


def never_zero(pull, group):
    return np.full(len(pull), np.inf)


def coop_entry(pull, group):
    up, down = np.linalg.norm(np.maximum(pull, 0)), np.linalg.norm(np.minimum(pull, 0))
    side = np.where(pull > 0, up, down)
    # The sign of a pull near zero is the solver's rounding, so either side may claim the column.
    side[np.abs(pull) < 1e-3 * max(up, down)] = max(up, down)
    return side / np.sqrt(group.size)


def all_pairs(theta, group, squares, sd):
    """`size` is the number of levels; a reference level has the effect 0."""
    effects = (
        cp.hstack([theta, np.zeros(group.size - group.width)])
        if group.size > group.width
        else theta
    )
    first, second = np.triu_indices(group.size, 1)
    return 2 / group.size * cp.norm1(effects[first] - effects[second])


def sparse_group_entry(pull, group):
    return np.abs(pull) / group.alpha


PENALTIES = {
    "pairs": Penalty(all_pairs, never_zero),
    "sgl": Penalty(
        lambda theta, group, squares, sd: (
            group.alpha * cp.norm1(theta)
            + (1 - group.alpha) * np.sqrt(group.size) * cp.norm2(theta)
        ),
        sparse_group_entry,
    ),
    "free": Penalty(lambda theta, group, squares, sd: 0, never_zero),
    "ridge": Penalty(lambda theta, group, squares, sd: squares * cp.sum_squares(theta), never_zero),
    "lasso": Penalty(
        lambda theta, group, squares, sd: cp.norm1(theta), lambda pull, group: np.abs(pull)
    ),
    "enet": Penalty(
        lambda theta, group, squares, sd: (
            group.alpha * cp.norm1(theta) + (1 - group.alpha) * squares * cp.sum_squares(theta) / sd
        ),
        lambda pull, group: np.abs(pull) / group.alpha,
    ),
    "group": Penalty(
        lambda theta, group, squares, sd: np.sqrt(group.size) * cp.norm2(theta),
        lambda pull, group: np.full(len(pull), np.linalg.norm(pull) / np.sqrt(group.size)),
    ),
    "coop": Penalty(
        lambda theta, group, squares, sd: (
            np.sqrt(group.size) * (cp.norm2(cp.pos(theta)) + cp.norm2(cp.neg(theta)))
        ),
        coop_entry,
    ),
}


class Problem:
    """loss + λ Σ pen(θ_g) on a coded matrix; `groups` covers every column but `Intercept`."""

    def __init__(self, matrix, y, family, groups, *, weights=None, offset=None, objective="sum"):
        self.columns = matrix.columns
        self.x = matrix.to_numpy(float)
        self.y = np.asarray(y, float)
        self.family = FAMILIES[family]
        self.offset = np.zeros(len(y)) if offset is None else np.asarray(offset, float)
        weights = np.ones(len(y)) if weights is None else np.asarray(weights, float)
        averaged = objective == "mean"
        self.weights = weights / (self.family.mean_divisor * weights.sum() if averaged else 1)
        self.squares = 0.5 if averaged else 1
        self.sd = 1
        if family == "gaussian":
            left = self.y - self.offset
            left -= np.average(left, weights=weights) * ("Intercept" in self.columns)
            self.sd = np.sqrt(np.average(left**2, weights=weights))

        penalizable = np.flatnonzero(self.columns != "Intercept")
        ends = np.cumsum([group.width for group in groups])
        assert ends[-1] == len(penalizable), f"the groups do not describe {list(self.columns)}"
        self.groups = list(zip(groups, np.split(penalizable, ends[:-1]), strict=True))

    def loss(self, theta):
        return self.weights @ self.family.loss(self.y, self.x @ theta + self.offset)

    def objective(self, theta, lam):
        return self.loss(theta) + lam * sum(
            group.weight * PENALTIES[group.penalty].value(theta[at], group, self.squares, self.sd)
            for group, at in self.groups
        )

    def value(self, theta, lam):
        return float(self.objective(cp.Constant(np.asarray(theta, float)), lam).value)

    def solve(self, lam):
        theta = cp.Variable(len(self.columns))
        constraints = [rule for group, at in self.groups for rule in group.constraints(theta[at])]
        minimize(self.objective(theta, lam), constraints)
        return theta.value

    def entry_lambdas(self, theta):
        """For each column, the λ above which the gradient at `theta` holds it at zero."""
        pull = -self.x.T @ (self.weights * self.family.slope(self.y, self.x @ theta + self.offset))
        entry = np.full(len(pull), np.inf)
        for group, at in self.groups:
            entry[at] = PENALTIES[group.penalty].entry(pull[at], group) / group.weight
        return entry

    def largest_lambda(self):
        """The smallest λ that zeroes every penalized group."""
        penalized = np.concatenate([at for group, at in self.groups if group.penalty != "free"])
        theta = cp.Variable(len(self.columns))
        minimize(self.loss(theta), [theta[penalized] == 0])
        return self.entry_lambdas(theta.value)[penalized].max()

    def zeros(self, optimum, lam):
        """The columns that every optimum has at zero, with a margin for cvxpy's precision.

        The gradient is the same at every optimum, even where the coefficients are not.
        """
        return self.columns[self.entry_lambdas(optimum) < 0.995 * lam]


def minimize(objective, constraints):
    problem = cp.Problem(cp.Minimize(objective), constraints)
    with warnings.catch_warnings():
        # Falling just short of these tolerances is harmless: assert_optimal bounds the shortfall.
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        problem.solve(cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-11)
    assert problem.status in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE)


def assert_optimal(fit, problem, lam):
    theta = fit.theta[problem.columns]
    optimum = problem.solve(lam)
    reached, best = problem.value(theta, lam), problem.value(optimum, lam)
    assert reached <= best * (1 + 1e-8)
    assert reached >= best * (1 - 1e-6), "cvxpy stopped too early to be a judge"
    must_be_zero = theta[problem.zeros(optimum, lam)]
    assert must_be_zero[must_be_zero != 0].to_dict() == {}
    assert fit.converged
