"""What the estimators share: X as a frame, and the fit."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

import formpen
from formpen.coding.units import INTERCEPT
from formpen.data.frame import Frame, is_table
from formpen.errors import DataError, FormulaError
from formpen.families.cox import Cox
from formpen.fitting.request import Request
from formpen.formula.formula import Formula, read
from formpen.syntax import tree
from formpen.text.phrases import counted, listing

# A look at this many rows tells nearly every column from y, without converting it whole.
_FIRST_ROWS = 100


class FormulaEstimator(BaseEstimator):
    def __init__(
        self,
        formula: str | Formula = "~ . | lasso",
        *,
        family: str | None = None,
        params: Mapping[str, object] | None = None,
        missing: str | None = None,
        unseen: str = "error",
        n_jobs: int | None = None,
    ) -> None:
        self.formula = formula
        self.family = family
        self.params = params
        self.missing = missing
        self.unseen = unseen
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _target(self, y: Any) -> np.ndarray:
        if y is None:
            raise DataError(
                f"{type(self).__name__} requires y to be passed, but the target y is None.",
                hint="Call fit(X, y), even if the formula names the response.",
            )
        # scikit-learn would turn nullable integers and booleans into floats.
        return column_or_1d(y.to_numpy() if isinstance(y, pd.Series) else y, warn=True)

    def _fit(self, X: Any, y: Any, target: np.ndarray, response: Any, sample_weight: Any) -> None:
        """`y` as it was passed, `target` as an array, and `response` as formpen should see it."""
        formula = read(self.formula).filled(self.params)
        spec = formula.specify(self.family)
        if not isinstance(spec.response, tree.Name | None):
            raise FormulaError(
                f"the response must be y as it is passed, not {spec.response}, "
                "since scikit-learn scores predictions against y.",
                spec.response.span,
                "Transform y beforehand, or use TransformedTargetRegressor.",
            )
        if "trials" in spec.family_settings:
            raise FormulaError(
                "with trials=, y is a count and the prediction a share, "
                "so scikit-learn could not score one against the other.",
                hint="Use formpen.fit, or give FormulaClassifier a row for each outcome "
                "with its count as sample_weight.",
            )
        if spec.family == Cox.name:
            raise FormulaError("a Surv() response has censored times.", hint="Use FormulaSurvival.")
        family = self._family(spec.family, response)
        frame, named = rows_for(X, len(target))
        y_name = y.name if isinstance(getattr(y, "name", None), str) else ""
        hidden = copies_of(target, frame) - names_in(formula) if named else set()
        if spec.response is None:
            name = unused(y_name or "y", frame, hidden)
            formula = replace(formula, response=tree.Name(name))
        else:
            name = spec.response.name
        self._fit_rows(formula, frame.with_column(name, response, hidden), family, sample_weight)
        self._record_features(frame, named)

    def _fit_rows(
        self, formula: Formula, frame: Frame, family: str | None, sample_weight: Any
    ) -> None:
        # scikit-learn matches rows by position, never by index.
        weights = None if sample_weight is None else np.array(sample_weight)
        if len(frame) == 1:
            raise DataError("X has only one sample, which is too few to fit.")
        if weights is not None and weights.size and (weights == 0).all():
            raise DataError("every sample_weight is zero, so no rows are left to fit.")
        # Not `formpen.fit`, which would hide a feature that happens to equal the weights.
        request = Request(
            frame,
            family=family,
            weights=weights,
            missing=self.missing,
            n_jobs=self.n_jobs,
            progress=False,
        )
        self.fit_ = formpen.Fit.of(formula, request)

    def _record_features(self, frame: Frame, named: bool) -> None:
        self.n_features_in_ = len(frame.names)
        if named:
            self.feature_names_in_ = np.array(frame.names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _family(self, stated: str | None, response: Any) -> str | None:
        raise NotImplementedError

    def _slopes_and_intercept(self) -> tuple[Any, Any]:
        """`fit_.coef` by X's columns, which is how scikit-learn's selectors read `coef_`."""
        check_is_fitted(self, "fit_")
        coef, columns = self.fit_.coef, self._columns()
        gaps = [e.gap for e in self.fit_._model.units.effects if e.gap is not None]
        slopes = coef.drop([INTERCEPT, *coef.index[gaps]], errors="ignore")
        if len(others := slopes.index.difference(columns, sort=False)):
            raise AttributeError(
                f"coef_ and intercept_ need one slope for each column of X, but this model has "
                f"{listing(others)}. Use fit_.coef."
            )
        intercept = coef.reindex([INTERCEPT], fill_value=0.0)
        return slopes.reindex(columns, fill_value=0.0), intercept

    def _columns(self) -> list[str]:
        return list(getattr(self, "feature_names_in_", _numbered(self.n_features_in_)))

    def _predict(self, X: Any, scale: str = "response", times: Any = None) -> Any:
        frame = self._features(X)
        return self.fit_.predict(frame, type=scale, unseen=self.unseen, times=times)

    def _features(self, X: Any) -> Frame:
        check_is_fitted(self, "fit_")
        frame, named = _as_frame(X)
        if not (named and hasattr(self, "feature_names_in_")):
            width = self.n_features_in_
            if len(frame.names) != width:
                raise DataError(
                    f"X has {len(frame.names)} features, but {type(self).__name__} is expecting "
                    f"{width} features as input."
                )
            frame = frame.renamed(self._columns())
        return frame


def rows_for(X: Any, count: int) -> tuple[Frame, bool]:
    frame, named = _as_frame(X)
    require_rows(frame, count)
    return frame, named


def require_rows(frame: Frame, count: int) -> None:
    if len(frame) != count:
        raise DataError(f"y has {count:,} values for {counted(len(frame), 'row')} of X.")


def unused(name: str, frame: Frame, hidden: set[str]) -> str:
    while name in frame.names and name not in hidden:
        name += "_"
    return name


def _numbered(width: int) -> list[str]:
    return [f"x{position}" for position in range(width)]


def _as_frame(X: Any) -> tuple[Frame, bool]:
    """X as a frame, and whether its columns came with names."""
    if isinstance(X, Mapping) and not issparse(X):
        X = pd.DataFrame(dict(X))
    elif not is_table(X):
        X = pd.DataFrame(check_array(X, dtype=None, ensure_all_finite=False)).infer_objects()
    if isinstance(X, pd.DataFrame) and not any(isinstance(name, str) for name in X.columns):
        return Frame(X).renamed(_numbered(X.shape[1])), False
    return Frame(X), True


def names_in(formula: Formula) -> set[str]:
    parts = [part for part in (formula.terms, formula.penalty) if part]
    return {node.name for part in parts for node in part.walk() if isinstance(node, tree.Name)}


def copies_of(target: np.ndarray, frame: Frame) -> set[str]:
    """The columns that have y's values. Its name is no sign: `sales.shift(-1)` keeps it."""
    suspects = np.ones(len(frame.names), bool)
    if numeric := np.flatnonzero(frame.plain_numbers).tolist():
        # One row clears most columns of a wide table at once.
        first = pd.Series(frame.numbers(numeric)[:, :1].ravel(), dtype=object)
        suspects[numeric] = first.isin(target[:1].tolist()) | first.isna() if len(frame) else False
    values = pd.Series(target, dtype=object)
    return {
        name
        for name, suspect in zip(frame.names, suspects, strict=True)
        if suspect and _same_values(frame.column(name), values)
    }


def _same_values(column: pd.Series, values: pd.Series) -> bool:
    return all(
        column.iloc[rows].astype(object).reset_index(drop=True).equals(values.iloc[rows])
        for rows in (slice(_FIRST_ROWS), slice(None))
    )
