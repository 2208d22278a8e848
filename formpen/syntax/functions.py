"""The functions of numbers that a formula may call, each with R's meaning."""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from formpen.syntax import options

# A double has no more decimal places than this to round to.
_MOST_DIGITS = 300


@dataclass(frozen=True)
class Function:
    """`compute` takes the arguments, and then the value of the option if one is given."""

    compute: Callable[..., np.ndarray]
    takes: str = "one expression"
    least: int = 1
    most: float = 1
    readers: Mapping[str, options.Reader] = field(default_factory=dict)
    # Its value jumps, so the last digit of an input can decide it.
    jumps: bool = False
    # It deals with missing and undefined inputs itself; otherwise they pass to the result.
    sees_gaps: bool = False


def _round(x: np.ndarray, digits: np.ndarray | int = 0) -> np.ndarray:
    """The nearer of the two candidates as stored, or else the even one: 0.15 gives 0.1."""
    scale = 10.0 ** np.floor(digits + 0.5)
    steps = np.floor(x * scale)
    down, up = steps / scale, np.ceil(x * scale) / scale
    if np.all(scale < 1):
        # Dividing by 0.01 is not exact, but multiplying by 100 is.
        down, up = np.rint(down), np.rint(up)
    goes_down = (x - down < up - x) | ((x - down == up - x) & (steps % 2 == 0))
    return np.where(goes_down, down, up) + 0.0


def _ifelse(condition: np.ndarray, yes: np.ndarray, no: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(condition), np.where(condition != 0, yes, no), condition)


def _extreme(strict: np.ufunc, skipping: np.ufunc) -> Function:
    def compute(*inputs: np.ndarray) -> np.ndarray:
        skips = inputs[-1] is True
        values = inputs[:-1] if isinstance(inputs[-1], bool) else inputs
        result = functools.reduce(skipping if skips else strict, values)
        undefined = functools.reduce(np.logical_or, map(np.isinf, values))
        return np.where(undefined & ~np.isnan(result), np.inf, result)

    readers = {"na.rm": options.flag}
    return Function(compute, "two or more expressions", 2, math.inf, readers, sees_gaps=True)


# Each part of a date, and whether it goes round, so that written bare it is a factor.
DATE_PARTS = {"year": False, "month": True, "weekday": True, "hour": True}

FUNCTIONS = {
    **dict.fromkeys(DATE_PARTS, Function(np.asarray, "a column of dates")),
    "log": Function(np.log),
    "log2": Function(np.log2),
    "log10": Function(np.log10),
    "log1p": Function(np.log1p),
    "exp": Function(np.exp),
    "sqrt": Function(np.sqrt),
    "abs": Function(np.abs),
    "sin": Function(np.sin),
    "cos": Function(np.cos),
    "floor": Function(np.floor, jumps=True),
    "round": Function(
        _round,
        "an expression and a number of digits",
        most=2,
        readers={"digits": options.integer(-_MOST_DIGITS, _MOST_DIGITS)},
        jumps=True,
    ),
    "pmin": _extreme(np.minimum, np.fmin),
    "pmax": _extreme(np.maximum, np.fmax),
    "clip": Function(np.clip, "an expression, its lowest value and its highest", 3, 3),
    "ifelse": Function(_ifelse, "a condition and two results", 3, 3, sees_gaps=True),
    "is.na": Function(np.isnan, sees_gaps=True),
    "I": Function(lambda values: values),
}
