"""Labels: how they match levels, and when they show an order."""

import re
from collections.abc import Callable, Sequence
from decimal import Decimal

import numpy as np

from formpen.data.spellings import tidied, tidy
from formpen.syntax.options import Numeral

_NUMBER = re.compile(r"\s*[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,4})?\s*")
_AROUND_NUMBER = re.compile(r"(\D*)([0-9]+(?:\.[0-9]+)?)(\D*)")
_WRITTEN_WITH_EXPONENT = 1e16  # From here on Python writes 1e+16, and so does a label.
_MOST_DIGITS = 100  # No version is longer, and int() refuses a text of thousands.
_TRUTH = {"false": Decimal(0), "true": Decimal(1)}
_ROMAN = [
    tens + ones
    for tens in ("", "X", "XX", "XXX")
    for ones in ("", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX")
]


def label_of(value: object) -> str:
    if isinstance(value, str):
        return str(value)
    if isinstance(value, float | np.floating):
        is_whole = float(value).is_integer() and abs(float(value)) < _WRITTEN_WITH_EXPONENT
        return Numeral(int(value) if is_whole else value)
    if isinstance(value, int | np.integer | np.bool_ | Decimal):
        return Numeral(value)
    return str(value).removesuffix(" 00:00:00")


def value_of(label: str) -> object:
    """The number or truth value that a label came from; other labels stay text."""
    if not isinstance(label, Numeral):
        return label
    if label in ("False", "True"):
        return label == "True"
    return int(label) if label.lstrip("-").isdigit() else float(label)


def is_number(label: str) -> bool:
    return _NUMBER.fullmatch(label) is not None


def _value(label: str) -> Decimal | None:
    return Decimal(label) if is_number(label) else _TRUTH.get(label.lower())


def match(labels: Sequence[str], levels: Sequence[str]) -> np.ndarray:
    """The position of each label among the levels, or -1.

    The number 1 matches 1.0 and "1"; two strings match only if they look the same.
    """
    by_text = {level: position for position, level in enumerate(levels)}
    found = [by_text.get(label, -1) for label in labels]
    if -1 in found:
        by_look = dict(zip(tidied(levels), range(len(levels)), strict=True))
        found = [
            by_look.get(tidy(label), -1) if at < 0 else at
            for at, label in zip(found, labels, strict=True)
        ]
    if -1 in found:
        by_value: dict[Decimal | None, list[int]] = {}
        for position, level in enumerate(levels):
            by_value.setdefault(_value(level), []).append(position)
        by_value.pop(None, None)
        taken = {at for at, label in zip(found, labels, strict=True) if type(label) is str}
        for i, label in enumerate(labels):
            equal = by_value.get(_value(label), []) if found[i] < 0 else []
            if len(equal) != 1:
                continue
            if isinstance(label, Numeral):
                found[i] = equal[0]
            elif isinstance(levels[equal[0]], Numeral) and equal[0] not in taken:
                found[i] = equal[0]
                taken.add(equal[0])
    return np.array(found, dtype=np.int32)


def sort(labels: Sequence[str]) -> list[str]:
    """Numbers by value, whatever their type, and other labels as text."""
    if all(map(is_number, labels)):
        return sorted(labels, key=lambda label: (float(label), len(label), label))
    return sorted(labels, key=None if tidied(labels) == labels else tidy)


def evident_order(labels: Sequence[str]) -> list[str] | None:
    """The labels in order where they leave no doubt, else None."""
    if len(labels) <= 1:
        return list(labels)
    for ranking in _RANKINGS:
        ranks = ranking(tidied(labels))
        if ranks is not None and len(set(ranks)) == len(labels):
            return [label for _, label in sorted(zip(ranks, labels, strict=True))]
    return None


def _as_numbers(labels: Sequence[str]) -> list[Decimal] | None:
    values = [value for value in map(_value, labels) if value is not None]
    return values if len(values) == len(labels) else None


def _around_numbers(labels: Sequence[str]) -> list[Decimal] | None:
    parts = [found for found in map(_AROUND_NUMBER.fullmatch, labels) if found]
    if len(parts) < len(labels) or len({(part[1], part[3]) for part in parts}) > 1:
        return None
    prefix = parts[0][1]
    # "week-2" has a hyphen, but "-2 mm" has a sign; and is "v1.10" before "v1.9"?
    sign = -1 if prefix == "-" or prefix.endswith(" -") else 1
    values = [sign * Decimal(part[2]) for part in parts]
    dotted = [tuple(map(int, part[2].split("."))) for part in parts if len(part[2]) < _MOST_DIGITS]
    as_versions = [value for _, value in sorted(zip(dotted, values, strict=False))]
    return None if prefix and sign > 0 and as_versions != sorted(values) else values


def _as_roman(labels: Sequence[str]) -> list[int] | None:
    numerals = [label.upper() for label in labels]
    return list(map(_ROMAN.index, numerals)) if set(numerals) <= set(_ROMAN[1:]) else None


def _as_letters(labels: Sequence[str]) -> list[str] | None:
    letters = [label.upper() for label in labels]
    run = list("ABCDEFGHIJKLMNOPQRSTUVWXYZ"[: len(labels)])
    return letters if sorted(letters) in (run, list("ABCDF")) else None


_RANKINGS: list[Callable[[Sequence[str]], list | None]] = [
    _as_numbers,
    _around_numbers,
    _as_roman,
    _as_letters,
]
