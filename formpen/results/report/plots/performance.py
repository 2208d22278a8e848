"""Predictions against what was observed: calibration, ROC, lift, and along a variable."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from formpen.data import levels
from formpen.data.columns import holds_numbers, read_labels, read_numbers
from formpen.data.series import read_dates
from formpen.errors import FormpenError
from formpen.families.metrics import Ranking
from formpen.families.performance import Predictions, is_binary
from formpen.results.performance import Trial
from formpen.results.report.figures import number
from formpen.results.report.plots import canvas
from formpen.results.report.plots.canvas import COLOURS, GREY, SMALL
from formpen.syntax import tree
from formpen.syntax.arithmetic import columns_in
from formpen.text.phrases import counted

# Tenths are the custom. With fewer rows than this in each, their means are mostly noise.
_GROUPS, _FEWEST_GROUPS, _ROWS_PER_GROUP = 10, 3, 20
# As many as stay legible: points or levels in a panel, panels in a figure, corners of a curve.
_MOST_POINTS, _MOST_PANELS, _CORNERS = 20, 9, 2000
# Labels of more letters than this in all are slanted, so that they do not run together.
_LEVEL_LETTERS = 36
_Z_95 = 1.96
_BARS = "#DDDDDD"


class _Groups(NamedTuple):
    """Means and the observed one's standard error, as (classes, groups); and the exposure."""

    observed: np.ndarray
    predicted: np.ndarray
    error: np.ndarray
    exposure: np.ndarray


def plot_performance(trial: Trial, kind: str, ax: Axes | None, term: str | None) -> Figure:
    if kind == "actual":
        panel, caption = _actual(trial, ax, term)
    else:
        panel, caption = {"calibration": _calibration, "roc": _roc, "lift": _lift}[kind](trial, ax)
    if ax is None:
        canvas.add_caption(panel, f"{counted(trial.rows, 'row')}. {trial.source} {caption}")
    return canvas.finished(panel)


def _calibration(trial: Trial, ax: Axes | None) -> tuple[Axes, str]:
    predictions, ax = trial.predictions, canvas.one_axes(ax, (5.4, 5.0))
    _, predicted, exposure = predictions.rates
    names, lines, count = _classes(trial), [], _group_count(trial, _GROUPS)
    for k in range(len(names)):
        groups = _grouped(predictions, _equal_shares(predicted[k], exposure, count))
        style: dict[str, Any] = {"color": COLOURS[k], "marker": "o", "ms": 4.5, "lw": 1.2}
        lines += ax.plot(groups.predicted[k], groups.observed[k], **style)
        if len(names) == 1:
            _draw_errors(ax, trial, groups.predicted[k], groups, COLOURS[k])
    ends = [*ax.get_xlim(), *ax.get_ylim()]
    ax.set(xlim=(min(ends), max(ends)), ylim=(min(ends), max(ends)))
    ax.axline((min(ends), min(ends)), slope=1, color=GREY, lw=0.8, ls="--", zorder=0)
    ax.set(xlabel=f"Predicted {_quantity(trial)}", ylabel=f"Observed {_quantity(trial)}")
    slope = number(predictions.calibration_slope(), 3) if trial.model.selected else ""
    canvas.add_title(ax, "Calibration", slope and f"slope {slope}")
    if len(names) > 1:
        canvas.add_legend(ax, lines, names, beside=False)
    return ax, f"Groups of about equal {_size(trial)}{', with 95% intervals' * (len(names) == 1)}."


