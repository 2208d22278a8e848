"""Linear equations among named coefficients, read from text and never run."""

import itertools
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from formpen.errors import FormpenError
from formpen.text.phrases import LONGEST_QUOTE, listing, nearest

_NUMBER = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?(?![\w.|])")
_SYMBOL = re.compile(r"==?|[-+*/(),;]")
_GOES_ON = re.compile(r"[\w.\[(:|]")
_WORD = re.compile(r"(?:`[^`]*`|\[[^\]]*\]|\([^)]*\)|[^\s=+*/,;)-])+")
# No one writes more, and Python's stack ends soon after.
_DEEPEST = 50
_EXAMPLE = 'Write sums of coefficients and their multiples, as in "2 * a - b = 0, c = d".'


class LinearEquation(NamedTuple):
    """`weights` times the coefficients, plus `constant`, is its left side less its right."""

    text: str
    weights: np.ndarray
    constant: float


class _Token(NamedTuple):
    start: int
    stop: int
    symbol: str = ""
    # For a name or a number: a weight for each coefficient, and then the constant.
    value: np.ndarray | None = None


def read_equations(text: str, names: Sequence[str]) -> list[LinearEquation]:
    """Commas part the equations; `a = b = c` is two, and a side alone is equal to 0."""
    text = unicodedata.normalize("NFC", text)
    with np.errstate(all="ignore"):
        return _Reader(text, _tokens(text, names)).equations()


def _tokens(text: str, names: Sequence[str]) -> list[_Token]:
    """A name may hold any character, so the longest that fits is taken."""
    known = {unicodedata.normalize("NFC", name): at for at, name in enumerate(names)}
    known = {f"`{name}`": at for name, at in known.items()} | known
    lengths, tokens, at = sorted(set(map(len, known)), reverse=True), [], 0
    while (at := len(text) - len(text[at:].lstrip())) < len(text):
        found = (text[at : at + n] for n in lengths if not _GOES_ON.match(text, at + n))
        value = np.zeros(len(names) + 1)
        if name := next((piece for piece in found if piece in known), ""):
            value[known[name]] = 1
            tokens.append(_Token(at, at + len(name), value=value))
        elif number := _NUMBER.match(text, at):
            value[-1] = float(number[0])
            tokens.append(_Token(at, number.end(), value=value))
        elif symbol := _SYMBOL.match(text, at):
            tokens.append(_Token(at, symbol.end(), symbol[0][0].replace(";", ",")))
        else:
            raise _unknown(text[at:], names)
        at = tokens[-1].stop
    return [*tokens, _Token(at, at, "end")]


def _unknown(rest: str, names: Sequence[str]) -> FormpenError:
    if rest[0] in "<>!≤≥≠":
        return FormpenError(
            "a hypothesis is an equation, and its test is two-sided.", hint=_EXAMPLE
        )
    word = (_WORD.match(rest) or rest)[0]
    own = [name for name in names if name.startswith(f"{word}[") or name.endswith(f":{word}")]
    hint = f"Did you mean one of {listing(own)}?" if own else nearest(word, names)
    return FormpenError(
        f"there is no coefficient {word[:LONGEST_QUOTE]!r}.",
        hint=hint or f"The coefficients are {listing(filter(None, names))}.",
    )


class _Reader:
    def __init__(self, text: str, tokens: list[_Token]) -> None:
        self._text, self._tokens, self._at = text, tokens, 0

    def equations(self) -> list[LinearEquation]:
        found = self._chain()
        while self._take(","):
            found += self._chain()
        return found

    def _chain(self) -> list[LinearEquation]:
        sides = [self._side()]
        while self._take("="):
            sides.append(self._side())
        if self._tokens[self._at].symbol not in (",", "end"):
            raise self._expected("+, -, *, = or a comma")
        if len(sides) == 1:
            sides.append(("0", np.zeros_like(sides[0][1])))
        found = []
        for (left, a), (right, b) in itertools.pairwise(sides):
            text, difference = f"{left} = {right}", a - b
            if not np.isfinite(difference).all():
                raise FormpenError(f"{text!r} divides by 0, or has too large a number.")
            if not difference[:-1].any():
                raise FormpenError(f"{text!r} says nothing of any coefficient.")
            found.append(LinearEquation(text, difference[:-1], float(difference[-1])))
        return found

    def _side(self) -> tuple[str, np.ndarray]:
        start, value = self._tokens[self._at].start, self._sum(0)
        return self._text[start : self._tokens[self._at - 1].stop], value

    def _sum(self, depth: int) -> np.ndarray:
        value = self._product(depth)
        while sign := self._take("+", "-"):
            value = value + self._product(depth) * (1 if sign == "+" else -1)
        return value

    def _product(self, depth: int) -> np.ndarray:
        value = self._factor(depth)
        while operator := self._take("*", "/"):
            other = self._factor(depth)
            if operator == "*" and other[:-1].any():
                value, other = other, value
            if other[:-1].any():
                raise FormpenError(
                    "a hypothesis must be linear: no coefficient multiplies another, or divides.",
                    hint="For a ratio, write a = 2 * b. An interaction's coefficient is a:b.",
                )
            value = value * other[-1] if operator == "*" else value / other[-1]
        return value

    def _factor(self, depth: int) -> np.ndarray:
        if depth > _DEEPEST:
            raise FormpenError("the hypothesis is nested too deeply.")
        if sign := self._take("+", "-"):
            return self._factor(depth + 1) * (1 if sign == "+" else -1)
        if self._take("("):
            inner = self._sum(depth + 1)
            if not self._take(")"):
                raise self._expected("a closing bracket")
            return inner
        if (value := self._tokens[self._at].value) is None:
            raise self._expected("a coefficient or a number")
        self._at += 1
        return value

    def _take(self, *symbols: str) -> str:
        if (symbol := self._tokens[self._at].symbol) not in symbols:
            return ""
        self._at += 1
        return symbol

    def _expected(self, what: str) -> FormpenError:
        rest = self._text[self._tokens[self._at].start :]
        place = f"before {rest[:LONGEST_QUOTE]!r}" if rest else "at the end"
        return FormpenError(f"the hypothesis needs {what} {place}.", hint=_EXAMPLE)
