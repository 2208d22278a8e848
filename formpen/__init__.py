"""Penalized regression in one line: formpen.fit("y ~ std(x) + bdiff(g) | coop(λ=cv)", df)."""

import importlib
from typing import TYPE_CHECKING, Any

from formpen.collector import collector_paused
from formpen.errors import DataError, FormpenError, FormpenWarning, FormulaError

if TYPE_CHECKING:
    from formpen import datasets
    from formpen.api import design, fit
    from formpen.coding.design import Design
    from formpen.formula.formula import Formula, parse
    from formpen.results.compare import Resample, compare
    from formpen.results.comparison import Comparison
    from formpen.results.fit import Fit, load
    from formpen.results.tabulation import tabulate

__all__ = [
    "Comparison",
    "DataError",
    "Design",
    "Fit",
    "FormpenError",
    "FormpenWarning",
    "Formula",
    "FormulaError",
    "Resample",
    "compare",
    "datasets",
    "design",
    "fit",
    "load",
    "parse",
    "tabulate",
]

# Loaded on first use, so that importing formpen, and its command's help, are instant.
_HOMES = {
    "Comparison": "results.comparison",
    "Resample": "results.compare",
    "compare": "results.compare",
    "load": "results.fit",
    "tabulate": "results.tabulation",
    "Design": "coding.design",
    "Fit": "results.fit",
    "Formula": "formula.formula",
    "design": "api",
    "fit": "api",
    "parse": "formula.formula",
}


@collector_paused()
def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"formpen.{_HOMES[name]}"), name)
    if name in ("datasets", "sklearn"):
        return importlib.import_module(f"formpen.{name}")
    raise AttributeError(f"module 'formpen' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
