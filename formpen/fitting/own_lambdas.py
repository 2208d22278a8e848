"""A λ for each term, by REML: the terms' priors as the solver takes them, and what it found."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from formpen.coding.coded_terms import CodedTerm
from formpen.coding.variables import Factor
from formpen.errors import DataError, FormulaError
from formpen.fitting.setup import Setup
from formpen.formula.rules import Reml
from formpen.model.components import Component
from formpen.solver.pooling import Pools
from formpen.solver.reml import TOLERANCE, RemlFit
from formpen.solver.reml_mode import at_mode
from formpen.solver.reweighted_reml import reweighted_reml
from formpen.solver.workers import Workers
from formpen.syntax.smooths import SMOOTHS
from formpen.text.phrases import listing

# A pooled variance is then within a hundredth of its standard error, which no prediction shows.
_POOLED_TOLERANCE = 1e-4


class _Prior(NamedTuple):
    """One λ: its terms, and the coded columns that it bears on, with their loadings."""

    name: str
    kind: str | None
    terms: list[int]
    columns: list[int]
    loadings: list[float]


def with_own_lambdas(setup: Setup, workers: Workers) -> Setup:
    estimate = at_mode(setup.problem.first_lane(), estimate_variances(setup, workers), workers)
    return replace(setup.with_leverage(estimate), estimate=estimate)


def estimate_variances(setup: Setup, workers: Workers) -> RemlFit:
    for term in setup.design_spec.terms:
        if term.is_random:
            _require_groups(setup, term)
            _require_variances_in_block(setup, term)
    priors = _priors(setup)
    problem, pools = setup.problem.first_lane(), _pools(setup, priors)
    tolerance = _POOLED_TOLERANCE if pools.df else TOLERANCE
    return reweighted_reml(
        problem, _loadings(setup, priors), setup.cases, workers, None, tolerance, pools
    )


def component_loadings(setup: Setup) -> sparse.csr_array:
    return _loadings(setup, _priors(setup))


def rough_estimate(
    setup: Setup, start: dict[str, float], tolerance: float, workers: Workers
) -> tuple[RemlFit, dict[str, float]]:
    """From the variances, by name, of a model with many of the same terms; and with its own."""
    priors = _priors(setup)
    names = [prior.name for prior in priors]
    guesses = np.array([start.get(name, np.nan) for name in names])
    loadings, pools = _loadings(setup, priors), _pools(setup, priors)
    fit = reweighted_reml(setup.problem, loadings, setup.cases, workers, guesses, tolerance, pools)
    return fit, dict(zip(names, fit.variances.tolist(), strict=True))


def components(setup: Setup) -> list[Component]:
    if (estimate := setup.estimate or setup.variance_fit) is None:
        return []
    priors, terms = _priors(setup), setup.design_spec.terms
    loadings, prior = _loadings(setup, priors), estimate.prior
    # Components that overlap share a column's degrees of freedom as they do its variance.
    per_variance = np.divide(estimate.edf, prior, out=np.zeros(len(prior)), where=prior > 0)
    edfs = estimate.variances * (loadings @ per_variance)
    # A smooth's straight line is not penalized, but is part of what the term costs.
    unloaded = setup.stacking.by_set(estimate.edf * np.isinf(prior)).sum(axis=0)
    found = []
    for own, variance, edf in zip(priors, estimate.variances.tolist(), edfs.tolist(), strict=True):
        for term in (terms[i] for i in own.terms):
            mine = np.zeros(term.width, bool)
            mine[[c - term.start for c in own.columns if term.start <= c < term.stop]] = True
            lines = _lines_of(term, mine) + term.start
            edf += float(unloaded[lines].sum())
            unloaded[lines] = 0
        is_random = terms[own.terms[0]].is_random
        sd = (variance * estimate.dispersion) ** 0.5 if is_random else np.nan
        lam = 1 / variance if variance else np.inf
        if is_random or setup.estimate:
            found.append(Component(own.name, tuple(own.terms), lam, edf, sd))
    places = _places(setup)
    return sorted(found, key=lambda component: places[component.terms[0]])


def _places(setup: Setup) -> list[int]:
    """Where each term stands in the formula; one that a smooth implies stands with it."""
    written: dict[tuple[frozenset[str], bool], int] = {}
    for place, own in enumerate(setup.model_frame.as_written):
        written.setdefault((own.variables, own.is_random), place)
    places = []
    for term in setup.design_spec.terms:
        variables = frozenset(str(part.variable.node) for part in term.parts)
        wider = (place for (others, _), place in written.items() if variables <= others)
        key = (variables, term.is_random)
        places.append(written[key] if key in written else next(wider, len(written)))
    return places


def variance_notes(found: list[Component]) -> list[str]:
    names = listing(component.name for component in found if component.sd == 0)
    return [f"The variance is estimated as 0, so the groups get no effects: {names}."] * bool(names)


def _lines_of(term: CodedTerm, loaded: np.ndarray) -> np.ndarray:
    """The term's columns for the same levels of its factors as the loaded ones."""
    cells = loaded.reshape([part.width for part in term.parts], order="F")
    numbers = tuple(axis for axis, part in enumerate(term.parts) if not part.contrast)
    return np.flatnonzero(
        np.broadcast_to(cells.any(numbers, keepdims=True), cells.shape).ravel("F")
    )


