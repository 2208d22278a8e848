"""Fits random models and checks each against what must hold: `python -m checks.random_models`."""

import argparse
import functools
import signal
import tempfile
import warnings
from collections import Counter
from collections.abc import Collection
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
from checks.reml import criterion_gain, score_violation, selection_violation
from checks.smooth_generation import make_auto, make_mixed, make_reml
from checks.sql import check_sql, disturbed

VIOLATION, LAW, INVARIANCE = 1e-6, 1e-11, 1e-5
# SciPy's log likelihood has about this error at a large θ.
LIKELIHOOD = 1e-9
# REML finds a variance to 1e-4 of its standard error, and under `auto` to 1e-2.
REML_INVARIANCE, POOLED_INVARIANCE = 1e-3, 1e-2
# In -2 log likelihood, where 1 is a standard error.
CRITERION = 1e-4
_PATIENCE = 60
_CHANGES = {
    "survival": make_survival,
    "negbin": make_negbin,
    "gaps": add_gaps,
    "concave": make_concave,
    "mixed": make_mixed,
    "reml": make_reml,
    "auto": make_auto,
}
KINDS = [*_CHANGES, "relax", "dask"]
# A seed draws at most one kind from each line, with these chances.
_CHANCES = [
    {"survival": 0.2, "negbin": 0.2},
    {"gaps": 0.3},
    {"concave": 0.15, "relax": 0.15, "mixed": 0.08, "reml": 0.12, "auto": 0.05},
    {"dask": 0.15},
]


def make_case(seed: int, kinds: Collection[str]) -> Case:
    case = random_case(seed)
    for kind, change in _CHANGES.items():
        if kind in kinds:
            change(case, seed)
    return case


def check(seed: int, **wanted: bool) -> tuple[str, float]:
    """With words of `KINDS`: raises AssertionError, or returns the outcome and its violation."""
    kinds = {kind for kind, is_wanted in wanted.items() if is_wanted}
    assert kinds <= set(KINDS)
    case = make_case(seed, kinds)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", formpen.FormpenWarning)
        if "dask" in kinds:
            return _check_on_dask(case, seed, "relax" in kinds)
        fit = _fit(case, _choose_lambda(case, seed))
        if not case.whole and not case.more_terms:
            _check_law(case, fit)
        _check_saving(case, fit)
        check_sql(fit, disturbed(case.data, seed))
        if any(note.startswith("Separation") for note in fit.notes):
            unshrunk = {"free", "mcp", "scad"}
            is_unshrunk = any(term.penalty in unshrunk for term in case.terms)
            is_unshrunk = "reml" in kinds or (is_unshrunk and "auto" not in kinds)
            assert is_unshrunk, "separated under a penalty"
            return "separated, with a warning", 0.0
        assert fit.converged, "not converged"
        if case.whole:
            return _check_own_lambdas(case, fit, seed)
        violation = worst_violation(case, fit)
        if case.more_terms:
            of_groups = score_violation(case, fit, only_random=True)
            violation = max(violation, of_groups, selection_violation(case, fit, "u"))
        assert violation < VIOLATION, f"not optimal: {violation:.1e}"
        if case.family == "negbin" and not case.shape and not len(fit.components):
            assert shape_gain(case, fit) < LIKELIHOOD, "another θ is likelier"
        _check_invariance(case, fit, seed, REML_INVARIANCE if len(fit.components) else INVARIANCE)
        if "relax" in kinds and any(term.penalty not in ("ridge", "free") for term in case.terms):
            return _check_relaxed(case, seed), violation
    return "optimal", violation


def _check_own_lambdas(case: Case, fit: formpen.Fit, seed: int) -> tuple[str, float]:
    violation, is_auto = score_violation(case, fit), case.whole.endswith("auto")
    assert violation < VIOLATION, f"not optimal at its λs: {violation:.1e}"
    if not is_auto:
        assert (gain := criterion_gain(case, fit)) < CRITERION, f"other λs gain {gain:.1e}"
    _check_invariance(case, fit, seed, POOLED_INVARIANCE if is_auto else REML_INVARIANCE)
    return ("optimal, by auto" if is_auto else "optimal, by REML"), violation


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
    data = case.data.sort_values("y") if seed % 2 else case.data
    data = case.data = data.copy().assign(fold=np.arange(rows) % 3)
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


def _check_invariance(case: Case, fit: formpen.Fit, seed: int, most: float = INVARIANCE) -> None:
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
    assert gap < most, f"not invariant: {gap:.1e}"


def random_kinds(seed: int) -> list[str]:
    """Words of `KINDS` that go together; none for a plain model."""
    random = np.random.default_rng([seed, 6])
    drawn = [
        random.choice([*one, ""], p=[*one.values(), 1 - sum(one.values())]) for one in _CHANCES
    ]
    # Cox's model is refused on Dask.
    return [str(kind) for kind in drawn if kind and (kind != "dask" or "survival" not in drawn)]


def _outcome(seed: int, given: list[str] | None) -> tuple[str, float]:
    kinds = random_kinds(seed) if given is None else given
    # By CPU time, so that a busy machine fails no seed.
    signal.signal(signal.SIGPROF, _give_up)
    signal.setitimer(signal.ITIMER_PROF, _PATIENCE)
    try:
        # Each core has a process, and more threads would only compete.
        with _thread_pools().limit(limits=1):
            return check(seed, **dict.fromkeys(kinds, True))
    except Exception as error:
        print(f"seed {seed} {kinds}: {type(error).__name__}: {str(error)[:150]}", flush=True)
        return "FAILED", 0.0
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


@functools.cache
def _thread_pools() -> threadpoolctl.ThreadpoolController:
    return threadpoolctl.ThreadpoolController()


def _give_up(*_: object) -> None:
    raise TimeoutError(f"no answer in {_PATIENCE} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=5000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument(
        "--kinds", nargs="*", choices=KINDS, help="for every seed; by default each draws its own"
    )
    parser.add_argument("--jobs", type=int, help="how many processes; by default one a core")
    given = parser.parse_args()
    seeds = range(given.first, given.first + given.count)
    with ProcessPoolExecutor(given.jobs) as pool:
        outcomes = list(pool.map(functools.partial(_outcome, given=given.kinds), seeds))
    for outcome, count in Counter(kind for kind, _ in outcomes).most_common():
        worst = max(violation for kind, violation in outcomes if kind == outcome)
        print(f"{count:6,} {outcome}" + f", the worst to {worst:.1e}" * bool(worst))
    raise SystemExit(any(kind == "FAILED" for kind, _ in outcomes))


if __name__ == "__main__":
    main()
