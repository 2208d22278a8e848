"""The splits that a rule for λ asks for, checked against the model frame."""

from dataclasses import replace

import numpy as np

from formpen import limits
from formpen.coding.coded_terms import CodedTerm, Part
from formpen.data import levels
from formpen.data.columns import read_labels, read_numbers
from formpen.errors import DataError
from formpen.fitting.model_frame import ModelFrame
from formpen.fitting.selection.arrangement import Arrangement
from formpen.fitting.selection.folds import Partition, Splits, Splitter
from formpen.fitting.selection.forward import forward_folds
from formpen.formula.rules import (
    Criterion,
    CrossValidation,
    Fixed,
    Holdout,
    Reml,
    fold_column,
    splitting_columns,
)
from formpen.syntax import tree
from formpen.text.phrases import counted

_FIXED_LAMBDA = "Give λ a value, as in lasso(λ=1)"
# A few levels seen in one cluster alone just get the mean effect; most rows must not need that.
_LEAST_ESTIMABLE = 0.5


def split_rows(model_frame: ModelFrame) -> Splits:
    rule = model_frame.spec.rule
    if isinstance(rule, Criterion | Reml) or not model_frame.needs_tuning:
        return Splits(
            [
                Partition.whole(
                    model_frame.count, model_frame.cases if "cases" in model_frame.given else None
                )
            ]
        )
    if isinstance(rule, Fixed):
        rule = CrossValidation()  # It is α=cv or relax=true that asks for folds.
    # In a comparison over time, no formula may choose its λ by looking ahead.
    if time := model_frame.request.time or rule.time:
        return _in_time(model_frame, rule, time)
    if not splitting_columns(rule):
        rule = replace(rule, by=kept_together(model_frame))
    if clusters := rule.by or fold_column(rule):
        _refuse_free_clusters(model_frame, clusters)
    splits = (
        _folds(model_frame, rule)
        if isinstance(rule, CrossValidation)
        else _holdout(model_frame, rule)
    )
    given = rule.folds if isinstance(rule, CrossValidation) else rule.rows
    if model_frame.cases is None and isinstance(given, int | float):
        splits = _remembered(model_frame, rule.by, splits)
    for partition in splits.partitions:
        _require_events(model_frame, partition, rule.metric == "auc")
    return splits


def kept_together(model_frame: ModelFrame) -> tree.Name | None:
    """The clusters that folds do not part.

    Those of cluster= count, unless each has a free effect: such a model predicts within them.
    """
    if clusters := model_frame.clusters:
        return clusters
    column = model_frame.request.stated_clusters
    return None if column is None or _free_term_of(model_frame, column) else column


def _in_time(model_frame: ModelFrame, rule: CrossValidation | Holdout, time: tree.Name) -> Splits:
    notes = []
    if isinstance(rule, Holdout):
        assert isinstance(rule.rows, float)
        partition = forward_folds(model_frame, time, 1, rule.rows)
        method = f"holdout (the latest {rule.rows:.0%} by {time})"
    else:
        folds = rule.folds if isinstance(rule.folds, int) else None
        partition = forward_folds(model_frame, time, folds)
        method = f"{partition.held_out}-fold CV forward in {time}"
        if folds and partition.held_out < folds:
            count = counted(partition.held_out, "fold")
            notes.append(f"Rows of one {time} stay together, which leaves {count}, not {folds}.")
    _require_events(model_frame, partition, rule.metric == "auc")
    return Splits([partition], method, notes)


def _remembered(model_frame: ModelFrame, by: tree.Name | None, splits: Splits) -> Splits:
    """Rows, or clusters, that were dealt in the same way before keep their folds."""
    earlier, partitions, remembered = model_frame.request.earlier_splits, [], []
    for repeat, partition in enumerate(splits.partitions):
        labels = partition.in_memory.labels()
        in_frame = np.full(len(model_frame.frame), -1, labels.dtype)
        if earlier and earlier.labels and earlier.method == splits.method:
            in_frame = earlier.labels[repeat].copy()
            known = in_frame[model_frame.rows]
            if by:
                clusters = group_numbers(model_frame, by)
                by_cluster = np.full(clusters.max() + 1, -1)
                np.maximum.at(by_cluster, clusters, known)
                known = by_cluster[clusters]
            kept = Arrangement.by_part(merged := np.where(known >= 0, known, labels), None)
            if len(kept.edges) == len(partition.edges):
                partition, labels = Partition.of(replace(kept, held_out=partition.held_out)), merged
        in_frame[model_frame.rows] = labels
        partitions.append(partition)
        remembered.append(in_frame)
    return replace(splits, partitions=partitions, labels=remembered)