def _roc(trial: Trial, ax: Axes | None) -> tuple[Axes, str]:
    predictions, family = trial.predictions, trial.model.family
    if not (is_binary(family) or family.by_class):
        raise FormpenError(
            f"a ROC curve needs classes or trials, not a {family.name} response.",
            hint='"lift" shows how well the predictions order the rows.',
        )
    ax, (observed, predicted, weights) = canvas.one_axes(ax, (5.4, 5.0)), predictions.rates
    lines, labels = [], []
    for k, name in enumerate(_classes(trial)):
        ranking = (
            Ranking.of(predicted[k], observed[k], weights)
            if family.by_class
            else predictions.ranking
        )
        if np.isnan(area := ranking.area_under_curve()):
            continue
        parts = np.array([ranking.weights - ranking.totals, ranking.totals])[:, ::-1]
        corners = np.pad(parts.cumsum(axis=1) / parts.sum(axis=1, keepdims=True), ((0, 0), (1, 0)))
        # Evenly along the curve, which keeps its steep start.
        drawn = np.searchsorted(corners.sum(axis=0), np.linspace(0, 2, _CORNERS))
        drawn = np.unique(np.clip([drawn - 1, drawn], 0, corners.shape[1] - 1))
        lines += ax.plot(*corners[:, drawn], color=COLOURS[k], lw=1.6)
        labels.append(f"{name} (AUC {area:.3f})" if family.by_class else f"AUC {area:.3f}")
    if not lines:
        raise FormpenError("a ROC curve needs rows with the event and rows without it.")
    ax.plot([0, 1], [0, 1], color=GREY, lw=0.8, ls="--", zorder=0)
    ax.set(
        xlabel="False positive rate (1 - specificity)", ylabel="True positive rate (sensitivity)"
    )
    canvas.add_title(ax, f"ROC curve of {_quantity(trial)}", "" if family.by_class else labels[0])
    if family.by_class:
        canvas.add_legend(ax, lines, labels, beside=False)
    return ax, "Each class against the rest." * family.by_class


def _lift(trial: Trial, ax: Axes | None) -> tuple[Axes, str]:
    predictions, family = trial.predictions, trial.model.family
    if family.by_class:
        raise FormpenError(
            "a lift chart needs one prediction for each row, not one for each class.",
            hint='Use "roc" or "calibration".',
        )
    ax, ((observed,), (predicted,), exposure) = canvas.one_axes(ax), predictions.rates
    groups = _grouped(predictions, _equal_shares(predicted, exposure, _group_count(trial, _GROUPS)))
    places = np.arange(len(groups.exposure)) + 1
    handles, labels = _draw_groups(ax, trial, places, groups, joined=True)
    handles.append(ax.axhline(np.average(observed, weights=exposure), color=GREY, lw=0.8, ls="--"))
    ax.set(xticks=places, xlabel="Group, from the lowest predictions to the highest")
    ax.set_ylabel(_quantity(trial))
    gini = predictions.gini()
    canvas.add_title(ax, "Lift", "" if np.isnan(gini) else f"Gini {gini:.3f}")
    canvas.add_legend(ax, handles, [*labels, "Average"], beside=False)
    return ax, f"Groups of about equal {_size(trial)}, with 95% intervals."


def _actual(trial: Trial, ax: Axes | None, term: str | None) -> tuple[Axes, str]:
    nodes = (part.variable.node for own in trial.model.selected for part in own.parts)
    used = dict.fromkeys(column.name for node in nodes for column in columns_in(node))
    names = [str(term)] if term is not None else [n for n in used if n in trial.frame.names]
    if not names:
        raise FormpenError("no variable has an effect.", hint="Name any column, with term=.")
    trial.frame.position(names[0])
    shown, columns = names[:_MOST_PANELS], min(len(names), 2 if len(names) == 4 else 3)
    axes = canvas.panels(ax, len(shown), columns, (6.4, 4.2) if len(shown) == 1 else (4.2, 3.2))
    for panel, name in zip(axes, shown, strict=True):
        handles, labels = _draw_variable(panel, trial, tree.Name(name))
        canvas.add_title(panel, canvas.literal(name))
        if panel is axes[columns - 1]:
            canvas.add_legend(panel, handles, labels)
    for panel in axes[::columns]:
        panel.set_ylabel(_quantity(trial))
    caption = f"Grey bars show the {_size(trial)}"
    caption += "." if trial.model.family.by_class else ", and whiskers 95% intervals."
    if len(names) > len(shown):
        caption += f" The first {len(shown)} of {len(names):,} variables; term= names any other."
    return axes[0], caption


