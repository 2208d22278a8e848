"""The optimization problem that every contestant solves, and the judge of their answers."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.drivers.losses import mean_losses
from benchmarks.workloads import Row, Workload

FOLDS = 10
ENET_MIX = 0.5
MCP_GAMMA = 3.0


def with_folds(frame: pd.DataFrame) -> pd.DataFrame:
    fold = np.random.default_rng(0).permutation(len(frame)) % FOLDS
    return frame.reset_index(drop=True).assign(fold=fold)


@dataclass(frozen=True)
class Problem:
    """Minimize mean loss + λ · (l1 · Σ √size ‖θ_g‖ + l2/2 · Σθ²) over groups g of columns.

    A multinomial's group spans the classes. The fused penalty takes the place of the first sum.
    MCP, on groups of standardized columns, takes the place of both.
    """

    family: str
    penalty: str
    matrix: sparse.csc_matrix
    response: np.ndarray
    offset: np.ndarray
    fold: np.ndarray
    term_sizes: np.ndarray
    group_sizes: np.ndarray
    l1: float
    l2: float

    @classmethod
    def of(cls, workload: Workload, row: Row, frame: pd.DataFrame) -> Problem:
        blocks = [term.columns(frame) for term in workload.terms_of(row)]
        sizes = np.array([block.shape[1] for block in blocks])
        response = frame["response"].to_numpy(float)
        exposure = frame[workload.exposure] if workload.exposure else np.ones(len(frame))
        unit = float(response.std()) if workload.family == "gaussian" else 1.0
        mixes = {"enet": (ENET_MIX, (1 - ENET_MIX) / unit), "ridge": (0.0, 1.0)}
        l1, l2 = mixes.get(row.penalty, (1.0, 0.0))
        return cls(
            family=workload.family,
            penalty=row.penalty,
            matrix=sparse.hstack(blocks, format="csc"),
            response=response,
            offset=np.log(np.asarray(exposure, float)),
            fold=frame["fold"].to_numpy(),
            term_sizes=sizes,
            group_sizes=sizes if row.penalty in ("group", "mcp") else np.ones(sizes.sum(), int),
            l1=l1,
            l2=l2,
        )

    @property
    def mcp_gamma(self) -> float:
        """γ in the units of θ, where formpen's is relative to the curvature; 0 unless MCP."""
        if self.penalty != "mcp":
            return 0.0
        curvature = self.response.var() if self.family == "binomial" else 1.0
        return float(MCP_GAMMA / (curvature * (1 - 1 / len(self.response))))

    def every(self, step: int) -> Problem:
        """The problem on one row in every `step`."""
        names = ("matrix", "response", "offset", "fold")
        return replace(self, **{name: getattr(self, name)[::step] for name in names})

    def objectives(self, lams: np.ndarray, path: np.ndarray) -> np.ndarray:
        """The objective at each λ.

        A row of `path` is the intercept, then the coefficients; for one class after another.
        """
        by_class = path.reshape(len(lams), -1, self.matrix.shape[1] + 1)
        path = by_class if self.family == "multinomial" else by_class[:, 0]
        loss = mean_losses(self.family, self.matrix, self.response, self.offset, path)
        theta = by_class[..., 1:]
        if gamma := self.mcp_gamma:
            slopes = np.outer(lams, np.sqrt(self.group_sizes))
            norms = np.minimum(self._group_norms(theta), gamma * slopes)
            return loss + (slopes * norms - norms**2 / (2 * gamma)).sum(axis=1)
        return loss + lams * (self.l1 * self._norms(theta) + self.l2 / 2 * (theta**2).sum((1, 2)))

    def _norms(self, theta: np.ndarray) -> np.ndarray:
        if self.penalty == "fused":
            terms = np.split(theta[:, 0], np.cumsum(self.term_sizes)[:-1], axis=1)
            return np.sum([_fused_norm(term) for term in terms], axis=0)
        if self.penalty == "group":
            return self._group_norms(theta) @ np.sqrt(self.group_sizes)
        return np.abs(theta).sum(axis=(1, 2))

    def _group_norms(self, theta: np.ndarray) -> np.ndarray:
        starts = np.cumsum(self.group_sizes) - self.group_sizes
        return np.sqrt(np.add.reduceat((theta**2).sum(axis=1), starts, axis=1))


def _fused_norm(effects: np.ndarray) -> np.ndarray:
    """At each λ, for a single column or a factor with an indicator for every level."""
    levels = effects.shape[1]
    if levels == 1:
        return np.abs(effects[:, 0])
    # Each pair appears twice, which gives it the weight 2 / levels.
    return np.abs(effects[:, :, None] - effects[:, None, :]).sum(axis=(1, 2)) / levels
