"""The entry points: a formula and data to a fit, or to its design alone."""

from collections.abc import Mapping
from typing import Any

from formpen.coding.design import Design
from formpen.fitting.choosing_rows import choose_rows
from formpen.fitting.coded_rows import coded_shards
from formpen.fitting.model_frame import learn_coding
from formpen.fitting.parsing import parse_terms
from formpen.fitting.request import Request
from formpen.fitting.selection.folds import Partition
from formpen.formula.formula import Formula, read
from formpen.results.fit import Fit


def fit(
    formula: str | Formula,
    data: Any,
    *,
    family: str | None = None,
    weights: Any = None,
    counts: Any = None,
    missing: str | None = None,
    se: str | None = None,
    cluster: str | None = None,
    params: Mapping[str, object] | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Fit:
    """Fits `response ~ terms | penalty`.

    data: a pandas, Polars or Arrow table, or a dict of columns; it is never changed.
    family: such as "poisson"; by default that of the formula, or inferred from the response.
    weights: a column's name or an array; each row's loss is multiplied by its weight.
    counts: likewise; each row stands for that many cases.
    missing: "keep" or "drop" the rows with gaps; by default, only penalized terms keep them.
    se: "robust" for sandwich errors (HC3), or "HC0" to "HC3"; "model" for the likelihood's own.
    cluster: the column whose rows are not independent. Standard errors are then clustered (CR1),
        and cross-validation and the bootstrap keep those rows together.
    params: values for the formula's `$names`.
    n_jobs: how many threads to use; by default one for each core, up to 8.
    progress: whether to show a bar; by default on long fits, in a terminal or a notebook.
    """
    formula = read(formula).filled(params)
    request = Request.of(
        data,
        weights,
        counts,
        family=family,
        missing=missing,
        n_jobs=n_jobs,
        progress=progress,
        se=se,
        cluster=cluster,
    )
    return Fit.of(formula, request)


def design(
    formula: str | Formula,
    data: Any,
    *,
    weights: Any = None,
    counts: Any = None,
    missing: str | None = None,
    params: Mapping[str, object] | None = None,
) -> Design:
    """The coding that `fit` would learn from these data."""
    request = Request.of(data, weights, counts, missing=missing)
    parsed = parse_terms(read(formula).filled(params), request, needs_response=False)
    learned = learn_coding(choose_rows(parsed))
    shards = coded_shards(learned, Partition.whole(learned.count))
    return Design(learned.design_spec, learned.design_spec.statistics(shards))
