"""The scale on which effects are drawn: the link's own, or ratios on a logarithmic axis."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FixedLocator, LogLocator, MaxNLocator, NullLocator

from formpen.model.model import Model
from formpen.results.report.plots.canvas import literal
from formpen.results.report.plots.terms import scale_name

# Only an estimate on its way to infinity is larger, and its ratio would overflow.
_LARGEST_EXPONENT = 50
# Ratios that span less than these are marked evenly; at 1, 2 and 5; and at 1 and 3.
_EVEN, _THIRDS, _HALVES = 6, 150, 3000


class EffectScale:
    def __init__(self, model: Model) -> None:
        family = model.family
        self.is_ratio = bool(family.ratio_name) or family.link_name in ("log", "logit")
        self.label = family.ratio_name or f"Effect on {literal(scale_name(model), 28)}"
        # Without a penalty, the first class is the reference for the others.
        self.sets = list(range(int(len(model.beta) > 1 and not model.is_shrunk), len(model.beta)))
        if len(model.beta) > 1:
            against = f"Odds ratio against {literal(family.classes[0], 14)}"
            self.label = against if self.sets[0] else "Relative odds"

    def shown(self, values: np.ndarray) -> np.ndarray:
        if not self.is_ratio:
            return values
        return np.exp(np.clip(values, -_LARGEST_EXPONENT, _LARGEST_EXPONENT))

    def limit(self, ax: Axes, low: float, high: float) -> None:
        """Sets the y axis to a stretch of the link's scale."""
        ax.set_ylim(*self.shown(np.array([low, high])))
        if self.is_ratio:
            ax.set_yscale("log")
        self.mark(ax.yaxis, low, high)

    def mark(self, axis: Axis, low: float, high: float) -> None:
        even = MaxNLocator(6, steps=[1, 2, 5, 10])
        if not self.is_ratio:
            axis.set_major_locator(even)
            return
        low, high = self.shown(np.array([low, high]))
        span = high / low
        multiples = (1, 2, 5) if span < _THIRDS else (1, 3) if span < _HALVES else (1,)
        locator = even if span < _EVEN else LogLocator(subs=multiples, numticks=8)
        ticks = [tick for tick in locator.tick_values(low, high) if low <= tick <= high]
        axis.set_major_locator(FixedLocator(ticks))
        axis.set_major_formatter("{x:.8g}")
        axis.set_minor_locator(NullLocator())
