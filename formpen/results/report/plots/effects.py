"""A panel for each data column, through all its terms, and for each interaction."""

import math
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from formpen.fitting.model_frame import ModelFrame
from formpen.model.model import Model
from formpen.model.smooth_effects import shape_of
from formpen.results.report.figures import number
from formpen.results.report.lines import Lines
from formpen.results.report.plots import canvas
from formpen.results.report.plots.effect_scale import EffectScale
from formpen.results.report.plots.panels import draw_profile
from formpen.results.report.plots.profiles import LEVEL, Profile
from formpen.results.report.plots.terms import class_names
from formpen.results.report.subjects import Subjects
from formpen.results.sweeps import Sweeps
from formpen.text.phrases import counted, listing

# As many panels as stay legible in one figure; and as many as are measured to choose them.
_MOST_PANELS, _SHORTLIST = 12, 48
# A factor has a scale of its own with more levels than this, or so many times the others' span.
_MANY_LEVELS, _DWARFING = 12, 4
# The ratio of a steeper slope would overflow.
_STEEPEST = 700


class _Panel(NamedTuple):
    profile: Profile
    # The classes that it shows.
    sets: list[int]
    # Which level's heat map it is.
    group: int


def plot_effects(
    model: Model, training: ModelFrame | None, ax: Axes | None, term: str | None
) -> Figure:
    lines, sweeps, scale = Lines(model), Sweeps(model, training), EffectScale(model)
    subjects = Subjects(lines, sweeps)
    kept = subjects.kept if term is None else [subjects.find(term)]
    listed = subjects.largest(_SHORTLIST) if len(kept) > _SHORTLIST else kept
    profiles = [Profile(sweeps, subject.names, subject.effects) for subject in listed]
    if len(kept) > _MOST_PANELS or model.choice:
        profiles.sort(key=lambda profile: -profile.size)
    panels = [
        _Panel(profile, sets, group)
        for profile in profiles
        for sets in ([[k] for k in scale.sets] if len(profile.sides) > 1 else [scale.sets])
        for group in range(len(profile.group_names) if profile.is_surface else 1)
    ][:_MOST_PANELS]
    panels.sort(key=lambda panel: len(panel.profile.sides) > 1)
    count = max(len(panels), 1)
    columns = count if count <= 3 else 2 if count == 4 else 3 if count <= 9 else 4
    size = (3.3, 2.6) if count > 2 else (6.4 / math.sqrt(count), 3.6)
    axes = canvas.panels(ax, count, columns, size)
    shared = _sharing_a_scale(panels)
    for k, (own, panel) in enumerate(zip(axes, panels, strict=False)):
        if not panel.profile.is_surface:
            scale.limit(own, *_limits([panels[i] for i in shared] if k in shared else [panel]))
            own.set_ylabel(scale.label * (k % columns == 0), fontsize=9)
        remarks = [draw_profile(own, *panel, scale), _remark(lines, panel)]
        remarks += ["own scale"] * bool(shared and k not in shared and _is_alone(panel))
        title = canvas.literal(panel.profile.title, 34)
        canvas.add_title(own, title, "; ".join(filter(None, remarks)) or " ")
    if not panels:
        axes[0].set_axis_off()
        axes[0].text(0.5, 0.5, "Every term was dropped.", ha="center", color=canvas.GREY)
    elif len(panels[0].sets) > 1:
        last = axes[min(columns, sum(map(_is_alone, panels))) - 1]
        names = [canvas.literal(class_names(model)[k]) for k in scale.sets]
        canvas.add_legend(last, last.get_legend_handles_labels()[0], names)
    if ax is None:
        shown = list(dict.fromkeys(panel.profile for panel in panels))
        dropped = subjects.dropped if term is None else []
        canvas.add_caption(axes[0], _caption(model, shown, len(kept) - len(shown), dropped))
    return canvas.finished(axes[0])


def _is_alone(panel: _Panel) -> bool:
    return len(panel.profile.sides) == 1


