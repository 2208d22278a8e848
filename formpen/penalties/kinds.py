"""The penalties by name. A new one is a small class and an entry in PENALTIES."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from formpen.syntax import options, tree

_MIX = options.number("a number from 0 to 1", lambda value: 0 <= value <= 1)
_SIZE = options.word("variance", "columns")


class Shapes(NamedTuple):
    """Weights on Σ|θ|, on Σθ² and on ‖θ‖₂, each one number or one per group."""

    absolute: np.ndarray | float = 0.0
    square: np.ndarray | float = 0.0
    norm: np.ndarray | float = 0.0
    signed: bool = False


@dataclass(eq=False)
class Penalty:
    call: tree.Call
    settings: dict[str, Any]
    readers: ClassVar[Mapping[str, options.Reader]] = {}

    @property
    def weight(self) -> float:
        return float(self.settings.get("weight", 1.0))

    @property
    def penalizes(self) -> bool:
        return self.weight > 0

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


class Lasso(Penalty):
    def shapes(self, sizes: np.ndarray, response_scale: float) -> Shapes:
        return Shapes(absolute=1.0)

    def formula(self, squares: str, response_scale: float) -> str:
        return "Σ|θ|"


class ElasticNet(Penalty):
    readers: ClassVar = {"α": _MIX}

    def shapes(self, sizes: np.ndarray, response_scale: float) -> Shapes:
        mix = self.settings.get("α", 0.5)
        return Shapes(absolute=mix, square=(1 - mix) / response_scale)

    def formula(self, squares: str, response_scale: float) -> str:
        mix = self.settings.get("α", 0.5)
        return f"({mix:.4g} Σ|θ| + {(1 - mix) / response_scale:.4g} {squares})"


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


PENALTIES: dict[str, type[Penalty]] = {
    "ridge": Ridge,
    "lasso": Lasso,
    "enet": ElasticNet,
    "group": Group,
    "coop": Cooperative,
    "free": Free,
}