def _priors(setup: Setup) -> list[_Prior]:
    priors: dict[str | tuple[int, str], _Prior] = {}
    by_reml = setup.model_frame.by_reml
    for position, term in enumerate(setup.design_spec.terms):
        # While the random effects' variances are found, terms that share a λ are one ridge.
        block = term.block if by_reml or term.is_random else "shared"
        for suffix, loadings in term.components() if term.penalized and term.width else ():
            name = block or _name(term) + suffix
            new = _Prior(name, _kind(term, suffix), [], [], [])
            prior = priors.setdefault(block or (position, suffix), new)
            if position not in prior.terms[-1:]:
                prior.terms.append(position)
            prior.columns.extend((term.start + np.flatnonzero(loadings)).tolist())
            prior.loadings.extend(loadings[loadings != 0].tolist())
    return list(priors.values())


def _pools(setup: Setup, priors: list[_Prior]) -> Pools:
    rule = setup.model_frame.spec.rule
    return Pools.of([prior.kind for prior in priors], rule.pool if isinstance(rule, Reml) else 0)


def _kind(term: CodedTerm, suffix: str) -> str | None:
    """Variances of one kind are on one scale, and may be pooled. Products differ too widely."""
    first, *others = term.parts
    is_apart = others or term.is_random or term.block or first.coding.name in SMOOTHS
    return None if is_apart else suffix or "main effect"


def _name(term: CodedTerm) -> str:
    if len(term.parts) > 1 and any(part.coding.name in SMOOTHS for part in term.parts):
        return term.title
    return str(term) if term.is_random or term.has_own_lambda else term.label


def _loadings(setup: Setup, priors: list[_Prior]) -> sparse.csr_array:
    """(components, the solver's coefficients); the classes of a multinomial share each λ."""
    rows = np.repeat(np.arange(len(priors)), [len(prior.columns) for prior in priors])
    columns = setup.stacking.positions[:, [c for prior in priors for c in prior.columns]]
    values, sets = [value for prior in priors for value in prior.loadings], len(columns)
    entries = (np.tile(values, sets), (np.tile(rows, sets), columns.ravel()))
    return sparse.csr_array(entries, (len(priors), setup.stacking.size))


def _require_variances_in_block(setup: Setup, term: CodedTerm) -> None:
    for other in setup.design_spec.terms if term.block else ():
        has_variance = other.is_random or (other.penalized and setup.model_frame.by_reml)
        if other.block == term.block and not has_variance:
            raise FormulaError(
                f"{other} has no variance to share with the random effect in its block.",
                hint="Take it out of block(), or write | ridge(λ=reml).",
            )


def _require_groups(setup: Setup, term: CodedTerm) -> None:
    groups = term.parts[-1].variable
    assert isinstance(groups, Factor)
    count = np.count_nonzero(groups.rows[: len(groups.answers)])
    if count < 2:
        raise DataError(f"{term} needs at least two groups, and has {count}.", groups.node.span)
    if setup.family.has_dispersion and len(term.parts) == 1 and count == groups.rows.sum():
        raise DataError(
            f"{term} has a group for each row, so its variance cannot be told from the residual's.",
            groups.node.span,
            "Remove it, or name the column that says which rows belong together.",
        )
