"""Fits each formula in each training part, and scores it on the rest."""

import numbers
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from formpen import limits
from formpen.errors import DataError, FormpenError
from formpen.families.metrics import METRICS
from formpen.fitting.auto.choice import with_chosen_formula
from formpen.fitting.final_fit import solve, solving
from formpen.fitting.model_frame import ModelFrame, model_frame_of
from formpen.fitting.notes import left_out_notes
from formpen.fitting.reporting import report
from formpen.fitting.request import Request
from formpen.fitting.selection.folds import Partition
from formpen.fitting.selection.forward import forward_folds
from formpen.fitting.selection.splitting import split_rows, splitter_for
from formpen.fitting.selection.tuning import choose_lambda
from formpen.fitting.setup import build_problems
from formpen.fitting.unseen_levels import UnseenLevels
from formpen.formula.formula import Formula
from formpen.results.candidates import read_candidates
from formpen.results.comparison import Comparison
from formpen.syntax import tree
from formpen.text.phrases import counted
from formpen.text.progress import progress_bar


@dataclass(frozen=True)
class Resample:
    """`times` random splits, each of which tests on the share `test` of the rows."""

    times: int = 100
    test: float = 0.5

    def __post_init__(self) -> None:
        if not (isinstance(self.times, numbers.Integral) and 1 <= self.times <= limits.SPLITS):
            raise FormpenError(f"times must be from 1 to {limits.SPLITS:,}, not {self.times!r}.")
        if not (isinstance(self.test, numbers.Real) and 0 < self.test < 1):
            raise FormpenError(f"test must be a share between 0 and 1, not {self.test!r}.")


