"""How much exposure each level had in training, for a rating table."""

import numpy as np

from formpen.coding.design import DesignSpec
from formpen.fitting.frame_rows import FrameRows
from formpen.fitting.model_frame import ModelFrame


def exposures(model_frame: ModelFrame) -> list[np.ndarray]:
    """Σ weight · exp(offset) by level, for each factor; none unless the offset is a logarithm."""
    design_spec, is_log = model_frame.design_spec, model_frame.family.link_name == "log"
    if not ("offset" in model_frame.given and is_log and design_spec.layout.factors):
        return []
    return list(model_frame.shards.total(_by_level, design_spec))


def _by_level(rows: FrameRows, design_spec: DesignSpec) -> list[np.ndarray]:
    assert rows.offset is not None
    amounts, totals = rows.total_weights * np.exp(rows.offset), []
    for index, factor in enumerate(design_spec.layout.factors, len(design_spec.layout.numerics)):
        levels = design_spec.level_codes(rows.column_values, index, rows.positions)
        totals.append(np.bincount(levels, amounts, factor.width))
    return totals
