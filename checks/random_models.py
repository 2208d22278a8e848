"""Fits random models and checks each against what must hold: `python -m checks.random_models`."""

import argparse
import functools
import signal
import tempfile
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import threadpoolctl
from dask import config

import formpen
from checks.generation import Case, add_gaps, make_concave, make_negbin, make_survival, random_case
from checks.on_dask import SAME, difference, partitioned, random_cuts, words
from checks.optimality import row_weights, shape_gain, worst_violation
from checks.relaxing import check_blend
from checks.sql import check_sql, disturbed

VIOLATION, LAW, INVARIANCE = 1e-6, 1e-11, 1e-5
# SciPy's log likelihood has about this error at a large θ.
LIKELIHOOD = 1e-9
_PATIENCE = 30


def check(
    seed: int,
    gaps: bool = False,
    concave: bool = False,
    relax: bool = False,
    survival: bool = False,
    negbin: bool = False,
    dask: bool = False,
) -> tuple[str, float]:
    """Raises AssertionError on a miss; returns what kind of case it was, and its violation."""
    case = random_case(seed)
    if survival:
        make_survival(case, seed)
    if negbin:
        make_negbin(case, seed)
    if gaps:
        add_gaps(case, seed)
    if concave:
        make_concave(case, seed)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", formpen.FormpenWarning)
        if dask:
            return _check_on_dask(case, seed, relax)
        fit = _fit(case, _choose_lambda(case, seed))
        _check_law(case, fit)
        _check_saving(case, fit)
        check_sql(fit, disturbed(case.data, seed))
        if any(note.startswith("Separation") for note in fit.notes):
            unshrunk = {"free", "mcp", "scad"}
            assert any(term.penalty in unshrunk for term in case.terms), "separated under a penalty"
            return "separated, with a warning", 0.0
        assert fit.converged, "not converged"
        violation = worst_violation(case, fit)
        assert violation < VIOLATION, f"not optimal: {violation:.1e}"
        if negbin and not case.shape:
            assert shape_gain(case, fit) < LIKELIHOOD, "another θ is likelier"
        _check_invariance(case, fit, seed)
        if relax and any(term.penalty not in ("ridge", "free") for term in case.terms):
            return _check_relaxed(case, seed), violation
    return "optimal", violation


def _check_relaxed(case: Case, seed: int) -> str:
    lam = _choose_lambda(case, seed)
    share = "true" if isinstance(lam, str) else (0.3, 1)[seed % 2]
    fit = _fit(case, f"{lam}, relax={share}")
    _check_law(case, fit)
    _check_saving(case, fit)
    if (penalized := _fit(case, fit.lam)).converged:
        check_blend(case, fit, penalized)
    return "optimal, and relaxed" if fit.relax else "optimal, and left penalized"


def _check_on_dask(case: Case, seed: int, relax: bool) -> tuple[str, float]:
    """Against the fit in memory, often with the rows sorted by the response."""
    lam, rows = _choose_lambda(case, seed), len(case.data)
    rule = str(lam).replace("cv(3)", "cv(folds=fold)")
    if relax and any(term.penalty not in ("ridge", "free") for term in case.terms):
        rule += f", relax={'true' if isinstance(lam, str) else 0.3}"
    data = case.data = case.data.sort_values("y") if seed % 2 else case.data
    data["fold"] = np.arange(rows) % 3
    expected, case.data = _fit(case, rule), partitioned(data, random_cuts(rows, seed))
    try:
        with config.set(scheduler="synchronous"):
            fit = _fit(case, rule)
    except formpen.FormpenError as error:
        if "Dask" not in str(error) or len(expected.theta) <= rows:
            raise
        return "refused, with more columns than rows", 0.0
    assert fit.converged == expected.converged, "only one has converged"
    if not fit.converged:
        return "separated, as in memory", 0.0
    assert words(fit) == words(expected), "another summary"
    gap = difference(expected, fit, data)
    assert gap < SAME, f"another fit: {gap:.1e}"
    return "as in memory", gap


def _fit(case: Case, lam: float | str, label: str = "L") -> formpen.Fit:
    return formpen.fit(
        case.formula(lam, label), case.data, missing="keep", n_jobs=1, **case.arguments
    )


def _choose_lambda(case: Case, seed: int) -> float | str:
    random = np.random.default_rng([seed, 1])
    if random.random() < 0.2:
        return "cv(3), grid=15"
    weight = 1 if case.objective == "mean" else row_weights(case).sum()
    unit = case.data["y"].std() if case.family == "gaussian" else 1
    return float(f"{weight * unit * 10 ** random.uniform(-3.5, -0.5):.3g}")