def _draw_variable(ax: Axes, trial: Trial, node: tree.Name) -> tuple[list[Any], list[str]]:
    predictions, frame = trial.predictions, trial.frame
    if not holds_numbers(frame, node):
        codes, labels, is_ordered = _levels(trial, node)
        groups, places = _grouped(predictions, codes), np.arange(len(labels))
        slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        ax.set_xticks(places, labels, **(slant if len("".join(labels)) > _LEVEL_LETTERS else {}))
        _draw_exposure(ax, places, groups.exposure, 0.7)
        return _draw_groups(ax, trial, places, groups, is_ordered)
    x, exposure = read_numbers(frame, node)[predictions.positions], predictions.rates[2]
    if not (known := np.isfinite(x)).any():
        raise FormpenError(f"{node} has no value in the rows that were scored.")
    codes, places, width = _bands(x[known], exposure[known], _group_count(trial, _MOST_POINTS))
    groups = _grouped(predictions, codes, known)
    _draw_exposure(ax, places, groups.exposure, 0.8 * width)
    if read_dates(frame, node):
        # Dates are read as days since 1970, which is how matplotlib counts them too.
        ax.xaxis.set_major_locator(locator := AutoDateLocator(maxticks=7))
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    else:
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=bool((x[known] % 1 == 0).all())))
    if not known.all():
        ax.set_xlabel(f"missing in {(~known).mean():.1%} of rows", color=GREY, size=SMALL)
    return _draw_groups(ax, trial, places, groups, joined=True)


