"""The loss's Hessian in each lane, and its factored form. See also `stored_hessian`."""

import math

import numpy as np

from formpen.solver.kernels.arguments import HessianFactor, KeptFactors, Stored
from formpen.solver.kernels.kept_factor import BLOCK
from formpen.solver.kernels.working_set import less_running_means
from formpen.solver.loss import Curvature, Loss
from formpen.solver.wide_loss import WideLoss

# Kept factors have room for so many members for each row of F, and all lanes' for so many numbers.
_KEPT_PER_ROW, _KEPT_CELLS = 1.5, 2e7


def _empty_factors(lanes: int, state_size: int) -> KeptFactors:
    room = int(min(_KEPT_PER_ROW * state_size, math.sqrt(2 * _KEPT_CELLS / lanes)))
    return KeptFactors(
        np.zeros(lanes, np.int64),
        np.empty((lanes, room), np.int64),
        np.empty((lanes, room)),
        np.empty((lanes, room * (room + 1) // 2)),
        np.zeros((lanes, BLOCK * state_size)),
    )


_NO_POSITIONS = np.zeros(0, np.uint32)
_NO_FACTOR = HessianFactor(
    np.zeros((0, 0), np.float32),
    np.zeros(0, np.int64),
    np.zeros(0, np.int64),
    np.zeros((0, 0)),
    np.zeros((0, 0, 0, 0)),
    np.zeros(0, np.int64),
    np.zeros((0, 0)),
    np.zeros((0, 0)),
    _empty_factors(1, 0),
)


class Hessian:
    """Holds the arrays that `kernels.quadratic.Quadratic` describes, a row for each lane."""

    # Whether a refresh costs so little that every step should have one.
    cheap = False
    # Whether a refresh of all lanes takes lane 0's weights for each.
    is_shared = False
    # Whether each lane costs so much that it should be refreshed only when it needs it.
    is_piecemeal = False
    # What a refresh costs, in readings of the rows.
    cost = 1.0
    # Curvature below this share of the diagonal cannot be told from none.
    rounding = 1e-12

    def __init__(self, loss: Loss) -> None:
        self.loss, self.rows, problem = loss, loss.rows, loss.problem
        shape = (problem.lanes, problem.transform.width)
        self.begin, self.length = np.zeros((2, *shape), np.int64)
        self.diagonal, self.position, self.value = np.zeros(shape), _NO_POSITIONS, np.zeros(0)
        self.factor = _NO_FACTOR
        self.state_size = shape[1]
        # By lane, curvature that every row gets besides its own, relative to that at the start.
        self.damping = np.zeros(problem.lanes)

    def refresh(self, theta: np.ndarray, lanes: np.ndarray | None = None) -> None:
        """Takes the Hessian at θ; `lanes` get their own, and the others may keep theirs."""
        raise NotImplementedError

    def sharpen(self) -> bool:
        """Asks for less rounding in later refreshes; returns whether that changes anything."""
        return False

    @property
    def stored(self) -> Stored:
        return Stored(self.begin, self.length, self.position, self.value, self.diagonal)

    def _curvature(self, theta: np.ndarray, lanes: np.ndarray | None = None) -> Curvature:
        """The rows' damped curvature at θ in some lanes, by default the first `len(θ)`."""
        own = self.damping[slice(len(theta)) if lanes is None else lanes]
        return self.loss.curvature(
            theta, lanes, own if len(theta) > 1 else self.damping.max(keepdims=True)
        )


class FactoredHessian(Hessian):
    """For wide data: each step builds the working set's columns of F, where H = FᵀF."""

    cheap = True

    def __init__(self, loss: Loss) -> None:
        wide = WideLoss(loss.rows)
        super().__init__(wide)
        self._sizes, self.state_size = wide.sizes, wide.single.shape[1] * loss.rows.predictors
        self.factor = _NO_FACTOR._replace(
            z=wide.single[: len(wide.sizes)],
            starts=wide.transform.starts,
            rows=wide.transform.rows,
            values=wide.sized_values,
            kept=_empty_factors(loss.problem.lanes, self.state_size),
        )

    def refresh(self, theta: np.ndarray, lanes: np.ndarray | None = None) -> None:
        rows = self.rows
        self.factor.kept.sizes[:] = 0
        weights = self._curvature(theta)(rows.in_memory)(rows.in_memory.all)
        if partial := self.loss.partial:
            eta = self.loss.predictor_at(theta)(slice(0, weights.shape[3]))[:, 0]
            sequence, shares, scales = partial.running_means(eta, weights[:, 0, 0])
            self.factor = self.factor._replace(sequence=sequence, shares=shares, scales=scales)
            roots = np.ones(weights.shape)
        elif rows.predictors == 1:
            roots = np.sqrt(weights)
        else:
            values, vectors = np.linalg.eigh(np.nan_to_num(np.moveaxis(weights, 3, 1)))
            roots = np.moveaxis(vectors * np.sqrt(np.maximum(values, 0))[:, :, None], 1, 3)
        self.factor = self.factor._replace(roots=np.ascontiguousarray(roots))

    def columns(self, lane: int, which: np.ndarray) -> np.ndarray:
        """Some columns of the lane's F, as rows."""
        z, t = self.factor.z, self.rows.problem.transform.as_sparse(lane)[:, which].T.tocsr()
        used = np.unique(t.indices % len(z))
        plain = z[used] * self._sizes[used, None]
        coded = np.array([t[:, used + k * len(z)] @ plain for k in range(self.rows.predictors)])
        *_, roots, sequence, shares, scales, _ = self.factor
        found = np.einsum("ajn,abn->jbn", coded, roots[lane]).reshape(len(which), -1)
        if len(sequence):
            less_running_means(found.T, sequence, shares[lane], scales[lane], len(sequence))
        return found
