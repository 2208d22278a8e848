"""Phrases that messages and summaries share."""

import difflib
from collections.abc import Iterable, Sequence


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
