"""Tells weights that count the cases of a frequency table from those of a sample."""

from collections.abc import Sequence

import numpy as np

from formpen.coding.design import DesignSpec
from formpen.fitting.frame_rows import FrameRows
from formpen.shards.base import Shards


def has_no_row_twice(shards: Shards[FrameRows], design_spec: DesignSpec) -> bool:
    return shards.total(_cells, design_spec, merge=_joined, then=_is_any)


def _cells(rows: FrameRows, design_spec: DesignSpec) -> np.ndarray | None:
    values, split = rows.column_values, len(design_spec.layout.numerics)
    factors = range(split, len(design_spec.variables))
    columns = [design_spec.level_codes(values, index, rows.positions) for index in factors]
    columns += [row[rows.rows] for _, slab in values.slabs() for row in slab]
    # NaN would make every row with a gap distinct.
    return _if_distinct(np.nan_to_num(np.column_stack([rows.y, *columns]), nan=-1))


def _joined(answers: Sequence[np.ndarray | None]) -> np.ndarray | None:
    distinct = [cells for cells in answers if cells is not None]
    return _if_distinct(np.concatenate(distinct)) if len(distinct) == len(answers) else None


def _if_distinct(cells: np.ndarray) -> np.ndarray | None:
    return cells if len(np.unique(cells, axis=0)) == len(cells) else None


def _is_any(cells: np.ndarray | None) -> bool:
    return cells is not None
