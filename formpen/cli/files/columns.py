"""What a column holds: numbers, booleans, dates or labels. That decides how it is modelled."""

import itertools
import re
import shlex
import warnings
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from formpen.cli.files.cells import TextColumn
from formpen.cli.files.numbers import (
    NumberDialect,
    choose_mark,
    is_number,
    mixed_marks,
    possible_marks,
    to_floats,
)
from formpen.cli.files.options import FileOptions
from formpen.data.dates import OTHER_DATE, is_time, read_times
from formpen.data.levels import sort
from formpen.data.spellings import (
    ACCOUNTING_NEGATIVE,
    MISSING_MARKERS,
    spelling_key,
    tidy,
    usual_spellings,
)
from formpen.errors import DataError, FormpenWarning
from formpen.text.phrases import listing

_ZERO_PADDED = re.compile(r"0\d+")
# $12, 12%, 12 kg, and the accountant's (12) and 12-.
_AMOUNT = re.compile(r"[-(]?[$€£¥₹]? ?-?\d[\d.,]*(?: \d[\d.,]*)* ?(?:[-)%$€£¥₹]|°?[^\W\d]{1,3})?")
EXACT_INTEGERS = 2**53  # Beyond this, floats skip some whole numbers.
_MAJORITY = 0.5  # Where most cells are numbers, the words are likelier slips than labels.
_ASK = "Pass --spellings merge if they are one level, or --spellings keep if they are two."

# What a model takes a column for: numbers, these labels, or (None) whatever the file holds.
Kind = Literal["number"] | list[str] | None


def read_column(
    cells: TextColumn, dialect: NumberDialect, options: FileOptions, kind: Kind = None
) -> pd.Series:
    if isinstance(kind, list):
        return read_labels(cells, options, kind)
    cells = _tidied(cells, options)
    values = cells.without(MISSING_MARKERS)
    if marks := possible_marks(values.texts):
        decimal = choose_mark(values, marks, dialect)
        if kind == "number":
            return values.expand(to_floats(values.texts, decimal))
        return _read_numbers(values, decimal)
    if all(text.lower() in ("true", "false") for text in values.texts):
        return values.expand(pd.array([text.lower() == "true" for text in values.texts]))
    if times := read_times(pd.Series(values.texts)):
        # No one type holds both the local hour and an offset that may change from row to row.
        return values.expand(times.clock if times.instants is None else values.texts)

    numeric = np.array([is_number(text) for text in values.texts])
    if numeric.all():
        raise mixed_marks(values)
    if kind == "number":
        words = list(itertools.compress(values.texts, ~numeric))
        if any(map(is_time, words)):
            return values.as_labels()  # The library names the cell that is no date.
        cause = _not_a_number(values, words[0]) + _the_others(values, words)
        raise DataError(f"the model takes column {cells.name!r} for numbers, but {cause}")
    if np.average(numeric, weights=values.counts()) > _MAJORITY and not _has_codes(values):
        _report_stray_word(values, values.texts[numeric.argmin()])
        cells = values
    else:
        _warn_of_doubtful_labels(values)
    return _settle_spellings(cells, options.spellings)


def read_labels(cells: TextColumn, options: FileOptions, levels: Sequence[str] | None) -> pd.Series:
    """A column that is known to be text, however much it may look like numbers."""
    cells = _tidied(cells, options)
    if levels is None:
        return _settle_spellings(cells, options.spellings)
    return _spelled_as(cells, levels, options.spellings).as_labels()


def _tidied(cells: TextColumn, options: FileOptions) -> TextColumn:
    cells = cells.respelled([tidy(text) for text in cells.texts])
    return cells.without({"", *map(tidy, options.na)})


def _read_numbers(cells: TextColumn, decimal: str) -> pd.Series:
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


def _has_codes(cells: TextColumn) -> bool:
    return any(map(_ZERO_PADDED.fullmatch, cells.texts))


def _not_a_number(cells: TextColumn, word: str) -> str:
    if ACCOUNTING_NEGATIVE.fullmatch(word):
        return f"{cells.locate(word)} is not a number.\nIf it is negative, write it as in -5."
    return (
        f"{cells.locate(word)} is not a number.\n"
        f"Correct it, or pass --na={shlex.quote(word)} if it means that the value is missing."
    )


def _the_others(cells: TextColumn, texts: list[str]) -> str:
    """For a message that has named the first cell with one of these texts."""
    if len(texts) == 1 and cells.counts()[cells.texts.index(texts[0])] == 1:
        return ""
    return f"\nIn all, see {cells.locate_all(texts)}: {listing(map(repr, texts))}."


def _report_stray_word(cells: TextColumn, word: str) -> None:
    """Leave it to the formula, since `dummy(children)` may well mean 0, 1, 2 and 3+."""
    cause = _not_a_number(cells, word)
    # Written with commas, the other cells would not be recognized later as numbers gone wrong.
    if any("," in text and is_number(text) for text in cells.texts):
        raise DataError(f"column {cells.name!r} holds numbers, but {cause}")
    _warn(cells, cause)


def _warn_of_doubtful_labels(values: TextColumn) -> None:
    """These are labels to `bdiff(dose)`, but may be a surprise in a bare column."""
    if all(map(OTHER_DATE.fullmatch, values.texts)):
        _warn(values, f"{values.locate(values.texts[0])} is not a date in the form 2024-01-31.")
    elif all(map(_AMOUNT.fullmatch, values.texts)):
        amount = next(text for text in values.texts if not is_number(text))
        _warn(values, f"{values.locate(amount)} is not a plain number, such as 12 or -3.5.")


def _warn(cells: TextColumn, cause: str) -> None:
    warnings.warn(f"column {cells.name!r} is read as labels: {cause}", FormpenWarning, stacklevel=2)


def _settle_spellings(cells: TextColumn, spellings: str | None) -> pd.Series:
    """Merge labels such as North and north, or keep them apart: AA and Aa are two genotypes."""
    usual = usual_spellings(cells.texts, cells.counts())
    if not usual:
        return cells.as_labels()
    if spellings == "keep":
        # A fit takes the levels of a categorical as they are declared.
        return cells.expand(pd.Categorical(cells.texts, sort(cells.texts)))
    if spellings == "merge":
        return cells.respelled([usual.get(text, text) for text in cells.texts]).as_labels()
    odd = next(iter(usual))
    raise DataError(
        f"column {cells.name!r} has labels that differ only in case, spacing or punctuation: "
        f"{cells.locate(usual[odd])} and {cells.locate(odd)}.\n{_ASK}"
    )


def _spelled_as(cells: TextColumn, levels: Sequence[str], spellings: str | None) -> TextColumn:
    """Spell labels as a model's levels are. Those that match none stay, and count as unseen."""
    if not levels:
        return cells
    exact = {tidy(level): level for level in levels}
    similar = {} if spellings == "keep" else {spelling_key(level): level for level in levels}
    spelled = [exact.get(text) or similar.get(spelling_key(text), text) for text in cells.texts]
    pairs = zip(cells.texts, spelled, strict=True)
    if not spellings and (odd := {text: level for text, level in pairs if tidy(level) != text}):
        text, level = next(iter(odd.items()))
        raise DataError(
            f"column {cells.name!r} has {cells.locate(text)}, where the model has {level!r}.\n"
            f"{_ASK}{_the_others(cells, list(odd))}"
        )
    return cells.respelled(spelled)
