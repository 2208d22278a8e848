"""Each form of the curvature, and each shortcut that size turns on, gives the same fits."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import formpen
from formpen.solver import hessian as curvature
from formpen.solver import loss_model
from formpen.solver.dense_hessian import DenseHessian
from formpen.solver.sparse_hessian import SparseHessian

RESPONSES = ["y", "event", "poisson(count)"]
SEVERAL = ["multinomial(kind)", "ordinal(kind)"]


def mixed(rows, levels=6, seed=0):
    random = np.random.default_rng(seed)
    data = pd.DataFrame(random.normal(size=(rows, 3)), columns=["a", "b", "c"])
    data["f"], data["g"] = random.integers(0, levels, rows), random.integers(0, 5, rows)
    link = 0.6 * data["a"] + random.normal(0, 0.5, levels)[data["f"]] + 0.1 * data["g"]
    data["y"], data["event"] = random.normal(link), random.logistic(link) > 0
    data["count"], data["fold"] = random.poisson(np.exp(link / 2)), np.arange(rows) % 4
    data["kind"] = np.digitize(data["y"], [-0.5, 0.8])
    return data


@pytest.mark.parametrize("form", [SparseHessian, curvature.FactoredHessian])
@pytest.mark.parametrize("penalty", ["lasso", "coop", "ridge"])
@pytest.mark.parametrize("response", RESPONSES + SEVERAL)
def test_forms_agree_with_the_dense_one(monkeypatch, form, penalty, response):
    data = mixed(300)
    terms = "a + b * dummy(f) + bdiff(g) + c:bdiff(g)"
    formula = f"{response} ~ {terms} | {penalty}(λ=cv(folds=fold), grid=15, min_ratio=0.01)"
    dense = formpen.fit(formula, data)
    monkeypatch.setattr(loss_model, "choose_hessian", form)
    other = formpen.fit(formula, data)
    np.testing.assert_allclose(other.cv["mean"], dense.cv["mean"], rtol=1e-3)
    np.testing.assert_allclose(other.at(dense.lam).coef, dense.coef, atol=1e-5)


@pytest.mark.parametrize("response", RESPONSES)
@pytest.mark.parametrize(("rows", "levels"), [(40_000, 30), (8_000, 600)])
def test_large_fits_match_separate_fits(response, rows, levels):
    data = mixed(rows, levels)
    model = f"{response} ~ a + b + dummy(f) + bdiff(g) | lasso(objective=mean, λ="
    fit = formpen.fit(model + "cv(folds=fold), min_ratio=0.001)", data)
    for at in (25, 60, 99):
        lam = fit.cv["lam"][at]
        scores = [
            formpen.fit(f"{model}{lam})", data[data["fold"] != k]).score(
                data[data["fold"] == k], unseen="average"
            )
            for k in range(4)
        ]
        assert fit.cv["mean"][at] == pytest.approx(np.mean(scores), rel=1e-3)
        gap = (fit.path.iloc[at] - fit.at(lam).coef).abs()
        assert gap[["a", "b"]].max() < 1e-3


@pytest.mark.parametrize(
    "penalty", ["lasso(", "coop(", "fused(", "free(a) + enet(", "lasso(λ=bic, "]
)
@pytest.mark.parametrize("model", ["event ~ 0 +", "poisson(count) ~", "multinomial(kind) ~"])
def test_screening_changes_no_fit(monkeypatch, model, penalty):
    terms = "dummy(f, ref=first) + a + b + c + bdiff(g)"
    data, formula = mixed(300, 12), f"{model} {terms} | {penalty}grid=15, min_ratio=0.02)"
    dense = formpen.fit(formula, data)
    monkeypatch.setattr(loss_model, "choose_hessian", SparseHessian)
    monkeypatch.setattr(loss_model, "_SCREENED_SIZE", 0)
    screened = formpen.fit(formula, data)
    np.testing.assert_allclose(screened.cv["mean"], dense.cv["mean"], rtol=1e-3)
    np.testing.assert_allclose(screened.at(dense.lam).coef, dense.coef, atol=1e-5)


@pytest.mark.parametrize("response", ["event", *SEVERAL])
def test_a_sharpened_curvature_gives_the_same_fits(monkeypatch, response):
    def sharpened(rows):
        gram = DenseHessian(rows)
        assert gram.sharpen()
        return gram

    data, formula = mixed(300), f"{response} ~ a * dummy(f) + bdiff(g) | group(grid=15)"
    usual = formpen.fit(formula, data)
    monkeypatch.setattr(loss_model, "choose_hessian", sharpened)
    np.testing.assert_allclose(formpen.fit(formula, data).cv["mean"], usual.cv["mean"], rtol=1e-3)


def test_folds_refreshed_one_by_one_match_separate_fits():
    data, model = mixed(900, 90), "multinomial(kind) ~ a + dummy(f) | lasso(objective=mean, λ="
    curve = formpen.fit(model + "cv(folds=fold), min_ratio=0.002, grid=30)", data).cv
    for lam, mean in curve[["lam", "mean"]].iloc[[15, 22]].to_numpy():
        scores = [
            formpen.fit(f"{model}{lam})", data[data["fold"] != k]).score(
                data[data["fold"] == k], unseen="average"
            )
            for k in range(4)
        ]
        assert mean == pytest.approx(np.mean(scores), rel=2e-3)


@pytest.mark.parametrize("response", RESPONSES)
def test_one_thread_gives_the_same_result(response):
    data = mixed(40_000, 30)
    formula = f"{response} ~ a + dummy(f) + bdiff(g) | group"
    one, two = (formpen.fit(formula, data, n_jobs=count) for count in (1, 2))
    np.testing.assert_allclose(one.cv, two.cv, rtol=1e-9)
    np.testing.assert_allclose(one.coef, two.coef, rtol=1e-8, atol=1e-12)


def test_a_later_process_compiles_nothing():
    script = """
import formpen
from numba.core import event
data = formpen.datasets.wisconsin()
with event.install_recorder("numba:compile") as recorder:
    for formula in ["Class ~ . | coop", "poisson(Mitoses) ~ . | enet", "Mitoses ~ . | ridge"]:
        formpen.fit(formula, data)
print(len(recorder.buffer))
"""
    environment = os.environ | {"PYTHONUTF8": "1"}
    for _ in range(2):
        done = subprocess.run([sys.executable, "-c", script], capture_output=True, env=environment)
    assert done.stdout.split() == [b"0"], done.stderr


def test_wide_fits_do_not_depend_on_the_number_of_threads():
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(90, 2000))).add_prefix("x")
    data["y"] = pd.qcut(data["x0"] + random.normal(size=90), 3)
    formula = "ordinal(y) ~ . | lasso(λ=cv, grid=30)"
    one, three = (formpen.fit(formula, data, n_jobs=count) for count in (1, 3))
    np.testing.assert_allclose(one.cv["mean"], three.cv["mean"], rtol=1e-12)
