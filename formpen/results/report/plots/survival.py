"""A Cox model's survival curves: one for each stratum, or for some values of one column."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from formpen.errors import FormpenError
from formpen.fitting.model_frame import ModelFrame
from formpen.model.baselines import Baseline, survival
from formpen.model.model import Model
from formpen.model.survival import require_survival
from formpen.results.partial_effects import Grid
from formpen.results.report.lines import Lines
from formpen.results.report.plots import canvas
from formpen.results.report.subjects import Subjects
from formpen.results.sweeps import Sweep, Sweeps
from formpen.text.phrases import counted

# A number is drawn at a low, a middle and a high value.
_PERCENTILES = (0.1, 0.5, 0.9)
_MOST_PANELS = 6


def plot_survival(
    model: Model, training: ModelFrame | None, ax: Axes | None, term: str | None
) -> Figure:
    baselines = require_survival(model, "the 'survival' plot")
    if term in [str(node) for node in baselines.variables]:
        term = None
    room = len(canvas.COLOURS) if term is None else _MOST_PANELS
    shown = np.sort(np.argsort(-np.diff(baselines.edges), kind="stable")[:room]).tolist()
    hidden = len(baselines.labels) - len(shown)
    remarks = [f"Not shown: {hidden:,} of the strata, with fewer events."] * bool(hidden)
    title = f"Survival until {canvas.literal(model.response)} = "
    title += canvas.literal(model.family.settings["event"])
    if term is None:
        axes, names = [canvas.one_axes(ax)], [baselines.labels[k] for k in shown]
        _draw(axes[0], [(baselines[k], 0.0) for k in shown])
        canvas.add_title(axes[0], title)
        remarks.insert(0, "Variables are at their averages.")
    else:
        names, links, remark = _along(model, training, term)
        columns = 2 if len(shown) == 4 else min(len(shown), 3)
        axes = canvas.panels(ax, len(shown), columns, (3.6, 3.0) if columns > 1 else (6.4, 4.0))
        for own, k in zip(axes, shown, strict=True):
            _draw(own, [(baselines[k], link) for link in links])
            canvas.add_title(own, canvas.literal(baselines.labels[k]) or title)
        remarks[:0] = filter(None, ["Other variables are at their averages.", remark])
    for own in axes:
        own.set_xlim(min(baselines.times.min(), 0), baselines.ends[shown].max() or None)
        own.set(xlabel=canvas.literal(model.family.settings["time"]), ylim=(0, 1.02))
    axes[0].set_ylabel("Probability of survival")
    if any(names):
        last = axes[0 if term is None else columns - 1]
        canvas.add_legend(last, list(last.lines), [canvas.literal(name, 40) for name in names])
    if ax is None:
        canvas.add_caption(axes[0], " ".join(remarks))
    return canvas.finished(axes[0])


def _draw(ax: Axes, curves: list[tuple[Baseline, float]]) -> None:
    for colour, (baseline, link) in zip(canvas.COLOURS, curves, strict=False):
        times = np.concatenate([[baseline.times.min(initial=0)], baseline.times, [baseline.end]])
        hazard = np.append(0, baseline.at(times[1:]))
        ax.step(times, survival(hazard, np.array(link)), where="post", color=colour)


def _along(
    model: Model, training: ModelFrame | None, term: str
) -> tuple[list[str], list[float], str]:
    """Each curve's name, its link less the average, and a remark on which are drawn."""
    sweeps = Sweeps(model, training)
    names = Subjects(Lines(model), sweeps).find(term).names
    if len(names) > 1:
        raise FormpenError(
            f"survival is drawn along one column, and {term} has {len(names)}.",
            hint='Name one of them, or use predict(type="survival") on rows of your own.',
        )
    sweep = sweeps.named(names[0])
    points, labels, remark = _chosen(sweeps, sweep)
    values = Grid(sweeps, names, [np.append(points, sweep.points)]).times(model.raw[0])
    links, everywhere = np.split(values, [len(points)])
    known = np.isfinite(everywhere)
    links = links - np.average(everywhere[known], weights=sweep.shares[known])
    # Levels that a penalty has merged would hide each other.
    merged: dict[float, list[str]] = {}
    for link, label in zip(links.round(10).tolist(), labels, strict=True):
        merged.setdefault(link, []).append(label)
    return [f"{sweep.label} = {', '.join(own)}" for own in merged.values()], list(merged), remark


def _chosen(sweeps: Sweeps, sweep: Sweep) -> tuple[np.ndarray, list[str], str]:
    if sweep.levels:
        seen = int(np.count_nonzero(sweep.shares))
        at = np.sort(np.argsort(-sweep.shares, kind="stable")[: min(seen, len(canvas.COLOURS))])
        remark = f"Not shown: {counted(seen - len(at), 'rarer level')}." * bool(seen > len(at))
        return sweep.points[at], [sweep.levels[k] for k in at.tolist()], remark
    values, weights = sweeps.training_values(sweep), sweep.shares
    if values is None:
        values = sweep.points
    else:
        assert sweeps.training
        known = np.isfinite(values)
        rows = sweeps.training.shards.whole("a survival plot")
        values, weights = values[known], rows.total_weights[known]
    points = np.unique(np.quantile(values, _PERCENTILES, weights=weights, method="inverted_cdf"))
    labels = [str(np.datetime64(int(x), "D")) if sweep.of_dates else f"{x:.4g}" for x in points]
    remark = f"{canvas.literal(sweep.label)} is at its 10th, 50th and 90th percentiles."
    return points, labels, remark
