"""The horizontal axis of plots along the path. The penalty weakens from left to right."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator

from formpen.errors import FormpenError
from formpen.model.curve import Curve
from formpen.model.model import Model
from formpen.results.report.figures import number
from formpen.results.report.plots.canvas import GREY
from formpen.results.report.remarks import relax_remark


@dataclass
class PathAxis:
    model: Model
    curve: Curve
    thetas: np.ndarray
    # Where each λ of the path lies, and the fit's own.
    places: np.ndarray
    chosen: float
    is_lambda: bool

    @classmethod
    def of(cls, model: Model, kind: str, x: str) -> PathAxis:
        curve, thetas = model.curve, model.theta_path
        if curve is None or thetas is None:
            raise FormpenError(
                f"the {kind!r} plot needs a path of λ values, and this fit has none.",
                hint="Let validation choose λ, as in lasso(λ=cv).",
            )
        if x == "lambda":
            return cls(model, curve, thetas, curve.lam, model.lam or 0.0, True)
        first = int(model.design.design_spec.intercept)
        norm = np.abs(model.theta[:, first:]).sum()
        if not norm:
            raise FormpenError(
                "x='shrinkage' divides by the size of the coefficients, and here all are 0.",
                hint="Use x='lambda'.",
            )
        return cls(
            model, curve, thetas, np.abs(thetas[..., first:]).sum(axis=(1, 2)) / norm, 1.0, False
        )

    @property
    def remark(self) -> str:
        return f"dashed: λ = {number(self.model.lam or 0.0, 3)}{relax_remark(self.model.relax)}"

    def coefficients(self) -> np.ndarray:
        """(λ, predictors, names) in original units."""
        return self.model.in_original_units(self.thetas)

    def draw(self, ax: Axes) -> None:
        if self.chosen:
            ax.axvline(self.chosen, color=GREY, linestyle="--", linewidth=1)
        if self.is_lambda and (self.places > 0).all():
            ax.set_xscale("log")
            ax.xaxis.set_major_locator(
                LogLocator(subs=(1, 3) if np.ptp(np.log10(self.places)) < 3 else (1,))
            )
            ax.xaxis.set_major_formatter("{x:g}")
            ax.xaxis.set_minor_formatter("")
        ax.margins(x=0.02)
        ax.xaxis.set_inverted(self.is_lambda)
        ax.set_xlabel("λ" if self.is_lambda else "Shrinkage: ‖θ‖₁ / ‖θ at the chosen λ‖₁")
