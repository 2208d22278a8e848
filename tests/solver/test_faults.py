"""Fits that share a process, or are sent to others. checks/faults.py covers compiling."""

import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
import threadpoolctl
from numba.core import event

import formpen
from checks.fuzz import SOUND, frame
from formpen.solver.kernels.arguments import Vector
from formpen.solver.kernels.compiling import kernel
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
    return {pool["filepath"]: pool["num_threads"] for pool in pools}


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
        with working(1):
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


def blas_threads():
    return {p["num_threads"] for p in threadpoolctl.threadpool_info() if p["user_api"] == "blas"}


def test_the_last_of_two_overlapping_fits_frees_blas(expected):
    first, second, before = working(1), working(1), blas_threads()
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        one.submit(first.__enter__).result()
        other.submit(second.__enter__).result()
        one.submit(first.__exit__, None, None, None).result()
        meanwhile = other.submit(blas_threads).result()
        other.submit(second.__exit__, None, None, None).result()
        assert meanwhile == {1}
        assert one.submit(blas_threads).result() == blas_threads() == before
        # Neither thread has kept the say over BLAS.
        with threadpoolctl.threadpool_limits(1, "blas"):
            assert blas_threads() == {1}


@pytest.mark.parametrize(
    ("quota", "omp", "n_jobs", "count"),
    [
        (64, "", None, 8),
        (3, "", None, 3),
        (64, "2", None, 2),
        (64, " 4,2", None, 4),
        (3, "16", None, 3),
        (3, "0", None, 3),
        (3, "many", None, 3),
        (12, "1", -1, 12),
        (12, "1", -2, 11),
        (1, "1", 5, 5),
    ],
)
def test_number_of_threads(monkeypatch, quota, omp, n_jobs, count):
    monkeypatch.setattr(joblib, "cpu_count", lambda: quota)
    monkeypatch.setenv("OMP_NUM_THREADS", omp)
    with working(n_jobs) as workers:
        assert workers.count == count


KERNEL = """
import numpy as np
from formpen.solver.kernels.arguments import Vector
from formpen.solver.kernels.compiling import kernel

@kernel
def last(values: Vector):
    return values[-1]

print(last(np.arange(4.0)), sum(last.compiled.stats.cache_hits.values()))
"""


def test_a_kernel_is_compiled_only_when_it_is_called():
    def last(values: Vector):
        return values[-1]

    with event.install_recorder("numba:compile") as recorder:
        kernel(last)
    assert not recorder.buffer


def test_a_damaged_cache_is_replaced(tmp_path):
    (script := tmp_path / "script.py").write_text(KERNEL)
    paths = {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)}

    def answer_and_hits():
        return subprocess.check_output([sys.executable, script], env=os.environ | paths).split()

    answer_and_hits()
    for pattern in ("*.nbi", "*.nbc"):
        (file,) = tmp_path.rglob(pattern)
        file.write_bytes(file.read_bytes()[:40])
        assert answer_and_hits() == [b"3.0", b"0"]
    assert answer_and_hits() == [b"3.0", b"1"]


@pytest.mark.parametrize("shape", [(200, 3), (40, 300)])
@pytest.mark.parametrize("formula", ["y ~ . | lasso", "poisson(y) ~ . | group(λ=9)"])
def test_a_memory_mapped_fit_can_be_fitted_again(tmp_path, shape, formula):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=shape)).add_prefix("x")
    data = data.assign(y=rng.poisson(np.exp(data["x0"])), g=rng.choice(list("abc"), len(data)))
    joblib.dump((formpen.fit(formula, data), data), tmp_path / "fit")
    fit, _ = joblib.load(tmp_path / "fit")
    mapped, mapped_data = joblib.load(tmp_path / "fit", mmap_mode="r")
    np.testing.assert_allclose(formpen.fit(formula, mapped_data).coef, fit.coef)
    np.testing.assert_allclose(mapped.at(20).coef, fit.at(20).coef)
    np.testing.assert_allclose(mapped.at(20).refit().coef, fit.at(20).refit().coef)
