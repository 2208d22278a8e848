"""The penalties by name. A new one is a small class and an entry in PENALTIES."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from formpen.syntax import options, tree

_SHARE = options.number("a number from 0 to 1, or cv", lambda value: 0 <= value <= 1)
_SIZE = options.word("variance", "columns")
# More would not fit among the coefficients that `auto` allows itself.
_MOST_PAIRS = 100


def _alpha(node: tree.Node) -> float | str:
    return "cv" if node == tree.Name("cv") else float(_SHARE(node))


class Shapes(NamedTuple):
    """Weights on Σ|θ|, Σθ², ‖θ‖₂ and a factor's pairs of levels: one number or one per group."""

    absolute: np.ndarray | float = 0.0
    square: np.ndarray | float = 0.0
    norm: np.ndarray | float = 0.0
    signed: bool = False
    # On a `dummy` term, puts the weight of Σ|θ| on the differences between its levels instead.
    fuses: bool = False
    # For a concave norm: its slope falls by this share of the loss's curvature along the term,
    # from so many times the slope at 0, which it never exceeds.
    taper: float = 0.0
    plateau: float = 1.0


@dataclass(eq=False)
class Penalty:
    call: tree.Call
    settings: dict[str, Any]
    readers: ClassVar[Mapping[str, options.Reader]] = {}

    @property
    def weight(self) -> float:
        return float(self.settings.get("weight", 1.0))

    @property
    def alpha(self) -> float:
        return float(self.settings.get("α", 0.5))

    @property
    def tunes_alpha(self) -> bool:
        return self.settings.get("α") == "cv"

    def with_alpha(self, alpha: float) -> Penalty:
        return replace(self, settings=self.settings | {"α": alpha}) if self.tunes_alpha else self

    @property
    def penalizes(self) -> bool:
        return self.weight > 0

    @property
    def selects(self) -> bool:
        shapes = self.with_alpha(1).shapes(np.ones(1), 1)
        return self.penalizes and bool(np.any(shapes.absolute) or np.any(shapes.norm))

    def shapes(self, sizes: np.ndarray, response_scale: float) -> Shapes:
        raise NotImplementedError

    def formula(self, squares: str, response_scale: float) -> str:
        """The penalty in symbols, given how the sum of squares is written."""
        raise NotImplementedError


class Free(Penalty):
    @property
    def penalizes(self) -> bool:
        return False

    def shapes(self, sizes: np.ndarray, response_scale: float) -> Shapes:
        return Shapes()


class Ridge(Penalty):
    def shapes(self, sizes: np.ndarray, response_scale: float) -> Shapes:
        return Shapes(square=1.0)

    def formula(self, squares: str, response_scale: float) -> str:
        return squares


class Auto(Ridge):
    """It only marks terms: they are recoded, and given another penalty, before any fit."""

    readers: ClassVar = {"pairs": options.integer(0, _MOST_PAIRS)}


# That of a random effect, and of a smooth in a formula with no penalty.
OWN_RIDGE = Ridge(tree.Call("ridge"), {})


class Lasso(Penalty):
    def shapes(self, sizes: np.ndarray, response_scale: float) -> Shapes:
        return Shapes(absolute=1.0)

    def formula(self, squares: str, response_scale: float) -> str:
        return "Σ|θ|"


class ElasticNet(Penalty):
    readers: ClassVar = {"α": _alpha}

    def shapes(self, sizes: np.ndarray, response_scale: float) -> Shapes:
        alpha = self.alpha
        return Shapes(absolute=alpha, square=(1 - alpha) / response_scale)

    def formula(self, squares: str, response_scale: float) -> str:
        alpha = self.alpha
        return f"({alpha:.4g} Σ|θ| + {(1 - alpha) / response_scale:.4g} {squares})"


class Group(Penalty):
    readers: ClassVar = {"size": _SIZE}

    def shapes(self, sizes: np.ndarray, response_scale: float) -> Shapes:
        return Shapes(norm=np.sqrt(sizes))

    def formula(self, squares: str, response_scale: float) -> str:
        return "Σ √s ‖θ‖"


class Cooperative(Group):
    def shapes(self, sizes: np.ndarray, response_scale: float) -> Shapes:
        return Shapes(norm=np.sqrt(sizes), signed=True)

    def formula(self, squares: str, response_scale: float) -> str:
        return "Σ √s (‖θ⁺‖ + ‖θ⁻‖)"


class MinimaxConcave(Group):
    readers: ClassVar = {
        "γ": options.number("a number above 1", lambda value: value > 1),
        "size": _SIZE,
    }
    usual_gamma: ClassVar = 3.0

    @property
    def gamma(self) -> float:
        return float(self.settings.get("γ", self.usual_gamma))

    def shapes(self, sizes: np.ndarray, response_scale: float) -> Shapes:
        return Shapes(norm=np.sqrt(sizes), taper=1 / self.gamma)

    def formula(self, squares: str, response_scale: float) -> str:
        return f"Σ √s {self.call.name.upper()}(‖θ‖; γ = {self.gamma:g})"


class SmoothlyClipped(MinimaxConcave):
    readers: ClassVar = {
        "γ": options.number("a number above 2", lambda value: value > 2),
        "size": _SIZE,
    }
    usual_gamma: ClassVar = 3.7

    def shapes(self, sizes: np.ndarray, response_scale: float) -> Shapes:
        taper = 1 / (self.gamma - 1)
        return Shapes(norm=np.sqrt(sizes), taper=taper, plateau=self.gamma * taper)


class SparseGroup(Penalty):
    readers: ClassVar = {"α": _alpha, "size": _SIZE}

    def shapes(self, sizes: np.ndarray, response_scale: float) -> Shapes:
        return Shapes(absolute=self.alpha, norm=(1 - self.alpha) * np.sqrt(sizes))

    def formula(self, squares: str, response_scale: float) -> str:
        return f"({self.alpha:.4g} Σ|θ| + {1 - self.alpha:.4g} Σ √s ‖θ‖)"


class Fused(Penalty):
    def shapes(self, sizes: np.ndarray, response_scale: float) -> Shapes:
        return Shapes(absolute=1.0, fuses=True)

    def formula(self, squares: str, response_scale: float) -> str:
        return "[Σ|θ|, but (2/K) Σ|a - b| over a dummy's pairs of levels]"


PENALTIES: dict[str, type[Penalty]] = {
    "ridge": Ridge,
    "lasso": Lasso,
    "enet": ElasticNet,
    "group": Group,
    "coop": Cooperative,
    "sgl": SparseGroup,
    "fused": Fused,
    "mcp": MinimaxConcave,
    "scad": SmoothlyClipped,
    "auto": Auto,
    "free": Free,
}
