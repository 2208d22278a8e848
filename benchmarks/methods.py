"""The time of each method of a fit, as a share of the fit's own, on small, tall and wide data."""

import time
import warnings
from collections.abc import Callable

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import formpen

# Rows, numeric columns, and what follows the terms.
_SHAPES = {
    "1,000 rows": (1_000, 10, ""),
    "1,000,000 rows": (1_000_000, 10, ""),
    "10,000 columns, lasso": (300, 10_000, "| lasso"),
}
_METHODS: dict[str, Callable[[formpen.Fit], object]] = {
    "effect": lambda fit: fit.effect("x0"),
    "anova": lambda fit: fit.anova(),
    "table": lambda fit: fit.table(),
    "vcov": lambda fit: fit.vcov,
    "test": lambda fit: fit.test("x0 = x1"),
    "stats": lambda fit: fit.stats,
    "tabulate": lambda fit: formpen.tabulate([fit]).text,
    "performance": lambda fit: fit.performance(),
    "plot": lambda fit: plt.close(fit.plot()),
    "sql": lambda fit: fit.sql("duckdb"),
}
_RUNS = 3


def sample(rows: int, columns: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    x, site = random.normal(size=(rows, columns)), random.integers(8, size=rows)
    chance = 1 / (1 + np.exp(-x[:, :4].sum(axis=1) - site / 4 + 1))
    labels = pd.Categorical.from_codes(site, list("abcdefgh"))
    more = pd.DataFrame({"site": labels, "y": random.binomial(1, chance)})
    return pd.DataFrame(x).add_prefix("x").join(more)


def _timed[T](call: Callable[..., T], *arguments: object) -> tuple[T | None, float]:
    """NaN seconds for a call that is refused."""
    start = time.perf_counter()
    try:
        return call(*arguments), time.perf_counter() - start
    except formpen.FormpenError:
        return None, np.nan


def main() -> None:
    plt.switch_backend("agg")
    warnings.simplefilter("ignore", formpen.FormpenWarning)
    print("| Data | Fit, s |", " | ".join(f"`{name}`" for name in _METHODS), "|")
    print("|---" * (len(_METHODS) + 2) + "|")
    for title, (rows, columns, penalty) in _SHAPES.items():
        data, runs = sample(rows, columns), []
        for _ in range(_RUNS):
            # A new fit for each run, since a fit keeps some of its answers.
            fit, seconds = _timed(formpen.fit, f"y ~ . {penalty}", data)
            runs.append([seconds, *(_timed(method, fit)[1] for method in _METHODS.values())])
        whole, *own = np.min(runs, axis=0)
        shares = ("–" if np.isnan(seconds) else f"{seconds / whole:.2f}" for seconds in own)
        print(f"| {title} | {whole:.3f} |", " | ".join(shares), "|", flush=True)


if __name__ == "__main__":
    main()
