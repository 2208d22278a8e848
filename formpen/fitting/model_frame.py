"""Learn the coding: the chosen rows, with all that is learned from them once for every fold."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from formpen.coding.coded_terms import CodedTerm
from formpen.coding.design import DesignSpec
from formpen.coding.number_sums import Sketch
from formpen.coding.response import ResponseSums
from formpen.coding.survival import SurvivalResponse
from formpen.coding.variables import Factor
from formpen.data.frame import Frame
from formpen.data.label_counts import LabelCounts
from formpen.errors import DataError, FormulaError
from formpen.families import Family, Gaussian
from formpen.fitting.choosing_rows import ChosenRows, choose_rows
from formpen.fitting.frame_rows import FrameRows
from formpen.fitting.frequency_table import has_no_row_twice
from formpen.fitting.kept_rows import Place, for_ranking, frame_rows, with_levels
from formpen.fitting.parsing import parse_terms
from formpen.fitting.request import Request
from formpen.fitting.selection.folds import Arrange, Partition
from formpen.formula.formula import Formula
from formpen.formula.rules import Criterion, Fixed, Reml, Validation, fold_column
from formpen.formula.specification import Specification
from formpen.penalties.constraints import Constraint
from formpen.penalties.kinds import OWN_RIDGE, Penalty
from formpen.shards.base import Shards, added
from formpen.syntax import tree
from formpen.syntax.terms import Expansion, Term

# Folds dealt by hand seldom number more, and fewer clusters are too few to resample.
_MOST_PLAIN_FOLDS = 10


@dataclass(frozen=True)
class ModelFrame:
    """What was learned from the rows, which are in `shards`."""

    formula: Formula
    request: Request
    spec: Specification
    design_spec: DesignSpec
    penalties: list[Penalty]
    constraints: list[tuple[CodedTerm, Constraint]]
    family: Family
    shards: Shards[FrameRows]
    # How many rows are kept, and how many cases they stand for.
    count: int
    case_count: float
    # Which of the arrays that may be None the rows have: offset, weights, cases and trials.
    given: frozenset[str]
    # How many rows were left out, by cause; a row with two causes counts under both.
    dropped: dict[str, int]
    dropped_rows: int
    # The columns that `.` passed over, and what each seems to be.
    left_out: dict[str, str]
    # What the columns hold, apart from those of numbers.
    column_types: dict[str, str]
    # Any one value in the midst of the responses less their offsets, if they are numbers.
    typical_response: float
    # The kinds of row that the family needs, and that these rows lack.
    lacking: list[str]
    # The labels of a column of folds, with their cases before any subset was taken.
    fold_levels: LabelCounts | None
    # Whether the call gave weights, and they are not the counts of a frequency table.
    has_sampling_weights: bool = False
    as_written: Sequence[Term] = ()

    @property
    def frame(self) -> Frame:
        return self.request.frame

    @property
    def clusters(self) -> tree.Name | None:
        """The column whose rows are not independent, and so stay together."""
        rule = self.spec.rule
        if isinstance(rule, Validation) and rule.by:
            return rule.by
        if (folds := fold_column(rule)) and not self.request.clusters:
            assert self.fold_levels
            return folds if len(self.fold_levels.present) > _MOST_PLAIN_FOLDS else None
        return self.request.clusters

    @property
    def sampled_clusters(self) -> tree.Name | None:
        """The units of standard errors and the bootstrap: the call's, or else the folds'."""
        return self.request.stated_clusters or self.clusters

    def subset(self, partition: Partition) -> ModelFrame:
        """Some of the rows, with the levels and codings that were learned from all."""
        sizes = self.shards.each(_size_of, partition.arrange, self.family)
        firsts = [0, *itertools.accumulate(size.rows for size in sizes[:-1])]
        shards = self.shards.map(_subset, partition.arrange, own=firsts)
        return self._with_shards(shards, added(sizes))

    def with_rows(self, rows: FrameRows) -> ModelFrame:
        """Other rows, all in memory, under the same coding."""
        return self._with_shards(
            Shards(rows), _Size.of(rows.y, rows.offset, rows.cases, self.family)
        )

    def _with_shards(self, shards: Shards[FrameRows], size: _Size) -> ModelFrame:
        return replace(
            self,
            shards=shards,
            count=size.rows,
            case_count=size.cases,
            given=self.given - {"cases"} | ({"cases"} if size.have_cases else set()),
            typical_response=float(size.sketch.medians[0]),
            lacking=_lacking(size.occurrences),
        )

    def is_frequency_table(self) -> bool:
        """Whole-number weights, only categories, and no row twice."""
        is_weighted = "weights" in self.given and "cases" not in self.given
        return is_weighted and bool(self.family.classes) and not self.has_sampling_weights

    @property
    def tunes_alpha(self) -> bool:
        return any(penalty.tunes_alpha and penalty.penalizes for penalty in self.spec.penalties)

    def require_estimable(self) -> None:
        if not self.design_spec.width:
            raise FormulaError("the model has no terms and no intercept.", self.formula.terms.span)
        random = [term for term in self.design_spec.terms if term.is_random]
        rule = self.spec.rule
        if random and not self.by_reml and (isinstance(rule, Criterion) or rule == Fixed(0)):
            raise FormulaError(
                f"beside {random[0]}, λ must be above 0, or be chosen by cv, holdout or reml.",
                self.formula.penalty.span if self.formula.penalty else None,
            )
        for kind in self.lacking:
            raise DataError(f"no row has {self.spec.response} {kind}, so no intercept is finite.")

    @property
    def is_penalized(self) -> bool:
        return any(term.penalized and term.stop > term.start for term in self.design_spec.terms)

    @property
    def by_reml(self) -> bool:
        """Whether each penalized term has a λ of its own."""
        shared = (p for p in self.penalties if p.penalizes and p is not OWN_RIDGE)
        return self.is_penalized and (isinstance(self.spec.rule, Reml) or not any(shared))

    @property
    def needs_tuning(self) -> bool:
        """Whether there is a λ, an α or a blend to choose."""
        rule = self.spec.rule
        has_more = self.tunes_alpha or len(self.spec.relax) > 1
        is_given = isinstance(rule, Fixed) and not (has_more and rule.value)
        return not is_given and self.is_penalized and not self.by_reml


def model_frame_of(formula: Formula, request: Request) -> ModelFrame:
    model_frame = learn_coding(choose_rows(parse_terms(formula, request)))
    model_frame.require_estimable()
    return model_frame


def learn_coding(rows: ChosenRows) -> ModelFrame:
    """The family, classes, levels, knots and contrasts, from the kept rows alone."""
    parsed, survey, request = rows.parsed, rows.survey, rows.parsed.request
    expansion, family = parsed.expansion, _family(rows)
    _check_family(family, expansion, parsed.spec)
    response = survey.response or ResponseSums()
    before = np.cumsum(rows.sizes, axis=0) - rows.sizes
    places = [Place(i, *own) for i, own in enumerate(np.hstack([before, rows.sizes]).tolist())]
    shards = rows.shards.map(frame_rows, family, response.has_shares, own=places)
    variables, terms = rows.reading.builder.learn(
        survey.variables,
        shards.map(for_ranking, request.training_cases),
        rows.finder,
        [penalty.penalizes for penalty in parsed.penalties],
        expansion.intercept,
        request.training_cases is not None,
    )
    factors = [variable for variable in variables if isinstance(variable, Factor)]
    shards = shards.map(with_levels, factors)
    # A bare column may turn out to be coded just as another term writes it; the first stands.
    firsts = list(range(len(terms)))
    if len(variables) < len(terms):
        seen: dict[frozenset[str], int] = {}
        firsts = [seen.setdefault(frozenset(map(str, t.parts)), i) for i, t in enumerate(terms)]
    distinct = sorted(set(firsts))
    design_spec = DesignSpec(
        variables,
        [terms[i] for i in distinct],
        expansion.intercept,
        expansion.offsets,
        lambda name: name not in request.frame.names,
    )
    all_rows, count = rows.sizes.sum(axis=0).tolist()
    is_weighted = request.weights is not None and not response.has_shares
    has_trials = "trials" in family.settings
    given = {
        "offset": bool(expansion.offsets),
        "weights": is_weighted or has_trials,
        "cases": request.counts is not None,
        "trials": has_trials,
    }
    may_be_table = (
        bool(family.classes and survey.heavy)
        and not (given["cases"] or survey.fractional)
        and all(number.indicator for number in design_spec.layout.numerics)
    )
    is_table = may_be_table and has_no_row_twice(shards, design_spec)
    return ModelFrame(
        parsed.formula,
        request,
        parsed.spec,
        design_spec,
        [parsed.penalties[i] for i in distinct],
        [(terms[firsts[i]], constraint) for i, constraint in parsed.constraints],
        family,
        shards,
        count,
        survey.cases,
        frozenset(name for name, has in given.items() if has),
        rows.dropped,
        all_rows - count,
        parsed.left_out,
        survey.types.others,
        float(response.sketch.medians[0]),
        [] if response.has_shares or family.classes else _lacking(response.occurs),
        survey.folds and survey.folds.settled(),
        has_sampling_weights=is_weighted and not is_table,
        as_written=expansion.as_written,
    )


def _family(rows: ChosenRows) -> Family:
    node, stated = rows.reading.response, rows.reading.stated
    if node is None:
        return Gaussian()
    if rows.survey.response is None:
        whole = rows.shards.whole("a Cox model")
        assert isinstance(whole.response, SurvivalResponse)
        return whole.response.learn(whole.keep, rows.advice)
    all_rows = int(rows.sizes[:, 0].sum())
    return rows.survey.response.family(node, stated, all_rows, rows.finder, rows.advice)


def _lacking(occurrences: Mapping[str, int]) -> list[str]:
    return [kind for kind, count in occurrences.items() if not count]


class _Size(NamedTuple):
    rows: int
    cases: float
    have_cases: int
    occurrences: dict[str, int]
    sketch: Sketch

    @classmethod
    def of(
        cls, y: np.ndarray, offset: np.ndarray | None, cases: np.ndarray | None, family: Family
    ) -> _Size:
        total = float(len(y) if cases is None else cases.sum())
        needed = {kind: int(rows.any()) for kind, rows in family.needed_rows(y).items()}
        return cls(len(y), total, cases is not None, needed, Sketch.of(y, offset))


def _size_of(rows: FrameRows, arrange: Arrange, family: Family) -> _Size:
    found = arrange(rows)
    return _Size.of(found.take(rows.y), found.take(rows.offset), found.cases, family)


def _subset(rows: FrameRows, first_kept: int, arrange: Arrange) -> FrameRows:
    return replace(rows.subset(arrange(rows)), first_kept=first_kept)


def _check_family(family: Family, expansion: Expansion, spec: Specification) -> None:
    if expansion.offsets and not family.offset_sign:
        problem = f"a {family.name} model has no offset: it would move all classes alike."
        raise FormulaError(problem, expansion.offsets[0].span)
    if family.has_thresholds and not expansion.intercept:
        problem = (
            f"the intercepts of an {family.name} model are its cut-points, and cannot be removed."
        )
        raise FormulaError(problem, spec.right_side.span)
