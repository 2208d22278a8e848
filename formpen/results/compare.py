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
from formpen.families.performance import MEASURES, ranking_measure, rated
from formpen.fitting.final_fit import solving
from formpen.fitting.model_frame import ModelFrame
from formpen.fitting.notes import left_out_notes
from formpen.fitting.reporting import report
from formpen.fitting.request import Request
from formpen.fitting.selection.folds import Partition
from formpen.fitting.selection.forward import forward_folds
from formpen.fitting.selection.splitting import splitter_for
from formpen.formula.formula import Formula
from formpen.results.candidates import read_candidates
from formpen.results.comparison import Comparison
from formpen.results.out_of_sample import fit_part, predict_part, predictions_of
from formpen.syntax import tree
from formpen.text.phrases import counted
from formpen.text.progress import progress_bar, showing_progress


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
    metric: str = "deviance",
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
    """Ranks formulas by held-out error, with λ chosen inside each training part.

    formulas: one, a list, or a dict by name; alternatives in braces give every combination.
    metric: what ranks them: any measure of `Fit.performance` but the calibration slope.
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
    request = replace(request, clusters=clusters, time=order)
    with showing_progress(progress):
        candidates = read_candidates(formulas, params, request)
    model_frame = next(iter(candidates.values()))
    metric = ranking_measure(metric, model_frame.family)
    if metric == "deviance_explained" and any(c.family.has_shape for c in candidates.values()):
        raise FormpenError(
            "the deviance explained is a share of a total that changes with θ, so it cannot rank "
            "negative binomial models.",
            hint='Use metric="deviance".',
        )
    fitted = model_frame.family
    usual = "concordance" if fitted.is_survival else "error" if fitted.classes else "rmse"
    measures = [metric, usual if metric == "deviance" else "deviance"]
    clusters = model_frame.request.clusters
    with showing_progress(progress):
        count, method, pairs = _outer_splits(model_frame, splits, seed, clusters)
        has_two = by is None and clusters and splitter_for(model_frame, clusters).units == 2
    if has_two:
        raise DataError(
            f"{clusters} has only two values, and holding one out to score the formulas "
            "leaves too few to choose λ.",
            hint="Name another column to score by, with by=; or choose λ with a plain cv.",
        )
    records, troubles = [], Counter[tuple[str, str]]()
    bar = progress_bar("Comparing", count * len(candidates), progress)
    with bar as step, showing_progress(False):
        for number, pair in enumerate(pairs):
            for name, candidate in candidates.items():
                classes = model_frame.family.classes, candidate.family.classes
                training, test = (part.for_classes(*classes) for part in pair)
                record, warning = _score(name, candidate, training, test, measures)
                records.append({"split": number, "name": name, **record})
                troubles.update([(name, warning)] if warning else [])
                step()
    notes = [
        f"{name}: {what} in {times:,} of {count:,} splits."
        for (name, what), times in troubles.items()
    ]
    notes += left_out_notes({k: v for c in candidates.values() for k, v in c.left_out.items()})
    dropped = f" ({model_frame.dropped_rows:,} dropped)" if model_frame.dropped else ""
    titles = dict.fromkeys(c.family.title.capitalize() for c in candidates.values())
    heading = (
        f"{' and '.join(titles)} response {model_frame.spec.response} · "
        f"{counted(model_frame.count, 'row')}{dropped} · {method}"
    )
    scores = pd.DataFrame(records)
    if lacking := scores.loc[scores[metric].isna(), "split"].nunique():
        problem = f"{metric} is undefined in {lacking:,} of {count:,} splits"
        if lacking == count:
            raise DataError(f"{problem}: the response does not vary there.", hint="Use fewer.")
        notes.append(f"{problem}, which its means leave out.")
    return Comparison(scores, heading, notes)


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
        pairs = (
            (folds.without(k, model_frame.shards), folds.only(k))
            for k in reversed(range(folds.held_out))
        )
        return folds.held_out, f"{counted(folds.held_out, 'fold')} forward in {time}", pairs
    splitter, generator = splitter_for(model_frame, clusters), np.random.default_rng(seed)
    details = f"{f' by {clusters}' if clusters else ''} (seed {seed})"
    if isinstance(splits, Resample):
        dealt = (splitter.split(float(splits.test), generator) for _ in range(splits.times))
        method = f"{counted(splits.times, 'split')} with {splits.test:.0%} held out{details}"
        return (
            splits.times,
            method,
            ((split.without(0, model_frame.shards), split.only(0)) for split in dealt),
        )
    folds = splitter.split(min(int(splits), splitter.units), generator)
    pairs = ((folds.without(k, model_frame.shards), folds.only(k)) for k in range(folds.held_out))
    return folds.held_out, f"{folds.held_out} folds{details}", pairs


def _score(
    name: str, model_frame: ModelFrame, training: Partition, test: Partition, measures: list[str]
) -> tuple[dict[str, Any], str]:
    try:
        solution, tuning = fit_part(model_frame, training)
        with solving(model_frame) as workers:
            model = report(solution, workers, tuning, infers=False)
    except FormpenError as error:
        raise type(error)(f"in a training part of {name!r}: {error}") from None
    tested = model_frame.subset(test)
    pieces = predictions_of(tested, predict_part(solution, tested))
    with rated(model.family, pieces) as predictions:
        record = {measure: MEASURES[measure].of(predictions) for measure in measures}
    record |= {"terms": len(model.selected), "lam": model.lam or 0.0}
    trouble = "separation" if model.separated else "" if model.converged else "no convergence"
    return record, trouble
