"""What plots need to know of a model's terms: which is meant, and on what scale it lies."""

import math

import numpy as np

from formpen.coding.units import Effect
from formpen.coding.variables import Factor
from formpen.data.levels import evident_order
from formpen.errors import FormpenError
from formpen.model.model import Model
from formpen.syntax.banding import is_banding
from formpen.text.phrases import listing, nearest

# More numbered levels than this, with no stated order, are identifiers.
_LONGEST_SCALE = 12


def effects_of(model: Model) -> list[Effect]:
    effects = [
        effect for effect in model.units.effects if effect.variables and not effect.is_hidden
    ]
    if not effects:
        raise FormpenError("this model has no terms to plot.")
    return effects


def find_effect(model: Model, name: str) -> Effect:
    """By its variables, as the summary names it, or as the formula codes it."""
    effects = effects_of(model)
    for effect in effects:
        written = ":".join(str(variable.node) for variable in effect.variables)
        if name in (effect.label, effect.title, written, *(term.label for term in effect.terms)):
            return effect
    for effect in effects:
        node = effect.variables[0].node
        if effect.factor and is_banding(node) and name == str(node.arguments[0]):
            return effect
    labels = [effect.label for effect in effects]
    hint = nearest(str(name), labels) or f"Its terms are {listing(labels)}."
    raise FormpenError(f"the model has no term {name!r}.", hint=hint)


def has_order(effect: Effect) -> bool:
    """Whether the term is a factor whose levels stand in an order that means something."""
    factor = effect.factor
    if factor is None:
        return False
    declared = any(term.parts[0].coding.settings.get("levels") for term in effect.terms)
    is_evident = factor.width <= _LONGEST_SCALE and evident_order(factor.answers) == factor.answers
    return factor.ordered or declared or is_evident


def ordinary_changes(model: Model) -> np.ndarray:
    """What makes each coefficient comparable: a number's SD, and 1 for levels and indicators."""
    deviations, starts = model.design.statistics.deviations, model.design.design_spec.layout.starts
    changes = np.ones(len(model.units.names))
    for effect in model.units.effects:
        sides = [np.ones(variable.width) for variable in effect.variables]
        for side, index, variable in zip(sides, effect.indices, effect.variables, strict=True):
            if not isinstance(variable, Factor) and not (variable.is_smooth or variable.indicator):
                side[0] = deviations[starts[(index,)]]
        changes[effect.start : effect.stop] = np.ravel(math.prod(np.ix_(*sides)))
    return changes


def from_mean_effects(model: Model, beta: np.ndarray) -> np.ndarray:
    """The coefficients, with each number's gap measured from its mean effect and not from 0."""
    moved = beta.copy()
    for effect in model.units.effects:
        if effect.gap is not None:
            moved[..., effect.gap] = model.gap_of(effect, beta)
    return moved


def class_names(model: Model) -> list[str]:
    """A name for each linear predictor; a lone one needs none."""
    return [str(name) for name in model.family.classes] if len(model.beta) > 1 else [""]


def scale_name(model: Model) -> str:
    """The units of the linear predictor."""
    link = model.family.link_name
    if model.family.is_survival:
        return "log hazard"
    if model.family.by_class:
        return "log-odds of a higher class" if model.family.has_thresholds else "class score"
    return {"identity": str(model.response), "logit": "log-odds", "log": "log mean"}.get(link, link)
