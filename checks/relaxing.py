"""What must hold of a relaxed fit, given the penalized one at the same λ."""

import numpy as np

import formpen
from checks.generation import Case
from checks.optimality import row_weights

_BLEND = 1e-4


def centred_link(fit: formpen.Fit) -> np.ndarray:
    """(rows, predictors). Only differences from other classes or cut-points mean anything."""
    link = fit.predict(type="link").to_numpy()
    link = link.reshape(len(link), -1)
    if fit.thresholds is not None:
        return link - fit.thresholds.to_numpy()
    return link - link.mean(axis=1, keepdims=True) * (fit.family == "multinomial")


def check_blend(case: Case, relaxed: formpen.Fit, penalized: formpen.Fit) -> None:
    """`refit()` drops aliased columns where relax= has a faint ridge, so it checks that route."""
    share, slack = relaxed.relax, 1e-8 * penalized.stats["null_deviance"]
    # These may leave a bound at 0, where the penalized fit had them.
    always = {term.label for term in case.terms if term.penalty in ("free", "ridge")}
    assert set(relaxed.selected) <= {*penalized.selected, *always}, "relaxing lets a term in"
    assert relaxed.deviance <= penalized.deviance + slack, "relaxing raises the deviance"
    expected = centred_link(penalized)
    if share:
        expected += share * (centred_link(penalized.refit()) - expected)
    gaps = (centred_link(relaxed) - expected)[row_weights(case) > 0]
    scale = case.data["y"].std() if case.family == "gaussian" else max(np.abs(expected).max(), 1)
    assert (gap := np.abs(gaps).max() / scale) < _BLEND, f"not a blend with the refit: {gap:.1e}"
