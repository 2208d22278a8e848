"""Steps taken between REML's Hessians save some of those, and leave the fit as it was."""

import numpy as np
import pandas as pd
import pytest

import formpen
from formpen.solver import reml
from formpen.solver.stored_hessian import StoredHessian


@pytest.mark.parametrize("response", ["yes", "poisson(count)", "gamma(size)", "multinomial(kind)"])
def test_fewer_hessians_give_the_same_fit(monkeypatch, response):
    rng, rows = np.random.default_rng(0), 20_000
    data = pd.DataFrame(rng.normal(size=(rows, 4)), columns=list("abcd"))
    data["g"] = pd.Categorical(rng.geometric(0.2, rows))
    eta = 2 * np.sin(2 * data["a"]) + data["b"] / 2 + np.cos(data["g"].cat.codes) / 2
    latent = eta + rng.logistic(size=rows)
    data["yes"], data["kind"] = latent > 1, pd.cut(latent, [-99, -1, 1, 99])
    data["count"], data["size"] = rng.poisson(np.exp(eta)), rng.gamma(2, np.exp(eta))
    refreshes, refresh = [], StoredHessian.refresh
    monkeypatch.setattr(StoredHessian, "refresh", lambda *a: refreshes.append(1) or refresh(*a))

    def fit(readings):
        refreshes.clear()
        monkeypatch.setattr(reml, "_READINGS_SHARE", readings)
        monkeypatch.setattr(reml, "_BLAS_SPEED", np.inf)
        formula = f"{response} ~ s(a) + s(b) + s(c) + d + (1|g)"
        return formpen.fit(formula, data), len(refreshes)

    (quick, few), (plain, many) = fit(100), fit(0)
    assert quick.converged
    assert few < many
    np.testing.assert_allclose(quick.predict(), plain.predict(), rtol=5e-3, atol=1e-4)
