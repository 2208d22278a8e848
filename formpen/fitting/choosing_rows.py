"""Choose rows: read what the formula uses, and keep the rows that have what it needs."""

import functools
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from formpen.coding.builder import DesignBuilder
from formpen.coding.classes import GapsAdvice
from formpen.coding.offsets import Offsets
from formpen.coding.response import Response
from formpen.coding.survival import SurvivalResponse
from formpen.data.amounts import read_amounts
from formpen.data.columns import label_of_variable, read_labels, read_numbers
from formpen.data.frame import Frame
from formpen.errors import DataError
from formpen.fitting.factor_response import with_classes_stated
from formpen.fitting.parsing import Parsed
from formpen.penalties.kinds import OWN_RIDGE
from formpen.syntax import tree
from formpen.syntax.terms import Atom
from formpen.text.phrases import counted, listing

# Advice that names more variables than this is too long to read.
_MOST_NAMED = 40


class ChosenRows(NamedTuple):
    """The columns as read, for all rows of the data, and which rows to keep."""

    parsed: Parsed
    response: Response | None
    builder: DesignBuilder
    offsets: Offsets
    weights: np.ndarray | None
    counts: np.ndarray | None
    # None if all are kept.
    keep: np.ndarray | None
    dropped: dict[str, int]
    advice: GapsAdvice

    def take(self, values: np.ndarray | None) -> np.ndarray | None:
        return values if values is None or self.keep is None else values[self.keep]


def choose_rows(parsed: Parsed) -> ChosenRows:
    parsed = with_classes_stated(parsed)
    spec, request, frame = parsed.spec, parsed.request, parsed.request.frame
    response: Response | None = None
    stated = spec.stated_family()
    if spec.response and stated and stated.is_survival:
        response = SurvivalResponse(frame, spec.response, stated, parsed.expansion.strata)
    elif spec.response:
        response = Response(frame, spec.response, stated)
    builder = DesignBuilder(frame, parsed.expansion.terms, _gap_rule(parsed))
    offsets = [(node, read_numbers(frame, node)) for node in parsed.expansion.offsets]
    weights = read_amounts(frame, request.weights, "weights")
    counts = read_amounts(frame, request.counts, "counts")

    predictor_gaps = list(builder.missing())
    gaps = [*predictor_gaps, *((node, np.isnan(values)) for node, values in offsets)]
    gaps += [(column, read_labels(frame, column).codes < 0) for column in parsed.splitting]
    causes = list(response.gaps()) if response else []
    advice = functools.partial(_gaps_advice, predictor_gaps, [rows for _, rows in causes])
    causes += [(f"{label_of_variable(node)} missing", rows) for node, rows in gaps]
    for name, values in (("weight", weights), ("count", counts)):
        if values is not None:
            causes += [(f"{name} missing", np.isnan(values)), (f"{name} 0", values == 0)]
    if response:
        causes += response.without_exposure(offsets)
        weights = None if response.takes_as_trials(weights) else weights
    keep, dropped = _rows_left(frame, causes + request.excluded, advice)
    return ChosenRows(parsed, response, builder, offsets, weights, counts, keep, dropped, advice)


def _gap_rule(parsed: Parsed) -> Callable[[Atom], bool]:
    """Whether the rows that lack a variable are kept: by default, if all its terms are penalized.

    Filling gaps serves prediction, but biases the estimates and tests that free terms are for,
    as are the random effects and smooths beside them.
    """
    request, pairs = parsed.request, zip(parsed.expansion.terms, parsed.penalties, strict=True)
    if request.missing:
        return lambda _: request.missing == "keep"
    free = {
        atom.key
        for term, penalty in pairs
        if not penalty.penalizes or penalty is OWN_RIDGE
        for atom in term.atoms
    }
    return lambda atom: request.earlier_gaps.get(atom.key, atom.key not in free)


def _gaps_advice(
    gaps: list[tuple[tree.Node, np.ndarray]], response_gaps: list[np.ndarray], wanted: np.ndarray
) -> str:
    """Names the emptiest variables, enough of them to regain most of the wanted rows."""
    complete = ~np.any([np.zeros_like(wanted), *response_gaps], axis=0)
    wanted = wanted & complete
    half, emptiest = wanted.sum() / 2, []
    for node, rows in sorted(gaps, key=lambda gap: np.count_nonzero(gap[1] & wanted)):
        if np.count_nonzero(complete & ~rows & wanted) > half:
            complete &= ~rows
        else:
            emptiest.append(str(node))
    if not emptiest or not half:
        return ""
    named = emptiest[::-1][:_MOST_NAMED]
    more = f" and {len(emptiest) - len(named):,} more" * (len(emptiest) > len(named))
    return (
        f"Remove the emptiest variables with - {' - '.join(named)}{more}, which leaves "
        f"{counted(int(complete.sum()), 'row')}; or keep the rows with gaps: "
        'missing="keep".'
    )


def _rows_left(
    frame: Frame, causes: Iterable[tuple[str, np.ndarray]], advice: GapsAdvice
) -> tuple[np.ndarray | None, dict[str, int]]:
    """A row that is left out is counted under each of its causes."""
    keep = np.ones(len(frame), bool)
    by_cause: dict[str, np.ndarray] = {}
    for cause, rows in causes:
        if rows.any():
            by_cause[cause] = by_cause[cause] | rows if cause in by_cause else rows
            keep &= ~rows
    dropped = {cause: int(rows.sum()) for cause, rows in by_cause.items()}
    if not len(frame):
        raise DataError("the data has no rows.")
    if not keep.any():
        ranked = sorted(dropped.items(), key=lambda item: -item[1])
        raise DataError(
            f"no rows are left of {len(frame):,}: "
            f"{listing(f'{cause} in {count:,}' for cause, count in ranked)}.",
            hint=advice(np.ones(len(frame), bool)),
        )
    return keep if dropped else None, dropped
