"""A design as JSON values, and back."""

import functools
import math
from typing import Any

import numpy as np

from formpen import limits
from formpen.coding.bases import BASES
from formpen.coding.coded_terms import CodedTerm, Rotation
from formpen.coding.codings import Coding, read_coding
from formpen.coding.defaults import make_term
from formpen.coding.design import Design, DesignSpec
from formpen.coding.statistics import ColumnStatistics
from formpen.coding.variables import Factor, Numeric, Smooth, Variable
from formpen.model.saving import fields
from formpen.model.saving.fields import checked, from_numbers, to_number, to_numbers
from formpen.syntax import tree


def record_of(design: Design) -> dict[str, Any]:
    design_spec, statistics = design.design_spec, design.statistics
    means, variances = from_numbers(statistics.mean[0]), from_numbers(statistics.variance[0])
    rotated = {part.index for term in design_spec.terms for part in term.parts if part.rotation}
    variables = []
    for index, variable in enumerate(design_spec.variables):
        record: dict[str, Any] = dict(fields.from_variable(variable.node))
        if isinstance(variable, Numeric):
            start = design_spec.layout.starts[index,]
            columns = slice(start, start + variable.width)
            record |= {
                "shift": variable.shift,
                "mean": means[columns],
                "variance": variances[columns],
            }
            flags = ["indicator", "like_codes"]
            if isinstance(variable, Smooth):
                basis = variable.basis
                record |= {
                    "basis": basis.name,
                    "degree": basis.degree,
                    "knots": from_numbers(basis.knots),
                }
                record |= {"written": variable.written, "extent": list(variable.extent)}
                if index in rotated:
                    record["covariance"] = from_numbers(statistics.covariances[index])
        else:
            record["levels"] = fields.from_labels(variable.levels)
            record |= {
                "rows": from_numbers(variable.rows),
                "weights": from_numbers(variable.weights),
            }
            if index in statistics.level_weights:
                record["scaling_weights"] = from_numbers(statistics.level_weights[index][0])
            flags = ["has_missing", "ordered", "order_inferred"]
        variables.append(record | {flag: True for flag in flags if getattr(variable, flag)})
    terms = [
        {
            "parts": [[part.index, str(part.coding.call)] for part in term.parts],
            "penalized": term.penalized,
            **({"block": term.block} if term.block else {}),
            **_rotations_of(term),
        }
        for term in design_spec.terms
    ]
    return {
        "intercept": design_spec.intercept,
        "offsets": list(map(fields.from_variable, design_spec.offsets)),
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
    coding, terms = functools.cache(_coding), []
    for term in checked(record["terms"], list):
        slots = [(fields.to_position(i, len(variables)), coding(text)) for i, text in term["parts"]]
        if not 0 < len(dict(slots)) == len(slots) <= limits.VARIABLES_PER_TERM:
            raise ValueError("a term has no variable, too many, or one twice")
        block = checked(term.get("block", ""), str) or None
        terms.append(
            make_term(variables, slots, checked(term["penalized"], bool), intercept, block)
        )
        _restore_rotations(terms[-1], term)
    offsets = list(map(fields.to_variable, checked(record["offsets"], list)))
    design_spec = DesignSpec(variables, terms, intercept, offsets)
    numerics = described[: len(design_spec.layout.numerics)]
    mean, variance = (
        to_numbers(
            [[first, *(v for item in numerics for v in item[name])]],
            1,
            design_spec.layout.numeric_width,
        )
        for name, first in (("mean", 1), ("variance", 0))
    )
    level_weights = {
        index: to_numbers([item["scaling_weights"]], 1, variables[index].width)
        for index, item in enumerate(described)
        if "scaling_weights" in item
    }
    covariances = {
        part.index: to_numbers(described[part.index]["covariance"], *[part.variable.width] * 2)
        for term in terms
        for part in term.parts
        if part.rotation
    }
    cases = np.array([to_number(record["cases"])])
    return Design(design_spec, ColumnStatistics(cases, mean, variance, level_weights, covariances))


def _rotations_of(term: CodedTerm) -> dict[str, Any]:
    found = [part.rotation and part.rotation._asdict() for part in term.parts]
    return {"rotations": found} if any(found) else {}


def _restore_rotations(term: CodedTerm, record: dict[str, Any]) -> None:
    listed = checked(record.get("rotations", [None] * len(term.parts)), list)
    for part, flags in zip(term.parts, listed, strict=True):
        if flags is not None:
            if not part.variable.is_smooth:
                raise ValueError(f"{part} has no basis to rotate")
            part.rotation = Rotation(*(checked(flags[name], bool) for name in Rotation._fields))


def _coding(text: str) -> Coding:
    return read_coding(checked(fields.to_node(text), tree.Call))


def _variable(record: Any) -> Variable:
    node = fields.to_variable(record)

    def flags(*names: str) -> list[bool]:
        return [checked(record.get(name, False), bool) for name in names]

    if "basis" in record:
        knots = to_numbers(record["knots"], -1)[: 2 * limits.BASIS_COLUMNS]
        basis = BASES[record["basis"]](
            knots, fields.to_position(record["degree"], limits.DEGREE + 1)
        )
        low, high = to_numbers(record["extent"], 2).tolist()
        if not (low < high and math.isfinite(low + high)):
            raise ValueError(f"the range of {node} is impossible")
        to_numbers(basis.evaluate(np.array([low, high])), basis.width, 2)
        return Smooth(
            node, basis=basis, written=checked(record["written"], str), extent=(low, high)
        )
    if "levels" not in record:
        indicator, like_codes = flags("indicator", "like_codes")
        shift, (variance,) = to_number(record["shift"]), to_numbers(record["variance"], 1)
        if variance and not np.isfinite(shift / np.sqrt(variance)):
            raise ValueError(f"the spread of {node} is impossible")
        return Numeric(node, shift, indicator, like_codes)
    levels = fields.to_labels(record["levels"])
    rows, weights = (to_numbers(record[name], len(levels)) for name in ("rows", "weights"))
    if not weights.sum() > 0 or min(rows.min(), weights.min()) < 0:
        raise ValueError(f"the levels of {node} have no weight")
    return Factor(node, levels, rows, weights, *flags("has_missing", "ordered", "order_inferred"))
