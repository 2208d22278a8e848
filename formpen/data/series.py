"""One column of a frame, as numbers or as labels."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from formpen.data import levels
from formpen.data.conversion import is_enum
from formpen.data.dates import Times, first_stray, mostly_dates, read_times
from formpen.data.frame import Frame
from formpen.data.precision import narrow_type
from formpen.data.spellings import tidied
from formpen.errors import DataError
from formpen.syntax import tree
from formpen.text.phrases import LONGEST_QUOTE

NUMERIC_OBJECTS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")
# Without a hint, pandas sizes its hash table for as many levels as rows, which misses the cache.
_USUAL_LEVELS = 500


@dataclass
class Labelled:
    """A code for each row, -1 where it is missing, and the label of each code."""

    codes: np.ndarray
    labels: list[str]
    ordered: bool = False
    # A Polars Enum lists its levels in an order, without claiming that they are ordinal.
    declared: bool = False
    # So may a pandas categorical, which is enough to say which level comes first.
    listed: bool = False

    def merged(self) -> Labelled:
        """With labels that look the same, such as "yes" and "yes ", as one."""
        looks = tidied(self.labels)
        if looks == self.labels or len(set(looks)) == len(looks):
            return self
        spelled: dict[str, str] = {}
        for look, label in zip(looks, self.labels, strict=True):
            spelled[look] = look if look in spelled else label
        labels = list(spelled.values())
        table = np.append(levels.match(self.labels, labels), -1).astype(self.codes.dtype)
        return replace(self, codes=table[self.codes], labels=labels)


def is_numeric_column(frame: Frame, node: tree.Name) -> bool:
    if not frame.is_local:
        frame.position(node.name, node.span)
        frame.learn_types([node.name])
    if node.name in frame.numeric:
        return frame.numeric[node.name]
    if frame.plain_numbers[frame.position(node.name, node.span)]:
        return True
    column = frame.column(node.name)
    if read_times(column):
        return True
    if mostly_dates(column):
        return True  # Reading it names the stray cell.
    if column.dtype == object:
        return pd.api.types.infer_dtype(column) in NUMERIC_OBJECTS
    return bool(pd.api.types.is_numeric_dtype(column) or pd.api.types.is_bool_dtype(column))


def holds_times(frame: Frame, node: tree.Node) -> bool:
    return _times(frame, node) is not None


def read_dates(frame: Frame, node: tree.Node) -> Times | None:
    """None unless it is a column of dates."""
    times = _times(frame, node)
    return None if times is None or times.are_durations else times


def _times(frame: Frame, node: tree.Node) -> Times | None:
    if not isinstance(node, tree.Name) or frame.plain_numbers[frame.position(node.name, node.span)]:
        return None
    return read_times(frame.column(node.name))


def part_of_dates(frame: Frame, call: tree.Call) -> np.ndarray:
    """The year, month, weekday or hour on the column's own clock."""
    (node,) = call.arguments
    column = frame.column(node.name, node.span) if isinstance(node, tree.Name) else None
    if column is not None and column.isna().all():
        return np.full(len(frame), np.nan)
    times = None if column is None else read_times(column)
    if times is None or times.are_durations:
        hint = "As text, dates are written 2024-01-31."
        raise DataError(
            f"{call.name}() takes a column of dates, which {node} is not.", node.span, hint
        )
    part = (
        times.clock.day_of_week + 1 if call.name == "weekday" else getattr(times.clock, call.name)
    )
    return np.asarray(part, float)


def column_numbers(frame: Frame, node: tree.Name) -> np.ndarray:
    column = frame.column(node.name, node.span)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub":
        return column.to_numpy(dtype=float)
    if column.dtype.kind in "fiub":
        return column.to_numpy(dtype=float, na_value=np.nan)
    if times := read_times(column):
        return times.days()
    found = column_labels(column, node)
    words = {"true": 1.0, "false": 0.0, "inf": np.inf, "-inf": np.inf}
    numbers = [
        float(label) if levels.is_number(label) else words.get(label.lower(), np.nan)
        for label in found.labels
    ]
    values = np.array([*numbers, np.nan])[found.codes]
    stray = np.flatnonzero(np.isnan(values) & (found.codes >= 0))
    if stray.size and mostly_dates(column) and (at := first_stray(column)) is not None:
        raise DataError(
            f"{node} holds dates, but {frame.name_rows(np.array([at]))} holds "
            f"{str(column.iloc[at])[:LONGEST_QUOTE]!r}.",
            node.span,
            "Write it as 2024-01-31, or make it missing.",
        )
    if stray.size:
        raise DataError(
            f"{node} is used as a number, but {frame.name_rows(stray[:1])} holds "
            f"{found.labels[found.codes[stray[0]]][:LONGEST_QUOTE]!r}.",
            node.span,
            f"Correct such cells or make them missing; for categories, write dummy({node}), "
            f"or score({node}) to number them.",
        )
    return values


def column_labels(column: pd.Series, node: tree.Node) -> Labelled:
    ordered = False
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, values, ordered = column.array.codes, column.dtype.categories, column.dtype.ordered
    else:
        # pandas takes twice as long over Python's strings in a Series as in a bare array.
        in_numpy = (
            isinstance(column.array, pd.arrays.NumpyExtensionArray) and column.dtype.kind == "O"
        )
        try:
            cells = np.asarray(column) if in_numpy else column
            codes, values = pd.factorize(cells, size_hint=_USUAL_LEVELS)
        except TypeError, NotImplementedError:
            problem = f"{node} holds lists or other objects, not numbers or labels."
            raise DataError(problem, node.span, f"Remove it with - {node}.") from None
    narrow = narrow_type(column.dtype) or narrow_type(values.dtype)
    exact = np.asarray(values, dtype=narrow) if narrow else values.tolist()
    labels = list(map(levels.label_of, exact))
    distinct = list(dict.fromkeys(labels))
    if len(distinct) < len(labels):
        codes = np.append(levels.match(labels, distinct), -1)[codes]
    codes = codes.astype(np.min_scalar_type(-len(distinct) - 1), copy=False)
    declared = bool(ordered or is_enum(column))
    listed = isinstance(column.dtype, pd.CategoricalDtype)
    return Labelled(codes, distinct, bool(ordered), declared, listed)
