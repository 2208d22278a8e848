"""Which of a file's columns a formula or a saved model reads, and as what."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

import formpen
from formpen.cli.files.columns import Kind
from formpen.cli.files.table import DataFile
from formpen.data.dates import read_times
from formpen.model.model import Model
from formpen.syntax import tree
from formpen.syntax.arithmetic import columns_in
from formpen.syntax.options import Numeral

if TYPE_CHECKING:
    from formpen.cli.files.partitioned import PartitionedFile

# As the label of a number is written, which 007 is not.
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d*[1-9])?")


def training_data(
    table: DataFile | PartitionedFile,
    formulas: Iterable[formpen.Formula],
    keywords: Mapping[str, Any],
) -> Any:
    roles = ("weights", "counts", "by", "time", "cluster")
    used = [keywords[role] for role in roles if keywords.get(role)]
    for formula in formulas:
        used += formula.filled(keywords["params"]).columns(table.names)
    return table.read(used)


def column_kinds(model: Model) -> dict[str, Kind]:
    """A few new rows cannot show that 007 is a code or NA a level; the model knows."""
    design = model.design
    kinds: dict[str, Kind] = {
        name: "number" if kind == "number" else []
        for name, kind in design.inputs(model.support.needed).items()
        if name not in design.design_spec.constants
    }
    for factor in design.design_spec.layout.factors:
        for name in (name for name in _sources(factor.node) if name in kinds):
            kinds[name] = _kind_of(factor.answers)
    for variable in design.design_spec.variables:
        for name in _of_any_kind(variable.node):
            if kinds.get(name) == "number":
                kinds[name] = None
    return kinds


def strata_kinds(model: Model) -> dict[str, Kind]:
    """The columns that choose a Cox model's baseline."""
    kinds: dict[str, Kind] = {}
    for node, values in model.baselines.levels() if model.baselines else ():
        kinds |= dict.fromkeys(column.name for column in columns_in(node))
        levels = [Numeral(value) if _NUMBER.fullmatch(value) else value for value in values]
        kinds |= dict.fromkeys(_sources(node), _kind_of(levels))
    return kinds


def _kind_of(levels: Sequence[str]) -> Kind:
    """Levels that were numbers are read as they were then: 1,5 is 1.5 and NA is missing."""
    were_numbers = all(isinstance(level, Numeral) for level in levels)
    were_dates = not were_numbers and read_times(pd.Series(levels)) is not None
    return None if were_numbers or were_dates else list(levels)


def _sources(node: tree.Node) -> Iterator[str]:
    """The columns whose values a variable takes over as they are."""
    if isinstance(node, tree.Name):
        yield node.name
    elif isinstance(node, tree.Call) and node.name == "ifelse":
        for result in node.arguments[1:]:
            yield from _sources(result)


def _of_any_kind(node: tree.Node) -> Iterator[str]:
    """The columns in is.na(a), a == b and ifelse(…, a, b), which take labels as well as numbers."""
    for part in node.walk():
        is_gap_test = isinstance(part, tree.Call) and part.name == "is.na"
        is_equality = isinstance(part, tree.Operation) and part.operators[0] in ("==", "!=")
        names = [side.name for side in part.children() if isinstance(side, tree.Name)]
        if is_gap_test or (is_equality and len(names) > 1):
            yield from names
        if isinstance(part, tree.Call) and part.name == "ifelse":
            yield from _sources(part)
