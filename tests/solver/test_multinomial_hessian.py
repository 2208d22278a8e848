"""The multinomial's sparse Hessian, against the dense one."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import formpen
from formpen.solver import loss_model, multinomial_hessian
from formpen.solver.multinomial_hessian import Classes, MultinomialHessian


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(0)
    a, f, g = random.normal(size=300), random.integers(12, size=300), random.integers(4, size=300)
    kind = np.digitize(random.normal(a + random.normal(size=12)[f]), [-1, 0, 1])
    b, w = np.where(g == 0, np.nan, random.normal(size=300)), random.uniform(size=300)
    return pd.DataFrame({"kind": kind, "a": a, "b": b, "f": f, "g": g, "w": w})


@pytest.mark.parametrize("is_screened", [False, True])
@pytest.mark.parametrize("penalty", ["lasso", "group"])
@pytest.mark.parametrize("terms", ["std(a) + b + dummy(f) + bdiff(g)", "0 + a * dummy(g)"])
def test_it_is_the_dense_hessian_and_gives_its_fit(monkeypatch, data, terms, penalty, is_screened):
    class Checked(MultinomialHessian):
        def refresh(self, theta, lanes=None):
            super().refresh(theta, lanes)
            self.dense.damping, lane = self.damping, len(theta) - 1 if lanes is None else lanes[0]
            self.dense.refresh(theta, np.array([lane]))
            wanted = self.dense.matrix(lane, np.arange(self.state_size))
            wanted *= np.outer(self.covered, self.covered)
            assert_allclose(self.whole(lane).toarray(), wanted, atol=1e-9)

    def checked(loss, usual=loss_model.choose_hessian):
        hessian = Checked(loss, Classes.of(loss.problem))
        hessian.dense = usual(loss)
        return hessian

    formula = f"multinomial(kind) ~ {terms} | {penalty}(λ=cv(3), grid=8, min_ratio=0.02)"
    dense = formpen.fit(formula, data, weights="w")
    monkeypatch.setattr(loss_model, "choose_hessian", checked)
    if is_screened:
        monkeypatch.setattr(loss_model, "_SCREENED_SIZE", 0)
        monkeypatch.setattr(multinomial_hessian, "_CHUNK_CELLS", 2000)
    found = formpen.fit(formula, data, weights="w")
    assert_allclose(found.cv["mean"], dense.cv["mean"], rtol=1e-3)
    assert_allclose(found.at(dense.lam).coef, dense.coef, atol=1e-5)
