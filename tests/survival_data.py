"""Censored times with ties, late entry and strata, and the partial likelihood by its definition."""

import numpy as np
import pandas as pd


def patients(rows=200, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({name: rng.normal(size=rows) for name in ("x", "z", "o")})
    grade, site = rng.integers(3, size=(2, rows))
    data["z"] += 2 * site
    life = 20 * rng.exponential(size=rows) / np.exp(data["x"] + 0.5 * grade + 0.3 * site)
    seen = rng.uniform(0, 40, rows)
    time = np.ceil(np.minimum(life, seen))
    return data.assign(
        grade=np.array(["a", "b", "c"])[grade],
        site=np.array(["east", "north", "west"])[site],
        time=time,
        start=np.floor(time * rng.uniform(-1, 1, rows).clip(0)),
        status=1 * (life <= seen),
        w=rng.uniform(0.5, 2, rows),
        n=rng.integers(1, 4, rows),
    )
