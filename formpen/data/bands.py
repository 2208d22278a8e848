"""Cuts a number into ordered bands, of which the first and the last are open."""

import itertools
from dataclasses import replace
from decimal import ROUND_CEILING, Decimal

import numpy as np

from formpen.data.distribution import Distribution
from formpen.data.levels import label_of
from formpen.data.series import Labelled
from formpen.syntax import tree
from formpen.syntax.banding import is_banding, read_banding

# A break between equally wide bands may move by this share of a band to become a round number.
_LEEWAY = 1e-3


def in_one_band(node: tree.Node) -> tree.Node:
    """Until the rows are chosen there are no breaks, and one band shows where x is missing."""
    return replace(node, breaks=()) if is_banding(node) else node


def with_breaks(call: tree.Call, x: Distribution) -> tree.Call:
    """The call, with the inner breaks that it has for these training values."""
    settings = read_banding(call)
    if isinstance(given := settings.get("breaks"), tuple):
        return replace(call, breaks=_inner_breaks(call, given, x))
    if len(x) < 2:
        return replace(call, breaks=())
    if given:
        return replace(call, breaks=_even_breaks(x, given, closes_right(call)))
    return replace(call, breaks=_quantile_breaks(x, settings["bands"]))


def in_bands(call: tree.Call, x: np.ndarray) -> Labelled:
    assert call.breaks is not None
    codes = np.searchsorted(call.breaks, x, "left" if closes_right(call) else "right")
    codes[np.isnan(x)] = -1
    labels = [interval(call, band, band) for band in range(len(call.breaks) + 1)]
    if len(named := read_banding(call).get("labels", ())) == len(labels):
        labels = list(named)
    return Labelled(codes.astype(np.int16), labels, ordered=True, declared=True, listed=True)


def interval(call: tree.Call, first: int, last: int) -> str:
    """The range from one band to another, such as (18, 65]."""
    assert call.breaks is not None
    low = label_of(call.breaks[first - 1]) if first else "-inf"
    high = label_of(call.breaks[last]) if last < len(call.breaks) else "inf"
    right = closes_right(call)
    opening, closing = "[" if first and not right else "(", "]" if high != "inf" and right else ")"
    return f"{opening}{low}, {high}{closing}"


def joined_labels(node: tree.Node, levels: list[str], members: list[int]) -> list[str]:
    """The labels of some levels, with each run of neighbouring bands as one range."""
    if not is_banding(node) or any(option.name == "labels" for option in node.options):
        return [levels[k] for k in members]
    count = len(node.breaks or ()) + 1
    bands = [k for k in members if k < count and levels[k] == interval(node, k, k)]
    runs = itertools.groupby(enumerate(bands), lambda pair: pair[1] - pair[0])
    ends = ([k for _, k in run] for _, run in runs)
    others = sorted(set(members) - set(bands))
    return [*(interval(node, run[0], run[-1]) for run in ends), *(levels[k] for k in others)]


def closes_right(call: tree.Call) -> bool:
    right = tuple(option for option in call.options if option.name == "right")
    # Reading thousands of breaks again for each band's label would take seconds.
    return not right or read_banding(tree.Call("cut", (call, tree.Number("2")), right))["right"]


def _inner_breaks(call: tree.Call, given: tuple[float, ...], x: Distribution) -> tuple[float, ...]:
    """An outer break with no rows beyond it only says where the data end, as in R."""
    settings, right = read_banding(call), closes_right(call)
    if "labels" in settings:
        return given[1:-1]
    low, high = x.low, x.high
    excludes = not settings.get("include.lowest", False)
    has_below = low < given[0] or (low == given[0] and right and excludes)
    has_above = high > given[-1] or (high == given[-1] and not right and excludes)
    return given[not has_below : len(given) - (not has_above)]


def _quantile_breaks(x: Distribution, bands: int) -> tuple[float, ...]:
    """They part the rows as R's default quantiles do. Tied rows stay together."""
    ranks = np.arange(1, bands) * (int(x.cases) - 1) // bands
    # Where the greatest value fills a band or more, the break goes below it.
    lasts = np.unique(np.minimum(x.places_of_cases(ranks), len(x) - 2))
    return tuple(map(_roundest, *x.at(np.array([lasts, lasts + 1])), strict=True))


def _even_breaks(x: Distribution, bands: int, right: bool) -> tuple[float, ...]:
    """Bands that close on the left are the mirror image of those of -x."""
    low, high = (x.low, x.high) if right else (-x.high, -x.low)
    edges = np.unique(np.linspace(low, high, bands + 1)[1:-1])
    edges = edges[edges < high]
    above = x.at(x.places(edges, "right")) if right else -x.at(x.places(-edges) - 1)
    limits = np.minimum(above, edges + _LEEWAY * (high - low) / bands)
    breaks = tuple(dict.fromkeys(map(_roundest, edges, limits, strict=True)))
    return breaks if right else tuple(0.0 - edge for edge in reversed(breaks))


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits from `low` up to, but not including, `high`."""
    typed = Decimal(str(low))
    coarsest = Decimal(str(max(abs(low), abs(high)))).adjusted() + 1
    for place in itertools.count(coarsest, -1):
        steps = typed.scaleb(-place).to_integral_value(ROUND_CEILING)
        if (found := float(steps.scaleb(place))) < high or found == low:
            break
    return found + 0.0
