"""A column as text, with each distinct cell held once, so that it is examined once."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from formpen.text.phrases import listing

_PLACES_NAMED = 100  # More than anyone corrects by hand, and still less than a screen.


def name_places(unit: str, numbers: Collection[int]) -> str:
    """'line 3' or 'lines 3, 8'."""
    return f"{unit}{'s' * (len(numbers) > 1)} {listing(numbers, _PLACES_NAMED)}"


@dataclass(frozen=True)
class TextColumn:
    """Row `i` holds `texts[codes[i]]`, or nothing if its code is -1."""

    name: str
    texts: list[str]
    codes: NDArray[np.integer]
    line_numbers: Sequence[int | str]
    unit: str = "line"
    # How many rows of a folder's files each row stands for.
    repeats: NDArray[np.integer] | None = None

    def respelled(self, texts: Sequence[str | None]) -> Self:
        """The column with each text replaced. Equal ones merge, and `None` is missing."""
        if texts == self.texts:
            return self
        codes, distinct = pd.factorize(np.array(texts, dtype=object))
        return replace(self, texts=distinct.tolist(), codes=np.append(codes, -1)[self.codes])

    def without(self, missing: Collection[str]) -> Self:
        return self.respelled([None if text in missing else text for text in self.texts])

    def counts(self) -> NDArray[np.intp]:
        """How many rows hold each text."""
        filled = self.codes >= 0
        repeats = None if self.repeats is None else self.repeats[filled]
        return np.bincount(self.codes[filled], repeats, len(self.texts)).astype(np.intp, copy=False)

    def expand(self, values: ArrayLike) -> pd.Series:
        """A value for each row, from a value for each text."""
        return pd.Series(pd.Series(values).array.take(self.codes, allow_fill=True))

    def as_labels(self) -> pd.Series:
        return self.expand(pd.Series(self.texts, dtype="string"))

    def locate(self, text: str) -> str:
        """The text and where it first occurs, for a message."""
        row = int(np.argmax(self.codes == self.texts.index(text)))
        return f"{text!r} ({self.unit} {self.line_numbers[row]})"

    def locate_all(self, texts: Collection[str]) -> str:
        """Every place that holds one of the texts."""
        held = np.append(pd.Index(self.texts).isin(texts), False)[self.codes]
        return name_places(self.unit, np.asarray(self.line_numbers)[held])
