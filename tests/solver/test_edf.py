"""Degrees of freedom with a large factor eliminated, against NumPy on the coded matrix."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import formpen
from formpen.solver import edf


def grouped(levels=130, each=6):
    random = np.random.default_rng(0)
    g = random.integers(levels, size=levels * each)
    x, h = random.normal(size=len(g)), random.integers(3, size=len(g))
    y = x + random.normal(size=levels)[g] + h / 2 + random.normal(size=len(g))
    columns = {"g": pd.Categorical(g), "h": pd.Categorical(h), "three": pd.qcut(y, 3, list("abc"))}
    return pd.DataFrame({"y": y, "x": x, "high": y > 0.5, "time": np.exp(y), **columns})


def test_the_edf_of_a_ridge_are_the_trace_of_its_hat_matrix():
    data = grouped()
    fit = formpen.fit("y ~ x + g + h | ridge(λ=bic, grid=12)", data)
    x = fit.design.matrix(data).to_numpy()
    gram, penalized = x.T @ x, np.arange(x.shape[1]) > 0
    for lam, found in fit.cv[["lam", "df"]].to_numpy():
        # The normal equations give the penalty on the scale of XᵀX.
        theta = fit.at(lam).theta.to_numpy()
        pull = x.T @ (data["y"].to_numpy() - x @ theta)
        penalty = np.diag(penalized * (pull @ theta) / (penalized @ theta**2))
        assert_allclose(found, np.linalg.solve(gram + penalty, gram).trace(), rtol=1e-4)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x + g + h | group(λ=aic, grid=12)",
        "y ~ x + g + h | coop(λ=aic, grid=12)",
        "y ~ x + g + x:g | ridge(λ=aic, grid=12)",
        "high ~ x + g + h | enet(λ=aic, α=0.1, grid=12)",
        "three ~ x + g | enet(λ=aic, α=0.1, grid=12)",
        "ordinal(three) ~ x + g | group(λ=aic, grid=12)",
        "y ~ x + g + h | lasso(λ=aic, adaptive=true, grid=12)",
        "three ~ x + g | lasso(λ=bic, adaptive=true, grid=12)",
    ],
)
def test_elimination_gives_what_eigenvalues_give(formula, monkeypatch):
    data = grouped()
    eliminated = formpen.fit(formula, data).cv
    monkeypatch.setattr(edf, "_MANY_LEVELS", np.inf)
    assert_allclose(eliminated[["lam", "df"]], formpen.fit(formula, data).cv[["lam", "df"]], 1e-4)


def test_the_levels_of_one_factor_have_no_limit():
    data = grouped(2500, 4)
    curve = formpen.fit("y ~ 0 + g | ridge(λ=aic, grid=12)", data).cv
    counts = data["g"].value_counts().to_numpy()
    shrunk = counts / (counts + curve["lam"].to_numpy()[:, None])
    assert_allclose(curve["df"], shrunk.sum(axis=1), rtol=1e-4)
