"""A design as JSON values, and back."""

import functools
import math
from typing import Any

import numpy as np

from formpen import limits
from formpen.coding.bases import BASES
from formpen.coding.coded_terms import CodedTerm, Rotation
from formpen.coding.codings import Coding, read_coding
from formpen.coding.defaults import Slot, make_term
from formpen.coding.design import Design, DesignSpec
from formpen.coding.statistics import ColumnStatistics
from formpen.coding.variables import Factor, Numeric, Smooth, Variable
from formpen.model.saving import fields
from formpen.model.saving.fields import checked, from_numbers, to_number, to_numbers
from formpen.syntax import tree

_FACTOR_FLAGS = ["has_missing", "ordered", "order_inferred", "keeps_gaps"]


def record_of(design: Design) -> dict[str, Any]:
    spec, statistics = design.design_spec, design.statistics
    means, variances = from_numbers(statistics.mean[0]), from_numbers(statistics.variance[0])
    rotated = {part.index for term in spec.terms for part in term.parts if part.rotation}
    variables = []
    for index, variable in enumerate(spec.variables):
        record: dict[str, Any] = dict(fields.from_variable(variable.node))
        if isinstance(variable, Numeric):
            start = spec.layout.starts[index,]
            columns = slice(start, start + variable.width)
            record.update(shift=variable.shift, mean=means[columns], variance=variances[columns])
            flags = ["indicator", "like_codes", "keeps_gaps", "in_days"]
            if variable.has_missing:
                record["missing_rows"] = variable.missing_rows
            if isinstance(variable, Smooth):
                basis = variable.basis
                flags.append("of_dates")
                record.update(
                    basis=basis.name, degree=basis.degree, knots=from_numbers(basis.knots)
                )
                record.update(written=variable.written, extent=list(variable.extent))
                if basis.centre is not None:
                    record["centre"] = from_numbers(basis.centre)
                if index in rotated:
                    record["covariance"] = from_numbers(statistics.covariances[index])
        else:
            record["levels"] = fields.from_labels(variable.levels)
            record.update(rows=from_numbers(variable.rows), weights=from_numbers(variable.weights))
            if index in statistics.level_weights:
                record["scaling_weights"] = from_numbers(statistics.level_weights[index][0])
            flags = _FACTOR_FLAGS
        variables.append(record | {flag: True for flag in flags if getattr(variable, flag)})
    spelled = functools.cache(lambda coding: str(coding.call))
    terms = [
        {
            "parts": [[part.index, spelled(part.coding)] for part in term.parts],
            "penalized": term.penalized,
            **({"block": term.block} if term.block else {}),
            **_rotations_of(term),
        }
        for term in spec.terms
    ]
    return {
        "intercept": spec.intercept,
        "constants": spec.constants,
        "offsets": list(map(fields.from_variable, spec.offsets)),
        "cases": float(statistics.cases[0]),
        "variables": variables,
        "terms": terms,
    }


