"""(H + V⁻¹)⁻¹ for a diagonal prior V, with the largest factor's levels eliminated first."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import blas, lapack

from formpen.solver.information import covariance_root
from formpen.solver.kernels import elimination
from formpen.solver.tolerances import TINY

# With more than this share of its cells filled, a block is quicker through BLAS.
_FULL = 0.15


@dataclass(frozen=True)
class Blocks:
    """H among the coefficients of one factor's `levels` and the `others`; the rest are held."""

    whole: Any
    levels: np.ndarray
    others: np.ndarray
    diagonal: np.ndarray
    # A small matrix for each level, whose coefficients lie together. Levels share no row.
    within: np.ndarray
    # (levels, others), sparse if it is mostly empty, and (others, others).
    cross: Any
    corner: np.ndarray

    @classmethod
    def of(cls, whole: Any, by_level: np.ndarray, others: np.ndarray) -> Blocks:
        """`by_level` has a row of coefficients for each level."""
        levels, within = by_level.ravel(), np.zeros((*by_level.shape, by_level.shape[1]))
        if levels.size:
            left, right = np.broadcast_arrays(by_level[:, :, None], by_level[:, None])
            within.flat = whole[left.ravel(), right.ravel()]
        cross, corner = whole[levels][:, others], whole[others][:, others]
        if sparse.issparse(whole):
            corner = corner.toarray()
            cross = cross.toarray() if cross.nnz > _FULL * len(levels) * len(others) else cross
        corner = np.ascontiguousarray(corner)
        return cls(whole, levels, others, np.maximum(whole.diagonal(), 0), within, cross, corner)


