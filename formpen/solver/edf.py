"""Effective degrees of freedom: tr H (H + P)⁻¹ on the active set, P being λ ∇²penalty."""

from typing import NamedTuple

import numpy as np

from formpen import limits
from formpen.penalties.weights import LOWER, PAIRS, SIGNED, UPPER, PenaltyWeights
from formpen.solver.hessian import FactoredHessian, Hessian
from formpen.solver.stored_hessian import StoredHessian
from formpen.solver.tolerances import TINY

# Where the penalty is flat, it counts as this share of H, so that aliased columns count once.
_FLAT = 1e-7
# A difference from 1 that is smaller than this is rounding.
_LEAST_LEFT = 1e-15


class ActiveCoefficients(NamedTuple):
    """The coefficients off their kinks; on them P = diag(stiffness) - Σ over parts normal·bendᵀ."""

    members: np.ndarray
    stiffness: np.ndarray
    normal: np.ndarray
    part: np.ndarray
    # Members with the same number are fused.
    cluster: np.ndarray

    @classmethod
    def of(cls, penalty: PenaltyWeights, theta: np.ndarray, lam: float) -> ActiveCoefficients:
        penalty = penalty.tangent(theta[None], lam)
        columns, group, (part, radius) = penalty.columns[0], penalty.group, penalty.parts(theta)
        norm, (signed, pairs) = penalty.norm[0, group], penalty.groups[0, [SIGNED, PAIRS]][:, group]
        radius = np.where(norm > 0, radius, 1)
        kinked = (penalty.absolute[0] > 0) | (signed * norm > 0) | (radius == 0)
        at = np.flatnonzero(
            ~(kinked & (theta == 0)) & (columns[LOWER] < theta) & (theta < columns[UPPER])
        )
        pull = lam * norm[at] / radius[at]
        keys = np.where(pairs[at] > 0, group[at] + 1j * theta[at], -1 - at)
        cluster = np.unique(keys, return_inverse=True)[1]
        normal = theta[at] / radius[at] * np.sqrt(pull)
        return cls(at, 2 * lam * penalty.square[0, at] + pull, normal, part[at], cluster)

    @property
    def size(self) -> int:
        return int(self.cluster.max(initial=-1)) + 1

    def is_exact(self, hessian: Hessian) -> bool:
        """Whether `shrinkages` can afford its eigenvalues; otherwise it takes H's diagonal."""
        return min(self.size, hessian.state_size) <= limits.DENSE_LEVELS


def shrinkages(hessian: Hessian, lane: int, active: ActiveCoefficients) -> np.ndarray:
    """The eigenvalues of H (H + P)⁻¹, each from 0 to 1."""
    if not active.size:
        return np.zeros(0)
    if isinstance(hessian, FactoredHessian):
        factor = hessian.columns(lane, active.members)
        diagonal = np.einsum("ij,ij->i", factor, factor)
    else:
        diagonal = hessian.diagonal[lane, active.members]
    stiffness = active.stiffness + _FLAT * diagonal + TINY
    if not active.is_exact(hessian):
        return diagonal / (diagonal + np.maximum(stiffness - active.normal**2, 0) + TINY)
    if isinstance(hessian, StoredHessian):
        matrix = hessian.matrix(lane, active.members)
    elif len(factor) > factor.shape[1] and active.size == len(active.members):
        return _by_rows(factor, stiffness, active)
    else:
        matrix = factor @ factor.T
    total = (
        matrix
        + np.diag(stiffness)
        - np.outer(active.normal, active.normal) * (active.part == active.part[:, None])
    )
    if active.size < len(active.members):
        fusing = (active.cluster == np.arange(active.size)[:, None]).astype(float)
        matrix, total = fusing @ matrix @ fusing.T, fusing @ total @ fusing.T
    scale = 1 / np.sqrt(total.diagonal())
    root = np.linalg.inv(np.linalg.cholesky(total * scale * scale[:, None])) * scale
    return np.linalg.eigvalsh(root @ matrix @ root.T).clip(0, 1)


def _by_rows(factor: np.ndarray, stiffness: np.ndarray, active: ActiveCoefficients) -> np.ndarray:
    """With more coefficients than rows: from F P⁻¹ Fᵀ, inverting P by Sherman and Morrison."""
    scaled, parts = factor / stiffness[:, None], np.unique(active.part, return_inverse=True)[1]
    across = np.zeros((parts.max() + 1, factor.shape[1]))
    np.add.at(across, parts, scaled * active.normal[:, None])
    left = np.maximum(1 - np.bincount(parts, active.normal**2 / stiffness), _LEAST_LEFT)
    ratios = np.linalg.eigvalsh(factor.T @ scaled + across.T @ (across / left[:, None])).clip(0)
    return ratios / (1 + ratios)