def compare(
    formulas: str | Formula | Iterable[str | Formula] | Mapping[str, str | Formula],
    data: Any,
    *,
    splits: int | Resample = 5,
    seed: int = 0,
    by: str | None = None,
    time: str | None = None,
    family: str | None = None,
    weights: Any = None,
    counts: Any = None,
    missing: str | None = None,
    params: Mapping[str, object] | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Comparison:
    """Ranks formulas by held-out deviance, with λ chosen inside each training part.

    formulas: one, a list, or a dict by name; alternatives in braces give every combination.
    splits: a number of outer folds, or a `Resample`.
    by: a column whose rows stay together, in the outer splits and in choosing λ; by default
        the one that the formulas name, as in cv(by=patient) or cv(folds=site).
    time: a column of dates or numbers. The later half of the rows is scored in `splits` periods,
        each by a fit to earlier rows alone; by default the column in a formula's cv(time=).
    The other arguments are those of `fit`.
    """
    if not isinstance(splits, Resample) and not (
        isinstance(splits, numbers.Integral) and splits > 1
    ):
        raise FormpenError(f"splits must be 2 or more folds, or a Resample, not {splits!r}.")
    if not (isinstance(seed, numbers.Integral) and seed >= 0):
        raise FormpenError(f"seed must be a whole number from 0 up, not {seed!r}.")
    request = Request.of(
        data, weights, counts, family=family, missing=missing, n_jobs=n_jobs, progress=False
    )
    clusters, order = (None if name is None else tree.Name(str(name)) for name in (by, time))
    candidates = read_candidates(formulas, params, replace(request, clusters=clusters, time=order))
    model_frame = next(iter(candidates.values()))
    clusters = model_frame.request.clusters
    count, method, pairs = _outer_splits(model_frame, splits, seed, clusters)
    if by is None and clusters and splitter_for(model_frame, clusters).units == 2:
        raise DataError(
            f"{clusters} has only two values, and holding one out to score the formulas "
            "leaves too few to choose λ.",
            hint="Name another column to score by, with by=; or choose λ with a plain cv.",
        )
    records, troubles = [], Counter[tuple[str, str]]()
    with progress_bar("Comparing", count * len(candidates), progress) as step:
        for number, (training, test) in enumerate(pairs):
            for name, candidate in candidates.items():
                record, warning = _score(name, candidate, training, test)
                records.append({"split": number, "name": name, **record})
                troubles.update([(name, warning)] if warning else [])
                step()
    notes = [
        f"{name}: {what} in {times:,} of {count:,} splits."
        for (name, what), times in troubles.items()
    ]
    notes += left_out_notes({k: v for c in candidates.values() for k, v in c.left_out.items()})
    dropped = f" ({model_frame.dropped_rows:,} dropped)" if model_frame.dropped else ""
    heading = (
        f"{model_frame.family.title.capitalize()} response {model_frame.spec.response} · "
        f"{counted(len(model_frame.y), 'row')}{dropped} · {method}"
    )
    return Comparison(pd.DataFrame(records), heading, notes)


def _outer_splits(
    model_frame: ModelFrame, splits: int | Resample, seed: int, clusters: tree.Name | None
) -> tuple[int, str, Iterator[tuple[Partition, Partition]]]:
    """How many there are, a description, and the training and test rows of each."""
    if time := model_frame.request.time:
        if isinstance(splits, Resample):
            raise FormpenError(
                f"random splits would train on later values of {time}.",
                hint="Give splits as a number of periods.",
            )
        folds = forward_folds(model_frame, time, int(splits))
        pairs = ((folds.without(k), folds.only(k)) for k in reversed(range(folds.held_out)))
        return folds.held_out, f"{counted(folds.held_out, 'fold')} forward in {time}", pairs
    splitter, generator = splitter_for(model_frame, clusters), np.random.default_rng(seed)
    details = f"{f' by {clusters}' if clusters else ''} (seed {seed})"
    if isinstance(splits, Resample):
        dealt = (splitter.split(float(splits.test), generator) for _ in range(splits.times))
        method = f"{counted(splits.times, 'split')} with {splits.test:.0%} held out{details}"
        return splits.times, method, ((split.without(0), split.only(0)) for split in dealt)
    folds = splitter.split(min(int(splits), splitter.units), generator)
    pairs = ((folds.without(k), folds.only(k)) for k in range(folds.held_out))
    return folds.held_out, f"{folds.held_out} folds{details}", pairs


def _learned_from(trained: ModelFrame, whole: ModelFrame) -> ModelFrame:
    """All the rows, with the knots, and any formula that `auto` chooses, from the trained ones."""
    if not (whole.spec.auto or any(v.is_smooth for v in whole.design_spec.variables)):
        return whole
    cases = np.bincount(np.arange(len(whole.frame))[trained.rows], trained.cases, len(whole.frame))
    request = replace(whole.request, training_cases=cases.astype(float))
    if whole.spec.auto:
        return with_chosen_formula(replace(whole, request=request), learning=trained)
    return model_frame_of(whole.formula, request)


def _score(
    name: str, model_frame: ModelFrame, training: Partition, test: Partition
) -> tuple[dict[str, Any], str]:
    family, trained = model_frame.family, model_frame.subset(training)
    try:
        trained.require_estimable()
        model_frame = _learned_from(trained, model_frame)
        trained = model_frame.subset(training)
        splits = split_rows(trained)
        with solving(trained) as workers:
            tuning = choose_lambda(build_problems(trained, splits, workers), splits, workers)
            solution = solve(tuning.setup, tuning.lam, tuning.start, workers)
            model = report(solution, workers, tuning, infers=False)
    except FormpenError as error:
        raise type(error)(f"in a training part of {name!r}: {error}") from None
    tested = model_frame.subset(test)
    (raw,) = UnseenLevels(tuning.setup).averaged(model.raw[None])
    eta, weights = tested.linear_predictors(raw)[None], tested.total_weights
    with np.errstate(over="ignore"):
        deviance, other = (
            float(METRICS[metric].measure(family, eta, tested.y, weights)[0])
            for metric in ("deviance", "error" if family.classes else "mse")
        )
    record = {"deviance": deviance} | ({"error": other} if family.classes else {"rmse": other**0.5})
    record |= {"terms": len(model.selected), "lam": model.lam or 0.0}
    trouble = "separation" if model.separated else "" if model.converged else "no convergence"
    return record, trouble
