"""The nodes of a parsed formula. `str` of a node parses back to an equal node."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from formpen.errors import Span

_PLAIN_NAME = re.compile(r"\.*[^\W\d][\w.]*")
_BINDING = {"|": 1, "||": 1, "&": 2, "+": 5, "-": 5, "*": 6, "/": 6, "%in%": 7, ":": 8, "^": 10}
COMPARISON, NOT, _SIGN, _ATOM = 4, 3, 9, 11


@dataclass(slots=True, unsafe_hash=True)
class Node:
    span: Span | None = field(default=None, compare=False, repr=False, kw_only=True)
    # Set on a model's variable whose plain name could be taken for another's.
    ambiguous: bool = field(default=False, compare=False, repr=False, kw_only=True)

    @property
    def binding(self) -> int:
        """How tightly the node holds together; looser operands are printed in brackets."""
        return _ATOM

    def children(self) -> tuple[Node, ...]:
        return ()

    def map(self, change: Callable[[Node], Node]) -> Node:
        """A copy with `change` applied to each child."""
        return self

    def walk(self) -> Iterator[Node]:
        """This node and all below it, in the order of the text."""
        pending: list[Node] = [self]
        while pending:
            node = pending.pop()
            yield node
            if children := node.children():
                pending += reversed(children)


@dataclass(slots=True, unsafe_hash=True)
class Name(Node):
    """A column, or a bare word in an option."""

    name: str
    quoted: bool = field(default=False, compare=False)

    def __str__(self) -> str:
        if not self.quoted and (self.name.isidentifier() and self.name.isascii()):
            return self.name
        if not self.quoted and (_PLAIN_NAME.fullmatch(self.name) or self.name == "1se"):
            return self.name
        return quote(self.name, "`")


@dataclass(slots=True, unsafe_hash=True)
class Number(Node):
    """A number that keeps its spelling, since 007 may be a label."""

    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(slots=True, unsafe_hash=True)
class String(Node):
    text: str

    def __str__(self) -> str:
        return quote(self.text, '"')


@dataclass(slots=True, unsafe_hash=True)
class Param(Node):
    name: str

    def __str__(self) -> str:
        return f"${self.name}"


@dataclass(slots=True, unsafe_hash=True)
class Dot(Node):
    def __str__(self) -> str:
        return "."


@dataclass(slots=True, unsafe_hash=True)
class Items(Node):
    items: tuple[Node, ...]

    def children(self) -> tuple[Node, ...]:
        return self.items

    def map(self, change: Callable[[Node], Node]) -> Node:
        return replace(self, items=tuple(map(change, self.items)))

    def __str__(self) -> str:
        return f"[{', '.join(map(str, self.items))}]"


@dataclass(slots=True, eq=False)
class Option(Node):
    """`name=value` in a call; its span is that of the name."""

    name: str
    value: Node

    def children(self) -> tuple[Node, ...]:
        return (self.value,)

    def map(self, change: Callable[[Node], Node]) -> Node:
        return replace(self, value=change(self.value))

    def __str__(self) -> str:
        return f"{self.name}={self.value}"

    def _key(self) -> tuple[str, Node | str]:
        word = str(self.value).lower() if isinstance(self.value, Name) else ""
        return self.name, word if word in ("none", "true", "false") else self.value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Option) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())


@dataclass(slots=True, unsafe_hash=True)
class Call(Node):
    name: str
    arguments: tuple[Node, ...] = ()
    options: tuple[Option, ...] = ()
    # Set on a model's variable that is cut into bands: the breaks that it has learned.
    breaks: tuple[float, ...] | None = field(default=None, compare=False, repr=False, kw_only=True)

    def __post_init__(self) -> None:
        # A coding's unnamed arguments are variables, so the contrast in C(f, Sum) gets its name.
        is_unnamed = self.name == "C" and all(option.name != "contrast" for option in self.options)
        if is_unnamed and len(self.arguments) == 2:
            contrast = Option("contrast", self.arguments[1], span=self.arguments[1].span)
            self.arguments, self.options = self.arguments[:1], (contrast, *self.options)

    def children(self) -> tuple[Node, ...]:
        return self.arguments + self.options

    def map(self, change: Callable[[Node], Node]) -> Node:
        options = tuple(replace(option, value=change(option.value)) for option in self.options)
        return replace(self, arguments=tuple(map(change, self.arguments)), options=options)

    @property
    def name_span(self) -> Span | None:
        return self.span and self.span._replace(end=self.span.start + len(self.name))

    def __str__(self) -> str:
        return f"{self.name}({', '.join(map(str, self.children()))})"


@dataclass(slots=True, unsafe_hash=True)
class Unary(Node):
    operator: str
    operand: Node

    @property
    def binding(self) -> int:
        return NOT if self.operator == "!" else _SIGN

    def children(self) -> tuple[Node, ...]:
        return (self.operand,)

    def map(self, change: Callable[[Node], Node]) -> Node:
        return replace(self, operand=change(self.operand))

    def __str__(self) -> str:
        return self.operator + bracketed(self.operand, self.binding - 1)


@dataclass(slots=True, unsafe_hash=True)
class Operation(Node):
    """Operands joined, left to right, by operators that bind equally."""

    operators: tuple[str, ...]
    operands: tuple[Node, ...]

    @property
    def binding(self) -> int:
        return _BINDING.get(self.operators[0], COMPARISON)

    def children(self) -> tuple[Node, ...]:
        return self.operands

    def map(self, change: Callable[[Node], Node]) -> Node:
        return replace(self, operands=tuple(map(change, self.operands)))

    def steps(self) -> Iterator[tuple[str, Node]]:
        """Each operator with the operand on its right."""
        return zip(self.operators, self.operands[1:], strict=True)

    def __str__(self) -> str:
        words = [bracketed(self.operands[0], self.binding)]
        for operator, operand in self.steps():
            words.append(operator if operator in ":^" else f" {operator} ")
            words.append(bracketed(operand, self.binding))
        return "".join(words)


def joined(operator: str, operands: list[Node], span: Span | None = None) -> Node:
    """One or more operands with the same operator between them."""
    if len(operands) == 1:
        return operands[0]
    return Operation((operator,) * (len(operands) - 1), tuple(operands), span=span)


def quote(text: str, mark: str) -> str:
    return mark + text.replace("\\", "\\\\").replace(mark, "\\" + mark) + mark


def spell_label(label: str) -> str:
    """A level as it would be written in a formula's list."""
    plain = _PLAIN_NAME.fullmatch(label) or re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", label)
    return label if plain else quote(label, '"')


def bracketed(node: Node, binding: int) -> str:
    return str(node) if node.binding > binding else f"({node})"
