"""Pieces of SQL in one dialect.

sqlglot spells every name, text, cast and function. Sums and CASEs, which all dialects share, are
joined as text, since a tree of them takes seconds to print for a wide model. Each piece that
comes back binds as tightly as a name does.
"""

from collections.abc import Iterable, Sequence

from sqlglot import Dialect, Dialects, ErrorLevel, exp

from formpen.errors import FormpenError
from formpen.text.phrases import listing, nearest

NULL = "NULL"
# Databases refuse an expression more than 1,000 deep, and a + b + c nests at each sign.
_LONGEST_CHAIN = 50
_DIALECTS = sorted({dialect.value for dialect in Dialects} - {"", "dax", "prql", "tableau"})


class Writer:
    def __init__(self, dialect: str) -> None:
        if dialect not in _DIALECTS:
            hint = f"{nearest(str(dialect), _DIALECTS)} The dialects are {listing(_DIALECTS, 50)}."
            raise FormpenError(f"there is no SQL dialect {dialect!r}.", hint=hint.strip())
        self.dialect = dialect
        self._generator = Dialect.get_or_raise(dialect).generator(
            unsupported_level=ErrorLevel.RAISE
        )
        # A wide model quotes and casts thousands of columns, all in the same words.
        self._around_double = self.cast("?", "DOUBLE").split("?")
        self._quotes = self.column("?").split("?")

    def spell(self, node: exp.Expr) -> str:
        return self._generator.generate(node, copy=False)

    def column(self, name: str) -> str:
        if self.dialect == "sqlite":
            # In double quotes, SQLite takes a column that is absent for text, which counts as 0.
            return "`" + name.replace("`", "``") + "`"
        if name.isidentifier():
            return name.join(self._quotes)
        return self.spell(exp.to_identifier(name, quoted=True))

    def text(self, text: str) -> str:
        return self.spell(exp.Literal.string(text))

    def truth(self, value: bool) -> str:
        return self.spell(exp.Boolean(this=value))

    def cast(self, value: str, kind: str) -> str:
        return self.spell(exp.Cast(this=exp.Var(this=value), to=exp.DataType.build(kind)))

    def double(self, value: str) -> str:
        return value.join(self._around_double)

    def call(self, name: str, *arguments: str) -> str:
        """`name` is sqlglot's own for the function."""
        return self.spell(exp.func(name, *(exp.Var(this=a) for a in arguments), copy=False))

    def extreme(self, values: Sequence[str], is_greatest: bool) -> str:
        """Of values that are not NULL, on which dialects differ."""
        if len(values) == 1:
            return values[0]
        name = ("MIN", "MAX") if self.dialect == "sqlite" else ("LEAST", "GREATEST")
        return f"{name[is_greatest]}({', '.join(values)})"


def number(value: float) -> str:
    """With an exponent, so that it is read as a double rather than as a decimal or an integer."""
    digits = repr(float(value) + 0.0).removesuffix(".0")
    digits += "e0" * ("e" not in digits)
    return f"({digits})" if value < 0 else digits


ZERO, ONE = number(0), number(1)


def chain(operator: str, parts: Sequence[str]) -> str:
    if len(parts) > _LONGEST_CHAIN:
        starts = range(0, len(parts), _LONGEST_CHAIN)
        return chain(operator, [chain(operator, parts[k : k + _LONGEST_CHAIN]) for k in starts])
    return parts[0] if len(parts) == 1 else f"({f' {operator} '.join(parts)})"


def total(parts: Iterable[str]) -> str:
    return chain("+", [part for part in parts if part != ZERO] or [ZERO])


def product(left: str, right: str) -> str:
    if ZERO in (left, right):
        return ZERO
    return chain("*", [side for side in (left, right) if side != ONE] or [ONE])


def less(value: str, amount: float) -> str:
    return f"({value} - {number(amount)})" if amount else value


def polynomial(x: str, coefficients: Iterable[float]) -> str:
    """By Horner's rule; the constant comes first."""
    result = ZERO
    for coefficient in reversed(list(coefficients)):
        result = total([number(coefficient), product(x, result)])
    return result


def any_of(conditions: Iterable[str]) -> str:
    """Here and in `case`, an empty condition is one that never holds."""
    distinct = list(dict.fromkeys(filter(None, conditions)))
    return chain("OR", distinct) if distinct else ""


def case(branches: Iterable[tuple[str, str]], otherwise: str = NULL, of: str = "") -> str:
    kept = [(condition, result) for condition, result in branches if condition]
    while kept and kept[-1][1] == otherwise:
        kept.pop()
    words = ["CASE", of, *(f"WHEN {condition} THEN {result}" for condition, result in kept)]
    words += [f"ELSE {otherwise}" * (otherwise != NULL), "END"]
    return " ".join(filter(None, words)) if kept else otherwise


def is_null(value: str) -> str:
    return f"({value} IS NULL)"


def indicator(condition: str) -> str:
    """1, 0, or NULL where the condition is. Few dialects count with truth values."""
    return case([(condition, ONE), (f"NOT {condition}", ZERO)])
