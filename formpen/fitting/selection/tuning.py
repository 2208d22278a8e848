"""Choose λ, with α and relax: walk down the grid in every split at once, scoring each fit."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from formpen.fitting.frame_rows import FrameRows
from formpen.fitting.own_lambdas import estimate_variances, with_own_lambdas
from formpen.fitting.relaxing import blend, refitter_for
from formpen.fitting.request import Request
from formpen.fitting.selection.folds import Splits
from formpen.fitting.selection.grid import make_grid
from formpen.fitting.selection.path_end import Ending
from formpen.fitting.selection.scorers import CriterionScorer, Scorer, ValidationScorer
from formpen.fitting.setup import Setup
from formpen.formula.rules import Criterion, Fixed, Validation
from formpen.model.curve import Blends, Curve
from formpen.solver.path import Path
from formpen.solver.workers import Workers
from formpen.text.progress import progress_bar

# Fits are scored this many λ at a time; more, if they are small and the walk cannot end early.
_STRIDE, _SMALL_CELLS = 10, 1 << 15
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
    steps, walks, converged = model_frame.spec.grid * len(setups) * len(alphas), [], True
    with progress_bar("Choosing λ", steps, request.progress) as step:
        for alpha in alphas:
            setups = setups if alpha is None else [s.with_alpha(alpha) for s in setups]
            paths = [Path(s.problem, workers, s.moments) for s in setups]
            setups = [
                replace(s, moments=path.newton.moments)
                for s, path in zip(setups, paths, strict=True)
            ]
            walks.append((setups[0], *_walk(setups[0], paths, scorer, step)))
            converged &= all(path.newton.converged for path in paths)
    setup, curve, thetas, refits = min(
        walks, key=lambda w: float(f"{w[1].badness.min():.{_TIED_DIGITS}g}")
    )
    setup = replace(setup, moments=setup.moments.first_lane() if setup.moments else None)
    lam, share = curve.pick(rule.rule if isinstance(rule, Validation) else "min")
    notes = scorer.notes + curve.caveats()
    return Tuning(replace(setup, relax=share), lam, splits, curve, thetas, notes, converged, refits)


def _walk(
    setup: Setup, paths: list[Path], scorer: Scorer, step: Callable[[], None]
) -> tuple[Curve, np.ndarray, np.ndarray | None]:
    """The scores along the grid, and the θ for all rows at each λ, with any refit."""
    spec, design_spec = setup.model_frame.spec, setup.design_spec
    if isinstance(spec.rule, Fixed):
        grid, floor = np.array([spec.rule.value * setup.lam_scale]), 0.0
        for path in paths:
            path.approach(grid[0])
    else:
        ends, *_ = [path.ends() for path in paths]
        grid, floor = make_grid(*ends, spec.grid, spec.min_ratio, setup.is_wide)
    ending = Ending(setup, paths[0], floor / setup.lam_scale, setup.is_wide)
    thetas: list[np.ndarray] = []
    losses: list[float] = []
    refits: list[np.ndarray] = []
    refitters = [refitter_for(setup, path) for path in paths if spec.relax]
    scores = np.zeros((3, len(spec.relax) or 1, 0))
    affordable = _SMALL_CELLS // paths[0].theta.size if spec.min_ratio else 0
    stride = max(_STRIDE, affordable)
    while True:
        done = len(thetas)
        # Past the values asked for, a coarse grid must not stride over many powers of ten.
        further = min(_STRIDE, max(spec.grid // _STRIDE, 1))
        stop = min(done + stride, spec.grid) if done < spec.grid else done + further
        lams = grid[done:stop].tolist()
        by_repeat = []
        for repeat, path in enumerate(paths):
            fits, failed = [], []
            for lam in lams:
                fits.append(path.advance(lam))
                # A concave fit that stops short may be far from any solution, so it gets no score.
                failed.append(
                    path.penalty.is_concave and len(grid) > 1 and not path.newton.converged
                )
                path.newton.converged |= failed[-1]
                if path is paths[0]:
                    losses.append(path.newton.loss[0])
                step()
            thetas += [theta[0].copy() for theta in fits if path is paths[0]]
            unscored = np.array([failed])
            if spec.relax:
                found = [refitters[repeat].refit(theta) for theta in fits]
                refits += [refit.theta[0].copy() for refit in found if path is paths[0]]
                unscored = unscored | np.outer(
                    spec.relax, [not r.exists.all() for r in found]
                ).astype(bool)
                pairs = list(zip(fits, found, strict=True))
                fits = [blend(fit, r.theta, share) for share in spec.relax for fit, r in pairs]
            scored = scorer.score(repeat, path, lams * len(unscored), fits)
            by_repeat.append(np.where(unscored, np.nan, np.reshape(scored, (3, *unscored.shape))))
        scores = np.concatenate([scores, np.mean(by_repeat, axis=0)], axis=2)
        curve = scorer.curve(grid[: len(thetas)] / setup.lam_scale, scores[:, 0])
        if spec.relax:
            curve = curve.with_blends(Blends(spec.relax, scores[0], scores[1]))
        if len(thetas) == len(grid):
            break
        if spec.min_ratio is None and ending.is_reached(curve, losses, thetas[curve.best]):
            break
    fitted = np.array(thetas)
    terms = design_spec.selected(setup.stacking.by_column(fitted != 0)).sum(axis=1)
    # A given λ is reported as written, not as it comes back from the solver's scale.
    reported = np.array([spec.rule.value], float) if isinstance(spec.rule, Fixed) else curve.lam
    return (
        replace(curve, lam=reported, terms=terms),
        fitted,
        np.array(refits) if spec.relax else None,
    )
