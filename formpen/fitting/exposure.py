"""How much exposure each level had in training, for a rating table."""

import numpy as np

from formpen.fitting.model_frame import ModelFrame


def exposures(model_frame: ModelFrame) -> list[np.ndarray]:
    """Σ weight · exp(offset) by level, for each factor; none unless the offset is a logarithm."""
    if model_frame.offset is None or model_frame.family.link_name != "log":
        return []
    design_spec, values = model_frame.design_spec, model_frame.column_values
    amounts = model_frame.total_weights * np.exp(model_frame.offset)
    totals = []
    for index, factor in enumerate(design_spec.layout.factors, len(design_spec.layout.numerics)):
        levels = design_spec.level_codes(values, index, model_frame.positions)
        totals.append(np.bincount(levels, amounts, factor.width))
    return totals
