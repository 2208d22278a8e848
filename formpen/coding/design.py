"""A learned design: everything needed to code new rows as the training rows were coded."""

import bisect
import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from formpen import limits
from formpen.coding.absorption import absorb_shifts
from formpen.coding.coded_terms import CodedTerm
from formpen.coding.components import mark_shared_lines
from formpen.coding.layout import Layout
from formpen.coding.new_rows import read_new_rows
from formpen.coding.records import transforms_table
from formpen.coding.statistics import ColumnStatistics, WeightedRows, measure
from formpen.coding.transform import Transform, View
from formpen.coding.units import INTERCEPT, OriginalUnits
from formpen.coding.variables import Factor, Variable
from formpen.data.frame import Frame
from formpen.data.values import Values
from formpen.errors import DataError
from formpen.matrices.linear_map import LinearMap
from formpen.matrices.raw_rows import RawRows
from formpen.shards.base import Shards
from formpen.syntax import tree
from formpen.syntax.arithmetic import columns_in, constant
from formpen.syntax.grouping import is_nesting


class DesignSpec:
    """What all folds share: the variables, the terms, and the places of their columns."""

    def __init__(
        self,
        variables: Sequence[Variable],
        terms: Sequence[CodedTerm],
        intercept: bool,
        offsets: Sequence[tree.Node],
        is_constant: Callable[[str], bool],
    ) -> None:
        self.variables, self.terms = variables, terms
        self.intercept, self.offsets = intercept, offsets
        # The names such as pi and NA for which the training data had no column.
        self.constants = list(filter(is_constant, self._ambiguous_names(None)))
        self.width = terms[-1].stop if terms else int(intercept)
        mark_shared_lines(terms)
        products = (block for t in terms if not t.is_number for block in t.blocks() if block)
        self.layout = Layout(variables, dict.fromkeys(products))
        # The uncentred numbers that the solver sees shifted, and the map that undoes it.
        self.absorbed, self.true_theta = absorb_shifts(terms, intercept)

    def require_same_constants(self, frame: Frame, needed: Sequence[int] | None = None) -> None:
        """A column named pi or NA hides the constant, so it must not come or go after training."""
        for name in self._ambiguous_names(needed):
            if name not in self.constants:
                frame.position(name)
            elif name in frame.names:
                raise DataError(
                    f"{name} was the constant in training, but is a column here.", hint="Drop it."
                )

    def _ambiguous_names(self, needed: Sequence[int] | None) -> list[str]:
        variables = self.variables if needed is None else [self.variables[i] for i in needed]
        computed = [v.node for v in variables if not isinstance(v.node, tree.Name)]
        names = (name for node in [*computed, *self.offsets] for name in columns_in(node))
        return sorted({name.name for name in names if constant(name) is not None})

    def selected(self, theta: np.ndarray) -> np.ndarray:
        """For (k, coded) θ, whether each term has a coefficient that is not 0: (k, terms)."""
        edges = np.array([int(self.intercept), *(term.stop for term in self.terms)])
        rows, columns = np.nonzero(theta[:, edges[0] : self.width])
        selected = np.zeros((len(theta), len(self.terms)), bool)
        selected[rows, np.searchsorted(edges, columns + edges[0], side="right") - 1] = True
        return selected

    def terms_of(self, columns: Sequence[int]) -> list[tuple[CodedTerm, int]]:
        """Each of some coded columns, other than the intercept, with its term."""
        stops = [term.stop for term in self.terms] if columns else []
        return [(self.terms[bisect.bisect_right(stops, column)], column) for column in columns]

    def transform(self, statistics: ColumnStatistics, view: View) -> LinearMap:
        return Transform(self.layout, self.absorbed, statistics, view).of(
            self.terms, self.intercept
        )

    def rows(self, values: Values, order: np.ndarray | None, parts: int = 0) -> RawRows:
        """Z for rows that the variables were learned from, for a fit with so many `parts`."""
        pairs = zip(self.layout.factors, values.labelled, strict=True)
        levels = [factor.recoding(found) for factor, found in pairs]
        return self.layout.rows(values, levels, order, parts=parts)

    def level_codes(self, values: Values, index: int, order: np.ndarray | None) -> np.ndarray:
        """The level of the factor at `index` among the variables, in those rows."""
        at = index - len(self.layout.numerics)
        found = values.labelled[at]
        codes = found.codes if order is None else found.codes[order]
        return self.layout.factors[at].recoding(found)[codes]

    def statistics[Piece: WeightedRows](
        self, shards: Shards[Piece], held_out: int = 0, forward: bool = False
    ) -> ColumnStatistics:
        """Those of each lane."""
        scaled = {p.index for term in self.terms for p in term.parts if p.contrast and p.scaled}
        return measure(shards, self.layout, sorted(scaled), held_out, forward)


