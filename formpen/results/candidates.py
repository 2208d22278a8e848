"""The formulas of a comparison: named, checked to be comparable, and on the same rows."""

import functools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from formpen.data.columns import columns_of
from formpen.data.frame import Frame
from formpen.errors import FormpenError, FormulaError
from formpen.fitting.choosing_rows import choose_rows
from formpen.fitting.model_frame import ModelFrame, learn_coding, model_frame_of
from formpen.fitting.parsing import parse_terms
from formpen.fitting.read_rows import Reading, read_rows
from formpen.fitting.request import Request
from formpen.formula.formula import Formula, alternatives, read
from formpen.formula.rules import Rule, Validation, fold_column, splitting_columns
from formpen.syntax import tree
from formpen.text.phrases import listing


def read_candidates(
    formulas: Any, params: Mapping[str, object] | None, request: Request
) -> dict[str, ModelFrame]:
    """Each formula's model frame, by name; all have the same rows and clusters."""
    parsed: dict[str, Formula] = {}
    for name, given in _named(formulas):
        if name in parsed:
            raise FormulaError(f"{name!r} is listed twice.")
        parsed[name] = read(given).filled(params)
    if not parsed:
        raise FormpenError("there are no formulas to compare.")
    # A column that splits the rows for one formula is no predictor for another.
    reserved = [name for f in parsed.values() for name in f.specify().splitting_columns]
    rules = [f.specify().rule for f in parsed.values()]
    time = _shared_time(rules, request)
    clusters = request.clusters or _named_clusters(rules)
    request = replace(request, reserved=reserved, clusters=clusters, time=time)
    chosen = [choose_rows(parse_terms(formula, request)) for formula in parsed.values()]
    frames = list(map(learn_coding, chosen))
    for other in frames:
        other.require_estimable()
        _require_comparable(frames[0], other)
    if any(other.dropped != frames[0].dropped for other in frames):
        readings, frame = [rows.reading for rows in chosen], request.frame
        unusable = functools.partial(_unusable, readings)
        # In memory, finding those rows once spares each later fit from reading every formula's.
        excluded = unusable(frame) if frame.is_local else unusable
        request = replace(
            request,
            excluded=[("unusable in another formula", excluded)],
            also_read=[name for own in readings for name in columns_of(frame, own.nodes)],
        )
        frames = [model_frame_of(formula, request) for formula in parsed.values()]
    return dict(zip(parsed, frames, strict=True))


def _unusable(readings: list[Reading], frame: Frame) -> np.ndarray:
    keeps = (read_rows(frame, reading).keep for reading in readings)
    return ~np.all([np.ones(len(frame), bool), *(k for k in keeps if k is not None)], axis=0)


def _shared_time(rules: list[Rule], request: Request) -> tree.Name | None:
    """If one formula must not look ahead, none may."""
    named = [request.time, *(rule.time for rule in rules if isinstance(rule, Validation))]
    time = next(filter(None, named), None)
    if time is None:
        return None
    others = [
        column for rule in rules for column in splitting_columns(rule) if column.name != time.name
    ]
    others += filter(None, [request.clusters, *map(fold_column, rules)])
    if others:
        raise FormulaError(
            f"the rows cannot be split both forward in {time} and by {others[0]}.",
            hint="All formulas are scored on the same splits; choose one of the two.",
        )
    return time


def _named_clusters(rules: list[Rule]) -> tree.Name | None:
    """Rows that a formula keeps together to choose λ must not be split to score it."""
    named = [rule.by for rule in rules if isinstance(rule, Validation) and rule.by]
    columns = list(dict.fromkeys(named or filter(None, map(fold_column, rules))))
    if len(columns) > 1:
        raise FormulaError(
            f"the formulas keep different rows together: by {listing(map(str, columns))}.",
            hint=f'All are scored on the same splits; choose with by="{columns[0].name}".',
        )
    return columns[0] if columns else None


def _named(formulas: Any) -> Iterator[tuple[str, str | Formula]]:
    if isinstance(formulas, Mapping):
        given = [(str(name), formula) for name, formula in formulas.items()]
    elif isinstance(formulas, Iterable) and not isinstance(formulas, str):
        given = [("", formula) for formula in formulas]
    else:
        given = [("", formulas)]
    for name, formula in given:
        if not isinstance(formula, str | Formula):
            raise FormulaError(
                f"a formula must be text, not {type(formula).__name__}.",
                hint='The formulas come first, as in formpen.compare(["y ~ a", "y ~ b"], data).',
            )
        found = alternatives(formula) if isinstance(formula, str) else {str(formula): formula}
        for choice, text in found.items():
            if name:
                yield f"{name}: {choice}" if len(found) > 1 else name, text
            else:
                yield choice if len(given) == 1 else " ".join(str(text).split()), text


def _require_comparable(a: ModelFrame, b: ModelFrame) -> None:
    same_trials = a.family.settings.get("trials") == b.family.settings.get("trials")
    if a.spec.response != b.spec.response or not same_trials:
        raise FormulaError(
            f"the responses differ, {a.spec.response} and {b.spec.response}, so their errors "
            "cannot be ranked.",
            hint="Compare the formulas of one response at a time.",
        )
    if a.family.ranked_with != b.family.ranked_with:
        raise FormulaError(
            f"the families differ, {a.family.title} and {b.family.title}, "
            "so their deviances cannot be ranked.",
            hint='Compare one family at a time, or use fit.score(data, metric="mse").',
        )
    if a.family.is_survival and b.family.is_survival:
        first, second = ({"ties": "efron"} | own.family.settings for own in (a, b))
        if first != second or set(a.spec.strata) != set(b.spec.strata):
            raise FormulaError(
                "the times, events, ties or strata differ, so the scores cannot be ranked.",
                hint="Give every formula the same Surv() and strata().",
            )
