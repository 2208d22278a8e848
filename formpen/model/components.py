"""The terms whose λ was estimated by REML."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd


class Component(NamedTuple):
    name: str
    # The positions of the terms that share it.
    terms: tuple[int, ...]
    # Infinite where the variance is 0.
    lam: float
    edf: float
    # Of a random effect, on the scale of the link; otherwise NaN.
    sd: float


def components_table(components: Sequence[Component]) -> pd.DataFrame:
    index = pd.Index([component.name for component in components], name="term")
    rows = [(component.lam, component.edf, component.sd) for component in components]
    return pd.DataFrame(rows, index, ["lam", "edf", "sd"], dtype=float)
