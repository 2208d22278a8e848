"""The estimator for censored times."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from formpen.data.frame import Frame, is_table
from formpen.errors import DataError, FormulaError
from formpen.formula.formula import Formula, read
from formpen.formula.survival import SURV
from formpen.sklearn.base import (
    FormulaEstimator,
    copies_of,
    names_in,
    require_rows,
    rows_for,
    unused,
)
from formpen.syntax import tree


class FormulaSurvival(FormulaEstimator):
    """A Cox model. It takes the arguments of `FormulaRegressor`, and scores by concordance.

    y has the columns time and status, or start, stop and status; or it is scikit-survival's array
    of (event, time). A formula's Surv() names those columns in that order, and may have options.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        formula, columns = read(self.formula).filled(self.params), _follow_up(y)
        frame, named = rows_for(X, len(columns[0]))
        copies = (copies_of(column.to_numpy(), frame) for column in columns if named)
        hidden = set[str]().union(*copies) - names_in(formula)
        if formula.response is None:
            usual = ("time", "status") if len(columns) == 2 else ("start", "stop", "status")
            names = tuple(tree.Name(unused(name, frame, hidden)) for name in usual)
            formula = replace(formula, response=tree.Call(SURV, names))
        rows = _with_follow_up(frame, formula, columns, hidden)
        self._fit_rows(formula, rows, self.family, sample_weight)
        self._record_features(frame, named)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The log relative hazard, which is higher where the event comes sooner."""
        return self._predict(X, "link").to_numpy(copy=True)

    def predict_survival(self, X: Any, times: Any) -> np.ndarray:
        """(rows, times) chances of surviving."""
        return self._predict(X, "survival", times).to_numpy(copy=True)

    def score(self, X: Any, y: Any) -> float:
        rows = _with_follow_up(self._features(X), self.fit_.formula, _follow_up(y), set())
        return self.fit_.score(rows, "concordance", self.unseen)

    @property
    def coef_(self) -> np.ndarray:
        """A log hazard ratio for each column of X, in original units."""
        return self._slopes_and_intercept()[0].to_numpy(copy=True)


def _follow_up(y: Any) -> list[pd.Series]:
    """Any start, the time, and the status."""
    table = Frame(y) if is_table(y) and not isinstance(y, np.ndarray | pd.DataFrame) else None
    if table is not None:
        columns = [table.column(name) for name in table.names]
    else:
        is_array = isinstance(y, np.ndarray | pd.DataFrame | list)
        columns = [column for _, column in pd.DataFrame(y if is_array else []).items()]
    if len(columns) not in (2, 3):
        raise DataError("y must have the columns time and status, or start, stop and status.")
    columns = [column.reset_index(drop=True).infer_objects() for column in columns]
    return columns[::-1] if len(columns) == 2 and columns[0].dtype == bool else columns


def _with_follow_up(
    frame: Frame, formula: Formula, columns: list[pd.Series], hidden: set[str]
) -> Frame:
    spec = formula.specify()
    nodes = [*filter(None, map(spec.family_settings.get, ("start", "time"))), spec.response]
    names = [node.name for node in nodes if isinstance(node, tree.Name)]
    if not len(names) == len(nodes) == len(columns):
        raise FormulaError(
            f"the response must be Surv() of a name for each of y's {len(columns)} columns.",
            hint='Or leave it out, as in "~ . | lasso".',
        )
    require_rows(frame, len(columns[0]))
    for name, column in zip(names, columns, strict=True):
        frame = frame.with_column(name, column.array, hidden - set(names))
    return frame
