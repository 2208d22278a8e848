"""Smaller models of an unpenalized fit, found with its Hessian and so without one of their own."""

import numpy as np

from formpen.solver.information import covariance_root, information
from formpen.solver.loss import Loss
from formpen.solver.problem import Problem
from formpen.solver.rows import Rows
from formpen.solver.workers import Workers

# The search ends when a step promises this share of the loss.
_TOLERANCE = 1e-13
# A step that promises more than this share of the last shows that the Hessian no longer serves.
_SLOW = 0.3
# Where collinearity inflates a variance more than this, the Hessian's inverse has too few digits.
_MOST_INFLATION = 1e8


class NestedFits:
    """`theta` is the optimum of a problem with one lane, in which `free` coefficients may move."""

    def __init__(
        self, problem: Problem, theta: np.ndarray, free: np.ndarray, workers: Workers
    ) -> None:
        self._loss, self._theta = Loss(Rows(problem, workers)), theta
        self._columns = np.flatnonzero(free)
        hessian = information(problem, theta, self._columns, workers)
        self._root = covariance_root(hessian)
        inflation = np.einsum("ij,ij->j", self._root, self._root) * hessian.diagonal()
        self._is_sound = bool(((inflation > 0) & (inflation < _MOST_INFLATION)).all())

    def deviance_without(self, dropped: np.ndarray) -> float | None:
        """With these coefficients at 0; None if that model is too far from the whole one."""
        if not self._is_sound:
            return None
        columns, root, theta = self._columns, self._root, self._theta.copy()
        own = np.isin(columns, dropped)
        # Where the Hessian is the identity, these directions are those that move the dropped.
        barred, triangle = np.linalg.qr(root[:, own])
        theta[columns] -= barred @ np.linalg.solve(triangle.T, theta[columns[own]]) @ root
        last_promise = np.inf
        while True:
            theta[dropped] = 0
            (loss,), (gradient,) = self._loss.evaluate(theta[None].copy())
            step = root @ np.where(own, 0, gradient[columns])
            step -= barred @ (step @ barred)
            promise = step @ step / 2
            if not (np.isfinite(loss) and promise < _SLOW * last_promise):
                return None
            if promise <= _TOLERANCE * abs(loss):
                return 2 * float(loss - promise)
            theta[columns] -= step @ root
            last_promise = promise
