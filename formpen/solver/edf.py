"""Effective degrees of freedom: tr H (H + P)⁻¹ on the active set, P being λ ∇²penalty."""

import functools
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from formpen import limits
from formpen.penalties.weights import LOWER, PAIRS, SIGNED, UPPER, PenaltyWeights
from formpen.solver.hessian import FactoredHessian, Hessian
from formpen.solver.largest_factor import largest_factor
from formpen.solver.sparse_hessian import SparseHessian
from formpen.solver.spectra import BorderedSpectrum, Spectrum
from formpen.solver.stored_hessian import StoredHessian
from formpen.solver.tolerances import TINY

if TYPE_CHECKING:
    from formpen.solver.posterior import Blocks

# Where the penalty is flat, it counts as this share of H, so that aliased columns count once.
_FLAT = 1e-7
# A difference from 1 that is smaller than this is rounding.
_LEAST_LEFT = 1e-15
# With fewer active levels, eigenvalues are quicker than elimination.
_MANY_LEVELS = 100
# A border of m columns costs a grid of λ this times size · m², where eigenvalues cost size³.
_BORDER_COST = 60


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
        """Whether eigenvalues can be afforded; otherwise H's diagonal stands in for them."""
        return min(self.size, hessian.state_size) <= limits.DENSE_LEVELS


class Shrinkage:
    """H (H + P)⁻¹ in one lane, by the quickest way that its shape allows."""

    def __init__(self, hessian: Hessian, lane: int, active: ActiveCoefficients) -> None:
        self._hessian, self._lane, self._active = hessian, lane, active
        self._split = _levels_and_others(hessian, active)

    @property
    def is_exact(self) -> bool:
        return self._split is not None or self._active.is_exact(self._hessian)

    @property
    def has_exact_spectrum(self) -> bool:
        return self._is_bordered or self._active.is_exact(self._hessian)

    def edf(self) -> float:
        if self._split is None:
            return float(self._shares.sum())
        from formpen.solver.posterior import Posterior

        active, blocks = self._active, self._blocks
        # A norm of one coefficient has no curvature. The others each take a rank from P's diagonal.
        is_alone = np.bincount(active.part)[active.part] == 1
        prior = self._prior(np.maximum(active.stiffness - is_alone * active.normal**2, 0))
        posterior, bent = Posterior(blocks, prior), ~is_alone & (active.normal != 0)
        edf = float(posterior.edf().sum())
        if not bent.any():
            return edf
        parts = np.unique(active.part[bent], return_inverse=True)[1]
        normals = np.zeros((len(prior), parts.max() + 1))
        normals[active.members[bent], parts] = active.normal[bent]
        # Woodbury's identity, arranged so that nothing cancels where the penalty outweighs H.
        solved = posterior.solve(normals)
        pulled, left = blocks.whole @ solved, np.maximum(1 - prior @ normals**2, _LEAST_LEFT)
        capacitance = np.diag(left) + (normals.T * prior) @ pulled
        return edf + float(np.linalg.solve(capacitance, solved.T @ pulled).trace())

    def spectrum(self) -> Spectrum | BorderedSpectrum:
        """For a ridge."""
        if self._is_bordered:
            return BorderedSpectrum(self._blocks, self._prior(self._active.stiffness))
        return Spectrum(self._shares)

    @property
    def _is_bordered(self) -> bool:
        if self._split is None:
            return False
        size, others = self._active.size, len(self._split[1])
        return _BORDER_COST * size * others**2 < min(size, limits.DENSE_LEVELS) ** 3

    @functools.cached_property
    def _shares(self) -> np.ndarray:
        return _shrinkages(self._hessian, self._lane, self._active)

    @functools.cached_property
    def _blocks(self) -> Blocks:
        from formpen.solver.posterior import Blocks

        assert self._split is not None
        return Blocks.of(_whole(self._hessian, self._lane), *self._split)

    def _prior(self, stiffness: np.ndarray) -> np.ndarray:
        members, diagonal = self._active.members, self._blocks.diagonal
        prior = np.zeros(len(diagonal))
        prior[members] = (diagonal[members] > 0) / (stiffness + _FLAT * diagonal[members] + TINY)
        return prior


