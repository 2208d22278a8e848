"""A model as JSON values, and back."""

import math
from typing import Any

import numpy as np

from formpen import limits
from formpen.coding.column_types import COLUMN_TYPES
from formpen.coding.design import Design
from formpen.data import levels
from formpen.families import FAMILIES, Family
from formpen.families.binomial import Binomial
from formpen.families.negbin import NegativeBinomial
from formpen.formula.formula import read
from formpen.model.choice import Choice, Contribution
from formpen.model.components import Component
from formpen.model.curve import Blends, Curve
from formpen.model.histogram import Histogram
from formpen.model.model import Inference, Model
from formpen.model.saving import baselines_record, design_record, fields
from formpen.model.saving.fields import checked, from_numbers, to_number, to_numbers, to_texts


def record_of(model: Model) -> dict[str, Any]:
    beta = model.beta[0] if len(model.beta) == 1 else model.beta.T
    names = model.units.names[model.listed]
    return {
        "formula": str(model.formula),
        "family": model.family.name,
        "classes": fields.from_labels(list(map(levels.label_of, model.family.classes))),
        **_shape_record(model.family),
        "lambda": model.lam,
        "objective": model.objective,
        # For readers of the file; loading works from what follows.
        "coefficients": dict(zip(names, from_numbers(beta[model.listed]), strict=True)),
        "rows": model.rows,
        "dropped": [list(cause) for cause in model.dropped.items()],
        "dropped_rows": model.dropped_rows,
        "is_weighted": model.is_weighted,
        "weighted_by": model.weighted_by,
        "deviance": from_numbers(model.deviance),
        "null_deviance": from_numbers(model.null_deviance),
        "log_likelihood": from_numbers(model.log_likelihood),
        "events": from_numbers(model.events),
        "converged": model.converged,
        "separated": model.separated,
        "notes": model.notes,
        **design_record.record_of(model.design),
        "theta": from_numbers(model.theta),
        "shifted_coefficients": _raw_record(model.raw, model.design),
        "thresholds": None if model.thresholds is None else from_numbers(model.thresholds),
        "alpha": model.alpha,
        "fused": model.fused,
        **({"auto": _choice_record(model.choice)} if model.choice else {}),
        **(
            {"components": list(map(_component_record, model.components))}
            if model.components
            else {}
        ),
        **({"survival": baselines_record.record_of(model)} if model.baselines else {}),
        "refit_of": model.refit_of,
        **({} if model.relax is None else {"relax": model.relax}),
        "column_types": model.design.column_types,
        "exposures": list(map(from_numbers, model.design.exposures)),
        "histograms": {
            name: [low, high, from_numbers(counts), of_dates]
            for name, (low, high, counts, of_dates) in model.histograms.items()
        },
        "cells": [[list(block), from_numbers(table)] for block, table in model.cells.items()],
        "open_directions": None
        if model.open_directions is None
        else [len(model.open_directions), _raw_record(model.open_directions, model.design)],
        "inference": model.inference and _inference_record(model.inference, model.design),
        "tuning": _tuning_record(model),
    }


def model_from(record: dict[str, Any]) -> Model:
    formula, design = read(checked(record["formula"], str)), design_record.design_from(record)
    exposures = _exposures_from(checked(record["exposures"], list), design)
    design = design.for_export(_column_types_from(record["column_types"]), exposures)
    spec = formula.specify(checked(record["family"], str))
    classes = list(map(levels.value_of, fields.to_labels(record["classes"])))
    family = FAMILIES[record["family"]](spec.family_settings, classes)
    if isinstance(family, Binomial) and family.has_classes and not classes:
        family = family.of_shares()
    if isinstance(family, NegativeBinomial) and family.estimates_shape:
        family = _with_shape(family, record["shape"])
    if spec.response is None or not family.suits_classes or len(classes) > limits.CLASSES:
        raise ValueError("its response does not suit its family")
    theta = to_numbers(record["theta"], len(family.loadings), design.design_spec.width)
    directions, inference, curve, theta_path = None, None, None, None
    if record["open_directions"] is not None:
        count, blocks = record["open_directions"]
        directions = _raw_from(blocks, design, checked(count, int))
    if record["inference"] is not None:
        inference = _inference_from(record["inference"], design, family)
    if record["tuning"] is not None:
        curve, theta_path = _tuning_from(record["tuning"], theta.shape)
    model = Model(
        formula,
        spec.response,
        design,
        family,
        theta,
        _raw_from(record["shifted_coefficients"], design, family.predictors),
        None if record["lambda"] is None else to_number(record["lambda"]),
        checked(record["objective"], str),
        rows=checked(record["rows"], int),
        dropped={checked(cause, str): checked(count, int) for cause, count in record["dropped"]},
        dropped_rows=checked(record["dropped_rows"], int),
        cells=dict(_cells_from(i, table, design) for i, table in checked(record["cells"], list)),
        deviance=to_number(record["deviance"], finite=False),
        null_deviance=to_number(record["null_deviance"], finite=False),
        log_likelihood=to_number(record["log_likelihood"], finite=False),
        events=to_number(record["events"], finite=False),
        converged=checked(record["converged"], bool),
        separated=checked(record["separated"], bool),
        notes=to_texts(record["notes"]),
        is_weighted=checked(record["is_weighted"], bool),
        weighted_by=to_texts(record["weighted_by"]),
        thresholds=to_numbers(record["thresholds"], family.predictors)
        if family.has_thresholds
        else None,
        alpha=None if record["alpha"] is None else to_number(record["alpha"]),
        fused=[
            fields.to_position(i, len(design.design_spec.terms))
            for i in checked(record["fused"], list)
        ],
        refit_of=None if record["refit_of"] is None else to_number(record["refit_of"]),
        relax=_share_from(record["relax"]) if "relax" in record else None,
        open_directions=directions,
        histograms={
            name: _histogram_from(*found)
            for name, found in checked(record.get("histograms", {}), dict).items()
        },
        choice=_choice_from(record["auto"]) if "auto" in record else None,
        components=[
            _component_from(c, design) for c in checked(record.get("components", []), list)
        ],
        inference=inference,
        curve=curve,
        theta_path=theta_path,
    )
    if family.is_survival:
        return baselines_record.with_record(model, record["survival"], spec.strata)
    return model


