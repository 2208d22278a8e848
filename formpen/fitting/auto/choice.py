"""Choose the formula: what `auto` can afford on these rows, and the search within that."""

import functools
from dataclasses import replace

import numpy as np

from formpen.data.frame import Frame
from formpen.fitting.auto.plan import Plan, in_place_of_auto
from formpen.fitting.frame_rows import FrameRows
from formpen.fitting.model_frame import ModelFrame, model_frame_of
from formpen.fitting.parsing import parse_terms
from formpen.fitting.selection.shuffling import Strata
from formpen.formula.formula import Formula
from formpen.syntax import tree

_PAIRS = 16
# Fewer rows leave too little to test a curve against.
_FEWEST_CASES = 30
# What is too faint to be found in so many rows does little for a prediction.
_SEARCHED_ROWS = 30_000
# Coefficients that curves and pairs may add, since each step of REML costs their cube; and numbers
# that their columns may hold, which is 2.4 GB.
_COEFFICIENTS, _CELLS = 900, 3e8
# With more terms than this, or than this share of the rows, no curve could be told from chance
# in good time, and selecting lines is what matters.
_MOST_TERMS, _MOST_TERMS_PER_ROW, _FEW_TERMS = 200, 0.2, 20

# Where its rows are in the data, their cases if they are counted, and the columns that are read.
type _Sample = tuple[np.ndarray, np.ndarray | None, list[str]]


def with_chosen_formula(model_frame: ModelFrame, learning: ModelFrame | None = None) -> ModelFrame:
    """The same rows under the formula that `auto` chooses from them, or from some: `learning`."""
    if (auto := model_frame.spec.auto) is None:
        return model_frame
    formula = _choose(learning or model_frame, auto.settings.get("pairs", _PAIRS))
    chosen = model_frame_of(formula, model_frame.request)
    return replace(chosen, left_out=model_frame.left_out)


def _choose(model_frame: ModelFrame, pairs: int) -> Formula:
    parsed, rows = parse_terms(model_frame.formula, model_frame.request), model_frame.count
    cases = model_frame.case_count
    if len(parsed.expansion.terms) > np.clip(_MOST_TERMS_PER_ROW * cases, _FEW_TERMS, _MOST_TERMS):
        return replace(parsed.formula, penalty=in_place_of_auto(parsed, tree.Name("lasso")))
    plan = Plan.of(parsed, model_frame)
    if cases < _FEWEST_CASES:
        return plan.formula()
    columns = int(min(_COEFFICIENTS / len(model_frame.family.loadings), _CELLS / rows))
    positions, counts, names = _sample(model_frame)
    request = model_frame.request
    weights = request.weights
    # With nothing that leads back to all the rows, since on Dask it is sent to a worker.
    sampled = replace(
        request,
        frame=Frame({}),
        weights=weights[positions] if isinstance(weights, np.ndarray) else weights,
        counts=counts,
        excluded=[],
        also_read=[],
        earlier_splits=None,
        training_cases=None,
    )
    plan = replace(plan, parsed=parsed._replace(request=sampled))
    task = functools.partial(_searched, plan, columns, pairs)
    return request.frame.on_rows(positions, names, task)


def _searched(plan: Plan, columns: int, pairs: int, sample: Frame) -> Formula:
    # Imported only now, so that a mistake in the call is reported without waiting for numba.
    from formpen.fitting.auto.search import search
    from formpen.fitting.final_fit import solving

    model_frame = model_frame_of(plan.formula(), replace(plan.parsed.request, frame=sample))
    with solving(model_frame) as workers:
        return search(plan, model_frame, columns, pairs, workers).formula()


def _sample(model_frame: ModelFrame) -> _Sample:
    """All the rows, or a sample of them that spares the rare classes."""
    classes = 0 if "trials" in model_frame.given else len(model_frame.family.classes)
    most = model_frame.count
    strata = Strata.of(model_frame.shards, most, classes * (most > _SEARCHED_ROWS), by_case=False)
    if most > _SEARCHED_ROWS:
        most = _SEARCHED_ROWS // int(np.count_nonzero(strata.sizes))
    positions, counts, names = zip(*model_frame.shards.each(_sampled, strata, most), strict=True)
    has_counts = "cases" in model_frame.given
    return np.concatenate(positions), np.concatenate(counts) if has_counts else None, names[0]


def _sampled(rows: FrameRows, strata: Strata, most: int) -> _Sample:
    some = strata.sampled(rows, most)
    positions = rows.first_row + np.arange(len(rows.frame))[rows.rows][some]
    return positions, None if rows.cases is None else rows.cases[some], rows.frame.names
