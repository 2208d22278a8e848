"""A smooth's curves or surface at chosen points, with the lower terms in the same variables."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from formpen.coding.units import Effect
from formpen.coding.variables import Factor, Numeric, Smooth, Variable
from formpen.model.model import Model

# A bend below this share of a curve's rise is rounding.
_ROUNDING = 1e-9
# The λ that predicts best leaves a slight bend in most true lines. A line explains this share of
# the variance of such a curve.
_NEARLY_ALL = 0.99
# As many groups as have colours that can be told apart.
MOST_GROUPS = 10


def smooth_variables(effect: Effect) -> list[Smooth]:
    return [variable for variable in effect.variables if isinstance(variable, Smooth)]


def groups_of(effect: Effect) -> list[tuple[int, ...]]:
    """The first few combinations of its factors' levels; one, which is empty, if it has none."""
    levels = (range(v.width) for v in effect.variables if isinstance(v, Factor))
    return list(itertools.islice(itertools.product(*levels), MOST_GROUPS))


def group_name(effect: Effect, group: tuple[int, ...]) -> str:
    factors = (variable for variable in effect.variables if isinstance(variable, Factor))
    return " : ".join(factor.levels[at] for factor, at in zip(factors, group, strict=True))


def multipliers(effect: Effect) -> list[Numeric]:
    """The plain numbers, per unit of which the effect is."""
    return [v for v in effect.variables if isinstance(v, Numeric) and not v.is_smooth]


def joint_effect(
    model: Model, effect: Effect, points: Sequence[np.ndarray], raw: np.ndarray | None = None
) -> np.ndarray:
    """(..., sets, groups, points), given the points of each smooth variable.

    Unless it is per unit of a number, it is relative to its average over the groups and points.
    """
    layout, raw = model.design.design_spec.layout, model.raw if raw is None else raw
    at = dict(zip((str(v.node) for v in smooth_variables(effect)), points, strict=True))
    factors = [str(v.node) for v in effect.variables if isinstance(v, Factor)]
    per_unit = {str(variable.node) for variable in multipliers(effect)}
    names, blocks = {*at, *factors, *per_unit}, [effect.indices]
    if len(effect.variables) > 1:
        keys = [str(variable.node) for variable in layout.variables]
        blocks = [b for b in layout.starts if b and per_unit <= {keys[i] for i in b} <= names]
    found = []
    for group in groups_of(effect):
        levels, total = dict(zip(factors, group, strict=True)), np.zeros(len(points[0]))
        for block in blocks:
            each = (_columns(layout.variables[i], at, levels) for i in block)
            if len(sides := [side for side in each if side is not None]) == len(block):
                columns = functools.reduce(_row_products, sides)
                total = total + raw[..., layout.span(block)] @ columns
        found.append(np.linalg.pinv(model.family.loadings.T) @ total)
    values = np.stack(found, axis=-2)
    return values if per_unit else values - values.mean(axis=(-2, -1), keepdims=True)


def shape_of(curves: np.ndarray) -> str:
    """One word for some curves at evenly spaced points."""
    rise = np.ptp(curves, axis=-1).max()
    if not rise:
        return "flat"
    return "curved" if np.abs(np.diff(curves, 2)).max() > _ROUNDING * rise else "straight"


def is_nearly_straight(curves: np.ndarray) -> bool:
    """For some curves at evenly spaced points."""
    line = np.linspace(-1, 1, curves.shape[-1])
    explained = (curves @ line) ** 2 / (line @ line) / len(line)
    return bool((explained >= _NEARLY_ALL * curves.var(axis=-1)).all())


def _columns(
    variable: Variable, at: dict[str, np.ndarray], levels: dict[str, int]
) -> np.ndarray | None:
    """Its columns of Z at the points; None for bands or levels of a number that is smoothed."""
    key = str(variable.node)
    if isinstance(variable, Factor):
        return (np.arange(variable.width) == levels[key])[:, None] if key in levels else None
    if key not in at:
        return None if variable.is_smooth or key in levels else np.eye(variable.width, 1)
    x = at[key]
    values = (
        variable.basis.evaluate(x) if isinstance(variable, Smooth) else x[None] - variable.shift
    )
    return np.pad(values, [(0, int(variable.has_missing)), (0, 0)])


def _row_products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (left[:, None] * right).reshape(len(left) * len(right), -1)
