"""Compares the default grid's CV error with that of a long, full one: `python -m checks.grids`."""

import argparse
import functools
import itertools
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

import pandas as pd

import formpen
from checks import real_data
from checks.generation import random_case
from formpen.syntax.tree import Name

ALLOWED_EXCESS = 0.01
# The long grid has every fourth value of the default's, and goes on this far below its end.
_THINNING, _FURTHER = 4, 1e-6
# An error below this share of the first on the grid is rounding: the response is fitted exactly.
_EXACT = 1e-10
# Below this share, the classes are separated: the error falls to 0 with λ, and no λ is best.
_SEPARATED = 1e-4

# Fits a model with the given text after `λ=`.
type Fitter = Callable[[str], formpen.Fit]


def excess(fit_with: Fitter) -> float | None:
    """By what share the default's least CV error is above that of a long grid."""
    fit = fit_with("cv")
    # Where free terms run away, the error depends on how far the solver lets them go.
    if (default := fit.cv) is None or not fit.converged:
        return None
    has_classes = fit.family in ("binomial", "multinomial", "ordinal")
    if has_classes and default["mean"].min() < _SEPARATED * default["mean"].iloc[0]:
        return None
    lams = default["lam"].to_numpy()
    step, size = (lams[1] / lams[0]) ** _THINNING, len(lams) // _THINNING + 1
    while step ** (size - 1) > lams[-1] / lams[0] * _FURTHER:
        size += 1
    long = fit_with(f"cv, grid={size}, min_ratio={step ** (size - 1):.17g}").cv
    assert long is not None
    least = max(long["mean"].min(), _EXACT * long["mean"].iloc[0])
    return float(default["mean"].min() / least - 1) if least else 0.0


def random_model(seed: int) -> Fitter:
    case = random_case(seed)
    return lambda lam: formpen.fit(case.formula(lam), case.data, n_jobs=1, **case.arguments)


def real_model(outcome: real_data.Outcome, frame: pd.DataFrame, lam: str) -> formpen.Fit:
    """The advice of any errors is followed, and kept in the `outcome`."""
    outcome.attempt = replace(outcome.attempt, lam=lam)
    if fit := real_data.fit_with_advice(outcome, frame):
        return fit
    raise formpen.DataError(outcome.errors[-1])


def models(seeds: int, frames: int, first: int) -> Iterator[tuple[str, Fitter]]:
    for seed in range(first, first + seeds):
        yield f"seed {seed}", random_model(seed)
    for name, frame, response in itertools.islice(real_data.frames(0), first, first + frames):
        for penalty in ("lasso", "ridge"):
            outcome = real_data.Outcome(name, real_data.Attempt(str(Name(response)), penalty))
            yield str(outcome), functools.partial(real_model, outcome, frame)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=500, help="how many random models")
    parser.add_argument("--frames", type=int, default=100, help="how many real frames")
    parser.add_argument("--first", type=int, default=0, help="how many of each to skip")
    parser.add_argument("--patience", type=int, default=60, help="seconds a model; 0 for no limit")
    given = parser.parse_args()
    warnings.simplefilter("ignore", formpen.FormpenWarning)
    kinds: Counter[str] = Counter()
    for name, fit_with in models(given.models, given.frames, given.first):
        try:
            with real_data.time_limit(given.patience):
                found = excess(fit_with)
        except (formpen.FormpenError, TimeoutError) as error:
            kinds["timed out" if isinstance(error, TimeoutError) else "refused"] += 1
            continue
        if found is None:
            kinds["no curve to compare"] += 1
            continue
        kinds["within 1%" if found <= ALLOWED_EXCESS else "MISSED"] += 1
        if not found <= ALLOWED_EXCESS:
            print(f"{name}: {found:.1%} above the long grid", flush=True)
    print(dict(kinds))
    raise SystemExit("MISSED" in kinds)


if __name__ == "__main__":
    main()
