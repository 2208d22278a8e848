"""dask-ml's logistic lasso at one λ, on two workers that hold the coded matrix already."""

import json
import signal
import sys
import time

import dask.array as da
import dask.dataframe as dd
from dask_ml.linear_model import LogisticRegression
from distributed import Client, wait


class OutOfTime(BaseException):
    pass


def stop(*_: object) -> None:
    raise OutOfTime


def main(folder: str, solver: str, lam: str, patience: str) -> None:
    data = dd.read_parquet(folder).persist()
    terms = data.drop(columns=["amount", "event"]).categorize()
    x = dd.get_dummies(terms, dtype=float).to_dask_array(lengths=True).persist()
    y = data["event"].astype(float).to_dask_array(lengths=True).persist()
    wait([x, y])
    # So that compiling is not in the time.
    LogisticRegression(penalty="l1", solver=solver, max_iter=1).fit(x[:1000], y[:1000])
    model = LogisticRegression(penalty="l1", C=1 / float(lam), solver=solver)
    signal.signal(signal.SIGALRM, stop)
    signal.alarm(int(patience))
    start, deviance = time.perf_counter(), None
    try:
        model.fit(x, y)
    except OutOfTime:
        seconds = float(patience)
    else:
        seconds = time.perf_counter() - start
        signal.alarm(0)
        eta = x @ model.coef_ + model.intercept_
        deviance = float(2 * (da.logaddexp(0, eta) - y * eta).mean().compute())
    print(json.dumps({"seconds": seconds, "deviance": deviance}))


if __name__ == "__main__":
    with Client(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ):
        main(*sys.argv[1:])
