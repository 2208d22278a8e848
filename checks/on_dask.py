"""Whether a fit to a Dask frame is the fit to the same rows in memory."""

import itertools
import re
from collections.abc import Sequence
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd

import formpen

SAME = 1e-6
_NUMBER = re.compile(r"(?<![\w.])[-−]?\d[\d,]*\.?\d*(?:e[-+]?\d+)?")


def partitioned(data: pd.DataFrame, cuts: Sequence[int]) -> Any:
    """A Dask frame with a partition between each two cuts; where they are equal, an empty one."""
    pieces = [data.iloc[a:b] for a, b in itertools.pairwise([0, *cuts, len(data)])]
    return dd.from_map(pd.DataFrame, pieces, meta=data.iloc[:0], enforce_metadata=False)


def random_cuts(rows: int, seed: int) -> list[int]:
    """Up to five, which often leave a partition with no row or with one."""
    random = np.random.default_rng([seed, 5])
    likely = [0, 0, 1, rows - 1, rows, *random.integers(rows, size=6).tolist()]
    return sorted(random.choice(likely, random.integers(6)).tolist())


def difference(fit: formpen.Fit, other: formpen.Fit, data: pd.DataFrame) -> float:
    """The largest gap in λ, or in a fitted mean: as a share of a Gaussian's spread, or above 1."""
    ours, theirs = (np.asarray(own.predict(data), float) for own in (fit, other))
    assert (np.isnan(ours) == np.isnan(theirs)).all(), "other rows have no prediction"
    spread = np.nanstd(ours)
    unit = spread if fit.family == "gaussian" and spread else np.fmax(np.abs(ours), 1)
    assert (fit.lam is None) == (other.lam is None), "only one has a λ"
    in_lambda = abs(other.lam - fit.lam) / fit.lam if fit.lam and other.lam is not None else 0.0
    return max(float(np.nanmax(np.abs(ours - theirs) / unit)), in_lambda)


def words(fit: formpen.Fit) -> list[str]:
    """The summary, apart from its numbers and its spacing."""
    return _NUMBER.sub("#", str(fit)).split()
