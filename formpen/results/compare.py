"""Fits each formula in each training part, and scores it on the rest."""

import numbers
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from formpen import limits
from formpen.errors import DataError, FormpenError
from formpen.families.metrics import METRICS
from formpen.fitting.amounts import weighted_request
from formpen.fitting.model_frame import ModelFrame
from formpen.fitting.request import Request
from formpen.fitting.selection.folds import Partition
from formpen.fitting.selection.splitting import splitter_for
from formpen.fitting.training import Training
from formpen.fitting.unseen_levels import UnseenLevels
from formpen.formula.formula import Formula
from formpen.results.candidates import Candidate, enter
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
    family: str | None = None,
    weights: Any = None,
    counts: Any = None,
    params: Mapping[str, object] | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Comparison:
    """Ranks formulas by held-out deviance, with λ chosen inside each training part.

    formulas: one, a list, or a dict by name; alternatives in braces give every combination.
    splits: a number of outer folds, or a `Resample`.
    by: a column whose rows stay together, in the outer splits and in choosing λ; by default
        the one that the formulas name, as in cv(by=patient) or cv(folds=site).
    The other arguments are those of `fit`.
    """
    if not isinstance(splits, Resample) and not (
        isinstance(splits, numbers.Integral) and splits > 1
    ):
        raise FormpenError(f"splits must be 2 or more folds, or a Resample, not {splits!r}.")
    if not (isinstance(seed, numbers.Integral) and seed >= 0):
        raise FormpenError(f"seed must be a whole number from 0 up, not {seed!r}.")
    request = weighted_request(data, weights, counts, family=family, n_jobs=n_jobs, progress=False)
    candidates = enter(formulas, params, request, None if by is None else tree.Name(str(by)))
    sample = candidates[0].sample
    count, method, pairs = _outer_splits(sample, splits, seed, request.clusters)
    if by is None and request.clusters and splitter_for(sample, request.clusters).units == 2:
        raise DataError(
            f"{request.clusters} has only two values, and holding one out to score the formulas "
            "leaves too few to choose λ.",
            hint="Name another column to score by, with by=; or choose λ with a plain cv.",
        )
    records, troubles = [], Counter[tuple[str, str]]()
    with progress_bar("Comparing", count * len(candidates), progress) as step:
        for number, (learning, test) in enumerate(pairs):
            for candidate in candidates:
                record, warning = _score(candidate, request, learning, test)
                records.append({"split": number, "name": candidate.name, **record})
                troubles.update([(candidate.name, warning)] if warning else [])
                step()
    notes = [
        f"{name}: {what} in {times:,} of {count:,} splits."
        for (name, what), times in troubles.items()
    ]
    dropped = f" ({sample.dropped_rows:,} dropped)" if sample.dropped else ""
    heading = (
        f"{sample.family.title.capitalize()} response {sample.spec.response} · "
        f"{counted(len(sample.y), 'row')}{dropped} · {method}"
    )
    return Comparison(pd.DataFrame(records), heading, notes)


def _outer_splits(
    sample: ModelFrame, splits: int | Resample, seed: int, clusters: tree.Name | None
) -> tuple[int, str, Iterator[tuple[Partition, Partition]]]:
    """How many there are, a description, and the learning and test rows of each."""
    splitter, generator = splitter_for(sample, clusters), np.random.default_rng(seed)
    details = f"{f' by {clusters}' if clusters else ''} (seed {seed})"
    if isinstance(splits, Resample):
        dealt = (splitter.deal(float(splits.test), generator) for _ in range(splits.times))
        method = f"{counted(splits.times, 'split')} with {splits.test:.0%} held out{details}"
        return splits.times, method, ((split.without(0), split.only(0)) for split in dealt)
    folds = splitter.deal(min(int(splits), splitter.units), generator)
    pairs = ((folds.without(k), folds.only(k)) for k in range(folds.held_out))
    return folds.held_out, f"{folds.held_out} folds{details}", pairs


def _score(
    candidate: Candidate, request: Request, learning: Partition, test: Partition
) -> tuple[dict[str, Any], str]:
    sample, family = candidate.sample, candidate.sample.family
    try:
        training = Training(candidate.formula, request, sample.subset(learning), infers=False)
        model = training.fit()
    except FormpenError as error:
        raise type(error)(f"in a training part of {candidate.name!r}: {error}") from None
    tested = sample.subset(test)
    (raw,) = UnseenLevels(training.setup).averaged(model.raw[None])
    eta, weights = tested.linear_predictors(raw)[None], tested.total_weights
    with np.errstate(over="ignore"):
        deviance, other = (
            float(METRICS[name].measure(family, eta, tested.y, weights)[0])
            for name in ("deviance", "error" if family.classes else "mse")
        )
    record = {"deviance": deviance} | ({"error": other} if family.classes else {"rmse": other**0.5})
    record |= {"terms": len(model.selected), "lam": model.lam or 0.0}
    trouble = "separation" if model.separated else "" if model.converged else "no convergence"
    return record, trouble
