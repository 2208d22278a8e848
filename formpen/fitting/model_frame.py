"""The rows that a model is fitted to, and all that is learned from them once."""

from dataclasses import dataclass, replace

import numpy as np

from formpen.coding.coded_terms import CodedTerm
from formpen.coding.design import DesignSpec
from formpen.data.columns import read_labels
from formpen.data.frame import Frame
from formpen.data.values import Values
from formpen.errors import DataError
from formpen.families import Family
from formpen.fitting.selection.folds import Partition
from formpen.formula.rules import Validation, fold_column
from formpen.formula.specification import Specification
from formpen.penalties.constraints import Constraint
from formpen.penalties.kinds import Penalty
from formpen.syntax import tree

# Folds dealt by hand seldom number more, and fewer clusters are too few to resample.
_MOST_PLAIN_FOLDS = 10


@dataclass
class ModelFrame:
    """Arrays have an item for each kept row; None stands for no offset, or for all ones."""

    spec: Specification
    column_values: Values
    design_spec: DesignSpec
    penalties: list[Penalty]
    constraints: list[tuple[CodedTerm, Constraint]]
    family: Family
    # Where the kept rows are in the frame; None if all are kept.
    positions: np.ndarray | None
    y: np.ndarray
    offset: np.ndarray | None
    # The given weights times the trials.
    weights: np.ndarray | None
    cases: np.ndarray | None
    trials: np.ndarray | None
    # How many rows were left out, by cause; a row with two causes counts under both.
    dropped: dict[str, int]
    dropped_rows: int
    # Whether the call gave weights, and they are not the counts of a frequency table.
    has_sampling_weights: bool = False
    # "model" asks for the errors of the likelihood, whatever the weights and the dispersion.
    se: str | None = None
    # The clusters of an earlier fit, or of a comparison.
    known_clusters: tree.Name | None = None

    @property
    def frame(self) -> Frame:
        return self.column_values.frame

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

    @property
    def clusters(self) -> tree.Name | None:
        """The column whose rows are not independent, and so stay together."""
        rule = self.spec.rule
        if isinstance(rule, Validation) and rule.by:
            return rule.by
        if (folds := fold_column(rule)) and not self.known_clusters:
            codes = read_labels(self.frame, folds).codes[self.rows]
            return folds if np.count_nonzero(np.bincount(codes)) > _MOST_PLAIN_FOLDS else None
        return self.known_clusters

    def subset(self, split: Partition) -> ModelFrame:
        """Some of the rows, with the levels and codings that were learned from all."""
        return replace(
            self,
            positions=split.within(self.positions),
            y=split.take(self.y),
            offset=split.take(self.offset),
            weights=split.take(self.weights),
            cases=split.cases,
            trials=split.take(self.trials),
        )

    def is_frequency_table(self) -> bool:
        """Whole-number weights, only categories, and no row twice."""
        weights = self.weights
        if weights is None or self.cases is not None or not self.family.classes:
            return False
        if not all(number.indicator for number in self.design_spec.layout.numerics):
            return False
        if weights.max() <= 1 or (weights != np.floor(weights)).any():
            return False
        columns = [found.codes for found in self.column_values.labelled]
        columns += [row for _, slab in self.column_values.slabs() for row in slab]
        kept = [column[self.rows] for column in columns]
        return len(np.unique(np.column_stack([self.y, *kept]), axis=0)) == len(weights)

    def linear_predictors(self, raw: np.ndarray) -> np.ndarray:
        eta = self.design_spec.rows(self.column_values, self.positions).times(raw)
        return eta if self.offset is None else eta + self.offset

    @property
    def tunes_alpha(self) -> bool:
        return any(penalty.tunes_alpha and penalty.penalizes for penalty in self.spec.penalties)

    def require_every_kind(self) -> None:
        for kind, rows in self.family.needed_rows(self.y).items():
            if not rows.any():
                raise DataError(
                    f"no row has {self.spec.response} {kind}, so no intercept is finite."
                )

    @property
    def is_penalized(self) -> bool:
        return any(term.penalized and term.stop > term.start for term in self.design_spec.terms)
