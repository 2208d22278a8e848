"""Which of a file's columns a formula or a saved model reads, and as what."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

import formpen
from formpen.cli.files.columns import Kind
from formpen.cli.files.table import DataFile
from formpen.model.model import Model
from formpen.syntax import tree
from formpen.syntax.options import Numeral


def training_data(
    table: DataFile, formulas: Iterable[formpen.Formula], keywords: Mapping[str, Any]
) -> pd.DataFrame:
    used = [keywords[role] for role in ("weights", "counts", "by") if keywords.get(role)]
    for formula in formulas:
        used += formula.filled(keywords["params"]).columns(table.names)
    return table.read(used)


def column_kinds(model: Model) -> dict[str, Kind]:
    """A few new rows cannot show that 007 is a code or NA a level; the model knows."""
    design = model.design
    kinds: dict[str, Kind] = {
        name: "number" if kind == "number" else []
        for name, kind in design.inputs(model.support.needed).items()
    }
    for factor in design.design_spec.layout.factors:
        if isinstance(factor.node, tree.Name) and kinds.get(factor.node.name, "number") != "number":
            levels = factor.answers
            # Levels that were numbers are read as they were then: 1,5 is 1.5 and NA is missing.
            were_numbers = all(isinstance(level, Numeral) for level in levels)
            kinds[factor.node.name] = None if were_numbers else list(levels)
    return kinds
