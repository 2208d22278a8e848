"""Plots, a module for each kind. Libraries are loaded only when one is drawn."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from formpen.errors import FormpenError
from formpen.text.phrases import nearest

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from formpen.model.model import Model

PLOT_KINDS = ("effects", "cv", "path", "importance", "residuals")


def plot(
    model: Model,
    kind: str = "effects",
    *,
    ax: Axes | None = None,
    term: str | None = None,
    x: str = "lambda",
    residuals: Callable[[], tuple[Any, Any]] | None = None,
) -> Figure:
    """`residuals` gives the training rows' fitted values and residuals, if they are needed."""
    x = "lambda" if x == "λ" else x
    _require_choice("the kind of plot", kind, PLOT_KINDS)
    _require_choice("x", x, ("lambda", "shrinkage"))
    if term is not None and kind not in ("effects", "path"):
        raise FormpenError(f"term= is for the 'effects' and 'path' plots, not {kind!r}.")
    if x != "lambda" and kind not in ("cv", "path", "importance"):
        raise FormpenError(f"x= is for the 'cv', 'path' and 'importance' plots, not {kind!r}.")

    from formpen.results.report.plots.cv import plot_cv
    from formpen.results.report.plots.effects import plot_effects
    from formpen.results.report.plots.importance import plot_importance
    from formpen.results.report.plots.path import plot_path
    from formpen.results.report.plots.residuals import plot_residuals

    match kind:
        case "effects":
            return plot_effects(model, ax, term)
        case "cv":
            return plot_cv(model, ax, x)
        case "path":
            return plot_path(model, ax, term, x)
        case "importance":
            return plot_importance(model, ax, x)
        case _:
            assert residuals is not None
            return plot_residuals(model, ax, *residuals())


def plot_comparison(
    scores: pd.DataFrame, order: Sequence[str], *, ax: Axes | None = None
) -> Figure:
    """Each model's scores over the splits, in this order. A given `ax` gets the deviance alone."""
    from formpen.results.report.plots.comparison import plot_scores

    return plot_scores(scores, order, ax)


def _require_choice(what: str, value: object, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        problem = f"{what} must be {' or '.join(map(repr, choices))}, not {value!r}."
        raise FormpenError(problem, hint=nearest(str(value), choices))
