"""Each term's effect in original units, a panel for each."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from formpen.coding.units import Effect
from formpen.model.model import Model
from formpen.results.report.lines import Lines
from formpen.results.report.plots import canvas
from formpen.results.report.plots.effect_panels import draw_effect, draw_ranking
from formpen.results.report.plots.terms import (
    class_names,
    effects_of,
    find_effect,
    from_mean_effects,
    line_beside,
    ordinary_changes,
    scale_name,
)
from formpen.text.phrases import counted, listing

# As many panels, and rows of the ranking, as stay legible in one figure.
_MOST_PANELS = 12
_MOST_RANKED = 25


def plot_effects(model: Model, ax: Axes | None, term: str | None) -> Figure:
    lines = Lines(model)
    effects = _one_for_each_shape(lines) if term is None else [find_effect(model, term)]
    kept = [effect for effect in effects if term is not None or not _is_dropped(lines, effect)]
    shown, ranked = _share_out(lines, kept)
    count = max(len(shown) + bool(ranked), 1)
    ranked = ranked[: 10 if shown else _MOST_RANKED]
    columns = count if count <= 3 else 2 if count == 4 else 3 if count <= 9 else 4
    size = (3.2, 2.5) if count > 2 else (6.4 / math.sqrt(count), max(3.6, 0.23 * len(ranked)))
    axes = canvas.panels(ax, count, columns, size)
    for panel, effect in zip(axes, shown, strict=False):
        draw_effect(panel, lines, effect)
    _share_scale(axes, shown)
    label = f"Effect on {canvas.literal(scale_name(model), 28)}"
    for panel in axes[: len(shown) : columns]:
        panel.set_ylabel(panel.get_ylabel() or label, fontsize=9)
    if ranked:
        draw_ranking(axes[-1], model, ranked, label, roomy=not shown)
    if not kept:
        axes[0].set_axis_off()
        axes[0].text(0.5, 0.5, "Every term was dropped.", ha="center", color=canvas.GREY)
    elif len(model.beta) > 1:
        handles, labels = axes[0].get_legend_handles_labels()
        names = [canvas.literal(name) for name in class_names(model)]
        canvas.add_legend(axes[columns - 1], handles[: len(names)], names[: len(labels)])
    caption = _caption(lines, effects, shown, len(kept) - len(shown) - len(ranked))
    if ax is None and caption:
        canvas.add_caption(axes[0], caption)
    return canvas.finished(axes[0])


def _one_for_each_shape(lines: Lines) -> list[Effect]:
    """Of x + curve(x), the curve, whose panel has the line too; or the line, if it is all."""
    effects, spare = effects_of(lines.model), set()
    for effect in effects:
        if line := line_beside(lines.model, effect):
            spare.add(effect.start if lines.is_dropped(effect) else line.start)
    return [effect for effect in effects if effect.start not in spare]


def _is_dropped(lines: Lines, effect: Effect) -> bool:
    """In a model of `auto`, also if it has only the little that a pair's centring leaves."""
    is_implied = lines.model.choice and not set(effect.terms) & set(lines.model.selected)
    return bool(is_implied) or lines.is_dropped(effect)


def _share_out(lines: Lines, kept: list[Effect]) -> tuple[list[Effect], list[Effect]]:
    """Those with a panel of their own, and the lone coefficients that share one, largest first."""
    if len(kept) <= _MOST_PANELS:
        return kept, []
    sizes = np.abs(from_mean_effects(lines.model, lines.beta)).max(axis=0)
    sizes *= ordinary_changes(lines.model)
    lone = sorted(
        (e for e in kept if e.value_width == 1), key=lambda e: -sizes[e.start : e.stop].max()
    )
    wide = sorted((e for e in kept if e.value_width > 1), key=lines.importance, reverse=True)
    if choice := lines.model.choice:
        ranks = {frozenset(c.variables): rank for rank, c in enumerate(choice.contributions)}
        wide.sort(key=lambda e: ranks.get(frozenset(str(v.node) for v in e.variables), 0))
    return sorted(wide[: _MOST_PANELS - bool(lone)], key=lambda e: e.start), lone


def _share_scale(axes: list[Axes], shown: list[Effect]) -> None:
    """Main effects are in the same units, so one scale lets the eye compare them."""
    main = [ax for ax, effect in zip(axes, shown, strict=False) if len(effect.variables) == 1]
    if main:
        low = min(ax.dataLim.y0 for ax in main)
        high = max(ax.dataLim.y1 for ax in main)
        span = (high - low) or 1.0
        # The bars of row counts stand in the room left below.
        below = 0.42 if any(effect.factor for effect in shown) else 0.08
        for ax in main:
            ax.set_ylim(low - below * span, high + 0.08 * span)


def _caption(lines: Lines, effects: list[Effect], shown: list[Effect], hidden: int) -> str:
    dropped = [canvas.literal(effect.title) for effect in effects if _is_dropped(lines, effect)]
    sentences = []
    if any(effect.factor for effect in shown):
        sentences.append("Grey bars: rows at each level.")
    if any(effect.gap is not None for effect in shown):
        sentences.append("Dashed: the effect where the number is missing.")
    if lines.model.inference and shown:
        sentences.append("Ranges: ±2 standard errors.")
    if (resampled := lines.model.resampled) and shown:
        what = "the estimate's spread" + ", not confidence intervals" * bool(lines.model.lam)
        sentences.append(
            f"Ranges: the middle {100 * resampled.level:g}% of {resampled.description}; {what}."
        )
    if hidden:
        sentences.append(f"Not shown: {counted(hidden, 'smaller term')}; name one with term=.")
    if dropped:
        sentences.append(f"Dropped: {listing(dropped, 5)}.")
    return " ".join(sentences)
