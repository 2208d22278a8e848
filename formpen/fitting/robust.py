"""Errors that fit the design: which sandwich a fit gets, and what it cannot test."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from formpen.coding.design import DesignSpec
from formpen.coding.units import Effect
from formpen.errors import DataError, FormpenError
from formpen.fitting.credibility import crowded_factors
from formpen.fitting.final_fit import Solution
from formpen.fitting.frame_rows import FrameRows
from formpen.fitting.model_frame import ModelFrame
from formpen.fitting.selection.clusters import cluster_numbers
from formpen.fitting.selection.folds import Partition
from formpen.fitting.setup import Setup
from formpen.model.model import Inference
from formpen.shards.base import Shards
from formpen.solver.risk_scores import score_meat
from formpen.solver.sandwich import cluster_meat, row_meat, sandwich_root
from formpen.solver.workers import Workers
from formpen.syntax import tree

# The power of 1 - leverage by which each residual is divided.
_LEVERAGE_POWERS = {"HC0": 0.0, "HC1": 0.0, "HC2": 0.5, "HC3": 1.0}
# Below about this many clusters, tests by CR1 are known to reject too often.
_FEW_CLUSTERS = 30
# In place of the cluster that has a level.
_NONE, _SEVERAL = -2, -1


class Sandwich(NamedTuple):
    kind: str
    column: tree.Name | None = None
    # The cluster of each of the model frame's rows, numbered from 0, and how many there are.
    groups: Shards[np.ndarray] | None = None
    clusters: int = 0

    def arranged(self, setup: Setup) -> Shards[np.ndarray] | None:
        """The groups of the problem's rows."""
        if self.groups is None:
            return None
        return setup.model_frame.shards.paired(self.groups).map(_arranged, setup.partition)

    def of_risk_sets(self, setup: Setup) -> np.ndarray | None:
        groups = self.arranged(setup)
        return None if groups is None else groups.whole("a Cox model")


def _arranged(piece: tuple[FrameRows, np.ndarray], partition: Partition) -> np.ndarray:
    rows, groups = piece
    return partition.arrange(rows).take(groups)


def choose_sandwich(setup: Setup) -> Sandwich | None:
    """None for the model's own errors."""
    model_frame = setup.model_frame
    se, column = model_frame.request.se, model_frame.sampled_clusters
    if se == "model":
        return None
    # The corrections for small samples rest on leverages, which a partial likelihood lacks.
    clustered, robust = ("CR0", "HC0") if setup.family.is_survival else ("CR1", "HC3")
    if setup.family.is_survival and se not in (None, "robust", robust):
        raise FormpenError(f"a Cox model has no {se} errors.", hint='Use se="robust".')
    if setup.estimate and _rests_on_groups(setup):
        return None
    if column and (model_frame.request.stated_clusters or se in (None, "robust")):
        found = Sandwich(clustered, column, *cluster_numbers(model_frame, column))
        if found.clusters < 2:
            raise DataError(f"there is only one value of {column}, and clustered errors need more.")
        return found
    if se:
        return Sandwich(robust if se == "robust" else se)
    return Sandwich(robust) if model_frame.has_sampling_weights and not setup.estimate else None


def _rests_on_groups(setup: Setup) -> bool:
    """Whether shrunken groups rule a sandwich out; if one was asked for, that is an error."""
    request, crowded = setup.model_frame.request, crowded_factors(setup)
    terms = [t for t in setup.design_spec.terms if t.is_random] + [own[0] for own in crowded]
    groups = {str(term.parts[-1].variable.node) for term in terms}
    is_modelled = request.cluster is None or str(request.stated_clusters) in groups
    if terms and (request.se or not is_modelled):
        hint = "Leave se= out, or use bootstrap()."
        if not is_modelled:
            hint = f"Add (1|{request.stated_clusters}) in place of cluster=."
        raise FormpenError(
            f"there are no robust or clustered errors beside the groups of {terms[0].label}, "
            "whose own variance gives the errors.",
            hint=hint,
        )
    return bool(terms)


