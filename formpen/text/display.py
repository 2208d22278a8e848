"""Users' text on a screen: made harmless, and measured."""

import unicodedata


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
    from wcwidth import wcswidth  # Late, since a fit that is never printed has no need of it.

    # A control character would make the width -1. It is shown spelled out.
    return wcswidth(printable(text))
