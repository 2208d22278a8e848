"""Says how to regain rows that missing values have cost."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from formpen.shards.base import Shards
from formpen.text.phrases import counted

# Advice that names more variables than this is too long to read.
_MOST_NAMED = 40


class Gaps(NamedTuple):
    """A piece's rows: those that lack each predictor, those with a response, those wanted."""

    predictors: Mapping[int, np.ndarray]
    answered: np.ndarray
    wanted: np.ndarray


class _Patterns(NamedTuple):
    """Rows of bits, for being wanted and for each gap, and how many rows have each."""

    bits: np.ndarray
    rows: np.ndarray


def gaps_advice(shards: Shards[Gaps], names: Mapping[int, str]) -> str:
    """Names the emptiest of these predictors, enough to regain most of the wanted rows."""
    finish: Callable[[_Patterns], str] = functools.partial(_advice, list(names.values()))
    return shards.total(_patterns, list(names), merge=_merged, then=finish) if names else ""


def _patterns(gaps: Gaps, among: list[int]) -> _Patterns:
    none = np.zeros_like(gaps.wanted)
    flags = np.array([gaps.wanted, *(gaps.predictors.get(i, none) for i in among)])
    bits = np.packbits(flags[:, gaps.answered], axis=0).T
    return _Patterns(bits, np.ones(len(bits)))


def _merged(answers: Sequence[_Patterns]) -> _Patterns:
    bits, rows = map(np.concatenate, zip(*answers, strict=True))
    distinct, at = np.unique(bits, axis=0, return_inverse=True)
    return _Patterns(distinct, np.bincount(at.ravel(), rows))


def _advice(names: list[str], patterns: _Patterns) -> str:
    wanted, *lacking = np.unpackbits(patterns.bits.T, axis=0, count=1 + len(names)).view(bool)
    wanted_rows, complete = patterns.rows * wanted, np.ones(len(wanted), bool)
    half, emptiest = wanted_rows.sum() / 2, []
    for name, rows in sorted(
        zip(names, lacking, strict=True), key=lambda gap: wanted_rows @ gap[1]
    ):
        if wanted_rows @ (complete & ~rows) > half:
            complete &= ~rows
        else:
            emptiest.append(name)
    if not emptiest or not half:
        return ""
    named = emptiest[::-1][:_MOST_NAMED]
    more = f" and {len(emptiest) - len(named):,} more" * (len(emptiest) > len(named))
    return (
        f"Remove the emptiest variables with - {' - '.join(named)}{more}, which leaves "
        f"{counted(int(patterns.rows @ complete), 'row')}; or keep the rows with gaps: "
        'missing="keep".'
    )
