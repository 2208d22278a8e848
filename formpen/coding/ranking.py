"""The variables that need their values in order: bases with their knots, and bands."""

import contextlib
import operator
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from formpen.coding.bases import StrayKnots, TooFewValues
from formpen.coding.codings import SmoothCoding
from formpen.coding.statistics import LARGEST_VALUE
from formpen.coding.variables import Smooth
from formpen.data.bands import in_bands, with_breaks
from formpen.data.columns import read_numbers
from formpen.data.distribution import Distribution, Tally
from formpen.data.expressions import computed_numbers
from formpen.data.frame import Frame
from formpen.data.label_counts import LabelCounts
from formpen.errors import DataError
from formpen.shards.base import Shards
from formpen.syntax import tree
from formpen.text.phrases import counted


class KeptRows(NamedTuple):
    """A piece of the data. The arrays are those of its kept rows."""

    frame: Frame
    rows: np.ndarray | slice
    cases: np.ndarray | None
    weights: np.ndarray | None
    # The cases that place the knots, if not all do.
    training: np.ndarray | None


class Ranking:
    """One reading of the data serves all the variables, each known by its position."""

    def __init__(
        self,
        shards: Shards[KeptRows],
        smooth: Mapping[int, tree.Node],
        banded: Mapping[int, tree.Call],
        has_training: bool,
    ) -> None:
        self._smooth, self._banded, self._has_training = smooth, banded, has_training
        self._tallies = shards.map(_tallies, smooth, banded)

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        with self._tallies.kept() if self._smooth or self._banded else contextlib.nullcontext():
            yield

    def smooth(self, index: int, coding: SmoothCoding) -> Smooth:
        with self._distribution(index, False) as x:
            found = _smooth(self._smooth[index], coding, x)
        if self._has_training:
            # Where a part has too few values to carry the basis, it keeps that of all rows.
            with self._distribution(index, True) as x, contextlib.suppress(DataError):
                found = _smooth(self._smooth[index], coding, x)
        return found

    def bands(self, index: int, in_one_band: LabelCounts) -> tuple[tree.Call, LabelCounts]:
        """The call with its breaks, and the rows of each band."""
        with self._distribution(index, False) as x:
            call = with_breaks(self._banded[index], x)
            counts = x.sum(_band_counts, call)
        rows, weights = (
            np.append(bands[:-1], whole[-1])
            for bands, whole in (
                (counts.rows, in_one_band.rows),
                (counts.weights, in_one_band.weights),
            )
        )
        return call, replace(counts, rows=rows, weights=weights)

    def _distribution(
        self, index: int, of_training: bool
    ) -> contextlib.AbstractContextManager[Distribution]:
        return Distribution.across(self._tallies.map(operator.getitem, (index, of_training)))


def banded_numbers(frame: Frame, call: tree.Call) -> np.ndarray:
    return computed_numbers(frame, call.arguments[0], exact=True)


def _tallies(
    kept: KeptRows, smooth: Mapping[int, tree.Node], banded: Mapping[int, tree.Call]
) -> dict[tuple[int, bool], Tally]:
    tallies = {}
    for index, node in smooth.items():
        x = read_numbers(kept.frame, node)[kept.rows]
        tallies[index, False] = Tally.of(x, kept.cases)
        if kept.training is not None:
            own = kept.training > 0
            tallies[index, True] = Tally.of(x[own], kept.training[own])
    for index, call in banded.items():
        x = banded_numbers(kept.frame, call)[kept.rows]
        tallies[index, False] = Tally.of(x, kept.cases, kept.weights)
    return tallies


def _band_counts(tally: Tally, call: tree.Call) -> LabelCounts:
    return LabelCounts.of(in_bands(call, tally.values), None, tally.cases, tally.weights)


def _smooth(node: tree.Node, coding: SmoothCoding, x: Distribution) -> Smooth:
    if not len(x):
        raise DataError(f"{node} is missing in every row.", node.span, "Remove it.")
    written, extent = coding.written(str(node)), (float(x.low), float(x.high))
    if max(map(abs, extent)) > LARGEST_VALUE:
        raise DataError(f"{node} has values beyond 1e60.", node.span, "Change its units.")
    try:
        basis = coding.learn(x)
    except StrayKnots:
        raise DataError(
            f"the knots of {written} must all differ, and lie between the least and the greatest "
            f"value of {node}: {extent[0]:g} and {extent[1]:g}.",
            node.span,
            "Leave out the others, or give df= in place of knots=.",
        ) from None
    except TooFewValues:
        raise DataError(
            f"{node} has {counted(len(x), 'distinct value')}, from {extent[0]:g} to "
            f"{extent[1]:g}, which cannot carry {written}.",
            node.span,
            "Use fewer columns.",
        ) from None
    return Smooth(node, basis=basis, written=written, extent=extent)