class Posterior:
    """The coefficients' covariance, in units of the dispersion, is RᵀR + `independent()`.

    A prior variance of inf leaves a coefficient unpenalized, and one of 0 holds it at 0.
    """

    def __init__(self, blocks: Blocks, prior: np.ndarray) -> None:
        self.blocks, self.prior = blocks, prior
        levels, others, cross = blocks.levels, blocks.others, blocks.cross
        deviations = np.sqrt(prior[levels]).reshape(blocks.within.shape[:2])[:, None]
        ratios, axes = np.linalg.eigh(deviations.mT * blocks.within * deviations)
        ratios = ratios.clip(0)
        roots = axes.mT * deviations / np.sqrt(1 + ratios)[:, :, None]
        # The levels' covariance, given the other coefficients.
        self._own = _block_diagonal(roots.mT @ roots)
        schur = _eliminated(blocks.corner, _block_diagonal(roots) @ cross)
        self._active = active = np.flatnonzero(prior[others] > 0)
        self._out = out = np.flatnonzero(prior[others] == 0)
        # Only the upper triangle is kept, and only what the traces need of the columns left out.
        self._out_diagonal, variances = schur.diagonal()[out], prior[others[active]]
        if out.size:
            rows = schur[active]
            self._out_rows = np.where(out[:, None] < active, schur[out][:, active], rows[:, out].T)
            matrix = rows.take(active, axis=1)
        else:
            self._out_rows, matrix = schur[:0], schur.copy() if schur is blocks.corner else schur
        np.einsum("ii->i", matrix)[:] += 1 / variances
        self._root = _inverse_root(matrix)
        self.log_determinant = float(
            np.log(variances[np.isfinite(variances)]).sum()
            + np.log1p(ratios).sum()
            - 2 * np.log(np.abs(self._root.diagonal())).sum()
        )

    def precision(self) -> np.ndarray:
        """V⁻¹, with 0 for the coefficients that are held."""
        moves = np.zeros(len(self.prior), bool)
        moves[self.blocks.levels] = moves[self.blocks.others] = True
        return np.divide(moves, self.prior, out=np.zeros(len(moves)), where=self.prior > 0)

    def independent(self) -> sparse.csr_array:
        """The part that each level of one large factor has to itself."""
        own, levels = sparse.coo_array(self._own), self.blocks.levels
        entries = (own.data, (levels[own.row], levels[own.col]))
        return sparse.csr_array(entries, (len(self.prior), len(self.prior)))

    def root(self) -> np.ndarray:
        """R, with a row for each coefficient in the fit that is not a level of that factor."""
        blocks, columns = self.blocks, np.zeros((len(self.prior), len(self._root)))
        columns[blocks.others[self._active]] = self._root.T
        columns[blocks.levels] = (-self._own @ blocks.cross[:, self._active]) @ self._root.T
        return columns.T

    def variances(self) -> np.ndarray:
        """The covariance's diagonal."""
        variances = np.zeros(len(self.prior))
        variances[self.blocks.others[self._active]] = self._dense_variances
        variances[self.blocks.levels] = self._level_variances
        return variances

    def variance_ratios(self) -> float:
        """Σ Hjj · variance, by which rounding in H is magnified in the determinant."""
        active = self.blocks.others[self._active]
        return float(self.blocks.diagonal[active] @ self._dense_variances) + len(self.prior)

    def edf(self) -> np.ndarray:
        """Each coefficient's effective degrees of freedom."""
        edf, levels = np.zeros(len(self.prior)), self.blocks.levels
        active = self.blocks.others[self._active]
        edf[active] = 1 - self._dense_variances / self.prior[active]
        edf[levels] = self.prior[levels] * self._level_information
        return edf.clip(0, 1)

    def information(self) -> np.ndarray:
        """The diagonal of H - H·(H + V⁻¹)⁻¹·H: the edf per unit of prior variance, also at 0."""
        prior, others = self.prior, self.blocks.others
        left = np.divide(self.edf(), prior, out=np.zeros(len(prior)), where=prior > 0)
        left[self.blocks.levels] = self._level_information
        left[others[self._out]] = self._out_diagonal - self._explained(self._out_rows)
        return np.maximum(left, 0)

    def solve(self, right: np.ndarray) -> np.ndarray:
        """The covariance times (coefficients, k) values."""
        levels, others, cross = self.blocks.levels, self.blocks.others, self.blocks.cross
        solved, own = np.zeros(right.shape), self._own
        reduced = right[others] - cross.T @ (own @ right[levels])
        if self._active.size:
            half = blas.dtrmm(1.0, self._root, reduced[self._active], lower=True)
            solved[others[self._active]] = blas.dtrmm(1.0, self._root, half, lower=1, trans_a=1)
        solved[levels] = own @ (right[levels] - cross @ solved[others])
        return solved

    @functools.cached_property
    def _dense_variances(self) -> np.ndarray:
        return np.einsum("ij,ij->j", self._root, self._root)

    @functools.cached_property
    def _dense_covariance(self) -> np.ndarray:
        """On and above the diagonal."""
        return lapack.dlauum(self._root, lower=True)[0].T

    @functools.cached_property
    def _level_variances(self) -> np.ndarray:
        through_others = self._explained(self._own @ self.blocks.cross[:, self._active])
        return self._own.diagonal() + through_others

    @functools.cached_property
    def _level_information(self) -> np.ndarray:
        within = self.blocks.within
        prior = self.prior[self.blocks.levels].reshape(within.shape[:2])
        kept = np.linalg.inv(np.eye(within.shape[1]) + within * prior[:, None])
        explained = self._explained(_block_diagonal(kept) @ self.blocks.cross[:, self._active])
        return np.einsum("gab,gba->ga", kept, within).ravel() - explained

    def _explained(self, rows: Any) -> np.ndarray:
        """xᵀCx for each row x, where C is the covariance of the dense block."""
        if not min(rows.shape):
            return np.zeros(rows.shape[0])
        if sparse.issparse(rows):
            forms = np.zeros(rows.shape[0])
            elimination.quadratic_forms(*_entries(rows), self._dense_covariance, forms)
            return forms
        half = blas.dtrmm(1.0, self._root, rows.T, lower=True)
        return np.einsum("ij,ij->j", half, half)


def _block_diagonal(matrices: np.ndarray) -> Any:
    count, size, _ = matrices.shape
    if not count:
        return np.zeros((0, 0))  # Sparse products would double the time of a small fit.
    entries = (matrices, np.arange(count), np.arange(count + 1))
    return sparse.bsr_array(entries, (count * size, count * size)).tocsr()


def _eliminated(corner: np.ndarray, rows: Any) -> np.ndarray:
    """corner - rowsᵀ · rows, at least on and above the diagonal."""
    if not rows.shape[0]:
        return corner
    if sparse.issparse(rows):
        elimination.subtract_outer_products(*_entries(rows), schur := corner.copy())
        return schur
    return corner - rows.T @ rows


def _entries(rows: sparse.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows.sort_indices()
    return rows.indptr.astype(np.uint64), rows.indices.astype(np.uint64), rows.data


def _inverse_root(matrix: np.ndarray) -> np.ndarray:
    """The lower triangular R with RᵀR the inverse of a matrix given by its upper triangle."""
    if not len(matrix):
        return matrix
    factor, failed = lapack.dpotrf(matrix.T, lower=True)
    if not failed:
        return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
    above = np.triu(matrix, 1)
    matrix = above + above.T + np.diag(matrix.diagonal().clip(TINY))
    return np.linalg.qr(covariance_root(matrix)[:, ::-1], mode="r")[::-1, ::-1].copy("F")
