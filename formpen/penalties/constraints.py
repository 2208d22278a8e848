"""Hard constraints, in original units. A new one is a small class and an entry in CONSTRAINTS."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from formpen.errors import FormulaError
from formpen.syntax import options, tree

# A bound must stay finite when it is scaled and squared.
_LARGEST = 1e100


@dataclass(eq=False)
class Constraint:
    call: tree.Call
    settings: dict[str, Any]
    readers: ClassVar[Mapping[str, options.Reader]] = {}
    # Whether, on an ordered factor, the range is that of each step up to the next level.
    on_steps: ClassVar[bool] = True

    @property
    def range(self) -> tuple[float, float]:
        raise NotImplementedError


class Increasing(Constraint):
    @property
    def range(self) -> tuple[float, float]:
        return 0.0, math.inf


class Decreasing(Constraint):
    @property
    def range(self) -> tuple[float, float]:
        return -math.inf, 0.0


class Bounds(Constraint):
    readers: ClassVar = dict.fromkeys(
        ("lower", "upper"), options.number("a number", lambda v: abs(v) < _LARGEST)
    )
    on_steps = False

    @property
    def range(self) -> tuple[float, float]:
        return self.settings.get("lower", -math.inf), self.settings.get("upper", math.inf)


CONSTRAINTS: dict[str, type[Constraint]] = {
    "increasing": Increasing,
    "decreasing": Decreasing,
    "bounds": Bounds,
}


def read_constraint(call: tree.Call) -> Constraint:
    kind = CONSTRAINTS[call.name]
    constraint = kind(call, options.read_options(call, kind.readers))
    if not call.arguments or (kind.readers and not call.options):
        example = f"{call.name}(x, lower=0)" if kind.readers else f"{call.name}(x)"
        raise FormulaError(
            f"{call.name}() does not say enough.", call.span, f"Write it as in {example}."
        )
    if constraint.range[0] > constraint.range[1]:
        raise FormulaError("lower= is above upper=.", call.span)
    return constraint
