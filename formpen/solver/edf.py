"""Effective degrees of freedom: the trace of H (H + P)⁻¹ on the face, P being λ ∇²penalty."""

from typing import NamedTuple

import numpy as np

from formpen import limits
from formpen.penalties.weights import (
    ABSOLUTE,
    LOWER,
    NORM,
    PAIRS,
    SIGNED,
    SQUARE,
    UPPER,
    PenaltyWeights,
)
from formpen.solver.hessian import FactoredHessian, Hessian
from formpen.solver.stored_hessian import StoredHessian

# Where the penalty is flat, it counts as this share of H, so that aliased columns count once.
_FLAT = 1e-7


class ActiveSet(NamedTuple):
    """The coefficients off their kinks; on them P = diag(stiffness) - Σ over parts bend·bendᵀ."""

    members: np.ndarray
    stiffness: np.ndarray
    bend: np.ndarray
    part: np.ndarray
    # Members with the same number are fused.
    cluster: np.ndarray

    @classmethod
    def of(cls, penalty: PenaltyWeights, theta: np.ndarray, lam: float) -> ActiveSet:
        columns, group = (
            penalty.columns[0],
            np.repeat(np.arange(len(penalty.edges) - 1), np.diff(penalty.edges)),
        )
        norm, signed, pairs = penalty.groups[0][[NORM, SIGNED, PAIRS]][:, group]
        part = 2 * group + (signed * theta < 0)
        radius = np.where(norm > 0, np.sqrt(np.bincount(part, theta**2))[part], 1)
        kinked = (columns[ABSOLUTE] > 0) | (signed * norm > 0) | (radius == 0)
        at = np.flatnonzero(
            ~(kinked & (theta == 0)) & (columns[LOWER] < theta) & (theta < columns[UPPER])
        )
        pull = lam * norm[at] / radius[at]
        keys = np.where(pairs[at] > 0, group[at] + 1j * theta[at], -1 - at)
        cluster = np.unique(keys, return_inverse=True)[1]
        bend = theta[at] / radius[at] * np.sqrt(pull)
        return cls(at, 2 * lam * columns[SQUARE, at] + pull, bend, part[at], cluster)

    @property
    def size(self) -> int:
        return int(self.cluster.max(initial=-1)) + 1

    def is_exact(self, hessian: Hessian) -> bool:
        """Whether `shrinkages` can afford its eigenvalues; otherwise it takes H's diagonal."""
        return min(self.size, hessian.state_size) <= limits.DENSE_LEVELS


def shrinkages(hessian: Hessian, lane: int, face: ActiveSet) -> np.ndarray:
    """The eigenvalues of H (H + P)⁻¹, each from 0 to 1."""
    if not face.size:
        return np.zeros(0)
    if isinstance(hessian, FactoredHessian):
        factor = hessian.columns(lane, face.members)
        diagonal = np.einsum("ij,ij->i", factor, factor)
    else:
        diagonal = hessian.diagonal[lane, face.members]
    stiffness = face.stiffness + _FLAT * diagonal + 1e-300
    if not face.is_exact(hessian):
        return diagonal / (diagonal + np.maximum(stiffness - face.bend**2, 0) + 1e-300)
    if isinstance(hessian, StoredHessian):
        matrix = hessian.matrix(lane, face.members)
    elif len(factor) > factor.shape[1] and face.size == len(face.members):
        return _by_rows(factor, stiffness, face)
    else:
        matrix = factor @ factor.T
    total = (
        matrix
        + np.diag(stiffness)
        - np.outer(face.bend, face.bend) * (face.part == face.part[:, None])
    )
    if face.size < len(face.members):
        fusing = (face.cluster == np.arange(face.size)[:, None]).astype(float)
        matrix, total = fusing @ matrix @ fusing.T, fusing @ total @ fusing.T
    scale = 1 / np.sqrt(total.diagonal())
    root = np.linalg.inv(np.linalg.cholesky(total * scale * scale[:, None])) * scale
    return np.linalg.eigvalsh(root @ matrix @ root.T).clip(0, 1)


def _by_rows(factor: np.ndarray, stiffness: np.ndarray, face: ActiveSet) -> np.ndarray:
    """With more coefficients than rows: from F P⁻¹ Fᵀ, inverting P by Sherman and Morrison."""
    scaled, parts = factor / stiffness[:, None], np.unique(face.part, return_inverse=True)[1]
    bent = np.zeros((parts.max() + 1, factor.shape[1]))
    np.add.at(bent, parts, scaled * face.bend[:, None])
    left = np.maximum(1 - np.bincount(parts, face.bend**2 / stiffness), 1e-15)
    ratios = np.linalg.eigvalsh(factor.T @ scaled + bent.T @ (bent / left[:, None])).clip(0)
    return ratios / (1 + ratios)
