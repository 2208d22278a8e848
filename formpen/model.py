"""A fitted model: all that prediction and the summary need, and none of the training rows."""

import functools
from dataclasses import dataclass, field

import numpy as np

from formpen.coding.coded_terms import CodedTerm
from formpen.coding.design import Design
from formpen.coding.units import OriginalUnits
from formpen.families import Family
from formpen.formula import Formula
from formpen.selection.curve import Curve
from formpen.syntax import tree


@dataclass
class Inference:
    """For a fit with no penalty."""

    # In original units, like the coefficients; 0 for one that the coding fixes.
    std_errors: np.ndarray
    residual_df: float
    dispersion: float


@dataclass
class Model:
    formula: Formula
    response: tree.Node
    design: Design
    family: Family
    theta: np.ndarray
    # The coefficients of Z, a row for each linear predictor. Predicting from these, rather than
    # from original units, keeps the digits of variables that are far from 0.
    raw: np.ndarray
    # None if the formula has no penalty.
    lam: float | None
    # What was minimized, in symbols.
    objective: str
    rows: int
    dropped: dict[str, int]
    deviance: float
    null_deviance: float
    converged: bool
    # Whether some unpenalized coefficient has no finite optimum.
    separated: bool = False
    notes: list[str] = field(default_factory=list)
    # The columns that hold weights or counts.
    weighted_by: list[str] = field(default_factory=list)
    curve: Curve | None = None
    theta_path: np.ndarray | None = None
    inference: Inference | None = None

    @property
    def cases(self) -> float:
        return float(self.design.spread.cases[0])

    @functools.cached_property
    def units(self) -> OriginalUnits:
        return OriginalUnits(self.design)

    @functools.cached_property
    def beta(self) -> np.ndarray:
        """(predictors, names) coefficients in original units."""
        return self.units.convert(self.theta[None])

    @functools.cached_property
    def selected(self) -> list[CodedTerm]:
        structure = self.design.structure
        return [
            structure.terms[i]
            for i in np.flatnonzero(structure.selected(self.theta[None])).tolist()
        ]

    def is_penalized(self, term: CodedTerm) -> bool:
        return term.penalized and bool(self.lam)
