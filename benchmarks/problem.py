"""The optimization problem that every contestant solves, and the judge of their answers."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.drivers.losses import LOSSES
from benchmarks.workloads import Row, Workload

FOLDS = 10
ENET_MIX = 0.5


def with_folds(frame: pd.DataFrame) -> pd.DataFrame:
    fold = np.random.default_rng(0).permutation(len(frame)) % FOLDS
    return frame.reset_index(drop=True).assign(fold=fold)


@dataclass(frozen=True)
class Problem:
    """Minimize mean loss + λ · (l1 · Σ √size ‖θ_g‖ + l2/2 · Σθ²) over groups g of columns."""

    family: str
    matrix: sparse.csc_matrix
    response: np.ndarray
    offset: np.ndarray
    fold: np.ndarray
    term_sizes: np.ndarray
    group_sizes: np.ndarray
    l1: float
    l2: float

    @classmethod
    def of(cls, workload: Workload, row: Row, frame: pd.DataFrame) -> "Problem":
        blocks = [term.columns(frame) for term in workload.terms_of(row)]
        sizes = np.array([block.shape[1] for block in blocks])
        response = frame["response"].to_numpy(float)
        exposure = frame[workload.exposure] if workload.exposure else np.ones(len(frame))
        unit = float(response.std()) if workload.family == "gaussian" else 1.0
        mixes = {"enet": (ENET_MIX, (1 - ENET_MIX) / unit), "ridge": (0.0, 1.0)}
        l1, l2 = mixes.get(row.penalty, (1.0, 0.0))
        return cls(
            family=workload.family,
            matrix=sparse.hstack(blocks, format="csc"),
            response=response,
            offset=np.log(np.asarray(exposure, float)),
            fold=frame["fold"].to_numpy(),
            term_sizes=sizes,
            group_sizes=sizes if row.penalty == "group" else np.ones(sizes.sum(), int),
            l1=l1,
            l2=l2,
        )

    def objectives(self, lams: np.ndarray, path: np.ndarray) -> np.ndarray:
        """The objective at each λ; a row of `path` is the intercept, then the coefficients."""
        theta = path[:, 1:]
        link = (self.matrix @ theta.T).T + path[:, :1] + self.offset
        loss = np.array([LOSSES[self.family](self.response, each).mean() for each in link])
        starts = np.cumsum(self.group_sizes) - self.group_sizes
        squares = np.add.reduceat(theta**2, starts, axis=1)
        norms = np.sqrt(squares * self.group_sizes).sum(axis=1)
        return loss + lams * (self.l1 * norms + self.l2 / 2 * squares.sum(axis=1))
