"""The figures that describe a fit as a whole."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from formpen.families.base import Family, Sample
from formpen.families.negbin import NegativeBinomial
from formpen.fitting.frame_rows import FrameRows
from formpen.fitting.selection.folds import Arrange
from formpen.model.model import Model
from formpen.results.report.figures import count_or_number

if TYPE_CHECKING:
    from formpen.fitting.selection.tuning import Tuning

# Beside the size of a log-likelihood, its differences are small.
STATISTIC_DIGITS = 6
# Without terms, the deviance and the null deviance are one number, found in two ways.
_ROUNDING = 1e-12


class Statistics(pd.Series):
    """A Series that prints each figure at its own size.

    pandas gives all one format, which is scientific as soon as a deviance is in the millions.
    """

    def __repr__(self) -> str:
        return self.to_string(float_format=lambda value: count_or_number(value, STATISTIC_DIGITS))


def with_likelihood(model: Model, tuning: Tuning | None) -> Model:
    """The two figures that need the rows, found on demand so that no fit waits for them."""
    if tuning is None or model.baselines:
        return model
    setup, family = tuning.setup, model.family
    sums, events = setup.model_frame.shards.total(_sums, setup.partition.arrange, family)
    return replace(model, log_likelihood=family.log_likelihood(model.deviance, sums), events=events)


def _sums(rows: FrameRows, arrange: Arrange, family: Family) -> tuple[list[float], float]:
    own = rows.subset(arrange(rows))
    amounts = own.weights, own.cases, own.trials
    sample = Sample(own.y, *(np.ones(len(own.y)) if each is None else each for each in amounts))
    return family.likelihood_sums(sample), family.events(sample)


def fit_statistics(model: Model) -> pd.Series:
    """`model` has its likelihood."""
    family, inference, cases = model.family, model.inference, model.cases
    residual_df = inference.residual_df if inference else np.nan
    found = {"n_obs": cases} | ({} if np.isnan(model.events) else {"events": model.events})
    found |= {"df": cases - residual_df, "residual_df": residual_df}
    left = model.deviance / model.null_deviance if model.null_deviance > 0 else np.nan
    if abs(left - 1) < _ROUNDING:
        left = 1.0
    dispersion = inference.dispersion if inference else np.nan
    if family.quadratic:
        null_df = cases - model.design.design_spec.intercept
        adjusted = 1 - left * null_df / residual_df if residual_df > 0 else np.nan
        found |= {"r_squared": 1 - left, "adj_r_squared": adjusted, "residual_sd": dispersion**0.5}
    elif family.is_survival:
        found |= {"concordance": model.concordance, "deviance_explained": 1 - left}
    else:
        found |= {"deviance_explained": 1 - left, "dispersion": dispersion}
    if isinstance(family, NegativeBinomial):
        found |= {"theta": family.shape, "theta_se": family.std_error}
    # As in R, an estimated dispersion or θ counts as a parameter.
    parameters = found["df"] + family.has_dispersion + family.estimates_shape
    found |= {
        "deviance": model.deviance,
        "null_deviance": model.null_deviance,
        "log_likelihood": model.log_likelihood,
        "aic": 2 * parameters - 2 * model.log_likelihood,
        "bic": np.log(model.events if family.is_survival else cases) * parameters
        - 2 * model.log_likelihood,
    }
    return Statistics(found, dtype=float)
