"""Writing text that any terminal can show, and that none will take for a command."""

import re
from typing import TextIO

from formpen.text.display import display_width, printable

_CARETS = re.compile(r" *(\^+)")

_IN_ASCII = {
    "λ": "lambda",
    "α": "alpha",
    "γ": "gamma",
    "θ": "theta",
    "β": "beta",
    "Σ": "sum",
    "√": "sqrt ",
    "ℓ": "loglik",
    "‖": "||",
    "⁺": "+",
    "⁻": "-",
    "²": "^2",
    "₁": "_1",
    "₂": "_2",
    "±": "+/-",
    "−": "-",
    "–": "-",
    "—": "-",
    "─": "-",
    "×": "x",
    "·": "|",
    "…": "...",
    "≤": "<=",
    "≥": ">=",
    "≈": "~",
    "→": "->",
}


def show(text: str, stream: TextIO) -> None:
    """Write `text` and a newline, spelling out whatever the stream cannot safely carry."""
    encoding = stream.encoding or "utf-8"
    above = ""
    for line in printable(text, keep="\n").split("\n"):
        if carets := _CARETS.fullmatch(line):
            # Spelling out widens the line above, and the carets must stay under their word.
            start, end = (_moved(position, above, encoding) for position in carets.span(1))
            line = " " * start + "^" * (end - start)
        stream.write(_spelled_out(line, encoding) + "\n")
        above = line
    stream.flush()


def _spelled_out(text: str, encoding: str) -> str:
    if text.isascii():
        return text
    return "".join(
        char if char.encode(encoding, "ignore") else _IN_ASCII.get(char, ascii(char)[1:-1])
        for char in text
    )


def _moved(position: int, line: str, encoding: str) -> int:
    """Where a position on the screen lies once `line` is spelled out."""
    before = "".join(
        char for index, char in enumerate(line) if display_width(line[:index]) < position
    )
    return position + display_width(_spelled_out(before, encoding)) - display_width(before)
