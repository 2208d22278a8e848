"""Formulas as scikit-learn estimators."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse

import formpen
from formpen.coding.units import INTERCEPT
from formpen.data.frame import Frame, enum_labels, is_table
from formpen.data.levels import label_of
from formpen.errors import DataError, FormulaError
from formpen.families import FAMILIES
from formpen.fitting.request import Request
from formpen.formula.formula import Formula, read
from formpen.syntax import tree
from formpen.text.phrases import counted, listing

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d
except ModuleNotFoundError as error:
    raise ImportError(
        'formpen.sklearn needs scikit-learn. Install it with: pip install "formpen[sklearn]"'
    ) from error

__all__ = ["FormulaClassifier", "FormulaRegressor"]

# A look at this many rows tells nearly every column from y, without converting it whole.
_FIRST_ROWS = 100


class _FormulaEstimator(BaseEstimator):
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
        family = self._family(spec.family, response)
        frame, named = _as_frame(X)
        if len(frame) != len(target):
            raise DataError(f"y has {len(target):,} values for {counted(len(frame), 'row')} of X.")
        # scikit-learn matches rows by position, never by index.
        weights = None if sample_weight is None else np.array(sample_weight)
        if len(frame) == 1:
            raise DataError("X has only one sample, which is too few to fit.")
        if weights is not None and weights.size and (weights == 0).all():
            raise DataError("every sample_weight is zero, so no rows are left to fit.")
        y_name = y.name if isinstance(getattr(y, "name", None), str) else ""
        hidden = _copies_of(target, frame) - _names_in(formula) if named else set()
        if spec.response is None:
            name = y_name or "y"
            while name in frame.names and name not in hidden:
                name += "_"
            formula = replace(formula, response=tree.Name(name))
        else:
            name = spec.response.name
        # Not `formpen.fit`, which would hide a feature that happens to equal the weights.
        request = Request(
            frame.with_column(name, response, without=hidden),
            family=family,
            weights=weights,
            missing=self.missing,
            n_jobs=self.n_jobs,
            progress=False,
        )
        self.fit_ = formpen.Fit.of(formula, request)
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

    def _predict(self, X: Any, scale: str = "response") -> Any:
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
        return self.fit_.predict(frame, type=scale, unseen=self.unseen)


class FormulaRegressor(RegressorMixin, _FormulaEstimator):
    """A formula for a numeric response, such as "~ . | lasso" or "poisson(claims) ~ . | group".

    The response may be left out of the formula; its values always come from y. The columns of a
    plain array are x0, x1, ... `family`, `params`, `missing` and `n_jobs` are those of
    `formpen.fit`, and `unseen` is that of `Fit.predict`. `fit_` is the fitted `formpen.Fit`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        target = self._target(y)
        self._fit(X, y, target, target, sample_weight)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The fitted mean of each row; NaN where a gap drops the row."""
        return self._predict(X).to_numpy(copy=True)

    @property
    def coef_(self) -> np.ndarray:
        """A slope for each column of X, in original units."""
        return self._slopes_and_intercept()[0].to_numpy(copy=True)

    @property
    def intercept_(self) -> float:
        return float(self._slopes_and_intercept()[1].item())

    def _family(self, stated: str | None, response: Any) -> str | None:
        if stated and FAMILIES[stated]().has_classes:
            raise FormulaError(f"a {stated} response has classes.", hint="Use FormulaClassifier.")
        # Left unstated where it can be, so that counts with an offset still ask for a family.
        is_number = response.dtype.kind in "fiu"
        has_classes = not is_number or np.isin(response[response == response], (0, 1)).all()
        return stated or ("gaussian" if has_classes else None)


class FormulaClassifier(ClassifierMixin, _FormulaEstimator):
    """A formula for a response of classes, such as "~ bdiff(.) | coop".

    It takes the arguments of `FormulaRegressor`. `classes_` holds the sorted values of y, and
    orders the columns of `predict_proba`, whichever class the formula makes the event.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        target = self._target(y)
        if missing := int(pd.isna(target).sum()):
            raise DataError(f"y is missing in {counted(missing, 'row')}.", hint="Drop them first.")
        check_classification_targets(target)
        classes, codes = np.unique(target, return_inverse=True)
        # As text, since formpen would read classes such as 1 and 2 as a numeric response.
        response = pd.Categorical.from_codes(codes, _labels(classes))
        dtype = getattr(y, "dtype", None)
        if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
            response = response.set_categories(_labels(dtype.categories), ordered=True)
        elif listed := enum_labels(y):
            # As in formpen.fit, an Enum gives ordinal() its order but does not ask for it.
            stated = read(self.formula).filled(self.params).specify(self.family).family
            response = response.set_categories(_labels(listed), ordered=stated == "ordinal")
        self._fit(X, y, target, target if target.dtype == bool else response, sample_weight)
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """A column for each of `classes_`; NaN where a gap drops the row."""
        chances = self._predict(X)
        if isinstance(chances, pd.Series):
            other, event = self.fit_._model.family.classes
            chances = pd.DataFrame({other: 1 - chances, event: chances})
        return self._by_class(chances, absent=0.0)

    def decision_function(self, X: Any) -> np.ndarray:
        """The log odds of the second of two `classes_`; with more, a score for each class."""
        check_is_fitted(self, "fit_")
        if self.fit_.family == "multinomial":
            scores = self._by_class(self._predict(X, "link"), absent=-np.inf)
        elif self.fit_.family == "binomial" and self.fit_._model.family.link_name == "logit":
            scores = self._by_class(self._against_other(self._predict(X, "link")), absent=-np.inf)
        else:
            # Other linear predictors do not tell the likeliest class by their sign or size.
            with np.errstate(divide="ignore"):
                scores = np.log(self.predict_proba(X))
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each row; NaN where a gap drops the row."""
        chances = self.predict_proba(X)
        likeliest = self.classes_[chances.argmax(axis=1)]
        if (unknown := np.isnan(chances).any(axis=1)).any():
            likeliest = likeliest.astype(float if likeliest.dtype.kind in "fiu" else object)
            likeliest[unknown] = np.nan
        return likeliest

    @property
    def coef_(self) -> np.ndarray:
        """(1 or classes, columns of X), in original units."""
        return self._as_rows(self._slopes_and_intercept()[0], absent=0.0)

    @property
    def intercept_(self) -> np.ndarray:
        """One for each row of `coef_`; in an ordinal model, for the odds of passing each cut."""
        intercept = self._slopes_and_intercept()[1]
        if self.fit_.family == "ordinal":
            return -np.asarray(self.fit_.thresholds, float)
        return self._as_rows(intercept, absent=-np.inf)[:, 0]

    def _as_rows(self, coef: Any, absent: float) -> np.ndarray:
        if self.fit_.family == "ordinal":
            return coef.to_numpy(copy=True)[None]
        by_class = self._against_other(coef) if self.fit_.family == "binomial" else coef
        rows = self._by_class(by_class, absent).T
        return rows[1:] - rows[:1] if len(rows) == 2 else rows

    def _against_other(self, of_event: pd.Series) -> pd.DataFrame:
        other, event = self.fit_._model.family.classes
        return pd.DataFrame({other: 0.0, event: of_event})

    def _by_class(self, table: pd.DataFrame, absent: float) -> np.ndarray:
        """In the order of `classes_`. A class whose rows were all left out is `absent`."""
        table = table.set_axis(_labels(table.columns), axis=1)
        return table.reindex(columns=_labels(self.classes_), fill_value=absent).to_numpy(copy=True)

    def _family(self, stated: str | None, response: Any) -> str | None:
        if stated and not FAMILIES[stated]().has_classes:
            raise FormulaError(f"a {stated} response has no classes.", hint="Use FormulaRegressor.")
        is_ordinal = getattr(response, "ordered", False) and len(set(response.codes)) > 2
        return stated or ("ordinal" if is_ordinal else None)


def _labels(classes: Any) -> list[str]:
    return [str(label_of(value)) for value in classes]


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


def _names_in(formula: Formula) -> set[str]:
    parts = [part for part in (formula.terms, formula.penalty) if part]
    return {node.name for part in parts for node in part.walk() if isinstance(node, tree.Name)}


def _copies_of(target: np.ndarray, frame: Frame) -> set[str]:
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