def splitter_for(model_frame: ModelFrame, by: tree.Node | None) -> Splitter:
    _refuse_frequency_table(model_frame)
    family = model_frame.family
    strata = model_frame.y if family.classes or family.is_survival else None
    splitter = Splitter(
        len(model_frame.y),
        strata,
        model_frame.cases,
        group_numbers(model_frame, by) if by else None,
    )
    if splitter.units < 2:
        unit = f"value of {by}" if by else "row"
        raise DataError(
            f"there is only one {unit}, so none can be held out.", hint=f"{_FIXED_LAMBDA}."
        )
    return splitter


def _folds(model_frame: ModelFrame, rule: CrossValidation) -> Splits:
    if isinstance(rule.folds, tree.Name):
        partition = Arrangement.by_part(group_numbers(model_frame, rule.folds), model_frame.cases)
        if partition.held_out < 2:
            raise DataError(f"folds={rule.folds} has only one value.", rule.folds.span)
        return Splits(
            [Partition.of(partition)], f"{partition.held_out}-fold CV (folds={rule.folds})"
        )
    splitter, notes = splitter_for(model_frame, rule.by), []
    count = min(rule.folds, splitter.units) if isinstance(rule.folds, int) else splitter.units
    if count > limits.FOLDS:
        raise DataError(
            f"{count:,} folds are more than the limit of {limits.FOLDS:,}.", hint="Use folds=10."
        )
    if isinstance(rule.folds, int) and count < rule.folds:
        units = counted(count, "cluster" if rule.by else "row")
        notes.append(f"With {units} there are {count} folds, not {rule.folds}.")
    generator = np.random.default_rng(rule.seed)
    partitions = [Partition.of(splitter.split(count, generator)) for _ in range(rule.repeats)]
    if (lone := _lone_rows(model_frame)).any() and not rule.by:
        partitions = [_never_holding_out(lone, partition) for partition in partitions]
        count = partitions[0].held_out
        notes.append(f"Never held out, being alone in its class: {counted(lone.sum(), 'row')}.")
    by = f" by {rule.by}" if rule.by else ""
    if rule.folds == "loo":
        return Splits(partitions, f"leave-one-out CV{by}", notes)
    repeats = f"{rule.repeats} × " if rule.repeats > 1 else ""
    return Splits(partitions, f"{repeats}{count}-fold CV{by} (seed {rule.seed})", notes)


def _lone_rows(model_frame: ModelFrame) -> np.ndarray:
    """Those alone in their class, provided that two other classes are left to validate on."""
    y = model_frame.y
    if model_frame.cases is not None or not model_frame.family.by_class:
        return np.zeros(len(y), bool)
    sizes = np.bincount(classes := y.astype(int))
    return (sizes[classes] == 1) & (np.count_nonzero(sizes > 1) > 1)


def _never_holding_out(rows: np.ndarray, partition: Partition) -> Partition:
    parts = np.where(rows, partition.held_out, partition.in_memory.labels().astype(int))
    apart = Arrangement.by_part(parts, None)
    return Partition.of(replace(apart, held_out=apart.held_out - 1))


def _holdout(model_frame: ModelFrame, rule: Holdout) -> Splits:
    if isinstance(rule.rows, tree.Name):
        marks = read_numbers(model_frame.frame, rule.rows)[model_frame.rows]
        if set(np.unique(marks)) != {0, 1}:
            problem = f"{rule.rows} must be true in the validation rows and false in the others."
            raise DataError(problem, rule.rows.span, "There must be some of each.")
        partition, how = (
            Arrangement.by_part((marks == 0).astype(int), model_frame.cases),
            str(rule.rows),
        )
    else:
        partition = splitter_for(model_frame, rule.by).split(
            rule.rows, np.random.default_rng(rule.seed)
        )
        how = f"{rule.rows:.0%}{f' by {rule.by}' if rule.by else ''}, seed {rule.seed}"
    return Splits([Partition.of(replace(partition, held_out=1))], f"holdout ({how})")


