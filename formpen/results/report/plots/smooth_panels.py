"""Panels for products of smooths: a curve for each group, or a surface as a heat map."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from formpen.coding.units import Effect
from formpen.model import smooth_effects
from formpen.model.model import Model
from formpen.results.report.plots.canvas import COLOURS, GREY, SMALL, add_legend, literal
from formpen.text.phrases import listing

# One for each class; the colours are the groups'.
_DASHES = ("-", "--", ":", "-.")


def draw_smooth_product(ax: Axes, model: Model, effect: Effect) -> str:
    """Returns the remark for the title."""
    count = len(smooth_effects.smooth_variables(effect))
    per_unit = listing(literal(v.label, 16) for v in smooth_effects.multipliers(effect))
    ax.xaxis.set_major_locator(MaxNLocator(4))
    if count == 1:
        _draw_curves(ax, model, effect)
        return f"per unit of {per_unit}" if per_unit else "relative to the groups' average"
    if count == 2 and len(smooth_effects.groups_of(effect)) == len(model.beta) == 1:
        _draw_surface(ax, model, effect)
        return f"per unit of {per_unit}" if per_unit else "with the curves in each"
    ax.set_axis_off()
    return "too many sides to draw; use predict()"


def _draw_curves(ax: Axes, model: Model, effect: Effect) -> None:
    x, groups = smooth_effects.smooth_variables(effect)[0].grid, smooth_effects.groups_of(effect)
    curves, reach = smooth_effects.joint_effect(model, effect, [x]), None
    if model.inference and len(model.inference.root):
        roots = smooth_effects.joint_effect(model, effect, [x], model.inference.root[:, None])
        reach = 2 * np.sqrt(model.inference.dispersion) * np.linalg.norm(roots, axis=0)
    for k, g in np.ndindex(curves.shape[:2]):
        curve, by_group = curves[k, g], len(groups) > 1
        colour = COLOURS[(g if by_group else k) % len(COLOURS)]
        dashes = _DASHES[k % len(_DASHES) * by_group]
        ax.plot(x, curve, dashes, color=colour, linewidth=2, label=str(k))
        if reach is not None:
            ax.fill_between(
                x, curve - reach[k, g], curve + reach[k, g], color=colour, alpha=0.15, lw=0
            )
    if len(groups) > 1:
        names = [literal(smooth_effects.group_name(effect, group), 16) for group in groups]
        add_legend(ax, ax.get_legend_handles_labels()[0][: len(names)], names, beside=False)


def _draw_surface(ax: Axes, model: Model, effect: Effect) -> None:
    across, down = smooth_effects.smooth_variables(effect)
    x, z = np.meshgrid(across.grid, down.grid)
    values = smooth_effects.joint_effect(model, effect, [x.ravel(), z.ravel()]).reshape(x.shape)
    most = np.abs(values).max() or 1.0
    mesh = ax.pcolormesh(x, z, values, cmap="RdBu_r", vmin=-most, vmax=most, rasterized=True)
    if np.ptp(values):
        ax.contour(x, z, values, colors=GREY, linewidths=0.5, negative_linestyles="solid")
    ax.set(xlim=across.extent, ylim=down.extent)
    ax.set_xlabel(literal(across.node), fontsize=9)
    ax.set_ylabel(literal(down.node, 24), fontsize=9)
    bar = ax.figure.colorbar(mesh, ax=ax)
    bar.ax.tick_params(labelsize=SMALL, color=GREY)
    bar.ax.spines[:].set_visible(False)
