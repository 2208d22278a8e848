"""Plots, a module for each kind. Libraries are loaded only when one is drawn."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from formpen.errors import FormpenError
from formpen.text.phrases import nearest

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from formpen.fitting.model_frame import ModelFrame
    from formpen.fitting.setup import Setup
    from formpen.model.model import Model
    from formpen.results.performance import Trial

PERFORMANCE_KINDS = ("calibration", "roc", "lift", "actual")
PLOT_KINDS = ("effects", "cv", "path", "importance", "residuals", "survival", *PERFORMANCE_KINDS)


def plot(
    model: Model,
    kind: str = "effects",
    *,
    ax: Axes | None = None,
    term: str | None = None,
    x: str = "lambda",
    training: ModelFrame | None = None,
    setup: Callable[[], Setup] | None = None,
    trial: Callable[[], Trial] | None = None,
) -> Figure:
    """Effects make use of the `training` rows; `setup` and `trial` are called if needed."""
    x = "lambda" if x == "λ" else x
    _require_choice("the kind of plot", kind, PLOT_KINDS)
    _require_choice("x", x, ("lambda", "shrinkage"))
    if term is not None and kind not in ("effects", "path", "survival", "actual"):
        raise FormpenError(
            f"term= is for the 'effects', 'path', 'survival' and 'actual' plots, not {kind!r}."
        )
    if kind in PERFORMANCE_KINDS and model.family.is_survival:
        raise FormpenError(
            f"the {kind!r} plot does not allow for censored times.",
            hint="performance() gives the concordance and the calibration slope.",
        )
    if x != "lambda" and kind not in ("cv", "path", "importance"):
        raise FormpenError(f"x= is for the 'cv', 'path' and 'importance' plots, not {kind!r}.")

    from formpen.results.report.plots.cv import plot_cv
    from formpen.results.report.plots.effects import plot_effects
    from formpen.results.report.plots.importance import plot_importance
    from formpen.results.report.plots.path import plot_path
    from formpen.results.report.plots.performance import plot_performance
    from formpen.results.report.plots.residuals import plot_residuals
    from formpen.results.report.plots.survival import plot_survival

    match kind:
        case "effects":
            return plot_effects(model, training, ax, term)
        case "cv":
            return plot_cv(model, ax, x)
        case "path":
            return plot_path(model, ax, term, x)
        case "importance":
            return plot_importance(model, ax, x)
        case "survival":
            return plot_survival(model, training, ax, term)
        case _ if kind in PERFORMANCE_KINDS:
            assert trial is not None
            return plot_performance(trial(), kind, ax, term)
        case _:
            assert setup is not None
            return plot_residuals(model, setup(), ax)


def plot_comparison(
    scores: pd.DataFrame, order: Sequence[str], *, ax: Axes | None = None
) -> Figure:
    """Each model's scores over the splits, in this order. An `ax` gets the first measure alone."""
    from formpen.results.report.plots.comparison import plot_scores

    return plot_scores(scores, order, ax)


def _require_choice(what: str, value: object, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        problem = f"{what} must be {' or '.join(map(repr, choices))}, not {value!r}."
        raise FormpenError(problem, hint=nearest(str(value), choices))