def _share_from(record: Any) -> float:
    if not 0 <= (share := to_number(record)) <= 1:
        raise ValueError("relax is not from 0 to 1")
    return share


def _histogram_from(low: Any, high: Any, counts: Any, of_dates: Any) -> Histogram:
    found = Histogram(
        to_number(low), to_number(high), to_numbers(counts, -1), checked(of_dates, bool)
    )
    if not (0 < found.high - found.low < math.inf and found.counts.sum() > 0 <= found.counts.min()):
        raise ValueError("a histogram is impossible")
    return found


def _column_types_from(record: Any) -> dict[str, str] | None:
    if record is not None and not all(t in COLUMN_TYPES for t in checked(record, dict).values()):
        raise ValueError("a column has an unknown type")
    return record


def _exposures_from(record: list[Any], design: Design) -> list[np.ndarray]:
    pairs = zip(record, design.design_spec.layout.factors, strict=bool(record))
    return [to_numbers(totals, factor.width) for totals, factor in pairs]


def _component_record(component: Component) -> dict[str, Any]:
    return {
        "name": component.name,
        "terms": list(component.terms),
        "lambda": None if math.isinf(component.lam) else component.lam,
        "edf": component.edf,
        "sd": from_numbers(component.sd),
    }


def _component_from(record: Any, design: Design) -> Component:
    count = len(design.design_spec.terms)
    terms = tuple(fields.to_position(i, count) for i in checked(record["terms"], list))
    lam = math.inf if record["lambda"] is None else to_number(record["lambda"])
    if not (terms and lam > 0):
        raise ValueError("a component has no terms, or a λ that is not positive")
    edf, sd = to_number(record["edf"]), to_number(record["sd"], finite=False)
    return Component(checked(record["name"], str), terms, lam, edf, sd)


def _choice_record(choice: Choice) -> dict[str, Any]:
    return {"formula": str(choice.asked), "terms": list(map(list, choice.contributions))}


def _choice_from(record: Any) -> Choice:
    contributions = [
        Contribution(to_texts(names), checked(shape, str), abs(to_number(deviation)))
        for names, shape, deviation in checked(record["terms"], list)
    ]
    contributions.sort(key=lambda contribution: -contribution.deviation)
    return Choice(read(checked(record["formula"], str)), contributions)


def _raw_record(raw: np.ndarray, design: Design) -> list[Any]:
    """By product of variables, so that the file does not depend on how Z is laid out."""
    layout, nonzero = design.design_spec.layout, np.count_nonzero(raw, axis=0).tolist()
    return [
        [list(block), from_numbers(raw[:, span])]
        for block in layout.starts
        if any(nonzero[span := layout.span(block)])
    ]


def _raw_from(record: Any, design: Design, predictors: int) -> np.ndarray:
    layout = design.design_spec.layout
    if predictors * layout.width > limits.CELLS / 10:
        raise ValueError("it has too many coefficients")
    raw = np.zeros((predictors, layout.width))
    for indices, values in checked(record, list):
        block = tuple(checked(index, int) for index in indices)
        raw[:, layout.span(block)] = to_numbers(values, predictors, layout.size(block))
    return raw


def _cells_from(indices: Any, weights: Any, design: Design) -> tuple[tuple[int, ...], np.ndarray]:
    layout = design.design_spec.layout
    block = tuple(fields.to_position(index, len(layout.variables)) for index in indices)
    table = to_numbers(weights, *(layout.widths[i] for i in block))
    if len(block) < 2 or min(block) < len(layout.numerics) or table.min() < 0 or not table.any():
        raise ValueError("its cells are not those of crossed factors")
    return block, table


