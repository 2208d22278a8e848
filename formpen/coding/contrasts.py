"""Reads the contrast in C(f, contrast): one of R's or patsy's names, or a matrix."""

from typing import Any, NamedTuple

import numpy as np

from formpen import limits
from formpen.errors import FormulaError
from formpen.syntax import options, tree

# In lower case and without R's prefix, so that contr.sum and Sum are one name.
_NAMES = {name: name for name in ("treatment", "sas", "sum", "helmert", "poly", "diff")}
_NAMES["sdif"] = "diff"
_EXPECTED = (
    "contr.treatment, contr.SAS, contr.sum, contr.helmert, contr.poly, Diff, "
    "or a matrix with a row for each level"
)
_POSITION = options.integer(1, limits.COLUMNS)


class Named(NamedTuple):
    name: str
    settings: dict[str, Any]


def _contrast(node: tree.Node) -> Named | np.ndarray:
    if isinstance(node, tree.Items):
        return _matrix(node)
    written = getattr(node, "name", None) or getattr(node, "text", "")
    name = _NAMES.get(written.lower().removeprefix("contr."))
    if name is None:
        raise options.Expected(_EXPECTED)
    if not isinstance(node, tree.Call):
        return Named(name, {})
    if written.startswith("contr."):
        # R's functions take the number of levels, which the data give here.
        readers = {"n": _POSITION} | ({"base": _POSITION} if name == "treatment" else {})
        return Named(name, options.read_options(node, readers, "n"))
    if name != "treatment" and node.children():
        raise options.Expected(f"{written} without arguments")
    found = options.read_options(node, {"reference": options.label}, "reference")
    return Named(name, {"ref": found["reference"]} if found else {})


def _matrix(node: tree.Items) -> np.ndarray:
    """A flat list is one column."""
    rows = [item if isinstance(item, tree.Items) else tree.Items((item,)) for item in node.items]
    if len({len(row.items) for row in rows}) != 1:
        raise options.Expected("a matrix whose rows are equally long")
    if not all(options.numeral(entry) for row in rows for entry in row.items):
        raise options.Expected("a matrix of numbers")
    return np.array(list(map(options.numbers, rows)))


CONTRAST_READERS: dict[str, options.Reader] = {
    "contrast": _contrast,
    "rows": options.labels,
    "columns": options.labels,
}


def named_contrast(call: tree.Call, settings: dict[str, Any]) -> Named | None:
    """None for a matrix, whose labels are checked, and for a `$name` that has no value yet."""
    if not any(option.name == "contrast" for option in call.options):
        raise FormulaError("C() needs a contrast here.", call.span, "Write C(f, contr.sum).")
    contrast = settings.get("contrast")
    for axis, name in enumerate(("rows", "columns")):
        if contrast is None or name not in settings:
            continue
        if isinstance(contrast, Named):
            raise FormulaError(f"{name}= labels a matrix, not a named contrast.", call.span)
        if not len(settings[name]) == len(set(settings[name])) == contrast.shape[axis]:
            problem = f"the matrix needs {contrast.shape[axis]} different labels for its {name}."
            raise FormulaError(problem, call.span)
    return contrast if isinstance(contrast, Named) else None