def design_from(record: dict[str, Any]) -> Design:
    described, intercept = checked(record["variables"], list), checked(record["intercept"], bool)
    variables = list(map(_variable, described))
    kinds = [isinstance(variable, Factor) for variable in variables]
    if kinds != sorted(kinds) or len(record["terms"]) > limits.TERMS:
        raise ValueError("its variables are out of order, or its terms too many")
    coding, terms = functools.cache(_coding), list[CodedTerm]()
    for term in checked(record["terms"], list):
        slots, parts = list[Slot](), term["parts"]
        rotations = checked(term.get("rotations", [None] * len(parts)), list)
        for (index, text), flags in zip(parts, rotations, strict=True):
            variable = variables[fields.to_position(index, len(variables))]
            slots.append((index, coding(text), _rotation(flags, variable)))
        if not 0 < len(dict(parts)) == len(parts) <= limits.VARIABLES_PER_TERM:
            raise ValueError("a term has no variable, too many, or one twice")
        penalized, block = checked(term["penalized"], bool), checked(term.get("block", ""), str)
        start = terms[-1].stop if terms else int(intercept)
        terms.append(make_term(variables, slots, penalized, intercept, block or None, start))
    offsets = list(map(fields.to_variable, checked(record["offsets"], list)))
    constants = fields.to_texts(record["constants"])
    spec = DesignSpec(variables, terms, intercept, offsets, lambda name: name in constants)
    numerics, width = described[: len(spec.layout.numerics)], spec.layout.numeric_width
    mean, variance = (
        to_numbers([[first, *(v for item in numerics for v in item[name])]], 1, width)
        for name, first in (("mean", 1), ("variance", 0))
    )
    level_weights = {
        index: to_numbers([item["scaling_weights"]], 1, variables[index].width)
        for index, item in enumerate(described)
        if "scaling_weights" in item
    }
    covariances = {
        part.index: to_numbers(
            described[part.index]["covariance"], *[part.value_width + part.skipped] * 2
        )
        for term in terms
        for part in term.parts
        if part.rotation
    }
    cases = np.array([to_number(record["cases"])])
    return Design(spec, ColumnStatistics(cases, mean, variance, level_weights, covariances))


def _rotations_of(term: CodedTerm) -> dict[str, Any]:
    found = [part.rotation and part.rotation._asdict() for part in term.parts]
    return {"rotations": found} if any(found) else {}


def _rotation(flags: Any, variable: Variable) -> Rotation | None:
    if flags is None:
        return None
    if not variable.is_smooth:
        raise ValueError(f"{variable.label} has no basis to rotate")
    return Rotation(*(checked(flags[name], bool) for name in Rotation._fields))


def _coding(text: str) -> Coding:
    return read_coding(checked(fields.to_node(text), tree.Call))


def _variable(record: Any) -> Variable:
    node = fields.to_variable(record)

    def flags(*names: str) -> list[bool]:
        return [checked(record.get(name, False), bool) for name in names]

    # Version 1 has neither, so its numbers give no prediction for a gap.
    (keeps_gaps,), missing_rows = flags("keeps_gaps"), to_number(record.get("missing_rows", 0))
    if missing_rows < 0:
        raise ValueError(f"the gaps of {node} are impossible")
    if "basis" in record:
        knots = to_numbers(record["knots"], -1)[: 2 * limits.BASIS_COLUMNS]
        degree = fields.to_position(record["degree"], limits.DEGREE + 1)
        basis = BASES[record["basis"]](knots, degree)
        if "centre" in record:
            basis.centre = to_numbers(record["centre"], basis.width)
        low, high = to_numbers(record["extent"], 2).tolist()
        if not (low < high and math.isfinite(low + high)):
            raise ValueError(f"the range of {node} is impossible")
        to_numbers(basis.evaluate(np.array([low, high])), basis.width, 2)
        written = checked(record["written"], str)
        return Smooth(
            node,
            keeps_gaps=keeps_gaps,
            missing_rows=missing_rows,
            basis=basis,
            written=written,
            extent=(low, high),
            in_days=flags("in_days")[0],
            of_dates=flags("of_dates")[0],
        )
    if "levels" not in record:
        indicator, like_codes = flags("indicator", "like_codes")
        shift = to_number(record["shift"])
        variance = to_numbers(record["variance"], 1 + (missing_rows > 0))[0]
        if variance and not np.isfinite(shift / np.sqrt(variance)):
            raise ValueError(f"the variance of {node} is impossible")
        return Numeric(
            node, shift, indicator, like_codes, keeps_gaps, missing_rows, *flags("in_days")
        )
    levels = fields.to_labels(record["levels"])
    rows, weights = (to_numbers(record[name], len(levels)) for name in ("rows", "weights"))
    if not weights.sum() > 0 or min(rows.min(), weights.min()) < 0:
        raise ValueError(f"the levels of {node} have no weight")
    return Factor(node, levels, rows, weights, *flags(*_FACTOR_FLAGS))