def _levels_and_others(
    hessian: Hessian, active: ActiveCoefficients
) -> tuple[np.ndarray, np.ndarray] | None:
    """The active levels of a factor that repays its elimination, and the other members."""
    has_blocks = isinstance(hessian, StoredHessian) and not hessian.levels_meet
    if not (has_blocks and _MANY_LEVELS <= active.size == len(active.members)):
        return None
    problem = hessian.rows.problem
    is_active = np.zeros(problem.transform.width, bool)
    is_active[active.members] = True
    levels = largest_factor(problem, ~problem.penalty.fixed)
    levels = levels[is_active[levels].any(axis=1)]
    is_active[levels] = False
    others = np.flatnonzero(is_active)
    repays = len(levels) >= _MANY_LEVELS and len(others) <= limits.DENSE_LEVELS
    return (levels, others) if repays else None


def _whole(hessian: Hessian, lane: int) -> Any:
    """H, dense or sparse as it is stored."""
    if isinstance(hessian, SparseHessian):
        return hessian.whole(lane)
    return hessian.value.reshape(-1, hessian.state_size, hessian.state_size)[lane]


def _shrinkages(hessian: Hessian, lane: int, active: ActiveCoefficients) -> np.ndarray:
    """The eigenvalues of H (H + P)⁻¹, each from 0 to 1."""
    from scipy import linalg, sparse

    if not active.size:
        return np.zeros(0)
    members, normal, part = active.members, active.normal, active.part
    if isinstance(hessian, FactoredHessian):
        factor = hessian.columns(lane, members)
        diagonal = np.einsum("ij,ij->i", factor, factor)
    else:
        diagonal = hessian.diagonal[lane, members]
    stiffness = active.stiffness + _FLAT * diagonal + TINY
    if not active.is_exact(hessian):
        return diagonal / (diagonal + np.maximum(stiffness - normal**2, 0) + TINY)
    if isinstance(hessian, StoredHessian):
        matrix = _whole(hessian, lane)[members][:, members]
    elif len(factor) > factor.shape[1] and active.size == len(members):
        return _by_rows(factor, stiffness, active)
    else:
        matrix = factor @ factor.T
    if active.size < len(members):
        fusing = sparse.csr_array((np.ones(len(part)), (active.cluster, np.arange(len(part)))))
        matrix, stiffness, normal = fusing @ matrix @ fusing.T, fusing @ stiffness, fusing @ normal
        part = part[np.unique(active.cluster, return_index=True)[1]]
    matrix = matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
    if not np.isfinite(matrix).all():
        # As a Cox model's events separate, the risks of whole risk sets can underflow.
        return np.full(active.size, np.nan)
    total = matrix + np.diag(stiffness) - np.outer(normal, normal) * (part == part[:, None])
    scale = 1 / np.sqrt(total.diagonal())
    pencil = (side * scale * scale[:, None] for side in (matrix, total))
    return linalg.eigh(*pencil, eigvals_only=True, check_finite=False).clip(0, 1)


def _by_rows(factor: np.ndarray, stiffness: np.ndarray, active: ActiveCoefficients) -> np.ndarray:
    """With more coefficients than rows: from F P⁻¹ Fᵀ, inverting P by Sherman and Morrison."""
    scaled, parts = factor / stiffness[:, None], np.unique(active.part, return_inverse=True)[1]
    across = np.zeros((parts.max() + 1, factor.shape[1]))
    np.add.at(across, parts, scaled * active.normal[:, None])
    left = np.maximum(1 - np.bincount(parts, active.normal**2 / stiffness), _LEAST_LEFT)
    ratios = np.linalg.eigvalsh(factor.T @ scaled + across.T @ (across / left[:, None])).clip(0)
    return ratios / (1 + ratios)
