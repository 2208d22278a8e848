"""A spline's coefficients mean nothing one by one, so the summary tests them together."""

import math
from collections.abc import Sequence

import numpy as np

from formpen.coding.bases import Polynomials
from formpen.coding.units import Effect
from formpen.coding.variables import Numeric, Smooth
from formpen.model.model import Model
from formpen.results.report.figures import number, p_value

# A direction with less than this share of the largest error is one that the coding fixes.
_ROUNDING = 1e-8
# So much above a whole number, effective degrees of freedom still count as it, as in mgcv.
_SLACK = 0.05


def is_spline(effect: Effect) -> bool:
    """Whether it is shown as a curve. A polynomial's coefficients are those of powers."""
    smooths = (variable for variable in effect.variables if isinstance(variable, Smooth))
    return effect.is_smoothed or any(not isinstance(v.basis, Polynomials) for v in smooths)


def spline_test(model: Model, effect: Effect, sets: Sequence[int]) -> str:
    """Wald's test that the term is 0; nothing where none is valid.

    A curve that REML smooths is tested in the directions that it leaves free (Wood, 2013).
    """
    inference, is_smoothed = model.inference, any(map(model.is_penalized, effect.terms))
    if inference is None or not len(inference.root) or model.choice or len(sets) > 1:
        return ""
    if np.isnan(inference.std_errors[sets[0], effect.start : effect.stop]).any():
        return ""
    both = np.vstack([model.raw[None], inference.root.reshape(-1, *model.raw.shape)])
    own = np.linalg.pinv(model.family.loadings.T)[sets[0]] @ both[..., _columns(model, effect)]
    rank = None
    if is_smoothed:
        if not (effect.is_curve and effect.is_smoothed):
            return ""
        own, rank = _as_curve(model, effect, own), _rank(model, effect)
    else:
        own = own / np.where((sizes := np.linalg.norm(own[1:], axis=0)) > 0, sizes, 1)
    _, errors, directions = np.linalg.svd(own[1:], full_matrices=False)
    free = np.flatnonzero(errors > _ROUNDING * errors[0])[:rank]
    if not len(free) or not inference.dispersion > 0:
        return ""
    df = fewest_df(model, [effect])
    if inference.kind == "CR1" and len(free) >= df:
        return ""  # So few clusters may leave some directions without a variance.
    statistic = ((directions[free] @ own[0] / errors[free]) ** 2).sum() / inference.dispersion
    return _written(statistic, len(free), df)


def _columns(model: Model, effect: Effect) -> np.ndarray:
    """Its columns of Z, apart from those of gaps."""
    layout, block = model.design.design_spec.layout, tuple(sorted(effect.indices))
    table = np.arange(layout.width)[layout.span(block)].reshape([layout.widths[i] for i in block])
    variables = (layout.variables[i] for i in block)
    values = (slice(v.value_width if isinstance(v, Numeric) else None) for v in variables)
    return table[*values].ravel()


def _as_curve(model: Model, effect: Effect, coefficients: np.ndarray) -> np.ndarray:
    """In coordinates whose squares sum to the curve's variance over the rows."""
    (index,), (variable,) = effect.indices, effect.variables
    assert isinstance(variable, Smooth)
    covariance = model.design.statistics.covariances.get(index)
    if covariance is None:
        covariance = np.cov(variable.basis.evaluate(effect.grid))
    variances, directions = np.linalg.eigh(np.atleast_2d(covariance))
    return coefficients @ directions * np.sqrt(np.maximum(variances, 0))


def _rank(model: Model, effect: Effect) -> int:
    terms = model.design.design_spec.terms
    own = (c for c in model.components if any(terms[i] in effect.terms for i in c.terms))
    return max(1, math.ceil(sum(component.edf for component in own) - _SLACK))


def fewest_df(model: Model, effects: Sequence[Effect]) -> float:
    """The degrees of freedom of an error that rests on these effects."""
    assert model.inference is not None
    if (df := model.inference.df) is None:
        return model.dispersion_df
    own = np.concatenate([[], *(df[:, e.start : e.stop].ravel() for e in effects)])
    return float(own[own > 0].min(initial=model.dispersion_df))


def _written(statistic: float, df: int, denominator: float) -> str:
    from scipy import special

    if denominator == np.inf:
        test, p = f"χ²({df}) = {number(statistic, 3)}", special.chdtrc(df, statistic)
    else:
        test = f"F({df}, {denominator:.0f}) = {number(statistic / df, 3)}"
        p = special.fdtrc(df, denominator, statistic / df)
    written = p_value(p)
    return f"{test}, p {written if written.startswith('<') else '= ' + written}"
