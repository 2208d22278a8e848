"""The splits that a rule for λ asks for, checked against the model frame."""

import functools
from dataclasses import replace

import numpy as np

from formpen import limits
from formpen.data.columns import read_numbers
from formpen.errors import DataError
from formpen.families import Family
from formpen.fitting.frame_rows import FrameRows
from formpen.fitting.model_frame import ModelFrame
from formpen.fitting.selection.arrangement import Arrangement
from formpen.fitting.selection.clusters import Clusters, free_term_of
from formpen.fitting.selection.dealing import Splitter, by_cluster
from formpen.fitting.selection.earlier_folds import remembered
from formpen.fitting.selection.folds import Arrange, Partition, Splits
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


def split_rows(model_frame: ModelFrame) -> Splits:
    rule = model_frame.spec.rule
    if isinstance(rule, Criterion | Reml) or not model_frame.needs_tuning:
        return Splits([Partition.whole(model_frame.count)])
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
    if "cases" not in model_frame.given and isinstance(given, int | float):
        splits = remembered(model_frame, rule.by, splits)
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
    return None if column is None or free_term_of(model_frame, column) else column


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


def splitter_for(model_frame: ModelFrame, by: tree.Node | None) -> Splitter:
    splitter = Splitter(model_frame, by)
    require_units(model_frame, splitter.units, by)
    return splitter


def require_units(model_frame: ModelFrame, units: int, by: tree.Node | None) -> None:
    """The rows, cases or clusters must be such as can be dealt or drawn."""
    _refuse_frequency_table(model_frame)
    if units < 2:
        unit = f"value of {by}" if by else "row"
        raise DataError(
            f"there is only one {unit}, so none can be held out.", hint=f"{_FIXED_LAMBDA}."
        )


def _folds(model_frame: ModelFrame, rule: CrossValidation) -> Splits:
    if isinstance(rule.folds, tree.Name):
        return _given_folds(model_frame, rule.folds)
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
    partitions = [splitter.split(count, generator) for _ in range(rule.repeats)]
    if not rule.by and (lone := _lone_classes(model_frame, splitter)).any():
        arranges = (functools.partial(_set_apart, lone, own.arrange) for own in partitions)
        partitions = [Partition.over(model_frame.shards, arrange, count) for arrange in arranges]
        count = partitions[0].held_out
        notes.append(f"Never held out, being alone in its class: {counted(lone.sum(), 'row')}.")
    by = f" by {rule.by}" if rule.by else ""
    if rule.folds == "loo":
        return Splits(partitions, f"leave-one-out CV{by}", notes)
    repeats = f"{rule.repeats} × " if rule.repeats > 1 else ""
    return Splits(partitions, f"{repeats}{count}-fold CV{by} (seed {rule.seed})", notes)


def _given_folds(model_frame: ModelFrame, column: tree.Name) -> Splits:
    folds = Clusters.of(model_frame, column)
    if folds.count < 2:
        raise DataError(f"folds={column} has only one value.", column.span)
    partition = by_cluster(model_frame.shards, folds, np.arange(folds.count), folds.count)
    return Splits([partition], f"{partition.held_out}-fold CV (folds={column})")


def _lone_classes(model_frame: ModelFrame, splitter: Splitter) -> np.ndarray:
    """Those of one row, provided that two other classes are left to validate on."""
    if "cases" in model_frame.given or not model_frame.family.by_class:
        return np.zeros(1, bool)
    sizes = splitter.strata.sizes
    return np.asarray((sizes == 1) & (np.count_nonzero(sizes > 1) > 1))


def _set_apart(classes: np.ndarray, arrange: Arrange, rows: FrameRows) -> Arrangement:
    """With the rows of those classes in one more part."""
    dealt = arrange(rows)
    parts = np.where(classes[rows.y.astype(int)], dealt.held_out, dealt.labels().astype(int))
    return Arrangement.by_part(parts, dealt.held_out + 1, None)


def _holdout(model_frame: ModelFrame, rule: Holdout) -> Splits:
    if isinstance(rule.rows, tree.Name):
        partition = Partition.over(model_frame.shards, functools.partial(_marked, rule.rows), 1)
        if len(partition.edges) < 3:
            raise _badly_marked(rule.rows)
        return Splits([partition], f"holdout ({rule.rows})")
    partition = splitter_for(model_frame, rule.by).split(
        rule.rows, np.random.default_rng(rule.seed)
    )
    by = f" by {rule.by}" if rule.by else ""
    return Splits([partition], f"holdout ({rule.rows:.0%}{by}, seed {rule.seed})")


def _marked(column: tree.Name, rows: FrameRows) -> Arrangement:
    marks = read_numbers(rows.frame, column)[rows.rows]
    if ((marks != 0) & (marks != 1)).any():
        raise _badly_marked(column)
    return Arrangement.by_part((marks == 0).view(np.uint8), 2, rows.cases)


def _badly_marked(column: tree.Name) -> DataError:
    problem = f"{column} must be true in the validation rows and false in the others."
    return DataError(problem, column.span, "There must be some of each.")


def _refuse_free_clusters(model_frame: ModelFrame, column: tree.Name) -> None:
    """An effect that only one cluster has cannot be estimated while that cluster is held out.

    The held-out error is then mostly those effects, and says little of the penalized terms.
    """
    if term := free_term_of(model_frame, column):
        raise DataError(
            f"{term.label} has no penalty, and its effects cannot be estimated for a value "
            f"of {column} that is held out, so they would swamp the choice of λ.",
            column.span,
            "To predict within the same clusters, fit with a plain λ=cv or λ=bic, which do "
            f"not split by {column}. To predict for new ones, remove {term.label}, or "
            f"penalize it, as in ridge({term.label}).",
        )


def _require_events(model_frame: ModelFrame, partition: Partition, needs_pairs: bool) -> None:
    """Each training set must hold what the family needs for a finite intercept."""
    if not (kinds := kinds_by_part(model_frame, partition)):
        return
    in_part = np.array(list(kinds.values())) > 0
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


def kinds_by_part(model_frame: ModelFrame, partition: Partition) -> dict[str, np.ndarray]:
    """For each kind of row that the family needs, described, how many each part has."""
    family = model_frame.family
    if not family.needed_rows(np.zeros(0)):
        return {}
    kinds = model_frame.shards.total(_kinds, family, partition.arrange)
    return {f"{model_frame.spec.response} {kind}": rows for kind, rows in kinds.items()}


def _kinds(rows: FrameRows, family: Family, arrange: Arrange) -> dict[str, np.ndarray]:
    arrangement = arrange(rows)
    return {
        kind: np.diff(np.flatnonzero(is_one).searchsorted(arrangement.edges))
        for kind, is_one in family.needed_rows(arrangement.take(rows.y)).items()
    }


def _refuse_frequency_table(model_frame: ModelFrame) -> None:
    if model_frame.is_frequency_table():
        raise DataError(
            "these rows look like a frequency table: whole-number weights, only categories, and "
            "no row twice. Holding out whole cells would pick too simple a model.",
            hint="Pass the numbers as counts= instead of weights=, or give a column of fold "
            "labels: cv(folds=column).",
        )
