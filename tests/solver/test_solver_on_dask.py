"""The solver's rarer ways of reading rows, over partitions of which some are empty."""

import logging

import dask
import numpy as np
import pandas as pd
import pytest
from distributed import Client

import formpen
from checks.on_dask import SAME, difference, partitioned
from formpen import limits
from formpen.solver import loss_model

CUTS = [0, 1, 150, 150]
CV = "λ=cv(folds=fold), grid=6"


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def numeric(count):
    return " + ".join(f"x{j}" for j in range(count))


def sample(rows, numbers, levels):
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(rows, numbers))).add_prefix("x")
    codes = random.permutation(rows) % levels
    eta = data["x0"] - data["x1"] + random.normal(size=levels)[codes]
    return data.assign(
        g=[f"g{code}" for code in codes],
        y=eta + random.normal(size=rows),
        event=eta + random.logistic(size=rows) > 0,
        fold=np.arange(rows) % 3,
    )


@pytest.mark.parametrize(
    ("left", "numbers", "is_screened"), [("y", 2, False), ("y", 10, False), ("event", 2, True)]
)
def test_a_sparse_hessian(left, numbers, is_screened, monkeypatch):
    if is_screened:
        monkeypatch.setattr(loss_model, "_SCREENED_SIZE", 0)
    data = sample(2000, numbers, 500)
    formula = f"{left} ~ {numeric(numbers)} + g | enet({CV})"
    fit = formpen.fit(formula, partitioned(data, CUTS))
    assert difference(formpen.fit(formula, data), fit, data) < SAME


def test_more_columns_than_rows():
    data = sample(160, 200, 2)
    formula = f"y ~ {numeric(200)} | lasso(λ=30)"
    fit = formpen.fit(formula, partitioned(data, CUTS))
    assert difference(formpen.fit(formula, data), fit, data) < SAME


@pytest.mark.parametrize("left", ["y", "event"])
def test_a_chain_of_near_copies_fits_as_their_differences_do(left):
    apart = sample(400, 3, 3)
    close = apart.assign(x1=apart.eval("x0 + 1e-3 * x1"), x2=apart.eval("x1 + 1e-4 * x2"))
    formula = f"{left} ~ x0 + x1 + x2 + g"
    fit = formpen.fit(formula, partitioned(close, CUTS))
    assert fit.converged
    np.testing.assert_allclose(fit.predict(close), formpen.fit(formula, apart).predict(), atol=1e-5)


@pytest.mark.parametrize(
    ("terms", "is_coded"), [(numeric(20), False), ("g", True)], ids=["numbers", "levels"]
)
def test_a_hessian_too_large_to_send_is_refused(terms, is_coded, monkeypatch, caplog):
    monkeypatch.setattr(limits, "SENT_CELLS", 1000)
    data = partitioned(sample(400, 20, 20), CUTS)
    with (
        caplog.at_level(logging.DEBUG, "formpen.rounds"),
        pytest.raises(formpen.DataError, match=r"would send a Hessian of .* the limit is 1,000"),
    ):
        formpen.fit(f"y ~ {terms} | lasso({CV})", data)
    assert ("sums_by_part" in caplog.text) == is_coded


def test_shards_that_were_spilled_give_the_same_fit(tmp_path):
    data, formula = sample(400, 3, 5), f"event ~ x0 + ns(x1, df=3) + g | lasso({CV})"
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    at_once = {"target": 1e-9, "spill": False, "pause": False}
    with (
        dask.config.set({f"distributed.worker.memory.{k}": v for k, v in at_once.items()}),
        Client(processes=False, memory_limit="2GB", local_directory=tmp_path, **local) as client,
        dask.config.set(scheduler=client),
    ):
        fit = formpen.fit(formula, partitioned(data, CUTS))
        (metrics,) = client.run(
            lambda dask_worker: dict(dask_worker.data.cumulative_metrics)
        ).values()
    assert metrics["disk-read", "count"] > 100
    assert difference(formpen.fit(formula, data), fit, data) < SAME
