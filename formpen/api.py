"""The entry points: a formula and data to a fit, or to its design alone."""

from collections.abc import Mapping
from typing import Any

from formpen.coding.design import Design
from formpen.fitting.amounts import weighted_request
from formpen.fitting.choosing_rows import observe
from formpen.formula.formula import Formula, read
from formpen.results.fit import Fit


def fit(
    formula: str | Formula,
    data: Any,
    *,
    family: str | None = None,
    weights: Any = None,
    counts: Any = None,
    se: str | None = None,
    params: Mapping[str, object] | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Fit:
    """Fits `response ~ terms | penalty`.

    data: a pandas, Polars or Arrow table, or a dict of columns; it is never changed.
    family: such as "poisson"; by default that of the formula, or inferred from the response.
    weights: a column's name or an array; each row's loss is multiplied by its weight.
    counts: likewise; each row stands for that many cases.
    se: "model" for the likelihood's own standard errors, whatever the weights and dispersion.
    params: values for the formula's `$names`.
    n_jobs: how many threads to use; by default one for each core, up to 8.
    progress: whether to show a bar; by default on long fits, in a terminal or a notebook.
    """
    formula = read(formula).filled(params)
    request = weighted_request(
        data, weights, counts, family=family, n_jobs=n_jobs, progress=progress, se=se
    )
    return Fit.of(formula, request)


def design(
    formula: str | Formula,
    data: Any,
    *,
    weights: Any = None,
    counts: Any = None,
    params: Mapping[str, object] | None = None,
) -> Design:
    """The coding that `fit` would learn from these data."""
    request = weighted_request(data, weights, counts)
    sample = observe(read(formula).filled(params).specify(), request)
    _, statistics = sample.design_spec.training_rows(
        sample.column_values,
        sample.positions,
        sample.total_weights,
        sample.cases,
        [0, len(sample.y)],
        0,
    )
    return Design(sample.design_spec, statistics)
