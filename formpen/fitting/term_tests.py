"""A test for each term of a fit, against the model that lacks only that term."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from formpen.coding.coded_terms import CodedTerm
from formpen.coding.units import Effect
from formpen.fitting.credibility import posterior_root
from formpen.fitting.final_fit import Solution, solve
from formpen.fitting.own_lambdas import component_loadings
from formpen.fitting.robust import of_single_clusters
from formpen.fitting.setup import Setup
from formpen.model.joint_tests import JointTest, Wald
from formpen.model.model import Model
from formpen.solver.information import independent_columns, information
from formpen.solver.nested import NestedFits
from formpen.solver.satterthwaite import satterthwaite
from formpen.solver.workers import Workers

# A column that is aliased with others draws on each by a share of about 1, or by rounding.
_ROUNDING = 1e-6


class TermTest(NamedTuple):
    test: str | None
    df: float
    statistic: float = np.nan
    # Infinite for a χ².
    denominator_df: float = np.nan
    p_value: float = np.nan


def outermost(terms: list[CodedTerm]) -> Iterator[CodedTerm]:
    """Those that no interaction contains: any other's test would depend on the coding."""
    names = {term: frozenset(str(part.variable.node) for part in term.parts) for term in terms}
    contained = {
        frozenset(some)
        for term in terms
        if not term.is_random
        for size in range(1, len(names[term]))
        for some in itertools.combinations(names[term], size)
    }
    return (term for term in terms if term.is_random or names[term] not in contained)