def _sharing_a_scale(panels: list[_Panel]) -> list[int]:
    """One scale lets the eye compare main effects, unless a factor would flatten the rest."""
    spans = {
        k: np.ptp(_extent(panel))
        for k, panel in enumerate(panels)
        if _is_alone(panel) and len(panel.profile.x.levels or ()) <= _MANY_LEVELS
    }
    order = sorted(spans, key=spans.__getitem__)
    while len(order) > 1 and panels[order[-1]].profile.x.factor:
        if spans[order[-1]] <= _DWARFING * spans[order[-2]]:
            break
        order.pop()
    return order


def _extent(panel: _Panel) -> np.ndarray:
    profile = panel.profile
    values = profile.values[panel.sets][:, profile.inside].ravel()
    values = np.append(values, () if profile.gap is None else profile.gap[panel.sets])
    return np.array([np.nanmin(values, initial=0), np.nanmax(values, initial=0)])


def _limits(panels: list[_Panel]) -> tuple[float, float]:
    """Room for the estimates, for their bands unless those dwarf them, and for the counts."""
    extents = np.array([*map(_extent, panels)])
    low, high = extents.min(), extents.max()
    bands = [p.band[:, sets][..., p.inside].ravel() for p, sets, _ in panels if p.band is not None]
    if (ends := np.concatenate([[], *bands]))[np.isfinite(ends)].size:
        reach = max(high - low, 2 * np.nanmedian(np.abs(ends)))
        low = np.clip(np.nanmin(ends), low - reach, low)
        high = np.clip(np.nanmax(ends), high, high + reach)
    span = (high - low) or 1.0
    return low - 0.3 * span, high + 0.06 * span


def _remark(lines: Lines, panel: _Panel) -> str:
    model, profile = lines.model, panel.profile
    effects = [effect for effect in profile.effects if effect.terms]
    if not _is_alone(panel) and len(model.beta) > 1:
        return canvas.literal(class_names(model)[panel.sets[0]])
    if model.resampled and model.lam and len(effects) == 1:
        share = model.resampled.effect_selected[model.units.effects.index(effects[0])]
        return f"kept in {share:.0%} of resamples"
    if not _is_alone(panel) or profile.x.levels or len(model.beta) > 1:
        return lines.shape(effects[0]) if len(effects) == 1 else ""
    values, x = profile.values[0], profile.x.points
    if not np.isfinite(values).all() or shape_of(values) != "straight":
        return ""
    slope, unit = (values[-1] - values[0]) / np.ptp(x), "day" if profile.x.of_dates else "unit"
    if EffectScale(model).is_ratio:
        return f"{number(100 * np.expm1(min(slope, _STEEPEST)), 3)}% per {unit}"
    return f"{number(slope, 3)} per {unit}"


def _caption(model: Model, shown: list[Profile], hidden: int, dropped: list[str]) -> str:
    sentences = []
    if shown:
        has_base = any(profile.base is not None for profile in shown)
        zero = "the reference level, or else " * has_base + "the average over the rows"
        sentences.append(f"Relative to {zero}; other variables are at their averages.")
    if any(p.x.counts is not None and not p.is_surface for p in shown):
        sentences.append("Grey bars: rows.")
    if any(profile.gap is not None for profile in shown):
        sentences.append("Dashed: where the number is missing.")
    if resampled := model.resampled:
        what = "the estimate's spread" + ", not confidence intervals" * bool(model.lam)
        sentences.append(
            f"Ranges: the middle {100 * resampled.level:g}% of {resampled.description}; {what}."
        )
    elif any(profile.band is not None for profile in shown):
        caveat = ", too narrow after selection" * bool(model.refit_of is not None or model.choice)
        sentences.append(f"Ranges: pointwise {LEVEL:.0%} intervals{caveat}.")
    if hidden:
        sentences.append(f"Not shown: {counted(hidden, 'smaller effect')}; name one with term=.")
    if dropped:
        sentences.append(f"Dropped: {listing(map(canvas.literal, dropped), 5)}.")
    return " ".join(sentences)
