"""Reads the options of a call. A reader turns a node into a value, or says what was expected."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from formpen import limits
from formpen.errors import FormulaError
from formpen.syntax import tree
from formpen.text.phrases import listing, nearest

Reader = Callable[[tree.Node], Any]
# Numbers in a formula stay within this, so that products of a few cannot overflow.
LARGEST = 1e100


class Numeral(str):
    """A label written as a number: it matches by its spelling, or else by its value."""

    __slots__ = ()


class Keyword(str):
    """A word of the language, as opposed to a label spelled like it."""

    __slots__ = ()


class Expected(Exception):
    """Raised by a reader with a description of what it takes."""


def read_options(
    call: tree.Call, readers: Mapping[str, Reader], positional: str | None = None
) -> dict[str, Any]:
    """The values of the options given; `positional` names the one that may go unnamed."""
    given = list(call.options)
    if positional:
        given += [tree.Option(positional, node, span=node.span) for node in call.arguments]
    values: dict[str, Any] = {}
    for option in given:
        if option.name not in readers:
            known = f"Its options are {listing(readers, 20)}." if readers else "It has none."
            hint = f"{nearest(option.name, list(readers))} {known}".strip()
            raise FormulaError(f"{call.name}() has no option {option.name!r}.", option.span, hint)
        if option.name in values:
            raise FormulaError(f"{option.name}= is given twice.", option.span)
        if any(isinstance(node, tree.Param) for node in option.value.walk()):
            continue  # It is checked once it has its value.
        try:
            values[option.name] = readers[option.name](option.value)
        except Expected as expected:
            raise FormulaError(
                f"{option.name}= takes {expected}, not {str(option.value)[:60]}.", option.value.span
            ) from None
    return values


def numeral(node: tree.Node) -> Numeral | None:
    if isinstance(node, tree.Number):
        return Numeral(node.text)
    if (
        isinstance(node, tree.Unary)
        and node.operator != "!"
        and isinstance(node.operand, tree.Number)
    ):
        return Numeral(node.operator.strip("+") + node.operand.text)
    return None


def number(description: str = "a number", test: Callable[[float], bool] | None = None) -> Reader:
    def read(node: tree.Node) -> float:
        value = float(numeral(node) or "nan")
        if not math.isfinite(value) or (test and not test(value)):
            raise Expected(description)
        return value

    return read


def integer(least: int, most: int) -> Reader:
    read = number(
        f"a whole number from {least} to {most:,}",
        lambda value: value.is_integer() and least <= value <= most,
    )
    return lambda node: int(read(node))


def word(*choices: str) -> Reader:
    def read(node: tree.Node) -> Keyword:
        text = _text(node)
        if text is None or text.lower() not in choices:
            raise Expected(" or ".join(choices))
        return Keyword(text.lower())

    return read


def flag(node: tree.Node) -> bool:
    return bool(word("true", "false")(node) == "true")


def column(node: tree.Node) -> tree.Name:
    text = _text(node)
    if text is None:
        raise Expected("a column")
    return tree.Name(text, span=node.span)


def label(node: tree.Node) -> str:
    text = numeral(node) or _text(node)
    if text is None:
        raise Expected('labels (quote those with signs in them, as in "18-25")')
    return text


def word_or_label(*choices: str) -> Reader:
    def read(node: tree.Node) -> str:
        if isinstance(node, tree.Name) and not node.quoted and node.name.lower() in choices:
            return Keyword(node.name.lower())
        return label(node)

    return read


def labels(node: tree.Node) -> tuple[str, ...]:
    if not isinstance(node, tree.Items) and not _is_range(node):
        raise Expected("a list such as [low, medium, high] or a range such as 1:10")
    items = node.items if isinstance(node, tree.Items) else (node,)
    found: list[str] = []
    for item in items:
        found += (
            _range(item, limits.RANGE_LENGTH - len(found)) if _is_range(item) else [label(item)]
        )
    if not found:
        raise Expected("at least one item")
    return tuple(found)


def numbers(node: tree.Node) -> tuple[float, ...]:
    items = labels(node)
    if not all(isinstance(item, Numeral) and math.isfinite(float(item)) for item in items):
        raise Expected("a list of numbers")
    if any(abs(float(item)) > LARGEST for item in items):
        raise Expected("numbers between -1e100 and 1e100")
    return tuple(map(float, items))


def check_ranges(calls: Iterable[tree.Call]) -> None:
    """Many ranges that are each within the limit would still take minutes to write out."""
    total = 0.0
    nodes = (node for call in calls for option in call.options for node in option.walk())
    for node in filter(_is_range, nodes):
        first, last = (float(numeral(end) or 0) for end in node.children())
        # One that is too long by itself gets its own message when it is read.
        total += length if (length := abs(last - first)) < limits.RANGE_LENGTH else 0
        if total > limits.ALL_RANGES_LENGTH:
            problem = f"the ranges hold more than {limits.ALL_RANGES_LENGTH:,} items in all."
            raise FormulaError(problem, node.span)


def _text(node: tree.Node) -> str | None:
    if isinstance(node, tree.Name):
        return node.name
    return node.text if isinstance(node, tree.String) else None


def _is_range(node: tree.Node) -> bool:
    return isinstance(node, tree.Operation) and node.operators == (":",)


def _range(node: tree.Node, room: int) -> list[str]:
    whole = number("a range of whole numbers", float.is_integer)
    first, last = (int(whole(end)) for end in node.children())
    if abs(last - first) >= room:
        raise Expected(f"at most {limits.RANGE_LENGTH:,} items")
    step = 1 if last >= first else -1
    return [Numeral(value) for value in range(first, last + step, step)]