def _inference_record(inference: Inference, design: Design) -> dict[str, Any]:
    numbers = ("std_errors", "threshold_errors", "residual_df", "dispersion")
    root, tested = (
        inference.root.reshape(-1, design.design_spec.layout.width),
        inference.tested_root,
    )
    return {name: from_numbers(getattr(inference, name)) for name in numbers} | {
        "kind": inference.kind,
        "df": None if inference.df is None else from_numbers(inference.df),
        "population_df": from_numbers(inference.population_df),
        "rank": len(inference.root),
        "covariance_root": _raw_record(root, design),
        "tested_root": None if tested is None else from_numbers(tested),
        "clusters": inference.clusters,
        "clustered_by": inference.clustered_by,
    }


def _shape_record(family: Family) -> dict[str, Any]:
    if isinstance(family, NegativeBinomial) and family.estimates_shape:
        return {"shape": from_numbers([family.shape, family.std_error])}
    return {}


def _with_shape(family: NegativeBinomial, record: Any) -> NegativeBinomial:
    shape, std_error = to_numbers(record, 2, finite=False).tolist()
    if not shape > 0:
        raise ValueError("its θ is not above 0")
    return family.at(shape, std_error)


def _inference_from(record: Any, design: Design, family: Family) -> Inference:
    sets, cuts = len(family.loadings), family.predictors * family.has_thresholds
    rank = fields.to_position(record["rank"], sets * design.design_spec.width + cuts + 1)
    shape = (sets, len(design.units.names))
    errors = to_numbers(record["std_errors"], *shape, finite=False)
    of_cuts = to_numbers(record["threshold_errors"], cuts, finite=False)
    root = _raw_from(record["covariance_root"], design, rank * family.predictors)
    if (tested := record["tested_root"]) is not None:
        count = int((errors > 0).sum() + (of_cuts > 0).sum())
        tested = to_numbers(tested, min(rank, count), count) if count else np.zeros((0, 0))
    return Inference(
        errors,
        of_cuts,
        to_number(record["residual_df"]),
        to_number(record["dispersion"], finite=False),
        root.reshape(rank, family.predictors * root.shape[1]),
        checked(record["kind"], str),
        None if record["df"] is None else to_numbers(record["df"], *shape, finite=False),
        to_number(record["population_df"], finite=False),
        tested_root=tested,
        clusters=_clusters_from(record["clusters"]),
        clustered_by=checked(record["clustered_by"], str),
    )


def _clusters_from(record: Any) -> int:
    if (count := checked(record, int)) < 0 or count == 1:
        raise ValueError("it has too few clusters")
    return count


def _tuning_record(model: Model) -> dict[str, Any] | None:
    curve, path = model.curve, model.theta_path
    if curve is None or path is None:
        return None
    path = path.reshape(len(path), -1)
    used = np.flatnonzero(path.any(axis=0))
    return {
        **{name: getattr(curve, name) for name in ("measure", "method", "maximized")},
        **{name: from_numbers(getattr(curve, name)) for name in ("lam", "mean", "se")},
        "terms": curve.terms.tolist(),
        "df": None if curve.edf is None else from_numbers(curve.edf),
        **({"blends": [from_numbers(np.array(b)) for b in curve.blends]} if curve.blends else {}),
        "path_columns": used.tolist(),
        "path": from_numbers(path[:, used]),
    }


def _tuning_from(record: Any, shape: tuple[int, ...]) -> tuple[Curve, np.ndarray]:
    lam, width = to_numbers(record["lam"], -1), math.prod(shape)
    if not (lam >= 0).all() or not 0 < len(lam) * width <= limits.CELLS:
        raise ValueError("its path of λ is empty, too large or not positive")
    curve = Curve(
        lam,
        to_numbers(record["mean"], len(lam), finite=False),
        to_numbers(record["se"], len(lam), finite=False),
        to_numbers(record["terms"], len(lam)).astype(int),
        checked(record["measure"], str),
        checked(record["method"], str),
        checked(record["maximized"], bool),
        None if record["df"] is None else to_numbers(record["df"], len(lam)),
    )
    if "blends" in record:
        shares, *scores = checked(record["blends"], list)
        shares = tuple(map(_share_from, checked(shares, list)))
        mean, se = (to_numbers(rows, len(shares), len(lam), finite=False) for rows in scores)
        curve = curve.with_blends(Blends(shares, mean, se))
    used = [fields.to_position(column, width) for column in checked(record["path_columns"], list)]
    path = np.zeros((len(lam), width))
    path[:, used] = to_numbers(record["path"], len(lam), len(used))
    return curve, path.reshape(-1, *shape)
