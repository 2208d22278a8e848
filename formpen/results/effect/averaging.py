"""A mean prediction over some rows, and its gradient for the delta method."""

from dataclasses import replace

import numpy as np

from formpen.coding.new_rows import NewRows
from formpen.data.frame import Frame
from formpen.families import Family
from formpen.matrices.raw_rows import RawRows
from formpen.model.model import Model
from formpen.model.prediction import read_rows

# A central difference of the inverse link over this step is exact to about 10 digits.
_STEP = 1e-5


def outcomes(family: Family, scale: str) -> list[object]:
    """The classes that have an effect each; none where there is one effect."""
    if family.by_class and scale == "response":
        return family.classes
    return family.classes[1:] if len(family.loadings) > 1 else []


def is_linear(family: Family, scale: str) -> bool:
    return scale == "link" or family.quadratic


def weighted_totals(
    model: Model, frame: Frame, scale: str, weights: np.ndarray, groups: list[np.ndarray | slice]
) -> np.ndarray:
    """(1 + roots, groups, outcomes): Σ weight · prediction, and how each root's row moves that.

    A group is NaN if the model says nothing of one of its rows.
    """
    assert model.inference is not None
    family, root = model.family, model.inference.root
    new, offset = read_rows(model, frame, "nan", strict=False)
    eta = new.times(model.raw) + offset
    values, slopes = _on_scale(family, eta, scale)
    found = np.empty((1 + len(root), len(groups), len(values)))
    roots = root.reshape(len(root), family.predictors, model.raw.shape[1])
    for k, rows in enumerate(groups):
        own = new.rows.sliced(rows)  # type: ignore[arg-type]
        found[0, k], found[1:, k] = values[:, rows] @ weights[rows], 0
        for predictor, slope in enumerate(slopes):
            sums = _column_sums(own, slope[:, rows] * weights[rows])
            found[1:, k] += _as_rows(new, sums).times(roots[:, predictor])
    return found


def _on_scale(family: Family, eta: np.ndarray, scale: str) -> tuple[np.ndarray, list[np.ndarray]]:
    """(outcomes, rows) values, and their derivative in each linear predictor."""
    if is_linear(family, scale):
        sets = np.linalg.pinv(family.loadings.T)
        sets = sets[1:] - sets[0] if len(sets) > 1 else sets
        values = sets @ eta
        return values, [np.broadcast_to(column[:, None], values.shape) for column in sets.T]
    steps = _STEP * np.eye(len(eta))[:, None, :, None]
    with np.errstate(over="ignore", invalid="ignore"):
        slopes = [(family.mean(eta + h) - family.mean(eta - h))[0] / (2 * _STEP) for h in steps]
        return family.mean(eta[None])[0], slopes


def _column_sums(rows: RawRows, weights: np.ndarray) -> np.ndarray:
    """Zᵀw, a column for each row of `weights`."""
    sums = np.zeros((rows.width, len(weights)))
    sums[: rows.numeric] = rows.dense @ weights.T
    for code, value, start in rows.strips.tolist():
        for k, line in enumerate(weights):
            by_level = np.bincount(rows.codes[code], line * rows.dense[value])
            sums[start : start + len(by_level), k] += by_level
    return sums


def _as_rows(new: NewRows, sums: np.ndarray) -> NewRows:
    """Predictions are linear in Z, so a sum of rows can be predicted as one row."""
    rows = RawRows(sums, new.rows.codes[:0], new.rows.strips[:0], len(sums))
    return replace(new, rows=rows, unusable=np.zeros(sums.shape[1], bool))
