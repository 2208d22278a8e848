"""How much each variable and each pair adds to the predictions, and in what shape."""

from dataclasses import replace

import numpy as np

from formpen.coding.coded_terms import CodedTerm
from formpen.coding.design import DesignSpec
from formpen.coding.variables import Factor, Smooth
from formpen.fitting.frame_rows import FrameRows
from formpen.fitting.selection.shuffling import Strata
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
    thetas = np.zeros((len(groups), *model.theta.shape))
    for own, terms in zip(thetas, groups.values(), strict=True):
        for term in terms:
            own[:, term.columns] = model.theta[:, term.columns]
    raws = [model.design.coded.apply(own) for own in thetas]
    model_frame = setup.model_frame
    strata = Strata.of(model_frame.shards, model_frame.count, 0, by_case=False)
    pieces = filter(None, model_frame.shards.each(_spreads, setup.design_spec, strata, raws))
    weights, means, variances = map(np.array, zip(*pieces, strict=True))
    between = np.square(means - np.average(means, 0, weights))
    found = [
        Contribution(
            _names(terms[0]),
            _shape(terms, own) if own.any() else "dropped",
            float(variance.mean() ** 0.5),
        )
        for terms, own, variance in zip(
            groups.values(), thetas, np.average(variances + between, 0, weights), strict=True
        )
    ]
    return sorted(found, key=lambda contribution: -contribution.deviation)


def _spreads(
    rows: FrameRows, design_spec: DesignSpec, strata: Strata, raws: list[np.ndarray]
) -> tuple[float, list[np.ndarray], list[np.ndarray]] | None:
    """The sampled rows' weight, and there the mean and the variance of each part of the link."""
    if not len(some := strata.sampled(rows, _ROWS)):
        return None
    z = design_spec.rows(rows.column_values, np.arange(len(rows.frame))[rows.rows][some])
    weights, means, variances = rows.total_weights[some], [], []
    for values in map(z.times, raws):
        means.append(np.average(values, 1, weights))
        variances.append(np.average(np.square(values - means[-1][:, None]), 1, weights))
    return weights.sum(), means, variances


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
