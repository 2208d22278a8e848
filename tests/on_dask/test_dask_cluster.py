"""Fits on worker processes: one that dies, Ctrl-C, an error, and what is left on them after."""

import contextlib
import json
import logging
import os
import signal
import threading
import time

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import get_client

import formpen
from formpen.cli import main
from formpen.cli.cluster import started

FORMULA = "event ~ x + site | lasso(λ=cv(folds=fold), grid=3)"
ROWS = 4000


@pytest.fixture(scope="module")
def client():
    """The cluster of --workers 2."""
    with started(2):
        yield get_client()


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    x, site = random.normal(size=ROWS), random.choice(list("abcd"), ROWS)
    event = random.logistic(x + (site == "b")) > 0
    return pd.DataFrame({"x": x, "site": site, "event": event, "fold": np.arange(ROWS) % 3})


@pytest.fixture(scope="module")
def expected(rows):
    return formpen.fit(FORMULA, rows)


def held(client):
    return client.run(lambda dask_worker: sum("shard" in str(key) for key in dask_worker.data))


def left_on(client):
    """What the workers still hold, once they have had time to let go."""
    deadline = time.monotonic() + 5
    while True:
        keys = client.run(lambda dask_worker: list(dask_worker.data))
        if not any(keys.values()) or time.monotonic() > deadline:
            return [key for own in keys.values() for key in own]
        time.sleep(0.05)


@contextlib.contextmanager
def in_mid_fit(client, act):
    """Calls `act(worker)` once, a few rounds after a worker has begun to hold coded rows."""
    log, seen = logging.getLogger("formpen.rounds"), []

    class Watch(logging.Handler):
        def emit(self, record):
            if len(seen) < 6 and (holders := [w for w, count in held(client).items() if count]):
                seen.append(record)
                if len(seen) == 6:
                    act(holders[0])

    log.addHandler(watch := Watch())
    log.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        log.removeHandler(watch)
        log.setLevel(logging.NOTSET)
    assert len(seen) == 6


def test_the_cluster_listens_on_loopback_only(client):
    pids = [os.getpid(), *client.run(os.getpid).values()]
    sockets = [found for pid in pids for found in psutil.Process(pid).net_connections()]
    assert {found.laddr.ip for found in sockets if found.status == "LISTEN"} == {"127.0.0.1"}


def test_a_fit_with_its_predictions_and_scores(client, rows, expected):
    data = dd.from_pandas(rows, 4)
    fit = formpen.fit(FORMULA, data)
    assert left_on(client) == []
    pd.testing.assert_frame_equal(fit.cv, expected.cv, rtol=1e-6)
    pd.testing.assert_series_equal(fit.predict(data).compute(), expected.predict(), rtol=1e-6)
    assert fit.score(data, "auc") == pytest.approx(expected.score(rows, "auc"), rel=1e-6)
    assert left_on(client) == []


def test_ctrl_c_frees_the_workers(client, rows, request):
    # A shell's background job starts with Ctrl-C ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))

    def interrupt(_):
        threading.Timer(0.005, os.kill, (os.getpid(), signal.SIGINT)).start()

    with in_mid_fit(client, interrupt), pytest.raises(KeyboardInterrupt) as caught:
        formpen.fit(FORMULA, dd.from_pandas(rows, 4))
    # Though the traceback is still held, as a notebook holds it.
    assert caught.tb is not None
    assert left_on(client) == []


def test_an_error_names_its_partition(client, rows):
    bad = rows.assign(x=rows["x"].where(rows.index != ROWS - 1, np.inf))
    with pytest.raises(formpen.DataError, match=r"partition 3.*x"):
        formpen.fit(FORMULA, dd.from_pandas(bad, 4))
    assert left_on(client) == []


def test_the_command_joins_a_scheduler(client, rows, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    for fold, part in rows.groupby("fold"):
        part.to_csv(f"data/{fold}.csv", index=False)
    where = ["data", "--scheduler", client.scheduler.address]
    assert main(["fit", "x ~ event + site", *where, "--json", "--save", "m.json"]) == 0
    assert json.loads(capsys.readouterr().out)["n_obs"] == ROWS
    assert main(["predict", "m.json", *where, "-o", "out.parquet"]) == 0
    in_order = rows.sort_values("fold", kind="stable")
    expected = formpen.fit("x ~ event + site", rows).predict(in_order)
    np.testing.assert_allclose(pd.read_parquet("out.parquet")["prediction"], expected, atol=1e-10)


def test_a_worker_that_is_killed_changes_nothing(client, rows, expected):
    def kill(worker):
        psutil.Process(client.run(os.getpid, workers=[worker])[worker]).kill()

    with client.as_current(), in_mid_fit(client, kill):
        fit = formpen.fit(FORMULA, dd.from_pandas(rows, 4))
    pd.testing.assert_series_equal(fit.coef, expected.coef, rtol=1e-6)
    pd.testing.assert_frame_equal(fit.cv, expected.cv, rtol=1e-6)
