"""What a Cox model reports beyond its coefficients: baselines, events and concordance."""

from dataclasses import replace

import numpy as np
import pandas as pd

from formpen.families.concordance import concordance
from formpen.fitting.setup import Setup
from formpen.model.baselines import Baselines
from formpen.model.model import Model


def with_baselines(model: Model, setup: Setup) -> Model:
    """Breslow's estimate, with ties treated as in the fit. Any other model is left as it is."""
    if (sets := setup.problem.risk_sets) is None:
        return model
    (eta,) = setup.problem.shards.whole("a Cox model").linear_predictors(model.raw)
    follow_up = sets.follow_up
    hazards, link = sets.evaluate(eta[None]), float(np.average(eta, weights=sets.weights))
    is_event = np.isfinite(sets.times)
    with np.errstate(over="ignore"):
        steps = np.exp(np.log(hazards.steps[0, is_event]) + link - hazards.shift[0])
    strata = sets.strata[is_event]
    hazard = pd.Series(steps).groupby(strata).cumsum().to_numpy().clip(max=np.finfo(float).max)
    # A holdout may have taken all the rows of a stratum.
    ends = pd.Series(follow_up.stop).groupby(follow_up.strata).max()
    baselines = Baselines(
        list(setup.model_frame.spec.strata),
        [follow_up.labels[k] for k in ends.index],
        np.append(np.searchsorted(strata, ends.index), len(strata)),
        sets.times[is_event],
        hazard,
        ends.to_numpy(),
        link,
    )
    return replace(
        model,
        baselines=baselines,
        concordance=concordance(follow_up, sets.y, sets.weights, eta),
        events=float(sets.y @ sets.cases),
        log_likelihood=-float(hazards.loss[0]),
    )
