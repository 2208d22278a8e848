"""A fit that has stopped short of the optimum says so, whatever the solver believes."""

import numpy as np
import pandas as pd
import pytest

import formpen
from formpen.solver.moments import Moments
from formpen.solver.newton import Newton

TERMS = "a + b + dummy(f) + bdiff(g)"
PENALTIES = [f"{name}(λ=3)" for name in ("ridge", "lasso", "enet", "group", "coop", "sgl", "fused")]


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(200, 2)), columns=["a", "b"])
    data["f"], data["g"] = random.integers(0, 6, 200), random.integers(0, 4, 200)
    link = data["a"] - data["b"] / 2 + data["f"] % 3 - data["g"] / 2
    data["y"], data["event"] = random.normal(link), random.logistic(link) > 0
    data["huge"], data["tiny"] = data["y"] * 1e12, data["y"] * 1e-12
    return data


def sabotage(monkeypatch, spoil):
    solve = Newton.solve
    monkeypatch.setattr(Newton, "solve", lambda *given: spoil(solve, *given))


def assert_caught(formula, data):
    with pytest.warns(formpen.FormpenWarning, match="did not converge in the final fit"):
        assert not formpen.fit(formula, data).converged


@pytest.mark.parametrize("penalty", [*PENALTIES, "group(λ=3) + decreasing(g) + increasing(b)"])
@pytest.mark.parametrize("response", ["y", "event"])
def test_the_optimum_of_another_lambda_is_caught(monkeypatch, data, response, penalty):
    formula = f"{response} ~ {TERMS} | {penalty}"
    assert formpen.fit(formula, data).converged

    def spoil(solve, newton, theta, goal, *rest):
        return solve(newton, theta, goal._replace(lam=goal.lam * 1.1), *rest)

    sabotage(monkeypatch, spoil)
    assert_caught(formula, data)


def test_a_column_that_is_wrongly_left_out_of_wide_data_is_caught(monkeypatch):
    random = np.random.default_rng(1)
    data = pd.DataFrame(random.normal(size=(40, 300))).add_prefix("x")
    data["y"] = random.normal(3 * data["x0"] + 3 * data["x1"])
    assert formpen.fit("y ~ . | lasso(λ=20)", data).converged

    def spoil(solve, newton, theta, goal, *rest):
        without = goal.penalty.pinned(np.arange(theta.shape[1]) == 1)
        return solve(newton, theta, goal._replace(penalty=without), *rest)

    sabotage(monkeypatch, spoil)
    assert_caught("y ~ . | lasso(λ=20)", data)


@pytest.mark.parametrize("response", ["y", "huge", "tiny"])
def test_wrong_moments_are_caught_in_any_units(monkeypatch, data, response):
    formula, of = f"{response} ~ {TERMS}", Moments.of
    assert formpen.fit(formula, data).converged

    def spoiled(hessian):
        moments = of(hessian)
        moments.products[0] *= 1.01
        return moments

    # An exact solve reads the rows, so wrong moments alone would be put right.
    monkeypatch.setattr(Moments, "of", spoiled)
    sabotage(
        monkeypatch, lambda solve, n, theta, goal, *_: solve(n, theta, goal._replace(exact=False))
    )
    assert_caught(formula, data)
