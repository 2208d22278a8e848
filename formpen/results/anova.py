"""`Fit.anova`: a table of tests, a row for each term."""

from collections import Counter

import pandas as pd

from formpen.coding.coded_terms import CodedTerm
from formpen.errors import FormpenError
from formpen.fitting.final_fit import solving
from formpen.fitting.selection.tuning import Tuning
from formpen.fitting.term_tests import TermTest, TermTests, outermost
from formpen.model.model import Model


def anova(model: Model, tuning: Tuning) -> pd.DataFrame:
    shrunk = filter(model.is_penalized, model.design.design_spec.terms)
    if model.lam or model.choice or not all(t.is_random or t.has_own_lambda for t in shrunk):
        raise FormpenError(
            "anova() needs a fit with no penalty: a shrunken term has no valid test.",
            hint='For one variable, use effect("name"), which allows for the selection. '
            "To test every term, fit the formula without its bar.",
        )
    if model.inference is None:
        raise FormpenError(
            "anova() has no valid tests where a constraint binds.",
            hint="Fit the formula without it, or use bootstrap().",
        )
    # As in R, smaller models keep the shape of this one.
    setup = tuning.setup.with_family(model.family)
    terms = list(model.design.design_spec.terms)
    is_refit = model.refit_of is not None
    if is_refit:
        selected = set(model.selected)
        terms = [term for term in terms if term in selected or not term.penalized]
    with solving(setup.model_frame) as workers:
        if is_refit or model.lam == 0:
            setup = setup.without_penalty(workers, like=model.theta if is_refit else None)
        tests, tested = TermTests(setup, model, workers), list(outermost(terms))
        rows = [tests.of(term) for term in tested]
    return pd.DataFrame(rows, pd.Index(term_names(tested), name="term"), list(TermTest._fields))


def term_names(tested: list[CodedTerm]) -> list[str]:
    names = [str(t) if t.is_random else t.title if t.has_own_lambda else t.label for t in tested]
    # One variable may be coded in two ways.
    counts = Counter(names)
    return [n if counts[n] == 1 else str(term) for n, term in zip(names, tested, strict=True)]
