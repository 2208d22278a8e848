"""One piece of a model frame: its kept rows, under the coding that was learned from all."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from formpen.coding.design import DesignSpec
from formpen.data.frame import Frame
from formpen.data.values import Values
from formpen.families.follow_up import FollowUp
from formpen.fitting.selection.arrangement import Arrangement


@dataclass(frozen=True)
class FrameRows:
    """Arrays have an item for each kept row; None stands for no offset, or for all ones."""

    # These two have the piece's other rows too.
    frame: Frame
    column_values: Values
    # Where the kept rows are in the frame; None if all are kept.
    positions: np.ndarray | None
    y: np.ndarray
    offset: np.ndarray | None
    # The given weights times the trials.
    weights: np.ndarray | None
    cases: np.ndarray | None
    trials: np.ndarray | None
    follow_up: FollowUp | None = None
    # Its place among the pieces, and how many rows and kept rows those before it have.
    number: int = 0
    first_row: int = 0
    first_kept: int = 0
    # In an update, for each repeat, the fold that each row of the frame had before, or -1.
    earlier_folds: Sequence[np.ndarray] = ()

    @property
    def rows(self) -> np.ndarray | slice:
        """Picks the kept rows out of a column of the frame."""
        return slice(None) if self.positions is None else self.positions

    @property
    def kept(self) -> np.ndarray:
        kept = np.zeros(len(self.frame), bool)
        kept[self.rows] = True
        return kept

    @property
    def total_weights(self) -> np.ndarray:
        total = np.ones(len(self.y)) if self.weights is None else self.weights
        return total if self.cases is None else total * self.cases

    def subset(self, arrangement: Arrangement) -> FrameRows:
        return replace(
            self,
            positions=arrangement.within(self.positions),
            y=arrangement.take(self.y),
            offset=arrangement.take(self.offset),
            weights=arrangement.take(self.weights),
            cases=arrangement.cases,
            trials=arrangement.take(self.trials),
            follow_up=self.follow_up and self.follow_up.take(arrangement.order),
        )

    def linear_predictors(self, design_spec: DesignSpec, raw: np.ndarray) -> np.ndarray:
        eta = design_spec.rows(self.column_values, self.positions).times(raw)
        return eta if self.offset is None else eta + self.offset
