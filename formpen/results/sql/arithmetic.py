"""A formula's arithmetic in SQL, with the meaning that `data/expressions.py` gives it."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from formpen.data.dates import read_times
from formpen.results.sql.columns import Columns
from formpen.results.sql.writer import (
    NULL,
    ONE,
    ZERO,
    any_of,
    case,
    chain,
    indicator,
    is_null,
    number,
)
from formpen.syntax import options, tree
from formpen.syntax.arithmetic import constant, members
from formpen.syntax.functions import DATE_PARTS, FUNCTIONS

_COMPARISONS = {"<": "<", "<=": "<=", ">": ">", ">=": ">=", "==": "=", "!=": "<>"}
_CONNECTIVES = {"&": "AND", "|": "OR"}
_LARGEST_EXPONENT = math.log(np.finfo(float).max)
# Below this, 1 + x loses digits that log1p keeps, and three terms of its series lose none.
_SMALL = 1e-5


class Value(NamedTuple):
    """NULL where it is missing or undefined, of which only the first may be filled in."""

    sql: str
    # The condition under which it is undefined, as log(0) is; empty if it never is.
    undefined: str = ""
    # As `Columns.as_label` gives it.
    kind: str = "number"

    @property
    def missing(self) -> str:
        if not self.undefined:
            return is_null(self.sql)
        return f"({case([(self.undefined, ZERO), (is_null(self.sql), ONE)], ZERO)} = 1)"


class Arithmetic:
    def __init__(self, columns: Columns, constants: Sequence[str]) -> None:
        self.columns, self.writer, self._constants = columns, columns.writer, constants

    def number(self, node: tree.Node) -> Value:
        if isinstance(node, tree.Name):
            if node.name not in self._constants:
                return Value(self.columns.as_number(node.name))
            value = float(constant(node))  # type: ignore[arg-type]
            if math.isfinite(value):
                return Value(number(value))
            return Value(self.writer.double(NULL), "(1 = 1)" * math.isinf(value))
        if isinstance(node, tree.Number):
            return Value(number(float(node.text)))
        if isinstance(node, tree.Call):
            return self._call(node)
        if isinstance(node, tree.Unary):
            x = self.number(node.operand)
            signed = {"+": x.sql, "-": f"(-{x.sql})", "!": indicator(f"({x.sql} = 0)")}
            return _from(signed[node.operator], [x])
        assert isinstance(node, tree.Operation)
        if node.operators[0] == "%in%":
            return self._is_among(*node.operands)
        if node.operators[0] in _COMPARISONS:
            return self._comparison(node.operators[0], *node.operands)
        return self._operation(node)

    def label(self, node: tree.Node) -> Value:
        if isinstance(node, tree.String):
            return Value(self.columns.literal(node.text, "text"), kind="text")
        if isinstance(node, tree.Name) and node.name not in self._constants:
            sql, kind = self.columns.as_label(node.name)
            return Value(sql, kind=kind)
        if isinstance(node, tree.Call) and self._is_text(node):
            if node.name == "I":
                return self.label(node.arguments[0])
            condition, *results = node.arguments
            return _ifelse(self.number(condition), *map(self._text, results))._replace(kind="text")
        return self.number(node)

    def _is_text(self, node: tree.Node) -> bool:
        if isinstance(node, tree.Call) and node.name in ("I", "ifelse"):
            return any(map(self._is_text, node.arguments[-2:]))
        if isinstance(node, tree.Name) and node.name not in self._constants:
            return self.columns.type_of(node.name) == "text"
        return isinstance(node, tree.String)

    def _text(self, node: tree.Node) -> Value:
        """A number among labels is spelled as its level is: 1 rather than 1.0."""
        value, writer = self.label(node), self.writer
        if value.kind in ("text", "date"):
            return value
        x = value.sql
        if value.kind == "boolean":
            pairs = [(writer.truth(truth), writer.text(str(truth))) for truth in (True, False)]
            return value._replace(sql=case(pairs, of=x))
        whole = (f"{x} = {writer.call('FLOOR', x)}", writer.cast(writer.cast(x, "BIGINT"), "TEXT"))
        return value._replace(sql=case([whole], writer.cast(x, "TEXT")))

    def _is_among(self, node: tree.Node, listed: tree.Node) -> Value:
        (labels, has_gap), x = members(listed), self.label(node)
        literals = ", ".join(filter(None, (self.columns.literal(text, x.kind) for text in labels)))
        found = any_of([f"({x.sql} IN ({literals}))" * bool(literals), is_null(x.sql) * has_gap])
        return _from(case([(x.undefined, NULL), (found, ONE)], ZERO), [x])

    def _comparison(self, symbol: str, left: tree.Node, right: tree.Node) -> Value:
        sides = self._compared(left, right, symbol in ("==", "!="))
        if not all(side.sql for side in sides):
            known = next(side for side in sides if side.sql)
            return _from(case([(f"NOT {is_null(known.sql)}", number(symbol == "!="))]), [known])
        return _from(indicator(chain(_COMPARISONS[symbol], [side.sql for side in sides])), sides)

    def _compared(self, left: tree.Node, right: tree.Node, is_equality: bool) -> list[Value]:
        step = -1 if isinstance(left, tree.String) else 1
        other, text = (left, right)[::step][:2]
        if isinstance(text, tree.String):
            moment = read_times(pd.Series([text.text], dtype=object))
            if moment and isinstance(other, tree.Name) and not self._is_text(other):
                days = self.columns.as_number(other.name, on_own_clock=moment.instants is None)
                return [Value(days), Value(number(moment.days()[0]))][::step]
            x = self.label(other)
            return [x, Value(self.columns.literal(text.text, x.kind))]
        as_text = is_equality and (self._is_text(left) or self._is_text(right))
        return [(self._text if as_text else self.number)(side) for side in (left, right)]

    def _operation(self, node: tree.Operation) -> Value:
        values, first = list(map(self.number, node.operands)), node.operators[0]
        if first in _CONNECTIVES:
            truths = [f"({value.sql} <> 0)" for value in values]
            return _unless_settled(indicator(chain(_CONNECTIVES[first], truths)), values)
        if first in "+-":
            signs = zip(("+", *node.operators), values, strict=True)
            return _from(
                chain("+", [v.sql if s == "+" else f"(-{v.sql})" for s, v in signs]), values
            )
        result = values[0]
        for (symbol, operand), value in zip(node.steps(), values[1:], strict=True):
            x, y, inputs = result.sql, value.sql, [result, value]
            is_plain = isinstance(operand, tree.Number) and float(operand.text) > 0
            if symbol == "^":
                is_whole = is_plain and float(str(operand)).is_integer()
                fraction = f"{y} <> {self.writer.call('FLOOR', y)}"
                outside = f"(({x} < 0 AND {fraction}) OR ({x} = 0 AND {y} < 0))" * (not is_whole)
                result = _from(self.writer.call("POWER", x, y), inputs, outside)
            else:
                outside = f"({y} = 0 AND NOT {is_null(x)})" * (symbol == "/" and not is_plain)
                result = _from(f"({x} {symbol} {y})", inputs, outside)
        return result

    def _call(self, call: tree.Call) -> Value:
        name, first = call.name, call.arguments[0]
        if name in DATE_PARTS:
            assert isinstance(first, tree.Name)
            return Value(self.columns.part_of_date(first.name, name))
        if name == "is.na":
            is_column = isinstance(first, tree.Name) and first.name not in self._constants
            x = Value(self.writer.column(first.name)) if is_column else self.label(first)  # type: ignore[attr-defined]
            return Value(case([(x.missing, ONE)], ZERO))
        values = list(map(self.number, call.arguments))
        settings = options.read_options(call, FUNCTIONS[name].readers)
        if name == "ifelse":
            return _ifelse(*values)
        if name in ("pmin", "pmax"):
            return self._extreme(values, name == "pmax", settings.get("na.rm", False))
        if name == "clip":
            return self._extreme([self._extreme(values[:2], True), values[2]], False)
        if name == "round":
            digits = values[1].sql if values[1:] else number(settings.get("digits", 0))
            return _from(self._rounded(values[0].sql, digits), values)
        sql, outside = self._function(name, values[0].sql)
        return _from(sql, values, outside)

    def _function(self, name: str, x: str) -> tuple[str, str]:
        """The SQL, and where it is undefined."""
        call = self.writer.call
        if name in ("log", "log2", "log10"):
            natural = call("LN", x)
            base = f"({natural} / {number(math.log(int(name[3:])))})" if name[3:] else natural
            # As a quotient, log10(1000) falls short of 3, and floor() would show it.
            is_exact = name[3:] and self.writer.dialect in ("duckdb", "sqlite")
            return f"{name.upper()}({x})" if is_exact else base, f"({x} <= 0)"
        if name == "log1p":
            series = f"({x} * (1e0 - {x} * (0.5e0 - {x} / 3e0)))"
            near = (f"{call('ABS', x)} < {number(_SMALL)}", series)
            return case([near], call("LN", f"1e0 + {x}")), f"({x} <= -1)"
        outside = {"sqrt": f"({x} < 0)", "exp": f"({x} > {number(_LARGEST_EXPONENT)})"}
        return x if name == "I" else call(name.upper(), x), outside.get(name, "")

    def _extreme(self, values: list[Value], is_greatest: bool, skips: bool = False) -> Value:
        sides = [value.sql for value in values]
        if skips:
            filled = [self.writer.call("COALESCE", side, *sides) for side in sides]
            undefined = any_of(value.undefined for value in values)
            sql = case([(undefined, NULL)], self.writer.extreme(filled, is_greatest))
            return Value(sql, undefined)
        gaps = any_of(map(is_null, sides))
        return _from(case([(gaps, NULL)], self.writer.extreme(sides, is_greatest)), values)

    def _rounded(self, x: str, digits: str) -> str:
        """As R rounds, to the even neighbour in a tie; SQL's ROUND goes away from 0."""
        floor: Callable[[str], str] = functools.partial(self.writer.call, "FLOOR")
        places = floor(f"{digits} + 0.5e0")
        scale = self.writer.call("POWER", number(10), places)
        steps = floor(f"{x} * {scale}")
        sides = [
            f"({steps} / {scale})",
            f"({self.writer.call('CEIL', f'{x} * {scale}')} / {scale})",
        ]
        # Dividing by 0.01 is not exact, and the result must be whole.
        down, up = (case([(f"{places} < 0", floor(f"{side} + 0.5e0"))], side) for side in sides)
        is_even = f"{steps} = 2e0 * {floor(f'{steps} / 2e0')}"
        below, above = f"{x} - {down}", f"{up} - {x}"
        return case([(f"{below} < {above} OR ({below} = {above} AND {is_even})", down)], up)


def _from(sql: str, inputs: Sequence[Value], outside: str = "") -> Value:
    """A result that is missing if any input is, and else undefined if any is, or if `outside`."""
    undefined = any_of([*(value.undefined for value in inputs), outside])
    if len(inputs) > 1 and any(value.undefined for value in inputs):
        present = [f"NOT {is_null(value.sql)}" for value in inputs if not value.undefined]
        undefined = chain("AND", [undefined, *present])
    # Some databases stop the whole query at the logarithm of 0.
    return Value(case([(outside, NULL)], sql), undefined)


def _unless_settled(sql: str, inputs: Sequence[Value]) -> Value:
    undefined = any_of(value.undefined for value in inputs)
    return Value(sql, undefined and f"({undefined} AND {is_null(sql)})")


def _ifelse(condition: Value, yes: Value, no: Value) -> Value:
    branches = [(f"{condition.sql} <> 0", yes), (f"{condition.sql} = 0", no)]
    taken = (f"({test} AND {value.undefined})" for test, value in branches if value.undefined)
    sql = case([(test, value.sql) for test, value in branches])
    return Value(sql, any_of([condition.undefined, *taken]))
