"""A fit's residuals, and those that show its family's misfit best."""

import numpy as np
from scipy import special

from formpen.fitting.selection.held_out import Predicted
from formpen.fitting.setup import Setup
from formpen.model.model import Model
from formpen.model.survival_scoring import SurvivalPredictions
from formpen.results.out_of_sample import beside_responses

# Not a seed that users simulate with: the same draws as made the data would make a pattern.
_SEED = 19_960_903
# A row further out in a tail than this is drawn here, 7 SD from 0.
_LEAST_TAIL = 1e-12
# Rows with counts are drawn once for each case, thinned to about this many.
_MOST_CASES = 1_000_000


def residuals(model: Model, setup: Setup) -> np.ndarray:
    """(classes, input rows) observed less expected; NaN in the rows that were left out."""
    training, eta = setup.model_frame.shards.whole("residuals"), setup.linear_predictors(model.raw)
    y, means = np.full(len(training.frame), np.nan), model.family.mean(eta[None])[0]
    y[training.rows] = training.y
    if model.family.is_survival:
        predicted = Predicted(eta[:, training.rows], setup.model_frame.family)
        predictions = beside_responses((training, predicted))
        assert isinstance(predictions, SurvivalPredictions)
        means[0, training.rows] = predictions.expected()
    return model.family.observed(y) - means


def plotted_residuals(model: Model, setup: Setup) -> tuple[np.ndarray, np.ndarray, str]:
    """The fitted means, their residuals, and what those are called.

    For counts and classes they are Dunn and Smyth's randomized quantile residuals, which are
    standard normal if the model is right. With several classes, each is an event of its own.
    """
    family, random = model.family, np.random.default_rng(_SEED)
    training = setup.model_frame.shards.whole("residuals")
    eta, y = setup.linear_predictors(model.raw)[:, training.rows], training.y
    if family.is_survival:
        return family.mean(eta[0]), residuals(model, setup)[0, training.rows], "Martingale residual"
    weights = np.ones(len(y)) if training.weights is None else training.weights
    sizes = weights if training.trials is None else training.trials
    if (cases := training.cases) is not None:
        share = min(1, max(_MOST_CASES, len(y)) / cases.sum())
        each = np.repeat(np.arange(len(y)), random.binomial(cases.astype(int), share))
        eta, y, weights, sizes = eta[:, each], y[each], weights[each], sizes[each]
    mean, observed = family.mean(eta[None])[0], family.observed(y)
    if (steps := family.cumulative(mean, observed, sizes)) is not None:
        quantiles = np.clip(
            random.uniform(size=mean.shape) * (steps[1] - steps[0]) + steps[0],
            _LEAST_TAIL,
            1 - _LEAST_TAIL,
        )
        return mean.ravel(), special.ndtri(quantiles).ravel(), "Quantile residual"
    if family.quadratic:
        return mean[0], y - mean[0], "Observed − fitted"
    signed = np.sign(y - mean[0]) * np.sqrt(weights * family.deviance(eta[None], y)[0])
    return mean[0], signed, "Deviance residual"
