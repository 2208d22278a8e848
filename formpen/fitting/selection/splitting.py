"""The splits that a rule for λ asks for, checked against the sample."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from formpen import limits
from formpen.coding.coded_terms import CodedTerm, Part
from formpen.data import levels
from formpen.data.columns import read_labels, read_numbers
from formpen.errors import DataError
from formpen.fitting.model_frame import ModelFrame
from formpen.fitting.selection.folds import FoldMemory, Partition, Splitter
from formpen.formula.rules import CrossValidation, Holdout, fold_column, splitting_columns
from formpen.syntax import tree
from formpen.text.phrases import counted

_FIXED_LAMBDA = "Give λ a value, as in lasso(λ=1)"
# A few levels seen in one cluster alone just get the mean effect; most rows must not need that.
_LEAST_ESTIMABLE = 0.5


class Plan(NamedTuple):
    splits: list[Partition]
    method: str
    notes: list[str]
    memory: FoldMemory | None = None


def plan_splits(
    sample: ModelFrame, rule: CrossValidation | Holdout, earlier: FoldMemory | None
) -> Plan:
    if not splitting_columns(rule):
        rule = replace(rule, by=sample.clusters)
    if clusters := rule.by or fold_column(rule):
        _refuse_free_clusters(sample, clusters)
    plan = _folds(sample, rule) if isinstance(rule, CrossValidation) else _holdout(sample, rule)
    given = rule.folds if isinstance(rule, CrossValidation) else rule.rows
    if sample.cases is None and isinstance(given, int | float):
        plan = _remembered(sample, rule, plan, earlier)
    for split in plan.splits:
        _require_events(sample, split, rule.metric == "auc")
    return plan


def _remembered(
    sample: ModelFrame, rule: CrossValidation | Holdout, plan: Plan, earlier: FoldMemory | None
) -> Plan:
    """Rows, or clusters, that were dealt in the same way before keep their folds."""
    splits, remembered = [], []
    for repeat, split in enumerate(plan.splits):
        labels = split.labels()
        in_frame = np.full(len(sample.frame), -1, labels.dtype)
        if earlier and earlier.method == plan.method:
            in_frame = earlier.labels[repeat].copy()
            known = in_frame[sample.rows]
            if rule.by:
                clusters = _groups(sample, rule.by)
                by_cluster = np.full(clusters.max() + 1, -1)
                np.maximum.at(by_cluster, clusters, known)
                known = by_cluster[clusters]
            kept = Partition.by_part(merged := np.where(known >= 0, known, labels), None)
            if len(kept.edges) == len(split.edges):
                split, labels = replace(kept, held_out=split.held_out), merged
        in_frame[sample.rows] = labels
        splits.append(split)
        remembered.append(in_frame)
    return plan._replace(splits=splits, memory=FoldMemory(plan.method, remembered))


def splitter_for(sample: ModelFrame, by: tree.Name | None) -> Splitter:
    _refuse_frequency_table(sample)
    strata = sample.y if sample.family.classes else None
    splitter = Splitter(len(sample.y), strata, sample.cases, _groups(sample, by) if by else None)
    if splitter.units < 2:
        unit = f"value of {by}" if by else "row"
        raise DataError(
            f"there is only one {unit}, so none can be held out.", hint=f"{_FIXED_LAMBDA}."
        )
    return splitter


def _folds(sample: ModelFrame, rule: CrossValidation) -> Plan:
    if isinstance(rule.folds, tree.Name):
        split = Partition.by_part(_groups(sample, rule.folds), sample.cases)
        if split.held_out < 2:
            raise DataError(f"folds={rule.folds} has only one value.", rule.folds.span)
        return Plan([split], f"{split.held_out}-fold CV (folds={rule.folds})", [])
    splitter, notes = splitter_for(sample, rule.by), []
    count = min(rule.folds, splitter.units) if isinstance(rule.folds, int) else splitter.units
    if count > limits.FOLDS:
        raise DataError(
            f"{count:,} folds are more than the limit of {limits.FOLDS:,}.", hint="Use folds=10."
        )
    if isinstance(rule.folds, int) and count < rule.folds:
        units = counted(count, "cluster" if rule.by else "row")
        notes.append(f"With {units} there are {count} folds, not {rule.folds}.")
    generator = np.random.default_rng(rule.seed)
    splits = [splitter.deal(count, generator) for _ in range(rule.repeats)]
    by = f" by {rule.by}" if rule.by else ""
    if rule.folds == "loo":
        return Plan(splits, f"leave-one-out CV{by}", notes)
    repeats = f"{rule.repeats} × " if rule.repeats > 1 else ""
    return Plan(splits, f"{repeats}{count}-fold CV{by} (seed {rule.seed})", notes)


def _holdout(sample: ModelFrame, rule: Holdout) -> Plan:
    if isinstance(rule.rows, tree.Name):
        marks = read_numbers(sample.frame, rule.rows)[sample.rows]
        if set(np.unique(marks)) != {0, 1}:
            problem = f"{rule.rows} must be true in the validation rows and false in the others."
            raise DataError(problem, rule.rows.span, "There must be some of each.")
        split, how = Partition.by_part((marks == 0).astype(int), sample.cases), str(rule.rows)
    else:
        split = splitter_for(sample, rule.by).deal(rule.rows, np.random.default_rng(rule.seed))
        how = f"{rule.rows:.0%}{f' by {rule.by}' if rule.by else ''}, seed {rule.seed}"
    split.held_out = 1
    return Plan([split], f"holdout ({how})", [])


def _groups(sample: ModelFrame, column: tree.Name) -> np.ndarray:
    """The kept rows' labels, numbered from 0 in their sorted order."""
    found = read_labels(sample.frame, column)
    codes = found.codes[sample.rows]
    present = [found.labels[code] for code in np.flatnonzero(np.bincount(codes)).tolist()]
    numbers = {label: number for number, label in enumerate(levels.sort(present))}
    return np.array([numbers.get(label, 0) for label in found.labels], np.int32)[codes]


