"""Numbers as people write them: with either decimal mark, and with thousands grouped."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formpen.cli.files.cells import TextColumn
from formpen.data.precision import narrow_type
from formpen.errors import DataError

_OTHER_MARK = {".": ",", ",": "."}


@dataclass(frozen=True)
class NumberDialect:
    """What is known of a file's numbers, for the columns that do not settle it themselves."""

    stated: str | None
    separator: str
    seen: set[str]  # the decimal marks that other columns leave no doubt about

    @property
    def likely_mark(self) -> str:
        return self.stated or ("," if self.seen == {","} and self.separator != "," else ".")


def _number_pattern(decimal: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{_OTHER_MARK[decimal]} '’]\d{{3}})+)"
    digits = rf"(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)"
    return re.compile(rf"[-+−]?(?:{digits}(?:[eE][-+]?\d+)?|(?ai:inf|infinity))")


_NUMBER = {decimal: _number_pattern(decimal) for decimal in ".,"}
_TO_PLAIN = {
    decimal: str.maketrans(decimal + "−", ".-", other + " '’")
    for decimal, other in _OTHER_MARK.items()
}


def is_number(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in _NUMBER.values())


def possible_marks(texts: Iterable[str]) -> set[str]:
    """The decimal marks under which every text is a number."""
    marked = [text for text in texts if not text.isdecimal()]
    return {mark for mark, pattern in _NUMBER.items() if all(map(pattern.fullmatch, marked))}


def to_floats(texts: list[str], decimal: str) -> NDArray[np.float64]:
    table = _TO_PLAIN[decimal]
    return np.array([float(text if text.isdecimal() else text.translate(table)) for text in texts])


def choose_mark(cells: TextColumn, possible: set[str], dialect: NumberDialect) -> str:
    """The decimal mark of a column of numbers, given the marks that `possible_marks` left."""
    stated = dialect.stated
    if stated and stated in possible:
        return stated
    if stated:
        raise DataError(
            f"column {cells.name!r} has {cells.locate(_first_misfit(cells, stated))}, "
            f"which is no number under --decimal '{stated}'.\n"
            f"Pass --decimal '{_OTHER_MARK[stated]}', or correct the file."
        )
    if possible == {"."}:
        return "."
    if possible == {","}:
        if dialect.separator != ",":
            return ","
        # Whoever separates cells by commas seldom writes decimal commas: "1,2" may be a list.
        raise DataError(
            f"column {cells.name!r} has {cells.locate(_first_misfit(cells, '.'))}.\n"
            "Pass --decimal ',' if that is a decimal comma. If it is a label, put a letter in it."
        )
    if dialect.seen == {dialect.likely_mark} and not any(
        _OTHER_MARK[dialect.likely_mark] in text for text in cells.texts
    ):
        return dialect.likely_mark
    # Semicolons are the custom where 1.234 is over a thousand.
    doubtful = re.compile("[.,]" if dialect.separator == ";" or "," in dialect.seen else ",")
    if text := next(filter(doubtful.search, cells.texts), None):
        as_point, as_comma = (to_floats([text], mark)[0] for mark in ".,")
        raise DataError(
            f"column {cells.name!r} has {cells.locate(text)}, which can be read in two ways.\n"
            f"Pass --decimal '.' for {as_point:g}, or --decimal ',' for {as_comma:g}."
        )
    return "."


def without_stated_missing(column: pd.Series, na: Iterable[str], decimal: str) -> pd.Series:
    """--na -999 also means -999.0."""
    missing = to_floats([text for text in na if decimal in possible_marks([text])], decimal)
    missing = missing.astype(narrow_type(column.dtype) or float)
    if not len(missing) or not (stated := column.isin(missing)).any():
        return column
    # As floats, large identifiers would lose their last digits.
    return (column.convert_dtypes() if column.dtype.kind in "iu" else column).mask(stated)


def mixed_marks(cells: TextColumn) -> DataError:
    point, comma = (cells.locate(_first_misfit(cells, mark)) for mark in ",.")
    return DataError(
        f"column {cells.name!r} mixes two ways to write numbers: {point} and {comma}.\n"
        "Use one decimal mark throughout."
    )


def _first_misfit(cells: TextColumn, decimal: str) -> str:
    return next(text for text in cells.texts if not _NUMBER[decimal].fullmatch(text))
