"""Labels as people type them: what cannot be seen is tidied, and what can is asked about."""

import unicodedata
from collections.abc import Sequence

import numpy as np

from formpen.cli.files.cells import Cells
from formpen.errors import DataError

# No-break and thin spaces become spaces; zero-width spaces and byte-order marks go.
_INVISIBLE = str.maketrans("\u00a0\u2009\u202f", "   ", "\u200b\ufeff")
_TYPOGRAPHIC = str.maketrans("‘’“”–—−", "''\"\"---")
_ASK = "Pass --spellings merge if they are one level, or --spellings keep if they are two."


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
        f"{cells.locate(usual)} and {cells.locate(odd)}.\n{_ASK}"
    )


def spelled_as(cells: Cells, levels: Sequence[str], spellings: str | None) -> Cells:
    """Spell labels as a model's levels are. Those that match none stay, and count as unseen."""
    if not levels:
        return cells
    exact = {tidy(level): level for level in levels}
    similar = {} if spellings == "keep" else {_spelling_key(level): level for level in levels}
    spelled = []
    for text in cells.texts:
        level = exact.get(text) or similar.get(_spelling_key(text), text)
        if not spellings and tidy(level) != text:
            raise DataError(
                f"column {cells.name!r} has {cells.locate(text)}, where the model has {level!r}.\n"
                + _ASK
            )
        spelled.append(level)
    return cells.respelled(spelled)


def _spelling_key(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHIC)
    return " ".join(text.casefold().split()).removesuffix(".")