def robust_root(
    sandwich: Sandwich,
    solution: Solution,
    root: np.ndarray,
    parameters: float,
    dispersion: float,
    workers: Workers,
) -> np.ndarray:
    """From a root of the inverse information, one of the sandwich, in units of the dispersion."""
    setup = solution.setup
    problem, model_frame = setup.problem.first_lane(), setup.model_frame
    is_table = model_frame.is_frequency_table()
    count = problem.lane_weights[0] if is_table else setup.cases
    left = max(count - parameters, 1)
    if problem.risk_sets:
        meat = score_meat(problem, solution.raw, root, sandwich.of_risk_sets(setup))
    elif (groups := sandwich.arranged(setup)) is None:
        power = _LEVERAGE_POWERS[sandwich.kind]
        meat = row_meat(problem, solution.theta, root, is_table, power, workers)
        meat *= count / left if sandwich.kind == "HC1" else 1
    else:
        clusters = sandwich.clusters
        meat = cluster_meat(problem, solution.theta, root, groups, clusters, workers)
        meat *= clusters / (clusters - 1) * (count - 1) / left
    meat /= dispersion
    if estimate := setup.estimate:
        # As in the Bayesian errors, the prior stands for the bias that smoothing brings.
        varies = estimate.prior > 0
        meat += (root[:, varies] / estimate.prior[varies]) @ root[:, varies].T
    return sandwich_root(meat, root)


def of_single_clusters(setup: Setup, effects: Sequence[Effect]) -> list[bool]:
    """For each effect, whether the fit's errors are clustered and it has a value in each."""
    sandwich = choose_sandwich(setup)
    if sandwich is None or sandwich.groups is None:
        return [False] * len(effects)
    marked = within_one_cluster(setup, sandwich.groups)
    return [bool(marked[effect.start]) for effect in effects]


def within_one_cluster(setup: Setup, groups: Shards[np.ndarray]) -> np.ndarray:
    """Which coefficients are those of single clusters, whose scores are 0 and so show no spread.

    The terms below such a term count too, being the effects in its reference level.
    """
    design_spec, effects = setup.design_spec, setup.design.units.effects
    by_level = [
        (term, part.index)
        for term in design_spec.terms
        if not (term.penalized and setup.estimate)
        for part in term.parts
        if part.contrast and part.width >= part.variable.width - 1
    ]
    marked = np.zeros(len(setup.design.units.names), bool)
    if not by_level:
        return marked
    pieces, factors = setup.model_frame.shards.paired(groups), {index for _, index in by_level}
    owners = pieces.total(_owners, design_spec, factors, merge=_common_owners)
    for term in (term for term, index in by_level if (owners[index] != _SEVERAL).all()):
        for effect in (e for e in effects if set(e.indices) <= set(term.own_block)):
            marked[effect.start : effect.stop] = True
    return marked


def _owners(
    piece: tuple[FrameRows, np.ndarray], design_spec: DesignSpec, factors: set[int]
) -> dict[int, np.ndarray]:
    """For each level of each factor, the one cluster that has it."""
    (rows, groups), found = piece, {}
    for index in factors:
        codes = design_spec.level_codes(rows.column_values, index, rows.positions)
        found[index] = owner = np.full(design_spec.layout.widths[index], _NONE)
        owner[codes] = groups
        owner[codes[owner[codes] != groups]] = _SEVERAL
    return found


def _common_owners(found: Sequence[dict[int, np.ndarray]]) -> dict[int, np.ndarray]:
    def common(owners: np.ndarray) -> np.ndarray:
        last = owners.max(axis=0)
        return np.where(((owners == last) | (owners == _NONE)).all(axis=0), last, _SEVERAL)

    return {index: common(np.array([own[index] for own in found])) for index in found[0]}


def sandwich_notes(
    model_frame: ModelFrame, inference: Inference | None, lam: float | None
) -> list[str]:
    request = model_frame.request
    if lam and (request.cluster or request.se) and request.se != "model":
        keyword = "cluster" if request.cluster else "se"
        return [
            f"A penalized fit has no standard errors; {keyword}= sets refit()'s and effect()'s."
        ]
    if inference and 0 < inference.clusters < _FEW_CLUSTERS:
        return [f"With only {inference.clusters} clusters, the standard errors may be too small."]
    return []
