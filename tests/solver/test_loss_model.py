"""On tall data, the folds' gradients come from one reading at the fit to all rows."""

import dask
import numpy as np
import pandas as pd
import pytest

import formpen
from checks.on_dask import partitioned
from formpen.solver.loss import Loss
from formpen.solver.loss_model import LossModel

ROWS = 40_000


@pytest.fixture(scope="module")
def tall():
    random = np.random.default_rng(3)
    x, codes = random.gamma(4, size=(2, ROWS)), random.integers(0, 4, (2, ROWS))
    eta = 0.2 * (x[0] - x[1]) + 0.3 * codes[0] - 0.5
    return pd.DataFrame(
        {
            "a": x[0],
            "b": np.where(random.random(ROWS) < 0.1, np.nan, x[1]),
            "g": pd.Categorical(codes[0]),
            "h": pd.Categorical(codes[1]),
            "event": random.logistic(eta) > 0,
            "count": random.poisson(np.exp(eta)),
            "kind": pd.Categorical(np.digitize(random.logistic(eta), [-1, 1])),
            "w": random.uniform(0.5, 2, ROWS),
            "fold": random.integers(0, 10, ROWS),
        }
    )


@pytest.mark.parametrize(
    ("left", "on_dask"),
    [("event", False), ("event", True), ("poisson(count)", False), ("multinomial(kind)", False)],
)
def test_estimates_score_as_readings_do(tall, left, on_dask, monkeypatch):
    formula = f"{left} ~ std(a) + std(b) + g + bdiff(h) | lasso(λ=cv(folds=fold), grid=30)"
    calls, everywhere = [], Loss.everywhere
    monkeypatch.setattr(Loss, "everywhere", lambda *given: calls.append(1) or everywhere(*given))
    with dask.config.set(scheduler="synchronous"):
        data = partitioned(tall, [0, 5, 9000]) if on_dask else tall
        estimated = formpen.fit(formula, data, weights="w")
    assert calls
    monkeypatch.setattr(LossModel, "estimate", lambda model, theta, _: model.read(theta))
    monkeypatch.setattr("formpen.solver.path._FOLD", 1e-10)
    exact = formpen.fit(formula, tall, weights="w")
    ours, theirs = (fit.cv.iloc[:30, 1] for fit in (estimated, exact))
    # A fold's objective is within 1e-6, and so its held-out error within about the root of that.
    np.testing.assert_allclose(ours, theirs, rtol=1e-3)
    assert ours.min() == pytest.approx(theirs.min(), rel=2e-5)
