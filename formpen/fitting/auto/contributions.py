"""How much each variable and each pair adds to the predictions, and in what shape."""

from dataclasses import replace

import numpy as np

from formpen.coding.coded_terms import CodedTerm
from formpen.coding.variables import Factor, Smooth
from formpen.fitting.setup import Setup
from formpen.formula.formula import Formula
from formpen.model.choice import Choice, Contribution
from formpen.model.model import Model
from formpen.penalties.kinds import Lasso
from formpen.text.phrases import counted

# Enough rows for the two digits of a standard deviation that matter.
_ROWS = 20_000


def with_choice(model: Model, asked: Formula, setup: Setup) -> Model:
    if any(isinstance(penalty, Lasso) for penalty in setup.model_frame.spec.penalties):
        note = "auto chose the lasso, as the terms are too many to search for curves and pairs."
        return replace(model, choice=Choice(asked, []), notes=[note, *model.notes])
    return replace(model, choice=Choice(asked, _contributions(model, setup)))


def _contributions(model: Model, setup: Setup) -> list[Contribution]:
    groups: dict[frozenset[str], list[CodedTerm]] = {}
    for term in model.design.design_spec.terms:
        groups.setdefault(frozenset(_names(term)), []).append(term)
    order, weights = setup.partition.within(setup.model_frame.positions), setup.problem.weights
    some = np.arange(len(weights))
    if len(some) > _ROWS:
        some = np.random.default_rng(0).choice(some, _ROWS, replace=False)
    rows = setup.design_spec.rows(
        setup.model_frame.column_values, some if order is None else order[some]
    )
    shares, found = weights[some] / weights[some].sum(), []
    for terms in groups.values():
        own = np.zeros_like(model.theta)
        for term in terms:
            own[:, term.columns] = model.theta[:, term.columns]
        values = rows.times(model.design.coded.apply(own))
        variance = np.square(values - (values @ shares)[:, None]) @ shares
        shape = _shape(terms, own) if own.any() else "dropped"
        found.append(Contribution(_names(terms[0]), shape, float(variance.mean() ** 0.5)))
    return sorted(found, key=lambda contribution: -contribution.deviation)


def _names(term: CodedTerm) -> list[str]:
    return [str(part.variable.node) for part in term.parts]


def _shape(terms: list[CodedTerm], theta: np.ndarray) -> str:
    variable = terms[0].parts[0].variable
    if len(terms[0].parts) > 1:
        return "interaction"
    if isinstance(variable, Factor):
        return counted(variable.width, "level")
    for term in terms:
        (part,) = term.parts
        if isinstance(part.variable, Smooth):
            line = bool(part.rotation) * (part.variable.basis.has_line - part.skipped)
            if theta[:, term.start + line : term.start + part.value_width].any():
                return "curved"
    return counted(2, "level") if variable.indicator else "straight"
