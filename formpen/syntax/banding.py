"""What bin() and cut() ask for."""

import math
from typing import Any, TypeGuard

from formpen import limits
from formpen.errors import FormulaError
from formpen.syntax import options, tree

_COUNT = options.integer(2, limits.DENSE_LEVELS)


def _breaks(node: tree.Node) -> int | tuple[float, ...]:
    if options.numeral(node):
        return int(_COUNT(node))
    found: list[float] = []
    for item in node.items if isinstance(node, tree.Items) else [node]:
        is_infinite = str(item).lstrip("+-").lower() == "inf"
        found += [float(str(item))] if is_infinite else options.numbers(tree.Items((item,)))
    if len(set(found)) < len(found) or not any(map(math.isfinite, found)):
        raise options.Expected("a list of different numbers")
    if len(found) >= limits.DENSE_LEVELS:
        raise options.Expected(f"fewer than {limits.DENSE_LEVELS:,} numbers")
    return tuple(sorted(found))


def _flag(node: tree.Node) -> bool:
    return str(node) == "T" or (str(node) != "F" and options.flag(node))


# The first option of each may go unnamed.
BANDINGS: dict[str, dict[str, options.Reader]] = {
    "bin": {"bands": _COUNT},
    "cut": {"breaks": _breaks, "labels": options.labels, "right": _flag, "include.lowest": _flag},
}


def is_banding(node: tree.Node) -> TypeGuard[tree.Call]:
    return isinstance(node, tree.Call) and node.name in BANDINGS


def read_banding(call: tree.Call) -> dict[str, Any]:
    readers = BANDINGS[call.name]
    first, given = next(iter(readers)), tree.Call(call.name, call.arguments[1:], call.options)
    if len(call.arguments) + any(option.name == first for option in call.options) != 2:
        raise FormulaError(
            f"{call.name}() takes one variable and its {first}.",
            call.span,
            "Write bin(x, 10) for equally full bands, or cut(x, breaks=[18, 65]) for given ones.",
        )
    if any(isinstance(node, tree.Param) for node in given.walk()):
        return {}  # It is checked once it has its values.
    settings = options.read_options(given, readers, first)
    if labels := settings.get("labels"):
        breaks = settings["breaks"]
        count = breaks if isinstance(breaks, int) else len(breaks) - 1
        if not len(labels) == len(set(labels)) == count:
            raise FormulaError(
                f"labels= needs {count} different labels, one between each two breaks.",
                call.span,
                "The breaks may start with -Inf and end with Inf.",
            )
    return settings
