"""The bootstrap: the same fit, at the same λ per row, on resampled rows."""

from collections.abc import Iterator

import numpy as np

from formpen.errors import DataError
from formpen.fitting.conclusion import conclude
from formpen.fitting.sample import Sample
from formpen.fitting.setup import set_up
from formpen.fitting.splitting import dealer_for
from formpen.fitting.training import Training
from formpen.model import Model
from formpen.progress import progress_bar
from formpen.selection.folds import Dealer, Split
from formpen.solver.workers import working
from formpen.syntax import tree


def resampled_fits(
    training: Training,
    model: Model,
    times: int,
    seed: int,
    by: tree.Name | None,
    progress: bool | None,
) -> Iterator[tuple[Model, list[int]]]:
    """Each fit, with the coded columns that its rows left undetermined."""
    original, tuning = training.setup, training.tuning
    # With refit=false, the fit is that of the learning rows alone.
    is_partial = (
        tuning is not None and tuning.trial.judged_on.problem.rows is not original.problem.rows
    )
    sample = training.sample.subset(original.split) if is_partial else training.sample
    dealer, generator = dealer_for(sample, by), np.random.default_rng(seed)
    start = training.start_near(model.lam)
    with (
        working(training.request.n_jobs) as workers,
        progress_bar("Resampling", times, progress) as step,
    ):
        always = (
            original.without_penalty(workers) if model.lam == 0 else original
        ).identification.aliased
        for _ in range(times):
            drawn = sample.subset(_draw_usable(dealer, generator, sample))
            setup = set_up(drawn, Split.whole(len(drawn.y), drawn.cases), workers)
            if sample.tunes_mix:
                setup = setup.with_mix(original.mix)
            if model.lam == 0:
                setup = setup.without_penalty(workers)
            share = drawn.total_weights.sum() / original.problem.lane_weights[0]
            lam = model.lam and model.lam * share * original.lam_scale / setup.lam_scale
            near = None if start is None else setup.problem.penalty.clip(start[None])[0]
            fitted = conclude(model.formula, setup, lam, workers, near, infers=False)
            yield fitted, sorted(set(setup.identification.aliased) - set(always))
            step()


def _draw_usable(dealer: Dealer, generator: np.random.Generator, sample: Sample) -> Split:
    """Drawn anew until it has every class, without which there is no fit."""
    needed = sample.family.needed_rows(sample.y)
    for _ in range(100):
        split = dealer.draw(generator)
        if all(split.take(rows).any() for rows in needed.values()):
            return split
    raise DataError(
        "a class is too rare to resample: 100 draws in a row left it out.",
        hint="Merge it with another.",
    )
