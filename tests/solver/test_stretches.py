"""A stretch of λ in one call gives the fits that one λ at a time does."""

import numpy as np
import pandas as pd
import pytest

import formpen
from formpen.solver.newton import Newton


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(200, 3)), columns=["a", "b", "c"])
    frame["f"], frame["fold"] = random.integers(0, 6, 200), np.arange(200) % 4
    return frame.assign(y=random.normal(frame["a"] - frame["b"] + 0.3 * frame["f"]))


@pytest.mark.parametrize("most", [1, 3, 100])
@pytest.mark.parametrize("penalty", ["lasso", "coop", "ridge", "fused"])
def test_a_path_goes_on_wherever_a_stretch_ends(monkeypatch, data, penalty, most):
    formula = f"y ~ a + b + c + dummy(f) | {penalty}(λ=cv(folds=fold), grid=20, min_ratio=0.01)"
    solve_along, lengths = Newton.solve_along, []

    def cut_short(*arguments):
        lengths.append(len(found := solve_along(*arguments)))
        return found[:most]

    monkeypatch.setattr(Newton, "solve_along", cut_short)
    together = formpen.fit(formula, data)
    assert lengths == [20]
    monkeypatch.setattr(Newton, "solve_along", lambda *_: [])
    singly = formpen.fit(formula, data)
    np.testing.assert_allclose(together.cv["mean"], singly.cv["mean"], rtol=1e-6)
    np.testing.assert_allclose(together.theta_path, singly.theta_path, atol=1e-6)


@pytest.mark.parametrize("penalty", ["lasso", "enet"])
def test_a_factor_kept_through_a_stretch_stays_at_the_optimum(penalty):
    random = np.random.default_rng(1)
    x = random.normal(size=(400, 90)).cumsum(axis=1)
    frame = pd.DataFrame(np.hstack([x, x[:, :5]])).add_prefix("x")
    frame["y"] = random.normal(x @ random.normal(size=90))
    fit = formpen.fit(f"y ~ . | {penalty}(λ=cv(folds=3), min_ratio=1e-6)", frame)
    columns = fit.design.matrix(frame).to_numpy()
    assert np.count_nonzero(fit.theta_path.iloc[-1]) > 60
    for place in (70, 85, 99):
        exact = fit.at(float(fit.cv["lam"].iloc[place])).theta.to_numpy()
        gap = columns @ (fit.theta_path.iloc[place].to_numpy() - exact)
        assert gap.std() < 1e-3