def group_numbers(model_frame: ModelFrame, column: tree.Node) -> np.ndarray:
    """The kept rows' labels, numbered from 0 in their sorted order; a row with none is alone."""
    found = read_labels(model_frame.frame, column)
    codes = found.codes[model_frame.rows]
    present = [
        found.labels[code] for code in np.flatnonzero(np.bincount(codes[codes >= 0])).tolist()
    ]
    numbers = {label: number for number, label in enumerate(levels.sort(present))}
    groups = np.array([numbers.get(label, 0) for label in found.labels], np.int32)[codes]
    alone = np.flatnonzero(codes < 0)
    groups[alone] = len(numbers) + np.arange(len(alone))
    return groups


def _refuse_free_clusters(model_frame: ModelFrame, column: tree.Name) -> None:
    """An effect that only one cluster has cannot be estimated while that cluster is held out.

    The held-out error is then mostly those effects, and says little of the penalized terms.
    """
    if term := _free_term_of(model_frame, column):
        raise DataError(
            f"{term.label} has no penalty, and its effects cannot be estimated for a value "
            f"of {column} that is held out, so they would swamp the choice of λ.",
            column.span,
            "To predict within the same clusters, fit with a plain λ=cv or λ=bic, which do "
            f"not split by {column}. To predict for new ones, remove {term.label}, or "
            f"penalize it, as in ridge({term.label}).",
        )


def _free_term_of(model_frame: ModelFrame, column: tree.Name) -> CodedTerm | None:
    """The first unpenalized term whose effects mostly belong to single clusters."""
    design_spec = model_frame.design_spec
    free = [term for term in design_spec.terms if not term.penalized and _factors(term)]
    if not free:
        return None
    clusters = group_numbers(model_frame, column)
    for term in free:
        cells = np.zeros(len(clusters), np.int64)
        for part in _factors(term):
            codes = design_spec.level_codes(
                model_frame.column_values, part.index, model_frame.positions
            )
            cells = cells * part.variable.width + codes
        owner = np.zeros(cells.max() + 1, clusters.dtype)
        owner[cells] = clusters
        is_shared = np.bincount(cells, owner[cells] != clusters) > 0
        if np.average(is_shared[cells], weights=model_frame.total_weights) < _LEAST_ESTIMABLE:
            return term
    return None


def _factors(term: CodedTerm) -> list[Part]:
    """Those with an effect for each level; a score knows one level's effect from the others."""
    return [p for p in term.parts if p.contrast and p.width >= p.variable.width - 1]


def _require_events(model_frame: ModelFrame, partition: Partition, needs_pairs: bool) -> None:
    """Each training set must hold what the family needs for a finite intercept."""
    family, y = model_frame.family, partition.take(model_frame.y)
    kinds = {
        f"{model_frame.spec.response} {kind}": rows for kind, rows in family.needed_rows(y).items()
    }
    if not kinds:
        return
    in_part = np.array(
        [np.logical_or.reduceat(rows, partition.edges[:-1]) for rows in kinds.values()]
    )
    for (kind, rows), present in zip(kinds.items(), in_part, strict=True):
        if partition.forward and not present[-1]:
            raise DataError(
                f"too few events to validate: none of the earliest rows has {kind}, so the first "
                "fit has none to learn from.",
                hint=f"{_FIXED_LAMBDA}, or validate on fewer rows, as in holdout(0.1, time=…).",
            )
        if (present.sum() - present[: partition.held_out]).min() == 0:
            raise DataError(
                f"too few events to validate: holding out the {counted(rows.sum(), 'row')} with "
                f"{kind} leaves none to learn from.",
                hint=f"{_FIXED_LAMBDA}, or merge or leave out so rare a class.",
            )
    if needs_pairs and not in_part[:, : partition.held_out].all(axis=0).any():
        raise DataError(
            "metric=auc needs both classes in a held-out fold.", hint="Use fewer folds."
        )


def _refuse_frequency_table(model_frame: ModelFrame) -> None:
    if model_frame.is_frequency_table():
        raise DataError(
            "these rows look like a frequency table: whole-number weights, only categories, and "
            "no row twice. Holding out whole cells would pick too simple a model.",
            hint="Pass the numbers as counts= instead of weights=, or give a column of fold "
            "labels: cv(folds=column).",
        )
