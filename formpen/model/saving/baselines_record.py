"""A Cox model's baselines as JSON values, and back."""

from dataclasses import replace
from typing import Any

import numpy as np

from formpen.families.cox import Cox
from formpen.model.baselines import Baselines
from formpen.model.model import Model
from formpen.model.saving import fields
from formpen.model.saving.fields import checked, from_numbers, to_number, to_numbers, to_texts
from formpen.syntax import tree


def record_of(model: Model) -> dict[str, Any]:
    baselines = model.baselines
    assert baselines is not None
    arrays = {name: from_numbers(getattr(baselines, name)) for name in ("ends", "times", "hazard")}
    return {
        "event": fields.from_labels([model.family.settings["event"]]),
        "concordance": from_numbers(model.concordance),
        "link": baselines.link,
        "strata": baselines.labels,
        "sizes": np.diff(baselines.edges).tolist(),
        **arrays,
    }


def with_record(model: Model, record: Any, variables: list[tree.Node]) -> Model:
    (event,) = fields.to_labels(record["event"])
    return replace(
        model,
        family=Cox(model.family.settings | {"event": event}),
        baselines=_baselines_from(record, variables),
        concordance=to_number(record["concordance"], finite=False),
    )


def _baselines_from(record: Any, variables: list[tree.Node]) -> Baselines:
    labels, times = to_texts(record["strata"]), to_numbers(record["times"], -1)
    sizes = [checked(size, int) for size in checked(record["sizes"], list)]
    is_whole = len(set(labels)) == len(labels) == len(sizes) and sum(sizes) == len(times)
    if not (is_whole and min(sizes, default=-1) >= 0 and (variables or len(labels) == 1)):
        raise ValueError("its baselines are not those of its strata")
    hazard = to_numbers(record["hazard"], len(times))
    within = np.diff(np.repeat(np.arange(len(sizes)), sizes)) == 0
    if (hazard < 0).any() or (np.diff([times, hazard])[:, within] < 0).any():
        raise ValueError("a baseline is out of order")
    edges, ends = np.cumsum([0, *sizes]), to_numbers(record["ends"], len(labels))
    return Baselines(variables, labels, edges, times, hazard, ends, to_number(record["link"]))
