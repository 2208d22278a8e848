"""Labels as people type them: what cannot be seen is passed over, and what can is asked about."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

# Missing among numbers, booleans and dates. Among labels, NA may be North America.
MISSING_MARKERS = frozenset(
    ["?", ".", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NULL", "null"]
)

# The accountant's (12) and 12-.
ACCOUNTING_NEGATIVE = re.compile(r"[$€£¥₹]? ?(\([$€£¥₹]?\d[\d.,]*\)|\d[\d.,]*-)")

# No-break and thin spaces become spaces; zero-width spaces and byte-order marks go.
_INVISIBLE = str.maketrans("\u00a0\u2009\u202f", "   ", "\u200b\ufeff")
_TYPOGRAPHIC = str.maketrans("‘’“”–—−", "''\"\"---")


def tidy(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_INVISIBLE))
    return text.strip()


def tidied(labels: Sequence[str]) -> list[str]:
    """Plain text takes a short cut, since a factor may have a hundred thousand levels."""
    return list(map(str.strip if "".join(labels).isascii() else tidy, labels))


def spelling_key(text: str) -> str:
    """The same for labels that differ only in case, spacing or a final period."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHIC)
    return " ".join(text.casefold().split()).removesuffix(".")


def usual_spellings(labels: Sequence[str], counts: np.ndarray) -> dict[str, str]:
    """For each label that has a more common spelling among the others, that spelling."""
    # Labels that still differ without case, spaces and periods are cleared all at once.
    joined = "\0".join(labels)
    if joined.isascii():
        bare = "".join(joined.lower().split()).replace(".", "").split("\0")
        if len(set(bare)) == len(bare) == len(labels):
            return {}
    keys = list(map(spelling_key, labels))
    if len(set(keys)) == len(keys):
        return {}
    commonest: dict[str, str] = {}
    for index in np.lexsort((np.array(labels, dtype=object), -counts)):
        commonest.setdefault(keys[index], labels[index])
    pairs = zip(labels, map(commonest.__getitem__, keys), strict=True)
    return {label: usual for label, usual in pairs if label != usual}
