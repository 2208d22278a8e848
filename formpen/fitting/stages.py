"""The stages of a fit, in order."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from formpen.coding.design import Design
from formpen.coding.frame import Frame
from formpen.collector import collector_paused
from formpen.errors import DataError, FormpenError, FormulaError
from formpen.fitting.sample import Sample, observe
from formpen.formula import Formula, read
from formpen.result import Fit


def fit(
    formula: str | Formula,
    data: Any,
    *,
    family: str | None = None,
    weights: Any = None,
    counts: Any = None,
    params: Mapping[str, object] | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Fit:
    """Fits `response ~ terms | penalty`.

    data: a pandas, Polars or Arrow table, or a dict of columns; it is never changed.
    family: such as "poisson"; by default that of the formula, or inferred from the response.
    weights: a column's name or an array; each row's loss is multiplied by its weight.
    counts: likewise; each row stands for that many cases.
    params: values for the formula's `$names`.
    n_jobs: how many threads to use; by default one for each core, up to 8.
    progress: whether to show a bar; by default on long fits, in a terminal or a notebook.
    """
    if n_jobs is not None and not (isinstance(n_jobs, numbers.Integral) and n_jobs):
        raise FormpenError(f"n_jobs must be a number of threads, or -1 for all, not {n_jobs!r}.")
    with collector_paused():
        formula = read(formula).filled(params)
        if formula.response is None:
            raise FormulaError("the formula has no response.", hint="Write it before the ~: y ~ x.")
        sample = observe(formula.specify(family), Frame(data), weights, counts)
    _require_something_to_fit(sample)
    # Imported only now, so that a mistake in the call is reported without waiting for numba.
    from formpen.fitting.training import Training

    training = Training(formula, sample, weights, counts, n_jobs)
    return Fit(training.fit(progress), training)


def design(
    formula: str | Formula,
    data: Any,
    *,
    weights: Any = None,
    counts: Any = None,
    params: Mapping[str, object] | None = None,
) -> Design:
    """The coding that `fit` would learn from these data."""
    sample = observe(read(formula).filled(params).specify(), Frame(data), weights, counts)
    total = np.ones(len(sample.y))
    for amounts in (sample.weights, sample.cases):
        total = total if amounts is None else total * amounts
    structure = sample.structure
    edges = [0, len(total)]
    _, spread = structure.training_rows(
        sample.reading, sample.positions, total, sample.cases, edges, 0
    )
    return Design(structure, spread)


def _require_something_to_fit(sample: Sample) -> None:
    if not sample.structure.width:
        raise FormulaError("the model has no terms and no intercept.", sample.spec.right_side.span)
    if not (sample.family.quadratic or sample.y.any()):
        raise DataError(f"{sample.spec.response} is 0 in every row, so its rate has no estimate.")
