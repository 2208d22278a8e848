"""Phrases that messages and summaries share."""

import difflib
from collections.abc import Iterable, Sequence

# Of users' text in a message: with the words around it, this fills one line.
LONGEST_QUOTE = 60
_ITEMS_LISTED = 8  # Names of usual length fill one line.
_LONGEST_COMPARED = 100  # difflib's time grows with the square of the length.


def listing(items: Iterable[object], most: int = _ITEMS_LISTED) -> str:
    """The items with commas between, cut short when there are many."""
    words = [str(item) for item in items]
    words = [
        w if len(w) <= LONGEST_QUOTE else w[: LONGEST_QUOTE - len("...")] + "..." for w in words
    ]
    if len(words) > most:
        return f"{', '.join(words[:most])} and {len(words) - most:,} more"
    return ", ".join(words)


def counted(number: float, noun: str) -> str:
    """'1 row', '2,000 rows'."""
    return f"{number:,.0f} {noun}{'' if number == 1 else 's'}"


def nearest(word: str, choices: Sequence[str]) -> str:
    """A hint that names the choice closest to a mistyped word, or '' when none is close."""
    by_spelling = {choice.strip().casefold(): choice for choice in choices}
    close = difflib.get_close_matches(word.casefold()[:_LONGEST_COMPARED], by_spelling, n=1)
    return f"Did you mean {by_spelling[close[0]]!r}?" if close else ""