class Design:
    """The coding of a formula's terms, as learned from data."""

    def __init__(self, design_spec: DesignSpec, statistics: ColumnStatistics) -> None:
        self.design_spec, self.statistics = design_spec, statistics.first_lane()
        # What the columns held, apart from those of numbers; None if a saved file does not say.
        self.column_types: dict[str, str] | None = None
        # Under a log link with an offset, each factor's Σ weight · exp(offset) by level.
        self.exposures: list[np.ndarray] = []

    def for_export(
        self, column_types: dict[str, str] | None, exposures: list[np.ndarray]
    ) -> Design:
        """A copy with what SQL and rating tables need to know of the training rows."""
        design = copy.copy(self)
        design.column_types, design.exposures = column_types, exposures
        return design

    @functools.cached_property
    def columns(self) -> list[str]:
        """The names of the coded columns."""
        names = [name for term in self.design_spec.terms for name in term.names]
        return [INTERCEPT] * self.design_spec.intercept + names

    @functools.cached_property
    def coded(self) -> LinearMap:
        return self.design_spec.transform(self.statistics, View.CODED)

    @functools.cached_property
    def units(self) -> OriginalUnits:
        return OriginalUnits(self)

    def inputs(self, needed: Sequence[int] | None) -> dict[str, str]:
        """The columns of some variables and the offsets: each holds a "number" or a "label"."""
        spec, kinds = self.design_spec, dict[str, str]()
        variables = spec.variables if needed is None else [spec.variables[i] for i in needed]
        for node in [*(variable.node for variable in variables), *spec.offsets]:
            kinds |= dict.fromkeys((name.name for name in columns_in(node)), "number")
        labelled = [variable.node for variable in variables if isinstance(variable, Factor)]
        for part in (part for variable in variables for part in variable.node.walk()):
            sides = part.children()
            if isinstance(part, tree.Operation) and part.operators == ("%in%",):
                sides = (sides[0], *sides[1].walk())
            if isinstance(part, tree.Call):
                sides = sides[1:] if part.name == "ifelse" else ()
            if is_nesting(part) or any(isinstance(side, tree.String) for side in sides):
                labelled += sides
        return kinds | {node.name: "label" for node in labelled if isinstance(node, tree.Name)}

    @property
    def transforms(self) -> pd.DataFrame:
        """What was recorded for each coded column: coding, centre, scale, levels, reference."""
        return transforms_table(self.design_spec.terms, self.design_spec.layout, self.statistics)

    def matrix(self, data: Any, sparse: bool = False) -> Any:
        """The coded matrix as a DataFrame, or a SciPy array; NaN in rows with a missing input."""
        frame = Frame(data)
        if not sparse and len(frame) * self.design_spec.width > limits.CELLS:
            raise DataError(
                f"{len(frame):,} rows of {self.design_spec.width:,} columns are more than the "
                f"limit of {limits.CELLS:,} numbers.",
                hint="Pass sparse=True, or fewer rows.",
            )
        self.design_spec.require_same_constants(frame)
        new = read_new_rows(self.design_spec.layout, frame, "error")
        coded = new.rows.as_sparse() @ self.coded.as_sparse()
        if not sparse:
            values = coded.toarray()
            values[new.unusable] = np.nan
            return pd.DataFrame(values, index=frame.index, columns=self.columns, copy=False)
        coded.data[np.repeat(new.unusable, np.diff(coded.indptr))] = np.nan
        coded.eliminate_zeros()
        return coded

    def __repr__(self) -> str:
        return f"Design of {self.design_spec.width:,} columns\n{self.transforms}"
