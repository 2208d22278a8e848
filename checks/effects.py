"""Do the intervals of `effect` cover after a penalty? `python -m checks.effects`.

Four controls drive the treatment strongly and the response weakly, so a penalty tends to drop them.
"""

import argparse
import itertools

import numpy as np
import pandas as pd
from scipy import special

import formpen

ALLOWED_COVERAGE = (0.93, 0.97)
_ROWS, _CONTROLS, _EFFECT = 400, 100, 0.5
# Controls are correlated with their neighbours by this much.
_CORRELATION = 0.3


def sample(family: str, treatment: str, seed: int) -> tuple[pd.DataFrame, float]:
    """The rows, and the true effect on the response averaged over them."""
    rng, place = np.random.default_rng(seed), np.arange(_CONTROLS)
    covariance = _CORRELATION ** np.abs(place[:, None] - place)
    x = rng.normal(size=(_ROWS, _CONTROLS)) @ np.linalg.cholesky(covariance).T
    # Beyond the first few, each control matters a little, and none is exactly 0.
    tail = 0.5 / (1 + place[:-8]) ** 2
    drive = x @ np.r_[[0.8] * 4, [0.0] * 4, tail]
    rest = x @ np.r_[[0.1] * 4, [0.5, -0.5] * 2, tail]
    if treatment == "binary":
        treat = rng.binomial(1, special.expit(drive)).astype(float)
    else:
        treat = drive + rng.normal(size=_ROWS)
    eta = _EFFECT * treat + rest
    if family == "gaussian":
        y, truth = eta + rng.normal(size=_ROWS), _EFFECT
    else:
        p = special.expit(eta)
        y, moved = rng.binomial(1, p), special.expit(rest + _EFFECT) - special.expit(rest)
        truth = np.mean(moved if treatment == "binary" else _EFFECT * p * (1 - p))
    return pd.DataFrame(x).add_prefix("x").assign(treat=treat, y=y), float(truth)


def draw(family: str, treatment: str, seed: int) -> tuple[float, bool]:
    """The estimate's miss in standard errors, and whether its interval holds the truth."""
    data, truth = sample(family, treatment, seed)
    # `effect` selects for itself, whatever λ is, and a given one saves most of the time.
    fit = formpen.fit(f"{family}(y) ~ treat + . | free(treat) + group(λ=50)", data, n_jobs=1)
    found = fit.effect("treat").iloc[0]
    return (found.estimate - truth) / found.std_error, found.lower <= truth <= found.upper


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("times", type=int, nargs="?", default=500, help="samples for each design")
    times, misses = parser.parse_args().times, 0
    for family, treatment in itertools.product(("gaussian", "binomial"), ("binary", "continuous")):
        bias, share = np.mean([draw(family, treatment, seed) for seed in range(times)], axis=0)
        misses += not ALLOWED_COVERAGE[0] <= share <= ALLOWED_COVERAGE[1]
        print(
            f"{share:.1%} covered, bias {bias:+.2f} errors: {family}, {treatment} treatment",
            flush=True,
        )
    return int(misses > 0)


if __name__ == "__main__":
    raise SystemExit(main())
