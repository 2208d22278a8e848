"""One split of the rows: the problem of its fits, and the rows on which they are judged."""

import functools
from dataclasses import dataclass

import numpy as np

from formpen.fitting.model_frame import ModelFrame
from formpen.fitting.selection.folds import Partition
from formpen.fitting.selection.held_out import HeldOut
from formpen.fitting.setup import Setup, set_up
from formpen.fitting.unseen_levels import UnseenLevels
from formpen.solver.path import Path
from formpen.solver.rows import Rows
from formpen.solver.workers import Workers


@dataclass
class Split:
    setup: Setup
    judged_on: Setup
    tests: list[HeldOut]

    @classmethod
    def of(cls, sample: ModelFrame, split: Partition, refit: bool, workers: Workers) -> Split:
        if refit:
            setup = set_up(sample, split, workers)
            parts = setup.problem.parts[: split.held_out]
            return cls(setup, setup, [HeldOut(lane, rows) for lane, rows in enumerate(parts, 1)])
        learning = set_up(sample, split.only(1), workers)
        validation = set_up(sample, split.only(0), workers, like=learning)
        return cls(learning, validation, [HeldOut(0, validation.problem.parts[0])])

    def raw(self, path: Path, theta: np.ndarray) -> np.ndarray:
        """Each lane's coefficients of Z, for rows that it has not seen."""
        return self._absent.averaged(path.newton.rows.to_raw(theta))

    @functools.cached_property
    def _absent(self) -> UnseenLevels:
        return UnseenLevels(self.setup)

    def judged_rows(self, path: Path) -> Rows:
        rows = path.newton.rows
        same = self.judged_on.problem.rows is self.setup.problem.rows
        return rows if same else Rows(self.judged_on.problem, rows.workers)

    def held_out_predictors(self, lam: float, workers: Workers) -> tuple[np.ndarray, slice]:
        """The (predictors, rows) out-of-fold predictors, and which of the judged rows they are."""
        path = Path(self.setup.problem, workers)
        path.approach(lam * self.setup.lam_scale)
        path.finish(lam * self.setup.lam_scale)
        raw, rows = self.raw(path, path.theta), self.judged_rows(path)
        pieces = [rows.predictor(raw[[lane]])(part)[0] for lane, part in self.tests]
        return np.hstack(pieces), slice(0, self.tests[-1].rows.stop)
