"""Choose rows: keep those that have what the formula needs, and sum up what they hold."""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from formpen import limits
from formpen.coding.builder import DesignBuilder, VariableSums
from formpen.coding.column_types import ColumnTypes
from formpen.coding.response import ResponseSums
from formpen.coding.survival import SurvivalResponse
from formpen.data.columns import Labelled, columns_of, read_labels
from formpen.data.frame import Frame
from formpen.data.label_counts import Finder, LabelCounts
from formpen.errors import DataError
from formpen.fitting.factor_response import with_classes_stated
from formpen.fitting.gaps_advice import Gaps, gaps_advice
from formpen.fitting.parsing import Parsed
from formpen.fitting.read_rows import Cause, Reading, ReadRows, product, read_rows
from formpen.formula.rules import fold_column
from formpen.penalties.kinds import OWN_RIDGE
from formpen.shards.base import Shards, added
from formpen.syntax import tree
from formpen.syntax.terms import Atom
from formpen.text.phrases import listing


class Survey(NamedTuple):
    """All that one reading of the data says, in a form that adds up over its pieces."""

    dropped: dict[Cause, int]
    cases: float
    response: ResponseSums | None
    variables: VariableSums
    types: ColumnTypes
    # The labels of a column of folds, with their cases.
    folds: LabelCounts | None
    # Rows whose weight is above 1, and rows whose weight is no whole number.
    heavy: int
    fractional: int


class ChosenRows(NamedTuple):
    parsed: Parsed
    reading: Reading
    shards: Shards[ReadRows]
    survey: Survey
    # For each piece, its rows and its kept rows.
    sizes: np.ndarray

    @property
    def dropped(self) -> dict[str, int]:
        by_text = Counter[str]()
        for (_, _, text), count in sorted(self.survey.dropped.items()):
            by_text[text] += count
        return dict(by_text)

    @property
    def finder(self) -> Finder:
        return Finder(self.shards.map(_frame_and_keep))

    def advice(self, is_wanted: Callable[[Labelled], np.ndarray] | None = None) -> str:
        """How to regain rows lost to gaps: any, or those that a test picks by their classes."""
        builder = self.reading.builder
        lacking = sorted(i for group, i, _ in self.survey.dropped if group == 1)
        names = {i: str(builder.nodes[i]) for i in lacking}
        return gaps_advice(self.shards.map(_gaps, builder, is_wanted), names)


def choose_rows(parsed: Parsed) -> ChosenRows:
    frame = parsed.request.frame
    with frame.reading():
        parsed = with_classes_stated(parsed)
        reading = _reading(parsed)
        names = itertools.chain(columns_of(frame, reading.nodes), parsed.request.also_read)
        shards = frame.pieces(names).map(read_rows, reading)
        folds = fold_column(parsed.spec.rule)
        merge = functools.partial(_merged, reading)
        survey, sizes = shards.total(_survey, reading, folds, merge=merge)
    rows = ChosenRows(parsed, reading, shards, survey, np.array(sizes))
    count, kept = rows.sizes.sum(axis=0).tolist()
    if not count:
        raise DataError("the data has no rows.")
    if not kept:
        ranked = sorted(rows.dropped.items(), key=lambda item: -item[1])
        raise DataError(
            f"no rows are left of {count:,}: "
            f"{listing(f'{cause} in {lost:,}' for cause, lost in ranked)}.",
            hint=rows.advice(),
        )
    return rows


def _reading(parsed: Parsed) -> Reading:
    spec, request, expansion = parsed.spec, parsed.request, parsed.expansion
    return Reading(
        spec.response,
        spec.stated_family(),
        expansion.strata,
        DesignBuilder(request.frame, expansion.terms, _gap_rule(parsed)),
        expansion.offsets,
        request.weights,
        request.counts,
        parsed.splitting,
        request.excluded,
    )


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


type _Answer = tuple[Survey, list[tuple[int, int]]]


def _survey(rows: ReadRows, reading: Reading, folds: tree.Name | None) -> _Answer:
    frame, keep, response, builder = rows.frame, rows.keep, rows.response, reading.builder
    cases, weights = rows.take(rows.counts), rows.take(rows.weights)
    is_summed = response and not isinstance(response, SurvivalResponse)
    survey = Survey(
        rows.dropped,
        float(rows.kept_count if cases is None else cases.sum()),
        response.sums(keep, rows.offsets, weights is not None) if response and is_summed else None,
        builder.sums(rows.values, keep, cases, product(rows.fitting_weights, cases)),
        ColumnTypes.of(frame, [*builder.nodes, *reading.offsets]),
        LabelCounts.of(read_labels(frame, folds), keep, cases) if folds else None,
        0 if weights is None else int((weights > 1).sum()),
        0 if weights is None else int((weights != np.floor(weights)).sum()),
    )
    return survey, [(len(frame), rows.kept_count)]


def _merged(reading: Reading, answers: Sequence[_Answer]) -> _Answer:
    survey: Survey = added([survey for survey, _ in answers])
    # A column that differs in every row must not be gathered whole, only to be refused.
    factors = survey.variables.factors
    labelled = list(zip(reading.builder.nodes[::-1], factors[::-1], strict=False))
    if reading.response and survey.response and survey.response.labels:
        labelled.append((reading.response, survey.response.labels))
    for node, counts in labelled:
        if np.count_nonzero(counts.rows) > limits.COLUMNS:
            problem = f"{node} has more levels than the limit of {limits.COLUMNS:,}."
            raise DataError(problem, node.span)
    return survey, [size for _, sizes in answers for size in sizes]


def _frame_and_keep(rows: ReadRows) -> tuple[Frame, np.ndarray | None]:
    return rows.frame, rows.keep


def _gaps(
    rows: ReadRows, builder: DesignBuilder, is_wanted: Callable[[Labelled], np.ndarray] | None
) -> Gaps:
    wanted, response = np.ones(len(rows.frame), bool), rows.response
    answered = ~np.any([~wanted, *(gaps for _, gaps in (response.gaps() if response else ()))], 0)
    if response and is_wanted:
        wanted = is_wanted(response.labels)
    return Gaps(dict(builder.missing(rows.values)), answered, wanted)
