"""The recorded transforms as a table."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from formpen.coding.bases import BSplines
from formpen.coding.coded_terms import CodedTerm, Part
from formpen.coding.layout import Layout
from formpen.coding.statistics import ColumnStatistics
from formpen.coding.transform import contrast_moments
from formpen.coding.variables import Factor, Numeric, Smooth
from formpen.syntax.banding import is_banding

_FIELDS = ["term", "coding", "centre", "scale", "levels", "reference", "knots"]


def transforms_table(
    terms: Sequence[CodedTerm], layout: Layout, statistics: ColumnStatistics
) -> pd.DataFrame:
    """A row for each coded column; an interaction's cells hold a tuple, an item for each side."""
    rows = []
    for term in terms:
        sides = [_records(part, layout, statistics) for part in reversed(term.parts)]
        for records in itertools.product(*sides):
            coding, *rest = zip(*reversed(records), strict=True)
            cells = rest if len(sides) > 1 else [values[0] for values in rest]
            rows.append((term.label, ":".join(coding), *cells))
    return pd.DataFrame(
        rows, index=[name for term in terms for name in term.names], columns=_FIELDS
    )


def centres_and_scales(
    part: Part, layout: Layout, statistics: ColumnStatistics
) -> tuple[np.ndarray, np.ndarray]:
    """What is subtracted from each of the part's columns, and what it is then divided by."""
    mean, deviation = np.zeros(part.width), np.ones(part.width)
    own = slice(part.value_width)
    if part.rotation:
        columns = layout.value_span(part.index)
        mean[own] = statistics.mean[0, columns] @ statistics.rotation(part, layout)
    elif isinstance(part.variable, Numeric):
        columns = layout.value_span(part.index)
        mean[own] = statistics.mean[0, columns] + part.variable.shift
        ddof = part.coding.settings.get("ddof", 1)
        deviation[own] = statistics.deviation(statistics.variance[:, columns], ddof)[0]
    elif part.contrast and part.scaled:
        (own_mean,), (own_deviation,) = contrast_moments(part, part.contrast, statistics)
        constant = 0 if part.contrast.constant is None else part.contrast.constant
        mean[: len(own_mean)], deviation[: len(own_mean)] = own_mean + constant, own_deviation
    return mean * part.centred + 0.0, deviation if part.scaled else np.ones(part.width)


def _records(part: Part, layout: Layout, statistics: ColumnStatistics) -> list[tuple[Any, ...]]:
    levels = reference = knots = None
    if isinstance(part.variable, Factor) and part.contrast:
        levels = list(map(str, part.variable.levels))
        if "ref" in part.coding.settings and part.contrast.base is not None:
            reference = levels[part.contrast.base]
        if is_banding(node := part.variable.node):
            knots = list(node.breaks or ())
    if isinstance(part.variable, Smooth) and isinstance(part.variable.basis, BSplines):
        knots = part.variable.basis.knots.tolist()
    centres, scales = centres_and_scales(part, layout, statistics)
    pairs = zip(centres.tolist(), scales.tolist(), strict=True)
    return [(part.coding.name, centre, scale, levels, reference, knots) for centre, scale in pairs]