def _bands(x: np.ndarray, exposure: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, float]:
    """Each row's band, the bands' places and their width: single values, or equal widths."""
    codes, values = pd.factorize(x, sort=True)
    if len(values) <= _MOST_POINTS:
        return codes, values, float(np.diff(values).min(initial=np.ptp(values) or 1))
    # The outermost hundredths join the end bands, so that a long tail leaves room for the rest.
    low, high = np.quantile(x, [0.01, 0.99])
    low, high = (low, high) if low < high else (values[0], values[-1])
    width = (high - low) / count
    if (values % 1 == 0).all():
        # Else some bands would hold more whole numbers than others.
        low, width = np.floor(low) - 0.5, np.ceil((high - low + 1) / count)
    bands = ((x.clip(low, high) - low) // width).clip(max=count - 1)
    codes, present = pd.factorize(bands, sort=True)
    return codes, low + (present + 0.5) * width, float(width)


def _levels(trial: Trial, node: tree.Name) -> tuple[np.ndarray, list[str], bool]:
    """Each row's level, their labels, and whether they have an order. The rarest are pooled."""
    found = read_labels(trial.frame, node)
    codes = found.codes[trial.predictions.positions].astype(int)
    sizes = np.bincount(codes + 1, trial.predictions.rates[2], len(found.labels) + 1)[1:]
    present = np.flatnonzero(np.bincount(codes[codes >= 0], minlength=len(sizes)))
    kept = np.sort(present[np.argsort(-sizes[present], kind="stable")[:_MOST_POINTS]])
    by_label = {found.labels[code]: code for code in kept}
    is_listed = found.ordered or found.declared or found.listed
    labels = list(by_label) if is_listed else levels.sort(list(by_label))
    places = np.full(len(sizes) + 1, len(labels))
    places[[by_label[label] for label in labels]] = np.arange(len(labels))
    if len(present) > len(kept):
        labels.append(f"({len(present) - len(kept):,} more)")
    if (codes < 0).any():
        places[-1] = len(labels)
        labels.append("(missing)")
    is_ordered = found.ordered and len(labels) == len(kept)
    return places[codes], [canvas.literal(label, 18) for label in labels], is_ordered


def _equal_shares(scores: np.ndarray, exposure: np.ndarray, count: int) -> np.ndarray:
    """Each row's group by its score; tied rows stay together, so there may be fewer groups."""
    ranks = np.unique(scores, return_inverse=True)[1]
    sizes = np.bincount(ranks, exposure)
    middles = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    return np.unique(np.minimum(middles * count // 1, count - 1), return_inverse=True)[1][ranks]


def _group_count(trial: Trial, most: int) -> int:
    predictions = trial.predictions
    rows = len(predictions.y) if predictions.cases is None else predictions.cases.sum()
    if is_binary(predictions.family) and not predictions.family.classes:
        rows = max(rows, predictions.weights.sum())  # The trials.
    return int(np.clip(rows // _ROWS_PER_GROUP, _FEWEST_GROUPS, most))


def _grouped(
    predictions: Predictions, codes: np.ndarray, rows: np.ndarray | slice = slice(None)
) -> _Groups:
    observed, predicted, exposure = (values[..., rows] for values in predictions.rates)
    totals = np.bincount(codes, exposure)

    def means(values: np.ndarray) -> np.ndarray:
        return np.array([np.bincount(codes, line * exposure) for line in values]) / totals

    family, cases = predictions.family, predictions.cases
    per_case = exposure if cases is None else exposure / cases[rows]
    with np.errstate(all="ignore"):
        # From the rows' own scatter about the predictions, which allows for overdispersion.
        variance, expected = (
            means((observed - predicted) ** 2 * per_case) / totals,
            means(predicted),
        )
        if family.has_dispersion:
            variance[:, np.bincount(codes, exposure / per_case) < 2] = np.nan
        else:
            # A group with no events has next to no scatter, but is no surer for that.
            sizes = totals / means(per_case[None]) if family.classes else totals
            variance = np.maximum(variance, family.variance(expected) / sizes)
        return _Groups(means(observed), expected, np.sqrt(variance), totals)


def _draw_groups(
    ax: Axes, trial: Trial, places: np.ndarray, groups: _Groups, joined: bool
) -> tuple[list[Any], list[str]]:
    names, dots, lines = _classes(trial), [], []
    for k in range(len(names)):
        style: dict[str, Any] = {"color": COLOURS[k if len(names) > 1 else 1], "lw": 1.6}
        style |= {} if joined and len(places) > 1 else {"ls": "", "marker": "_", "ms": 14, "mew": 2}
        lines += ax.plot(places, groups.predicted[k], **style)
        dots += ax.plot(places, groups.observed[k], "o", ms=4.5, color=COLOURS[k])
    if len(names) > 1:
        return [*dots, lines[0]], [*names, "Predicted"]
    _draw_errors(ax, trial, places, groups, COLOURS[0])
    return [*dots, *lines], ["Observed", "Predicted"]


def _draw_errors(ax: Axes, trial: Trial, places: np.ndarray, groups: _Groups, colour: str) -> None:
    family = trial.model.family
    ends = groups.observed[0] + np.array([[-_Z_95], [_Z_95]]) * groups.error[0]
    least = 0 if is_binary(family) or family.link_name == "log" else -np.inf
    lower, upper = ends.clip(least, 1 if is_binary(family) else np.inf)
    ax.vlines(places, lower, upper, colour, lw=0.8)


def _draw_exposure(ax: Axes, places: np.ndarray, exposure: np.ndarray, width: float) -> None:
    """Low bars behind the points, on an axis of their own."""
    bars = ax.twinx()
    bars.bar(places, exposure, width, color=_BARS)
    top = exposure.max()
    ticks = [tick for tick in MaxNLocator(2).tick_values(0, top) if 0 <= tick <= top]
    bars.set(ylim=(0, 4 * top), yticks=ticks, frame_on=False)
    bars.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    bars.tick_params(color=GREY, labelcolor=GREY, labelsize=SMALL)
    ax.set_zorder(bars.get_zorder() + 1)
    ax.patch.set_visible(False)


def _classes(trial: Trial) -> list[str]:
    """A label for each line: of a response with many classes, the first that have a colour."""
    family = trial.model.family
    labels = family.classes[: len(COLOURS)] if family.by_class else [""]
    return [canvas.literal(label) for label in labels]


def _quantity(trial: Trial) -> str:
    family, response = trial.model.family, canvas.literal(trial.model.response)
    if family.by_class:
        return f"P({response})"
    if family.classes:
        return f"P({response} = {canvas.literal(family.classes[1])})"
    if is_binary(family):
        return f"{response} per trial"
    return f"{response} per unit of exposure" if trial.predictions.has_exposure else response


def _size(trial: Trial) -> str:
    if trial.predictions.has_exposure:
        return "exposure"
    return "count" if (trial.predictions.weights == 1).all() else "weight"
