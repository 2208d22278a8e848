"""Learn the coding: the chosen rows, with all that is learned from them once for every fold."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from formpen.coding.coded_terms import CodedTerm
from formpen.coding.design import DesignSpec
from formpen.coding.offsets import require_link_scale, total_offset
from formpen.coding.survival import SurvivalResponse
from formpen.data.columns import read_labels
from formpen.data.frame import Frame
from formpen.data.values import Values
from formpen.errors import DataError, FormulaError
from formpen.families import Family, Gaussian
from formpen.families.follow_up import FollowUp
from formpen.fitting.choosing_rows import ChosenRows, choose_rows
from formpen.fitting.frame_rows import FrameRows
from formpen.fitting.parsing import parse_terms
from formpen.fitting.request import Request
from formpen.fitting.selection.folds import Arrange, Partition
from formpen.formula.formula import Formula
from formpen.formula.rules import Criterion, Fixed, Reml, Validation, fold_column
from formpen.formula.specification import Specification
from formpen.penalties.constraints import Constraint
from formpen.penalties.kinds import OWN_RIDGE, Penalty
from formpen.shards.base import Shards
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
    # Whether the call gave weights, and they are not the counts of a frequency table.
    has_sampling_weights: bool = False
    as_written: Sequence[Term] = ()

    @property
    def frame(self) -> Frame:
        return self.request.frame

    @property
    def _whole(self) -> FrameRows:
        return self.shards.whole("this")

    @property
    def column_values(self) -> Values:
        return self._whole.column_values

    @property
    def positions(self) -> np.ndarray | None:
        return self._whole.positions

    @property
    def y(self) -> np.ndarray:
        return self._whole.y

    @property
    def offset(self) -> np.ndarray | None:
        return self._whole.offset

    @property
    def weights(self) -> np.ndarray | None:
        return self._whole.weights

    @property
    def cases(self) -> np.ndarray | None:
        return self._whole.cases

    @property
    def trials(self) -> np.ndarray | None:
        return self._whole.trials

    @property
    def follow_up(self) -> FollowUp | None:
        return self._whole.follow_up

    @property
    def rows(self) -> np.ndarray | slice:
        return self._whole.rows

    @property
    def kept(self) -> np.ndarray:
        return self._whole.kept

    @property
    def total_weights(self) -> np.ndarray:
        return self._whole.total_weights

    @property
    def clusters(self) -> tree.Name | None:
        """The column whose rows are not independent, and so stay together."""
        rule = self.spec.rule
        if isinstance(rule, Validation) and rule.by:
            return rule.by
        if (folds := fold_column(rule)) and not self.request.clusters:
            codes = read_labels(self.frame, folds).codes[self.rows]
            return folds if np.count_nonzero(np.bincount(codes)) > _MOST_PLAIN_FOLDS else None
        return self.request.clusters

    @property
    def sampled_clusters(self) -> tree.Name | None:
        """The units of standard errors and the bootstrap: the call's, or else the folds'."""
        return self.request.stated_clusters or self.clusters

    def subset(self, partition: Partition) -> ModelFrame:
        """Some of the rows, with the levels and codings that were learned from all."""
        counts, cases = zip(*self.shards.each(_size_of, partition.arrange), strict=True)
        firsts = [0, *itertools.accumulate(counts[:-1])]
        shards = self.shards.map(_subset, partition.arrange, own=firsts)
        return replace(self, shards=shards, count=sum(counts), case_count=float(sum(cases)))

    def with_rows(self, rows: FrameRows) -> ModelFrame:
        """Other rows, all in memory, under the same coding."""
        return replace(self, **_holding(rows))

    def is_frequency_table(self) -> bool:
        """Whole-number weights, only categories, and no row twice."""
        weights = self.weights
        if weights is None or self.cases is not None or not self.family.classes:
            return False
        if not all(number.indicator for number in self.design_spec.layout.numerics):
            return False
        if weights.max() <= 1 or (weights != np.floor(weights)).any():
            return False
        columns = [found.codes for found in self.column_values.labelled]
        columns += [row for _, slab in self.column_values.slabs() for row in slab]
        kept = [column[self.rows] for column in columns]
        # NaN would make every row with a gap distinct.
        cells = np.nan_to_num(np.column_stack([self.y, *kept]), nan=-1)
        return len(np.unique(cells, axis=0)) == len(weights)

    def linear_predictors(self, raw: np.ndarray) -> np.ndarray:
        return self._whole.linear_predictors(self.design_spec, raw)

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
        for kind, rows in self.family.needed_rows(self.y).items():
            if not rows.any():
                raise DataError(
                    f"no row has {self.spec.response} {kind}, so no intercept is finite."
                )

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
    parsed, response, keep = rows.parsed, rows.response, rows.keep
    frame, expansion = parsed.request.frame, parsed.expansion
    family = response.learn(keep, bool(rows.offsets), rows.advice) if response else Gaussian()
    count = len(frame) if keep is None else int(keep.sum())
    y = response.values(family, keep) if response else np.zeros(count)
    _check_family(family, expansion, parsed.spec)
    if (offset := total_offset(frame, rows.offsets, keep, family)) is not None:
        require_link_scale(rows.offsets, offset, y, family)
    trials, cases = rows.take(response.trials if response else None), rows.take(rows.counts)
    weights = _product(rows.take(rows.weights), trials)
    penalized = [penalty.penalizes for penalty in parsed.penalties]
    variables, terms = rows.builder.learn(
        keep,
        cases,
        _product(weights, cases),
        penalized,
        expansion.intercept,
        parsed.request.training_cases,
    )
    # A bare column may turn out to be coded just as another term writes it; the first stands.
    firsts = list(range(len(terms)))
    if len(variables) < len(terms):
        seen: dict[frozenset[str], int] = {}
        firsts = [seen.setdefault(frozenset(map(str, t.parts)), i) for i, t in enumerate(terms)]
    distinct = sorted(set(firsts))
    piece = FrameRows(
        frame,
        rows.builder.column_values,
        None if keep is None else np.flatnonzero(keep),
        y,
        offset,
        weights,
        cases,
        trials,
        response.follow_up(keep) if isinstance(response, SurvivalResponse) else None,
    )
    model_frame = ModelFrame(
        parsed.formula,
        parsed.request,
        parsed.spec,
        DesignSpec(
            variables,
            [terms[i] for i in distinct],
            expansion.intercept,
            expansion.offsets,
            lambda name: name not in parsed.request.frame.names,
        ),
        [parsed.penalties[i] for i in distinct],
        [(terms[firsts[i]], constraint) for i, constraint in parsed.constraints],
        family,
        dropped=rows.dropped,
        dropped_rows=len(frame) - count,
        left_out=parsed.left_out,
        **_holding(piece),
    )
    is_sampled = rows.weights is not None and not model_frame.is_frequency_table()
    return replace(model_frame, has_sampling_weights=is_sampled, as_written=expansion.as_written)


def _size_of(rows: FrameRows, arrange: Arrange) -> tuple[int, float]:
    found = arrange(rows)
    return found.edges[-1], found.edges[-1] if found.cases is None else found.cases.sum()


def _subset(rows: FrameRows, first_kept: int, arrange: Arrange) -> FrameRows:
    return replace(rows.subset(arrange(rows)), first_kept=first_kept)


def _holding(rows: FrameRows) -> dict[str, Any]:
    optional = ("offset", "weights", "cases", "trials")
    return {
        "shards": Shards(rows),
        "count": len(rows.y),
        "case_count": float(len(rows.y) if rows.cases is None else rows.cases.sum()),
        "given": frozenset(name for name in optional if getattr(rows, name) is not None),
    }


def _product(a: np.ndarray | None, b: np.ndarray | None) -> np.ndarray | None:
    return b if a is None else a if b is None else a * b


def _check_family(family: Family, expansion: Expansion, spec: Specification) -> None:
    if expansion.offsets and not family.offset_sign:
        problem = f"a {family.name} model has no offset: it would move all classes alike."
        raise FormulaError(problem, expansion.offsets[0].span)
    if family.has_thresholds and not expansion.intercept:
        problem = (
            f"the intercepts of an {family.name} model are its cut-points, and cannot be removed."
        )
        raise FormulaError(problem, spec.right_side.span)
