"""A spline's coefficients mean nothing one by one, so the summary tests them together."""

from collections.abc import Sequence

import numpy as np

from formpen.coding.bases import Polynomials
from formpen.coding.units import Effect
from formpen.coding.variables import Numeric, Smooth
from formpen.model.covariance import fewest_df
from formpen.model.joint_tests import JointTest, Wald
from formpen.model.model import Model
from formpen.results.report.figures import number, p_value


def is_spline(effect: Effect) -> bool:
    """Whether it is shown as a curve. A polynomial's coefficients are those of powers."""
    smooths = (variable for variable in effect.variables if isinstance(variable, Smooth))
    return effect.is_smoothed or any(not isinstance(v.basis, Polynomials) for v in smooths)


def spline_test(model: Model, effect: Effect, sets: Sequence[int]) -> JointTest | None:
    """Wald's test that the term is 0; None where none is valid."""
    inference, is_smoothed = model.inference, any(map(model.is_penalized, effect.terms))
    if inference is None or not len(inference.root) or model.choice or len(sets) > 1:
        return None
    if np.isnan(inference.std_errors[sets[0], effect.start : effect.stop]).any():
        return None
    if is_smoothed and not (effect.is_curve and effect.is_smoothed):
        return None
    both = np.vstack([model.raw[None], inference.root.reshape(-1, *model.raw.shape)])
    own = np.linalg.pinv(model.family.loadings.T)[sets[0]] @ both[..., _columns(model, effect)]
    if is_smoothed:
        own = _as_curve(model, effect, own)
        found = Wald.of_smooth(own[0], own[1:], _test_df(model, effect))
    else:
        found = Wald.of(own[0], own[1:])
    if not (found.df and inference.dispersion > 0):
        return None
    df = fewest_df(model, [effect])
    if inference.kind == "CR1" and found.df >= df:
        return None  # So few clusters may leave some directions without a variance.
    return JointTest.of(found.chi_square / inference.dispersion, found.df, df)


def written_test(model: Model, effect: Effect, sets: Sequence[int]) -> str:
    if (test := spline_test(model, effect, sets)) is None:
        return ""
    name = f"F({test.df}, {test.denominator_df:.0f})"
    if test.denominator_df == np.inf:
        name = f"χ²({test.df})"
    p = p_value(test.p_value)
    return f"{name} = {number(test.statistic, 3)}, p {p if p.startswith('<') else '= ' + p}"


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


def _test_df(model: Model, effect: Effect) -> float:
    terms = model.design.design_spec.terms
    own = (c for c in model.components if any(terms[i] in effect.terms for i in c.terms))
    return sum(component.edf for component in own)
