"""Choose λ, with α and relax: walk down the grid in every split at once, scoring each fit."""

import itertools
from dataclasses import dataclass, field, replace

import numpy as np

from formpen.fitting.frame_rows import FrameRows
from formpen.fitting.own_lambdas import estimate_variances, with_own_lambdas
from formpen.fitting.relaxing import blend
from formpen.fitting.request import Request
from formpen.fitting.selection.folds import Splits
from formpen.fitting.selection.scorers import CriterionScorer, Scorer, ValidationScorer
from formpen.fitting.selection.walk import walk
from formpen.fitting.setup import Setup
from formpen.formula.rules import Criterion, Fixed, Validation
from formpen.model.curve import Curve
from formpen.solver.path import Path
from formpen.solver.workers import Workers
from formpen.text.progress import progress_bar

# Ties go to the earlier, sparser α; errors that agree to this many digits are tied.
_ALPHAS, _TIED_DIGITS = (1.0, 0.9, 0.75, 0.5, 0.25, 0.1, 0.0), 10


@dataclass(frozen=True)
class Tuning:
    """A λ, the problem that it is for, and how it was chosen: a fit's link to its rows."""

    setup: Setup
    # None if the formula has no penalty, or a λ for each term.
    lam: float | None
    # Those that an update is to keep.
    splits: Splits | None
    curve: Curve | None = None
    # The solver's θ for all rows, a row for each λ of the curve.
    thetas: np.ndarray = field(default_factory=lambda: np.zeros(0))
    notes: list[str] = field(default_factory=list)
    converged: bool = True
    # With relax=, the refit of each of `thetas`; or that θ again, where it has none.
    refits: np.ndarray | None = None

    @property
    def path(self) -> np.ndarray:
        """`thetas`, relaxed as the fit is."""
        share = self.setup.relax
        return (
            blend(self.thetas, self.refits, share)
            if share and self.refits is not None
            else self.thetas
        )

    @property
    def start(self) -> np.ndarray | None:
        """The solver's θ at the nearest λ of the path, unless that ends far above."""
        if self.curve and self.lam and self.lam > self.curve.lam[-1] / 2:
            return self.thetas[np.abs(np.log(self.curve.lam / self.lam)).argmin()]
        return None

    def next_request(self) -> Request:
        """For another formula on the same data, clusters and folds, which treats gaps alike."""
        model_frame = self.setup.model_frame
        request, clusters = model_frame.request, model_frame.clusters
        reserved = [*request.reserved, *(name.name for name in model_frame.spec.other_columns)]
        has_gaps = model_frame.shards.total(_has_gaps)
        gapped = itertools.compress(model_frame.design_spec.layout.variables, has_gaps)
        gaps = {**request.earlier_gaps, **{str(v.node): v.keeps_gaps for v in gapped}}
        return replace(
            request,
            reserved=reserved,
            earlier_splits=self.splits,
            clusters=clusters,
            earlier_gaps=gaps,
        )


def _has_gaps(rows: FrameRows) -> np.ndarray:
    """For each variable. Added up, these marks are those of any piece."""
    values = rows.column_values
    in_labels = [(found.codes < 0).any() for found in values.labelled]
    return np.array([*values.may_have_gaps, *in_labels], bool)


def choose_lambda(setups: list[Setup], splits: Splits, workers: Workers) -> Tuning:
    setup, model_frame = setups[0], setups[0].model_frame
    rule, request = model_frame.spec.rule, model_frame.request
    if model_frame.by_reml:
        return Tuning(with_own_lambdas(setup, workers), None, request.earlier_splits)
    if any(term.is_random for term in model_frame.design_spec.terms):
        variance_fit = estimate_variances(setup, workers)
        setup, *_ = setups = [own.with_variances(variance_fit) for own in setups]
    if not model_frame.needs_tuning:
        setup = replace(setup, relax=next(iter(model_frame.spec.relax), None))
        lam = rule.value if isinstance(rule, Fixed) and model_frame.is_penalized else None
        return Tuning(setup, lam, request.earlier_splits)
    scorer: Scorer
    if isinstance(rule, Criterion):
        scorer = CriterionScorer(setup, rule, workers)
    else:
        scorer = ValidationScorer(setups, splits)
    alphas = _ALPHAS if model_frame.tunes_alpha else (None,)
    steps, walks = model_frame.spec.grid * len(setups) * len(alphas), []
    with progress_bar("Choosing λ", steps, request.progress) as step:
        for alpha in alphas:
            setups = setups if alpha is None else [s.with_alpha(alpha) for s in setups]
            paths = [Path(s.problem, workers, s.moments) for s in setups]
            setups = [
                replace(s, moments=path.newton.moments)
                for s, path in zip(setups, paths, strict=True)
            ]
            walks.append(walk(setups[0], paths, scorer, step))
    best = min(walks, key=lambda own: float(f"{own.curve.badness.min():.{_TIED_DIGITS}g}"))
    moments, curve = best.setup.moments, best.curve
    lam, share = curve.pick(rule.rule if isinstance(rule, Validation) else "min")
    setup = replace(best.setup, moments=moments.first_lane() if moments else None, relax=share)
    notes, converged = scorer.notes + curve.caveats(), all(own.converged for own in walks)
    return Tuning(setup, lam, splits, curve, best.thetas, notes, converged, best.refits)
