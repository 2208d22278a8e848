"""What a column holds: numbers, booleans, dates or labels. That decides how it is modelled."""

import re
import shlex
import warnings
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from formpen.cli.files.cells import Cells
from formpen.cli.files.labels import settle_spellings, spelled_as
from formpen.cli.files.numbers import (
    NumberDialect,
    choose_mark,
    is_number,
    mixed_marks,
    possible_marks,
    to_floats,
)
from formpen.cli.files.options import FileOptions
from formpen.data.spellings import MISSING_MARKERS, tidy
from formpen.errors import DataError, FormpenWarning

_ZERO_PADDED = re.compile(r"0\d+")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:.*)?")
_OTHER_DATE = re.compile(r"\d{1,4}([-/. ])(\d\d?|[A-Za-z]{3,9})\1\d{1,4}( .*)?")
# $12, 12%, 12 kg, and the accountant's (12) and 12-.
_AMOUNT = re.compile(r"[-(]?[$€£¥₹]? ?-?\d[\d.,]*(?: \d[\d.,]*)* ?(?:[-)%$€£¥₹]|°?[^\W\d]{1,3})?")
EXACT_INTEGERS = 2**53
_PLAIN_INTEGERS = re.compile(r"(?:(?:0|-?[1-9][0-9]{0,14})\0)++")

# What a model takes a column for: numbers, these labels, or (None) whatever the file holds.
Kind = Literal["number"] | list[str] | None


def read_column(
    cells: Cells, dialect: NumberDialect, options: FileOptions, kind: Kind = None
) -> pd.Series:
    if isinstance(kind, list):
        return read_labels(cells, options, kind)
    # Amounts in whole units have many distinct cells, which one search clears together.
    if not options.na and _PLAIN_INTEGERS.fullmatch("\0".join(cells.texts) + "\0"):
        return cells.expand(np.array(cells.texts, dtype=object).astype(np.int64))
    cells = _tidied(cells, options)
    values = cells.without(MISSING_MARKERS)
    if marks := possible_marks(values.texts):
        decimal = choose_mark(values, marks, dialect)
        if kind == "number":
            return values.expand(to_floats(values.texts, decimal))
        return _read_numbers(values, decimal)
    if all(text.lower() in ("true", "false") for text in values.texts):
        return values.expand(pd.array([text.lower() == "true" for text in values.texts]))
    if all(map(_ISO_DATE.fullmatch, values.texts)):
        dates = pd.to_datetime(values.texts, format="ISO8601", utc=True, errors="coerce")
        if not dates.hasnans:
            return values.expand(dates.tz_localize(None))

    numeric = np.array([is_number(text) for text in values.texts])
    if numeric.all():
        raise mixed_marks(values)
    if kind == "number":
        cause = _not_a_number(values, values.texts[numeric.argmin()])
        raise DataError(f"the model takes column {cells.name!r} for numbers, but {cause}")
    if np.average(numeric, weights=values.counts()) > 0.5 and not _has_codes(values):
        _report_stray_word(values, values.texts[numeric.argmin()])
        cells = values
    else:
        _warn_of_doubtful_labels(values)
    return settle_spellings(cells, options.spellings)


def read_labels(cells: Cells, options: FileOptions, levels: Sequence[str] | None) -> pd.Series:
    """A column that is known to be text, however much it may look like numbers."""
    cells = _tidied(cells, options)
    if levels is None:
        return settle_spellings(cells, options.spellings)
    return spelled_as(cells, levels, options.spellings).as_labels()


def _tidied(cells: Cells, options: FileOptions) -> Cells:
    cells = cells.respelled([tidy(text) for text in cells.texts])
    return cells.without({"", *map(tidy, options.na)})


def _read_numbers(cells: Cells, decimal: str) -> pd.Series:
    numbers = to_floats(cells.texts, decimal)
    if all(map(str.isdecimal, cells.texts)):
        if _has_codes(cells):
            code = next(filter(_ZERO_PADDED.fullmatch, cells.texts))
            _warn(cells, f"{cells.locate(code)} has a leading zero. Remove it if it is a number.")
            return cells.expand(cells.texts)
        if np.any(numbers > EXACT_INTEGERS) and len(np.unique(numbers)) < len(numbers):
            _warn(cells, "its values have too many digits to be told apart as numbers.")
            return cells.expand(cells.texts)
    whole = np.all((numbers == np.round(numbers)) & (np.abs(numbers) <= EXACT_INTEGERS))
    return cells.expand(numbers.astype(np.int64) if whole else numbers)


def _has_codes(cells: Cells) -> bool:
    return any(map(_ZERO_PADDED.fullmatch, cells.texts))


def _not_a_number(cells: Cells, word: str) -> str:
    return (
        f"{cells.locate(word)} is not a number.\n"
        f"Correct it, or pass --na={shlex.quote(word)} if it means that the value is missing."
    )


def _report_stray_word(cells: Cells, word: str) -> None:
    """Leave it to the formula, since `dummy(children)` may well mean 0, 1, 2 and 3+."""
    cause = _not_a_number(cells, word)
    # Written with commas, the other cells would not be recognized later as numbers gone wrong.
    if any("," in text and is_number(text) for text in cells.texts):
        raise DataError(f"column {cells.name!r} holds numbers, but {cause}")
    _warn(cells, cause)


def _warn_of_doubtful_labels(values: Cells) -> None:
    """These are labels to `bdiff(dose)`, but may be a surprise in a bare column."""
    if all(map(_OTHER_DATE.fullmatch, values.texts)):
        _warn(values, f"{values.locate(values.texts[0])} is not a date in the form 2024-01-31.")
    elif all(map(_AMOUNT.fullmatch, values.texts)):
        amount = next(text for text in values.texts if not is_number(text))
        _warn(values, f"{values.locate(amount)} is not a plain number, such as 12 or -3.5.")


def _warn(cells: Cells, cause: str) -> None:
    warnings.warn(f"column {cells.name!r} is read as labels: {cause}", FormpenWarning, stacklevel=2)
