"""A model with a log link as a tariff: a base rate, and a relativity for each level."""

import functools
import itertools
from collections.abc import Iterator

import numpy as np
import pandas as pd

from formpen.coding import unseen
from formpen.coding.units import Effect
from formpen.coding.variables import MISSING, Factor
from formpen.errors import FormpenError
from formpen.model.model import Model
from formpen.text.phrases import listing

BASE_RATE, PER_UNIT = "Base rate", "per unit"
COLUMNS = ["term", "level", "relativity", "exposure"]
# Between the levels of an interaction's factors.
_BETWEEN = " : "

type Row = tuple[str, str, float, float]


def rating_table(model: Model) -> pd.DataFrame:
    """The first row has the base rate. A level that `predict` would refuse has no relativity."""
    _require_multiplicative(model)
    layout = model.design.design_spec.layout
    totals = model.design.exposures or [factor.weights for factor in layout.factors]
    if model.design.design_spec.offsets and not model.design.exposures:
        totals = [np.full(factor.width, np.nan) for factor in layout.factors]
    exposures = dict(enumerate(totals, len(layout.numerics)))
    needed = set(model.support.needed or ())
    intercept, rows = 0.0, list[Row]()
    for effect in model.units.effects:
        beta = model.beta[0, effect.start : effect.stop]
        if not effect.variables:
            intercept += beta[0]
        elif effect.factor:
            (index,) = effect.indices
            # As actuaries do, where a penalty or a coding leaves no level at 1.
            base = 0.0 if (beta == 0).any() else beta[np.argmax(exposures[index])]
            intercept += base
            rows += _rows(model, effect, beta - base, exposures[index])
        elif needed.issuperset(effect.indices):
            rows += _rows(model, effect, beta, np.full(len(beta), np.nan))
    whole = totals[0].sum() if totals else np.nan
    with np.errstate(over="ignore"):
        table = pd.DataFrame([(BASE_RATE, "", intercept, whole), *rows], columns=COLUMNS)
        table["relativity"] = np.exp(table["relativity"])
    if table["relativity"].isin([0, np.inf]).any():
        raise FormpenError(
            "the base rate or a relativity is too far from 1 to be written as a number.",
            hint="Cut the numbers into bands with bin(x, 5), or count them from a usual value.",
        )
    return table


def description(model: Model) -> dict[str, str]:
    """How to read the table."""
    offset = " + ".join(map(str, model.design.design_spec.offsets))
    exposure = f"exp({offset})" if offset else ""
    amounts = " × ".join(filter(None, [*model.weighted_by, exposure]))
    factors = ["base rate", "the relativity of the row's level in each term", exposure]
    return {
        "Formula": " ".join(str(model.formula).split()),
        "Prediction": " × ".join(filter(None, factors)),
        "Numbers": f"A relativity {PER_UNIT} is raised to the power of the term's value.",
        "Exposure": f"The sum of {amounts or 'weights' * model.is_weighted or '1'} over the rows.",
        "Blanks": "A level or a combination with no relativity had no rows, and has no rate.",
    }


def _rows(model: Model, effect: Effect, beta: np.ndarray, exposure: np.ndarray) -> Iterator[Row]:
    """Still on the link's scale."""
    sides = [
        v.levels if isinstance(v, Factor) else [PER_UNIT, *[MISSING] * v.has_missing]
        for v in effect.variables
    ]
    values = np.where(_is_unseen(model, effect).ravel(), np.nan, beta)
    for levels, value, amount in zip(itertools.product(*sides), values, exposure, strict=True):
        yield effect.label, _BETWEEN.join(levels), value, amount


def _is_unseen(model: Model, effect: Effect) -> np.ndarray:
    support = model.support
    need_rows = set(support.need_rows).difference(support.random)
    sides = [
        v.rows == 0 if isinstance(v, Factor) and i in need_rows else np.zeros(v.width, bool)
        for i, v in zip(effect.indices, effect.variables, strict=True)
    ]
    found = functools.reduce(np.logical_or.outer, sides)
    if (weights := support.cells.get(block := tuple(sorted(effect.indices)))) is not None:
        found = found | unseen.empty_cells(weights).transpose([*map(block.index, effect.indices)])
    return found


def _require_multiplicative(model: Model) -> None:
    if model.family.is_survival:
        raise FormpenError(
            "a rating table needs a base rate, and a Cox model's changes over time.",
            hint="Its hazard ratios are in table(ratio=True), and it can be written as SQL.",
        )
    if (link := model.family.link_name) != "log":
        raise FormpenError(
            f"a rating table multiplies, so it needs a log link, and this model's is {link}.",
            hint="Fit a poisson, gamma or tweedie response, or write the model as SQL.",
        )
    variables = model.design.design_spec.variables
    curves = [variables[i] for i in model.support.needed or () if variables[i].is_smooth]
    if curves:
        raise FormpenError(
            f"a table of levels cannot hold the curve in {listing(v.label for v in curves)}.",
            hint=f"Cut it into bands, as in bin({curves[0].node}, 8), or write the model as SQL.",
        )
