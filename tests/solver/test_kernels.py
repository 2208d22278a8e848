"""Small fits that reach every kernel. `make indices` also runs them uncompiled."""

import numpy as np
import pandas as pd
import pytest

import formpen
from formpen.solver import loss_model
from formpen.solver.hessian import FactoredHessian
from formpen.solver.sparse_hessian import SparseHessian


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(60, 2)), columns=["a", "b"])
    data["f"], data["g"] = random.integers(0, 5, (2, 60))
    data["y"] = random.normal(data["a"] + data["f"] % 2 + 0.3 * data["g"])
    return data.assign(event=data["y"] > 1, kind=np.digitize(data["y"], [0.5, 1.5]))


@pytest.mark.parametrize("form", [SparseHessian, FactoredHessian])
@pytest.mark.parametrize(
    "model",
    [
        "y ~ a + b * dummy(f) + bdiff(g) | enet",
        "y ~ a + dummy(f) + dummy(g) | fused",
        "event ~ a + b + dummy(f) + bdiff(g) | coop",
        "multinomial(kind) ~ a + dummy(f) | group",
    ],
)
def test_every_form_gives_the_same_path(monkeypatch, frame, form, model):
    formula = f"{model}(λ=cv(folds=3), grid=4, min_ratio=0.1)"
    dense = formpen.fit(formula, frame)
    monkeypatch.setattr(loss_model, "choose_hessian", form)
    other = formpen.fit(formula, frame)
    np.testing.assert_allclose(other.cv["mean"], dense.cv["mean"], rtol=1e-3)
    np.testing.assert_allclose(other.at(dense.lam).coef, dense.coef, atol=1e-5)


def test_ridge_by_conjugate_gradients_has_its_closed_form():
    x = np.random.default_rng(0).normal(size=(70, 60))
    y = x.sum(axis=1)
    data = pd.DataFrame(x).add_prefix("x")
    terms = " + ".join(f"raw({name})" for name in data)
    fit = formpen.fit(f"y ~ 0 + {terms} | ridge(λ=cv(folds=2), grid=3)", data.assign(y=y)).at(5.0)
    expected = np.linalg.solve(x.T @ x + 5 * np.eye(60), x.T @ y)
    np.testing.assert_allclose(fit.coef, expected, atol=1e-6)
