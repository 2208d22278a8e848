"""Times formpen, from the data frame and the formula."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

import formpen
from benchmarks.drivers.losses import NEGBIN_THETA, TWEEDIE_POWER
from benchmarks.drivers.repeats import timed_runs
from benchmarks.problem import ENET_MIX, Problem
from benchmarks.timing import Timing
from benchmarks.workloads import Row, Workload

_OPTIONS = {"group": ["size=columns"], "coop": ["size=columns"], "enet": [f"α={ENET_MIX}"]}
_SETTINGS = {"tweedie": f", power={TWEEDIE_POWER}", "negbin": f", theta={NEGBIN_THETA}"}
_EXACT_FITS = 3


@dataclass(frozen=True)
class Outcome:
    timing: Timing
    lams: np.ndarray
    exact_objectives: np.ndarray  # of `fit.at(λ)` at a few λ, and NaN at the others


def formula(workload: Workload, row: Row, penalty: str) -> str:
    terms = ["."] if workload.dot and not row.terms else [t.text() for t in workload.terms_of(row)]
    if workload.exposure:
        terms.append(f"offset(log({workload.exposure}))")
    options = ["λ=cv(folds=fold)", "objective=mean", f"min_ratio={workload.min_ratio_of(row)}"]
    options += _OPTIONS.get(penalty, [])
    if penalty == "relaxed":
        penalty, options = "lasso", [*options, "relax=true"]
    response = f"{workload.family}(response{_SETTINGS.get(workload.family, '')})"
    if workload.family == "cox":
        response = "Surv(abs(response), I(response > 0))"
    return f"{response} ~ {' + '.join(terms)} | {penalty}({', '.join(options)})"


def time_formula(text: str, frame: pd.DataFrame) -> tuple[float, formpen.Fit]:
    formpen.fit(text, frame)  # compiles or loads the kernels, which a peer is not charged for
    return min(timed_runs(lambda: formpen.fit(text, frame)), key=lambda run: run[0])


def time_formpen(workload: Workload, row: Row, frame: pd.DataFrame, problem: Problem) -> Outcome:
    seconds, fit = time_formula(formula(workload, row, row.penalty), frame)
    if row.penalty == "relaxed":
        # A blend minimizes nothing, so it is the lasso's path beneath it that is judged.
        fit = formpen.fit(formula(workload, row, "lasso"), frame)
    lams = fit.cv["lam"].to_numpy()
    shift = _column_shift(fit, frame, problem)

    def objectives(at: np.ndarray, theta: pd.DataFrame | list[np.ndarray]) -> np.ndarray:
        path = np.array(theta).reshape(len(at), -1, len(shift) + 1)  # λ, class, column
        path[..., 0] += path[..., 1:] @ shift
        return problem.objectives(at, path)

    checked = np.linspace(0, len(lams) - 1, _EXACT_FITS + 1).astype(int)[1:]
    exact = np.full(len(lams), np.nan)
    exact_theta = [_flat(fit.at(float(lam)).theta) for lam in lams[checked]]
    exact[checked] = objectives(lams[checked], exact_theta)
    timing = Timing("formpen", "finished", seconds, objectives=objectives(lams, fit.theta_path))
    return Outcome(timing, lams, exact)


def _flat(theta: pd.Series | pd.DataFrame) -> np.ndarray:
    """As a row of `theta_path`: a multinomial's classes come one after another."""
    return theta.to_numpy().ravel(order="F")


def _column_shift(fit: formpen.Fit, frame: pd.DataFrame, problem: Problem) -> np.ndarray:
    """The constant by which each of formpen's coded columns exceeds the peers' column."""
    rows = np.linspace(0, len(frame) - 1, 100).astype(int)
    coded = fit.design.matrix(frame.iloc[rows]).drop(columns="Intercept").to_numpy()
    theirs = problem.matrix[rows].toarray()
    if coded.shape != theirs.shape or np.ptp(coded - theirs, axis=0).max() > 1e-8:
        raise ValueError("formpen's coded matrix is not the one that the peers are given")
    return coded[0] - theirs[0]
