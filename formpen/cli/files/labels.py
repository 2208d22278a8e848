"""Labels as people type them: what cannot be seen is tidied, and what can is asked about."""

import unicodedata

import numpy as np

from formpen.cli.files.cells import Cells
from formpen.errors import DataError

# No-break and thin spaces become spaces; zero-width spaces and byte-order marks go.
_INVISIBLE = str.maketrans("\u00a0\u2009\u202f", "   ", "\u200b\ufeff")
_TYPOGRAPHIC = str.maketrans("‘’“”–—−", "''\"\"---")


def tidy(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_INVISIBLE))
    return text.strip()


def settle_spellings(cells: Cells, spellings: str | None) -> Cells:
    """Merge labels such as North and north, or keep them apart: AA and Aa are two genotypes."""
    if spellings == "keep":
        return cells
    keys = [_spelling_key(text) for text in cells.texts]
    if len(set(keys)) == len(keys):
        return cells
    commonest: dict[str, str] = {}
    for index in np.lexsort((np.array(cells.texts, dtype=object), -cells.counts())):
        commonest.setdefault(keys[index], cells.texts[index])
    merged = [commonest[key] for key in keys]
    if spellings == "merge":
        return cells.respelled(merged)
    usual, odd = next(pair for pair in zip(merged, cells.texts, strict=True) if pair[0] != pair[1])
    raise DataError(
        f"column {cells.name!r} has labels that differ only in case, spacing or punctuation: "
        f"{cells.locate(usual)} and {cells.locate(odd)}.\n"
        "Pass --spellings merge if they are one level, or --spellings keep if they are two."
    )


def _spelling_key(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHIC)
    return " ".join(text.casefold().split()).removesuffix(".")
