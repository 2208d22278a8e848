"""The exceptions that users see."""

from typing import NamedTuple

from formpen.text.display import display_width, printable

_EXCERPT_WIDTH = 76  # With its indent, it fits a terminal of 80 columns.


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
