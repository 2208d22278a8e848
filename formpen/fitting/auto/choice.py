"""Choose the formula: what `auto` can afford on these rows, and the search within that."""

from dataclasses import replace

import numpy as np

from formpen.fitting.auto.plan import Plan, in_place_of_auto
from formpen.fitting.model_frame import ModelFrame, model_frame_of
from formpen.fitting.parsing import parse_terms
from formpen.fitting.request import Request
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


def with_chosen_formula(model_frame: ModelFrame, learning: ModelFrame | None = None) -> ModelFrame:
    """The same rows under the formula that `auto` chooses from them, or from some: `learning`."""
    if (auto := model_frame.spec.auto) is None:
        return model_frame
    formula = _choose(learning or model_frame, auto.settings.get("pairs", _PAIRS))
    chosen = model_frame_of(formula, model_frame.request)
    return replace(chosen, left_out=model_frame.left_out)


def _choose(model_frame: ModelFrame, pairs: int) -> Formula:
    parsed, rows = parse_terms(model_frame.formula, model_frame.request), len(model_frame.y)
    cases = rows if model_frame.cases is None else model_frame.cases.sum()
    if len(parsed.expansion.terms) > np.clip(_MOST_TERMS_PER_ROW * cases, _FEW_TERMS, _MOST_TERMS):
        return replace(parsed.formula, penalty=in_place_of_auto(parsed, tree.Name("lasso")))
    plan = Plan.of(parsed, model_frame)
    if cases < _FEWEST_CASES:
        return plan.formula()
    # Imported only now, so that a mistake in the call is reported without waiting for numba.
    from formpen.fitting.auto.search import search
    from formpen.fitting.final_fit import solving

    columns = int(min(_COEFFICIENTS / len(model_frame.family.loadings), _CELLS / rows))
    with solving(model_frame) as workers:
        return search(plan, _searched(model_frame), columns, pairs, workers).formula()


def _searched(model_frame: ModelFrame) -> Request:
    """The request for these rows alone, or for a sample of them that spares the rare classes."""
    positions, request = np.flatnonzero(model_frame.kept), model_frame.request
    if model_frame.cases is not None:
        counts = np.bincount(positions, model_frame.cases, len(model_frame.frame))
        request = replace(request, counts=counts)
    if len(positions) > _SEARCHED_ROWS:
        is_class = model_frame.family.classes and model_frame.trials is None
        strata = model_frame.y if is_class else np.zeros(len(positions))
        groups = [positions[strata == value] for value in np.unique(strata)]
        shuffled = map(np.random.default_rng(0).permutation, groups)
        positions = np.concatenate([rows[: _SEARCHED_ROWS // len(groups)] for rows in shuffled])
    left_out = np.ones(len(model_frame.frame), bool)
    left_out[positions] = False
    return replace(request, excluded=[("not searched", left_out)])
