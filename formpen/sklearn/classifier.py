"""The estimator for classes."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from formpen.data.frame import enum_labels
from formpen.data.levels import label_of
from formpen.errors import DataError, FormulaError
from formpen.families import FAMILIES
from formpen.formula.formula import read
from formpen.sklearn.base import FormulaEstimator
from formpen.text.phrases import counted


class FormulaClassifier(ClassifierMixin, FormulaEstimator):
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