def _refuse_free_clusters(sample: ModelFrame, column: tree.Name) -> None:
    """An effect that only one cluster has cannot be estimated while that cluster is held out.

    The held-out error is then mostly those effects, and says little of the penalized terms.
    """
    design_spec = sample.design_spec
    free = [term for term in design_spec.terms if not term.penalized and _factors(term)]
    if not free:
        return
    clusters = _groups(sample, column)
    for term in free:
        cells = np.zeros(len(clusters), np.int64)
        for part in _factors(term):
            codes = design_spec.level_codes(sample.column_values, part.index, sample.positions)
            cells = cells * part.variable.width + codes
        owner = np.zeros(cells.max() + 1, clusters.dtype)
        owner[cells] = clusters
        is_shared = np.bincount(cells, owner[cells] != clusters) > 0
        if np.average(is_shared[cells], weights=sample.total_weights) < _LEAST_ESTIMABLE:
            raise DataError(
                f"{term.label} has no penalty, and its effects cannot be estimated for a value "
                f"of {column} that is held out, so they would swamp the choice of λ.",
                column.span,
                "To predict within the same clusters, fit with a plain λ=cv or λ=bic, which do "
                f"not split by {column}. To predict for new ones, remove {term.label}, or "
                f"penalize it, as in ridge({term.label}).",
            )


def _factors(term: CodedTerm) -> list[Part]:
    """Those with an effect for each level; a score knows one level's effect from the others."""
    return [p for p in term.parts if p.contrast and p.width >= p.variable.width - 1]


def _require_events(sample: ModelFrame, split: Partition, needs_pairs: bool) -> None:
    """Each training set must hold what the family needs for a finite intercept."""
    family, y = sample.family, split.take(sample.y)
    kinds = {f"{sample.spec.response} {kind}": rows for kind, rows in family.needed_rows(y).items()}
    if not kinds:
        return
    in_part = np.array([np.logical_or.reduceat(rows, split.edges[:-1]) for rows in kinds.values()])
    for (kind, rows), present in zip(kinds.items(), in_part, strict=True):
        if (present.sum() - present[: split.held_out]).min() == 0:
            raise DataError(
                f"too few events to validate: holding out the {counted(rows.sum(), 'row')} with "
                f"{kind} leaves none to learn from.",
                hint=f"{_FIXED_LAMBDA}, or merge or leave out so rare a class.",
            )
    if needs_pairs and not in_part[:, : split.held_out].all(axis=0).any():
        raise DataError(
            "metric=auc needs both classes in a held-out fold.", hint="Use fewer folds."
        )


def _refuse_frequency_table(sample: ModelFrame) -> None:
    if sample.is_frequency_table():
        raise DataError(
            "these rows look like a frequency table: whole-number weights, only categories, and "
            "no row twice. Holding out whole cells would pick too simple a model.",
            hint="Pass the numbers as counts= instead of weights=, or give a column of fold "
            "labels: cv(folds=column).",
        )