class TermTests:
    """`setup` is the problem that `model` solves: one with no penalty, or with its REML fit."""

    def __init__(self, setup: Setup, model: Model, workers: Workers) -> None:
        assert model.inference
        self._setup, self._model, self._inference = setup, model, model.inference
        self._problem, self._workers = setup.problem.first_lane(), workers
        self._free = ~self._problem.penalty.fixed

    def of(self, term: CodedTerm) -> TermTest:
        own = self._setup.stacking.positions[:, term.columns].ravel()
        if self._setup.estimate and term.penalized:
            return self._shrunk(term, own)
        free = own[self._free[own]]
        contrasts = self._beyond_aliases(term, free)
        if not (df := contrasts.shape[1]):
            return TermTest(None, 0)
        is_likelihood = self._inference.kind in ("model", "quasi")
        is_bounded = (self._problem.penalty.bounded & self._free).any()
        # For least squares, Wald's F is the F of the two fits, and needs no second one.
        is_exact = self._setup.family.quadratic and not is_bounded
        if is_likelihood and not is_exact and not self._takes_up_shifts(term):
            return self._likelihood_ratio(own, df)
        estimates, root = self._theta[free] @ contrasts, self._true_root[:, free] @ contrasts
        if self._is_within_clusters(term):
            return TermTest(None, df)
        name = "F" if is_likelihood and is_exact else "Wald"
        return self._wald(name, Wald.of(estimates, root), df, self._denominator_df(free, contrasts))

    def _likelihood_ratio(self, own: np.ndarray, df: int) -> TermTest:
        deviance = self._nested.deviance_without(own) if self._nested else None
        if deviance is None:
            deviance = self._refitted_deviance(own)
        gain = float(np.maximum(deviance - self._model.deviance, 0.0))
        denominator_df = self._model.dispersion_df
        if np.isinf(denominator_df):
            return TermTest("LR", *JointTest.of(gain, df, denominator_df))
        return TermTest("F", *JointTest.of(gain / self._inference.dispersion, df, denominator_df))

    def _refitted_deviance(self, own: np.ndarray) -> float:
        setup, held = self._setup, ~self._free
        held[own] = True
        if setup.identification.aliased:
            # What the term made redundant may no longer be.
            columns, gram = self._gram
            left = ~np.isin(columns, own)
            held[columns[left]] = ~independent_columns(gram[np.ix_(left, left)])
        penalty = setup.weights().first_lane().pinned(held, at_zero=True)
        smaller = replace(setup, problem=replace(self._problem, penalty=penalty))
        solution = solve(smaller, None, None, self._workers)
        return solution.deviance if solution.converged or solution.separated else np.nan

    def _shrunk(self, term: CodedTerm, own: np.ndarray) -> TermTest:
        """For a smooth, Wood's (2013) test at a whole rank. Groups and bounded curves have none."""
        estimate = self._setup.estimate
        assert estimate
        edf = float(estimate.edf[own].sum())
        if term.is_random or self._problem.penalty.bounded[own].any():
            return TermTest(None, edf)
        root = self._posterior_root[:, own]
        # With F the map from the unpenalized estimates to these, the df of a test are tr(2F − F²).
        precision = estimate.posterior.precision()
        own_share = np.einsum("ij,ij->j", root, root) * precision[own]
        twice = (root.T @ self._posterior_root) ** 2 @ precision * precision[own]
        rank = edf + float((own_share - twice).sum())
        # The curve is judged by its values at the rows, about their mean.
        count = self._problem.intercepts
        columns = np.concatenate([np.arange(count), own])
        gram = information(self._problem, estimate.theta, columns, self._workers, expected=True)
        across = gram[count:, :count]
        gram = gram[count:, count:] - across @ np.linalg.pinv(gram[:count, :count]) @ across.T
        sizes, axes = np.linalg.eigh(gram)
        values = axes * np.sqrt(sizes.clip(0))
        found = Wald.of_smooth(estimate.theta[own] @ values, self._root[:, own] @ values, rank)
        if not found.df:
            return TermTest(None, 0)
        return self._wald("Wald", found, found.df, self._model.dispersion_df)

    def _wald(self, name: str, found: Wald, df: int, denominator_df: float) -> TermTest:
        """NaN where the covariance is singular, as it is with fewer clusters than contrasts."""
        dispersion = self._inference.dispersion
        chi_square = found.chi_square / dispersion if dispersion > 0 and found.df == df else np.nan
        return TermTest(name, *JointTest.of(chi_square, df, denominator_df))

    def _denominator_df(self, own: np.ndarray, contrasts: np.ndarray) -> float:
        setup = self._setup
        if self._inference.df is None or setup.estimate is None:
            return self._model.dispersion_df
        # As in lmerTest: Satterthwaite's for each of the independent contrasts, matched in mean.
        root = self._true(self._posterior_root)[:, own] @ contrasts
        independent = np.linalg.svd(root, full_matrices=False)[0]
        cases = setup.cases if setup.family.has_dispersion else None
        loadings = component_loadings(setup)
        each = satterthwaite(setup.estimate, loadings, cases, self._posterior_root, independent)
        if clusters := self._inference.clusters:
            each = np.minimum(each, clusters - 1)
        if each.min() <= 2 or np.isinf(each.min()):
            return float(each.min())
        return float(2 + 1 / np.mean(1 / (each - 2)))

    def _beyond_aliases(self, term: CodedTerm, own: np.ndarray) -> np.ndarray:
        """Contrasts of `own` for what no aliased column of another term could stand in for."""
        if not (self._setup.identification.aliased and own.size):
            return np.eye(len(own))
        columns, gram = self._gram
        scale = np.sqrt(gram.diagonal())
        scale[scale == 0] = 1
        gram, kept = gram / scale / scale[:, None], self._free[columns]
        coded = self._setup.stacking.columns[columns]
        others = ~kept & ((coded < term.start) | (coded >= term.stop))
        shares = np.linalg.solve(gram[np.ix_(kept, kept)], gram[np.ix_(kept, others)])
        rows = np.searchsorted(columns[kept], own)
        axes, sizes, _ = np.linalg.svd(shares[rows])
        return axes[:, np.count_nonzero(sizes > _ROUNDING) :] * scale[kept][rows, None]

    def _is_within_clusters(self, term: CodedTerm) -> bool:
        """Whether it has a coefficient for each cluster, whose spread the errors cannot show."""
        return any(term in effect.terms for effect in self._within_clusters)

    @functools.cached_property
    def _within_clusters(self) -> list[Effect]:
        effects = self._model.units.effects
        return list(itertools.compress(effects, of_single_clusters(self._setup, effects)))

    def _takes_up_shifts(self, term: CodedTerm) -> bool:
        """Whether it stands in for an intercept, so that the solver's 0 is not the formula's."""
        true_theta = self._setup.design_spec.true_theta
        if true_theta is None:
            return False
        drawn_on = true_theta.columns[
            (true_theta.rows >= term.start) & (true_theta.rows < term.stop)
        ]
        return bool(((drawn_on < term.start) | (drawn_on >= term.stop)).any())

    @functools.cached_property
    def _gram(self) -> tuple[np.ndarray, np.ndarray]:
        """The unpenalized coefficients, with the aliased among them, and their information."""
        setup, problem = self._setup, self._problem
        identification = replace(setup.identification, aliased=[])
        wanted = self._free.copy()
        wanted[setup.stacking.positions[:, setup.identification.aliased]] = True
        wanted &= ~identification.held(setup.stacking) & ~problem.penalty.penalized
        columns = np.flatnonzero(wanted)
        return columns, information(problem, problem.start, columns, self._workers, expected=True)

    @functools.cached_property
    def _theta(self) -> np.ndarray:
        return self._true(self._solution.theta[None])[0]

    @functools.cached_property
    def _solution(self) -> Solution:
        return solve(self._setup, None, None, self._workers)

    @functools.cached_property
    def _nested(self) -> NestedFits | None:
        """None where dropping a term may change which other coefficients are free."""
        setup, free = self._setup, self._free
        is_bounded = (self._problem.penalty.bounded & free).any()
        if is_bounded or setup.estimate or setup.identification.aliased:
            return None
        if self._solution.separated or not self._solution.converged:
            return None
        return NestedFits(self._problem, self._solution.theta, free, self._workers)

    @functools.cached_property
    def _true_root(self) -> np.ndarray:
        return self._true(self._root)

    def _true(self, solved: np.ndarray) -> np.ndarray:
        """The solver's θ, without the shifts that it gave to uncentred numbers."""
        true_theta, solved = self._setup.design_spec.true_theta, solved.copy()
        for own in self._setup.stacking.positions if true_theta else ():
            assert true_theta
            solved[:, own] = true_theta.apply(solved[:, own])
        return solved

    @functools.cached_property
    def _posterior_root(self) -> np.ndarray:
        assert self._setup.estimate
        return posterior_root(self._setup, self._setup.estimate.posterior)

    @functools.cached_property
    def _root(self) -> np.ndarray:
        """The root of the fit's covariance, carried back from Z's coefficients to the solver's."""
        if self._inference.kind == "bayes":
            return self._posterior_root
        transform = self._problem.transform.as_sparse()[:, np.flatnonzero(self._free)].tocsr()
        used = np.flatnonzero(np.diff(transform.indptr))
        matrix, raw = transform[used].toarray(), self._inference.root[:, used].T
        sizes = np.abs(matrix).max(axis=1, keepdims=True).clip(np.finfo(float).tiny)
        root = np.zeros((raw.shape[1], len(self._free)))
        root[:, self._free] = linalg.lstsq(matrix / sizes, raw / sizes, lapack_driver="gelsy")[0].T
        return root
