"""Small seeded data sets, new on every call so that a test may change them."""

import numpy as np
import pandas as pd
from scipy.special import expit

GRADES = ["A", "B", "C", "D"]
SITES = ["east", "north", "south", "west"]
ARMS = ["drug", "placebo", "surgery"]
STAGES = [f"s{number}" for number in range(1, 9)]

RESPONSES = {"gaussian": "y", "binomial": "sick", "poisson": "visits"}
ALL_RESPONSES = RESPONSES | {"gamma": "dose", "tweedie": "visits"}


def clinic(rows=120, seed=1):
    """One column of every kind, and a response for every family.

    `x3`, `arm` and `sex` have no effect. `fold` has four labels, equally common.
    """
    rng = np.random.default_rng(seed)

    def deal(labels):
        return rng.permutation(np.resize(labels, rows))

    data = pd.DataFrame(
        {
            "x1": rng.normal(50, 12, rows),
            "x2": rng.normal(1, 0.7, rows),
            "x3": rng.normal(-3, 2, rows),
            "dose": rng.uniform(0.5, 8, rows),
            "grade": pd.Categorical(deal(GRADES), GRADES, ordered=True),
            "stage": pd.Categorical(deal(STAGES), STAGES, ordered=True),
            # South is the most frequent level, and neither the first nor the last.
            "site": deal([*SITES, "south"]),
            "arm": deal(ARMS),
            "sex": deal(["F", "M"]),
            "smoker": deal([True, False, False]),
            "exposure": rng.uniform(0.5, 2, rows),
            "w": rng.uniform(0.3, 3, rows),
            "copies": deal([1, 2, 3]),
            "fold": deal([1, 2, 3, 4]),
        }
    )
    signal = (
        0.06 * (data["x1"] - 50)
        - 0.6 * (data["x2"] - 1)
        + np.array([-0.8, 0.0, 0.0, 0.9])[data["grade"].cat.codes]
        + 0.15 * (data["stage"].cat.codes - 3.5)
        + data["site"].map(dict(zip(SITES, [0.5, -0.6, 0.0, 0.2], strict=True))).astype(float)
        + 0.4 * data["smoker"]
    ).to_numpy()
    data["y"] = 10 + 2 * signal + rng.normal(0, 1.5, rows)
    data["sick"] = rng.binomial(1, expit(signal))
    data["visits"] = rng.poisson(data["exposure"] * np.exp(0.5 + 0.5 * signal))
    return data


def wide_clinic(rows=24, genes=40):
    """The clinic with more columns than rows: `gene_0`, `gene_1` and so on are noise."""
    noise = np.random.default_rng(2).normal(size=(rows, genes))
    return clinic(rows).join(pd.DataFrame(noise).add_prefix("gene_"))


def labelled(labels, repeats=3):
    """A factor `f` with these labels, and a Gaussian `y` that rises along them."""
    position = np.tile(np.arange(len(labels)), repeats)
    noise = np.random.default_rng(3).normal(0, 0.1, len(position))
    return pd.DataFrame({"f": list(labels) * repeats, "y": position + noise})


def response(family):
    """The left side of a formula for the clinic's response of this family."""
    return f"{family}({ALL_RESPONSES[family]})"


def waves(rows=200):
    """A wave in x that is higher in one group, and a curve in z. R can make it too."""
    i = np.arange(rows)
    x, z, f = i * 0.618034 % 1 * 24, i * 0.414214 % 1, np.array(list("abc"))[i % 3]
    y = np.sin(x / 24 * 2 * np.pi) * (1 + (f == "a")) + z**2 + 0.5 * np.sin(i**2)
    return pd.DataFrame({"x": x, "z": z, "f": f, "y": y})
