"""A fit without shrinkage, for the effect of one variable after a penalty.

A penalty drops or shrinks a control that does little for the response, however closely it follows
the treatment, and the treatment is then credited with its effect. So the controls are kept that
predict either one (Belloni, Chernozhukov and Hansen, 2014).
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from formpen.coding.coded_terms import CodedTerm
from formpen.errors import FormpenError
from formpen.fitting.model_frame import ModelFrame, model_frame_of
from formpen.fitting.outline import fit_model
from formpen.fitting.request import Request
from formpen.fitting.selection.tuning import Tuning
from formpen.formula.formula import Formula, read
from formpen.model.model import Model
from formpen.results.effect.changes import change_of, columns_of, terms_with

# With this many cases, or events, for each column, keeping every control costs little.
_CASES_PER_COLUMN = 10
# Beyond this, the errors of a fit to all the controls take longer than selecting among them.
_MOST_COLUMNS = 2000
# Cross-validation keeps so much noise that the residuals shrink, and the intervals with them.
# A coarse grid will do, since only the choice of terms is used.
_SELECTOR = "group(λ=bic, grid=20)"


def is_regularized(model: Model) -> bool:
    """Whether terms were selected or shrunk, other than as smooths and random effects are."""
    if model.lam or model.refit_of is not None or model.choice:
        return True
    terms = model.design.design_spec.terms
    return any(model.is_penalized(t) and not (t.has_own_lambda or t.is_random) for t in terms)


def without_regularization(
    model: Model, tuning: Tuning, column: str, by: str | None
) -> tuple[Model, Tuning]:
    model_frame = tuning.setup.model_frame
    used = model_frame.shards.whole("effect()").kept
    left_out = [("not in the penalized fit", ~used)] * bool(model_frame.dropped_rows)
    request = replace(tuning.next_request(), progress=False, excluded=left_out)
    terms = _candidates(model, model_frame)
    own = terms_with(terms, column)
    asked = {column} if by is None else {column, by}
    forced = {t for t in terms if t.is_random or not t.penalized or columns_of(t) <= asked}
    if forced.isdisjoint(own):
        forced.update(own)
    if not _can_keep_all(model_frame, terms):
        fixed = [term for term in terms if not term.is_random]
        kept = forced | _selected(_formula(model_frame, fixed), fixed, forced, request)
        controls = [term for term in fixed if column not in columns_of(term)]
        for values in change_of(model_frame, column, own).regressors():
            kept |= _predictors_of(values, controls, forced, request)
        terms = _with_margins(terms, kept)
    refitted, tuning = fit_model(_formula(model_frame, terms), request)
    if refitted.inference and refitted.inference.residual_df < 1:
        raise FormpenError(
            f"the terms that go with {column} or the response leave no rows to measure its effect."
        )
    return refitted, tuning


def _candidates(model: Model, model_frame: ModelFrame) -> list[CodedTerm]:
    """The model's terms, and those that `auto` was offered and left out."""
    terms = list(model_frame.design_spec.terms)
    if model.choice is None:
        return terms
    present = {frozenset(columns_of(term)) for term in terms}
    offered = model_frame_of(model.choice.asked, model_frame.request).design_spec.terms
    return terms + [term for term in offered if frozenset(columns_of(term)) not in present]


def _can_keep_all(model_frame: ModelFrame, terms: list[CodedTerm]) -> bool:
    family, fitted = model_frame.family, model_frame.shards.whole("effect()")
    cases = np.ones(len(fitted.y)) if fitted.cases is None else fitted.cases
    kinds = family.needed_rows(fitted.y).values()
    rarest = min((cases[rows].sum() for rows in kinds), default=cases.sum())
    columns = sum(term.width for term in terms if not term.is_random)
    return columns <= min(rarest / _CASES_PER_COLUMN, _MOST_COLUMNS / len(family.loadings))


def _predictors_of(
    values: np.ndarray, controls: list[CodedTerm], forced: set[CodedTerm], request: Request
) -> set[CodedTerm]:
    name = "treatment"
    while name in request.frame.names:
        name += "_"
    frame = request.frame.with_column(name, values, set())
    formula = read(f"gaussian({name}) ~ {_sum(controls)}")
    return _selected(formula, controls, forced, replace(request, frame=frame, family=None))


def _selected(
    formula: Formula, terms: list[CodedTerm], forced: set[CodedTerm], request: Request
) -> set[CodedTerm]:
    if forced.issuperset(terms):
        return set()
    free = ", ".join(str(term) for term in terms if term in forced)
    penalty = f"free({free}) + {_SELECTOR}" if free else _SELECTOR
    model, _ = fit_model(replace(formula, penalty=read(f"| {penalty}").penalty), request)
    kept = set(map(_variables, model.selected))
    return {term for term in terms if _variables(term) in kept}


def _with_margins(terms: list[CodedTerm], kept: set[CodedTerm]) -> list[CodedTerm]:
    products = [_variables(term) for term in kept if len(term.parts) > 1 and not term.is_random]
    return [t for t in terms if t in kept or any(_variables(t) < whole for whole in products)]


def _variables(term: CodedTerm) -> frozenset[str]:
    return frozenset(str(part.variable.node) for part in term.parts)


def _formula(model_frame: ModelFrame, terms: Sequence[CodedTerm]) -> Formula:
    spec = model_frame.design_spec
    offsets = "".join(f" + offset({node})" for node in spec.offsets)
    strata = "".join(f" + strata({node})" for node in model_frame.spec.strata)
    right = read(f"~ {'' if spec.intercept else '0 + '}{_sum(terms)}{offsets}{strata}").terms
    return replace(model_frame.formula, terms=right, penalty=None)


def _sum(terms: Sequence[CodedTerm]) -> str:
    return " + ".join(map(str, terms)) or "1"
