"""The exceptions that users see, and the phrases that their messages share."""

import difflib
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_EXCERPT_WIDTH = 76


class Span(NamedTuple):
    """A stretch of a formula's text."""

    source: str
    start: int
    end: int


class FormpenError(ValueError):
    """Something in the formula, the data or the call that its user can put right."""

    def __init__(self, problem: str, span: Span | None = None, hint: str = "") -> None:
        lines = [problem, *(_excerpt(span) if span else []), *([hint] if hint else [])]
        super().__init__(printable("\n".join(lines), keep="\n"))


class FormulaError(FormpenError):
    """The formula cannot be read, or does not suit the data."""


class DataError(FormpenError):
    """The data cannot be used as they are."""


class FormpenWarning(UserWarning):
    """A fit finished, but should not be trusted as it stands."""


def printable(text: str, keep: str = "") -> str:
    """Spell out control characters, so that users' text cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(
        ascii(char)[1:-1] if _is_control(char) and char not in keep else char for char in text
    )


def _is_control(char: str) -> bool:
    reorders_text = "\u202a" <= char <= "\u202e" or "\u2066" <= char <= "\u2069"
    return reorders_text or unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp")


def display_width(text: str) -> int:
    """How many terminal cells the text takes."""
    if text.isascii():
        return len(text)
    return sum(
        0
        if unicodedata.category(char) in ("Mn", "Me", "Cf")
        else 1 + (unicodedata.east_asian_width(char) in "WF")
        for char in text
    )


def listing(items: Iterable[object], most: int = 8) -> str:
    """The items with commas between, cut short when there are many."""
    words = [str(item) for item in items]
    words = [word if len(word) <= 60 else word[:57] + "..." for word in words]
    if len(words) > most:
        return f"{', '.join(words[:most])} and {len(words) - most:,} more"
    return ", ".join(words)


def counted(number: float, noun: str) -> str:
    """'1 row', '2,000 rows'."""
    return f"{number:,.0f} {noun}{'' if number == 1 else 's'}"


def nearest(word: str, choices: Sequence[str]) -> str:
    """A hint that names the choice closest to a mistyped word, or '' when none is close."""
    by_spelling = {choice.strip().casefold(): choice for choice in choices}
    close = difflib.get_close_matches(word.casefold()[:100], by_spelling, n=1)
    return f"Did you mean {by_spelling[close[0]]!r}?" if close else ""


def _excerpt(span: Span) -> list[str]:
    source, start, end = span
    first = max(source.rfind("\n", 0, start) + 1, 0)
    last = (source + "\n").find("\n", start)
    before, marked, after = source[first:start], source[start : min(end, last)], source[end:last]
    if last - first > _EXCERPT_WIDTH:
        marked = marked[: _EXCERPT_WIDTH // 2]
        after = source[start + len(marked) : last]
        room = (_EXCERPT_WIDTH - len(marked)) // 2
        before = before if len(before) <= room else "..." + before[3 - room :]
        after = after if len(after) <= room else after[: room - 3] + "..."
    before, marked, after = (
        printable(part.replace("\t", " ").replace("\r", "")) for part in (before, marked, after)
    )
    carets = " " * display_width(before) + "^" * max(display_width(marked), 1)
    return [f"    {before}{marked}{after}", f"    {carets}"]
