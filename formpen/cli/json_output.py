"""Results as strict JSON, for other programs."""

import json
import math
import sys
from typing import Any

import pandas as pd

import formpen


def describe_fit(fit: formpen.Fit) -> dict[str, Any]:
    return {
        "formula": str(fit.formula),
        "family": fit.family,
        **({"theta": fit.stats["theta"]} if fit.family == "negbin" else {}),
        "n_obs": fit.n_obs,
        "lambda": fit.lam,
        "lambda_min": fit.lam_min,
        "lambda_1se": fit.lam_1se,
        **({} if fit.relax is None else {"relax": fit.relax}),
        "deviance": fit.deviance,
        "converged": bool(fit.converged),
        "selected": fit.selected,
        "notes": fit.notes,
        "coefficients": records(fit.table()),
        **({"components": records(fit.components)} if len(fit.components) else {}),
    }


def as_json(answer: Any) -> object:
    """A table as its rows, named figures as an object, and text as it is."""
    if isinstance(answer, pd.DataFrame):
        return records(answer.rename_axis(["by", "name"]) if answer.index.nlevels > 1 else answer)
    return answer if isinstance(answer, str) else dict(answer.items())


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """An object for each row, with its label as `name`."""
    named = table.rename_axis("name") if table.index.nlevels == 1 else table
    return list(named.reset_index().to_dict("records"))


def print_json(value: object) -> None:
    sys.stdout.write(json.dumps(_strict(value), indent=2, allow_nan=False) + "\n")
    sys.stdout.flush()


def _strict(value: object) -> object:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_strict, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
