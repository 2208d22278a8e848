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
    return sum(
        0
        if unicodedata.category(char) in ("Mn", "Me", "Cf")
        else 1 + (unicodedata.east_asian_width(char) in "WF")
        for char in text
    )
