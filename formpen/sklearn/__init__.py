"""Formulas as scikit-learn estimators."""

try:
    import sklearn  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError(
        'formpen.sklearn needs scikit-learn. Install it, in a clone, with: pip install ".[sklearn]"'
    ) from error

from formpen.sklearn.classifier import FormulaClassifier
from formpen.sklearn.regressor import FormulaRegressor
from formpen.sklearn.survival import FormulaSurvival

__all__ = ["FormulaClassifier", "FormulaRegressor", "FormulaSurvival"]
