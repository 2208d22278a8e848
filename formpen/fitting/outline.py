"""A fit, from the formula to the model. Each stage takes what the last gave, and changes none."""

import contextlib
from typing import TYPE_CHECKING

from formpen.collector import collector_paused
from formpen.fitting.auto.choice import with_chosen_formula
from formpen.fitting.choosing_rows import choose_rows
from formpen.fitting.model_frame import learn_coding
from formpen.fitting.parsing import parse_terms
from formpen.fitting.request import Request
from formpen.fitting.selection.earlier_folds import with_earlier_folds
from formpen.fitting.selection.splitting import split_rows
from formpen.formula.formula import Formula
from formpen.model.model import Model
from formpen.text.progress import showing_progress

if TYPE_CHECKING:
    from formpen.fitting.selection.tuning import Tuning


def fit_model(formula: Formula, request: Request) -> tuple[Model, Tuning]:
    """The model, and what it takes to fit the same rows again."""
    with showing_progress(request.progress):
        return _through_stages(formula, request)


def _through_stages(formula: Formula, request: Request) -> tuple[Model, Tuning]:
    # Wide data gets objects for each term. On Dask, partitions that were read must still be freed.
    with collector_paused() if request.frame.is_local else contextlib.nullcontext():
        parsed = parse_terms(formula, request)
        rows = choose_rows(parsed)
        model_frame = learn_coding(rows)
    model_frame.require_estimable()
    is_auto, model_frame = bool(model_frame.spec.auto), with_chosen_formula(model_frame)
    model_frame = with_earlier_folds(model_frame)
    splits = split_rows(model_frame)

    # Imported only now, so that a mistake in the call is reported without waiting for numba.
    with collector_paused():
        from formpen.fitting.auto.contributions import with_choice
        from formpen.fitting.final_fit import solve, solving
        from formpen.fitting.reporting import report
        from formpen.fitting.selection.tuning import choose_lambda
        from formpen.fitting.setup import build_problems

    with solving(model_frame) as workers:
        setups = build_problems(model_frame, splits, workers)
        tuning = choose_lambda(setups, splits, workers)
        solution = solve(tuning.setup, tuning.lam, tuning.start, workers)
        model = report(solution, workers, tuning)
        return with_choice(model, formula, tuning.setup) if is_auto else model, tuning
