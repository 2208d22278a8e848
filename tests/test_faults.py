"""Fits that share a process, or are sent to others. checks/faults.py covers compiling."""

import gc
import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl

import formpen
from checks.fuzz import SOUND, frame
from formpen.collector import collector_paused
from formpen.solver.workers import working

FORMULAS = SOUND[:4]
forks = pytest.mark.skipif(
    "fork" not in multiprocessing.get_all_start_methods(), reason="this system cannot fork"
)
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def coefficients(formula):
    return formpen.fit(formula, frame(), n_jobs=2).coef.to_numpy()


def process_settings():
    pools = threadpoolctl.threadpool_info()
    return gc.isenabled(), {pool["filepath"]: pool["num_threads"] for pool in pools}


def refusal():
    formpen.fit("y ~ nope", frame())


@pytest.fixture(scope="module")
def expected():
    return list(map(coefficients, FORMULAS))


def test_threads_get_the_same_fits_and_leave_the_process_as_it_was(expected):
    before = process_settings()
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(coefficients, FORMULAS * 3))
    np.testing.assert_equal(found, expected * 3)
    assert process_settings() == before


@pytest.mark.parametrize("method", [pytest.param("fork", marks=forks), "spawn"])
def test_workers_get_the_same_fits_and_errors(expected, method):
    with pytest.raises(formpen.FormulaError) as here:
        refusal()
    with multiprocessing.get_context(method).Pool(1) as pool:
        np.testing.assert_equal(pool.map_async(coefficients, FORMULAS).get(100), expected)
        with pytest.raises(formpen.FormulaError) as there:
            pool.apply_async(refusal).get(100)
    assert str(there.value) == str(here.value)


@forks
def test_a_fork_during_another_threads_fit_starts_afresh(expected):
    inside, forked = threading.Event(), threading.Event()

    def fitting():
        with working(1), collector_paused():
            inside.set()
            forked.wait(100)

    with threadpoolctl.threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as thread:
        before = process_settings()
        thread.submit(fitting)
        assert inside.wait(100)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            forked.set()
            found = pool.apply_async(coefficients, FORMULAS[:1]).get(100)
            assert pool.apply_async(process_settings).get(100) == before
    np.testing.assert_equal(found, expected[0])
