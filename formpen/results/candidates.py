"""The formulas of a comparison: named, checked to be comparable, and on the same rows."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from formpen.errors import FormpenError, FormulaError
from formpen.fitting.choosing_rows import observe_fit
from formpen.fitting.model_frame import ModelFrame
from formpen.fitting.request import Request
from formpen.formula.formula import Formula, alternatives, read
from formpen.formula.rules import Rule, Validation, fold_column
from formpen.syntax import tree
from formpen.text.phrases import listing


class Candidate(NamedTuple):
    name: str
    formula: Formula
    sample: ModelFrame


def enter(
    formulas: Any, params: Mapping[str, object] | None, request: Request, by: tree.Name | None
) -> list[Candidate]:
    """Also settles the request's clusters, and the rows that it leaves out."""
    parsed: dict[str, Formula] = {}
    for name, given in _named(formulas):
        if name in parsed:
            raise FormulaError(f"{name!r} is listed twice.")
        parsed[name] = read(given).filled(params)
    if not parsed:
        raise FormpenError("there are no formulas to compare.")
    # A column that splits the rows for one formula is no predictor for another.
    request.reserved += [name for f in parsed.values() for name in f.specify().splitting_columns]
    request.clusters = by or _named_clusters([f.specify().rule for f in parsed.values()])
    candidates = [Candidate(name, f, observe_fit(f, request)) for name, f in parsed.items()]
    for candidate in candidates:
        _require_comparable(candidates[0], candidate)
    kept = np.array([candidate.sample.kept for candidate in candidates])
    if (kept != kept[0]).any():
        request.excluded.append(("unusable in another formula", ~np.logical_and.reduce(kept)))
        candidates = [e._replace(sample=observe_fit(e.formula, request)) for e in candidates]
    return candidates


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


def _require_comparable(first: Candidate, other: Candidate) -> None:
    a, b = first.sample, other.sample
    if (a.spec.response, a.family.settings.get("trials")) != (
        b.spec.response,
        b.family.settings.get("trials"),
    ):
        raise FormulaError(
            f"the responses differ, {a.spec.response} and {b.spec.response}, so their errors "
            "cannot be ranked.",
            hint="Compare the formulas of one response at a time.",
        )
    if a.family.title != b.family.title:
        raise FormulaError(
            f"the families differ, {a.family.title} and {b.family.title}, "
            "so their deviances cannot be ranked.",
            hint='Compare one family at a time, or use fit.score(data, metric="mse").',
        )
