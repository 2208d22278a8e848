"""Wald tests of linear hypotheses about the coefficients, one by one and together."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from formpen.errors import FormpenError
from formpen.model.covariance import Covariance, spread, threshold_names
from formpen.model.joint_tests import JointTest, Wald
from formpen.model.model import Model
from formpen.results.report.table import confidence_limits, wald
from formpen.syntax.linear_equations import read_equations
from formpen.text.phrases import listing

JOINT = "All together"


def hypothesis_table(model: Model, hypotheses: str | Sequence[str], level: float) -> pd.DataFrame:
    texts: Any = hypotheses if isinstance(hypotheses, list | tuple) else [hypotheses]
    if not texts or not all(isinstance(text, str) for text in texts):
        raise FormpenError(f'test takes text such as "a = b", or a list, not {hypotheses!r:.40}.')
    covariance, names = Covariance.of(model, "test()"), _names(model)
    equations = [equation for text in texts for equation in read_equations(text, names)]
    labels, weights = [e.text for e in equations], np.array([e.weights for e in equations])
    used = np.flatnonzero(weights.any(axis=0))
    weights, own_errors = weights[:, used], covariance.errors[used]
    if np.isnan(own_errors).any():
        lacking = [names[at] for at in used[np.isnan(own_errors)]]
        raise FormpenError(
            f"{listing(lacking)} {'have' if lacking[1:] else 'has'} no standard error.",
            hint="A coefficient has none if it is shrunken, or the rows or clusters leave it open.",
        )
    roots = covariance.roots(used) @ weights.T
    errors = spread(roots, np.abs(weights) @ own_errors)
    if not errors.all():
        raise FormpenError(
            f"{labels[errors.argmin()]!r} cannot be tested: the model fixes that value.",
            hint="It does so for a reference level, a dropped term, and merged levels.",
        )
    estimates = weights @ covariance.estimates[used] + [e.constant for e in equations]
    # Where each coefficient has its own degrees of freedom, the fewest are the safe choice.
    df = np.where((weights != 0) & (own_errors > 0), covariance.df[used], np.inf).min(axis=1)
    columns = wald(model, estimates, errors, df) | {"df": np.ones(len(labels))}
    limits = confidence_limits(model, estimates, errors, df, level)
    table = pd.DataFrame({"estimate": estimates, **columns, **limits}, labels)
    if len(labels) == 1:
        return table
    joint = _joint(model, Wald.of(estimates, roots), float(df.min()))
    return pd.concat([table, pd.DataFrame(joint, [JOINT])])


def _names(model: Model) -> list[str]:
    """As `Covariance` orders them; ordinal and Cox models have no intercept to test."""
    names = model.units.names
    if model.thresholds is not None or model.family.is_survival:
        return ["", *names[1:], *threshold_names(model)]
    if len(model.beta) == 1:
        return names
    return [f"{label}:{name}" for label in model.family.classes for name in names]


def _joint(model: Model, found: Wald, df: float) -> dict[str, float]:
    """F, or χ² where tests are by z; an equation that follows from the others adds nothing."""
    assert model.inference is not None
    clusters = model.inference.clusters
    if clusters and found.df + found.has_remainder >= clusters:
        raise FormpenError(
            f"{clusters} clusters can test at most {clusters - 1} equations at once."
        )
    if found.has_remainder:
        raise FormpenError("these equations contradict each other, or what the model fixes.")
    test = JointTest.of(found.chi_square, found.df, df)
    return {"statistic": test.statistic, "df": test.df, "p_value": test.p_value}
