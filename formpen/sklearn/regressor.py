"""The estimator for a numeric response."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from formpen.errors import FormulaError
from formpen.families import FAMILIES
from formpen.sklearn.base import FormulaEstimator


class FormulaRegressor(RegressorMixin, FormulaEstimator):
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