def _check_law(case: Case, fit: formpen.Fit) -> None:
    data = case.data
    values = {"Intercept": np.ones(len(data))}
    for side in {side for term in case.terms for side in term.sides}:
        gaps = data[side.name].isna().to_numpy()
        column = np.where(gaps, 0, data[side.name].to_numpy())
        values[f"{side.name}[(missing)]"] = gaps
        values |= {f"{side.name}[L{k}]": column == f"L{k}" for k in range(side.levels)}
        if not side.levels:
            values |= {side.name: column, f"I({side.name}^2)": column**2}
        if side.coding in ("bs", "ns"):
            basis = formpen.design(f"~ 0 + {side.written()}", data, **case.arguments).matrix(data)
            values |= {name: column.fillna(0).to_numpy() for name, column in basis.items()}
    products = (
        functools.reduce(np.multiply, map(values.get, name.split(":"))) for name in fit.coef.index
    )
    raw, coef = np.array(list(products), float).T, fit.coef.to_numpy().reshape(len(fit.coef), -1)
    offset = data[["shift"]].to_numpy() * case.has_offset
    link = fit.predict(data, type="link").to_numpy().reshape(len(data), -1)
    size = (np.abs(raw) @ np.abs(coef) + np.abs(offset)).max() + np.abs(link).max()
    if case.family == "cox":
        offset = offset - np.average(raw @ coef, axis=0, weights=row_weights(case))
    if fit.thresholds is not None:
        size += fit.thresholds.abs().max()
    assert np.abs(raw @ coef + offset - link).max() <= LAW * size, "the original-units law fails"


def _check_saving(case: Case, fit: formpen.Fit) -> None:
    with tempfile.TemporaryDirectory() as folder:
        fit.save(Path(folder, "model.json"))
        loaded = formpen.load(Path(folder, "model.json"))
    assert loaded.predict(case.data).equals(fit.predict(case.data)), "loading changes predictions"
    assert str(loaded) == str(fit), "loading changes the summary"
    assert max(map(len, str(fit).splitlines())) <= 88, "the summary is too wide"


def _check_invariance(case: Case, fit: formpen.Fit, seed: int) -> None:
    """Other row order, level names and units of the standardized variables, all at once."""
    original, sides = case.data, {side for term in case.terms for side in term.sides}
    changed = original.sample(frac=1, random_state=seed)
    bounded = {term.label for term in case.terms if np.isfinite(term.range).all()}
    for side in sides:
        if side.levels:
            changed[side.name] = changed[side.name].str.replace("L", "kind")
        elif side.coding == "std" and side.name not in bounded:
            changed[side.name] *= 2.0 ** (seed % 60 - 30)
    case.data = changed
    other = _fit(case, fit.lam, "kind")
    case.data = original
    before, after = pd.DataFrame(fit.predict()), pd.DataFrame(other.predict())
    scale = original["y"].std() if case.family == "gaussian" else np.maximum(before, 1.0)
    gap = ((before - after).abs() / scale).max().max()
    assert gap < INVARIANCE, f"not invariant: {gap:.1e}"


def _outcome(seed: int, **kinds: bool) -> tuple[str, float]:
    signal.signal(signal.SIGALRM, _give_up)
    signal.alarm(_PATIENCE)
    try:
        # Each core has a process, and more threads would only compete.
        with threadpoolctl.threadpool_limits(1):
            return check(seed, **kinds)
    except Exception as error:
        print(f"seed {seed}: {type(error).__name__}: {str(error)[:150]}", flush=True)
        return "FAILED", 0.0
    finally:
        signal.alarm(0)


def _give_up(*_: object) -> None:
    raise TimeoutError(f"no answer in {_PATIENCE} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=5000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--gaps", action="store_true", help="make some values missing")
    parser.add_argument("--concave", action="store_true", help="use mcp and scad")
    parser.add_argument("--relax", action="store_true", help="check relax= too")
    parser.add_argument("--survival", action="store_true", help="fit Cox models")
    parser.add_argument("--negbin", action="store_true", help="use negative binomial counts")
    parser.add_argument("--dask", action="store_true", help="compare with a Dask frame's fit")
    kinds = vars(parser.parse_args())
    first, count = kinds.pop("first"), kinds.pop("count")
    with ProcessPoolExecutor() as pool:
        seeds = range(first, first + count)
        outcomes = list(pool.map(functools.partial(_outcome, **kinds), seeds, chunksize=10))
    print(dict(Counter(kind for kind, _ in outcomes)))
    print(f"largest violation {max(violation for _, violation in outcomes):.1e}")
    raise SystemExit(any(kind == "FAILED" for kind, _ in outcomes))


if __name__ == "__main__":
    main()
