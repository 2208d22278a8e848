"""The values of a model's variables in one frame, held without copying them."""

from collections.abc import Container, Iterator, Sequence

import numpy as np

from formpen.data.columns import Labelled, read_numbers, read_spellings, require_finite
from formpen.data.frame import Frame
from formpen.syntax import tree

# Below this many columns, reading each alone is as quick, and never copies a tall frame.
_BULK_COLUMNS = 40
# 2 MB of floats: what is computed from a slab stays in the cache.
_SLAB_CELLS = 1 << 18


class Values:
    def __init__(
        self, frame: Frame, numeric: Sequence[tree.Node], categorical: Sequence[tree.Node]
    ) -> None:
        self.frame, self.numeric = frame, numeric
        self.labelled: list[Labelled] = [read_spellings(frame, node) for node in categorical]
        positions: dict[int, int] = {}
        if len(numeric) >= _BULK_COLUMNS and len(frame) < _SLAB_CELLS:
            plain = frame.plain_numbers
            for i, node in enumerate(numeric):
                if (
                    isinstance(node, tree.Name)
                    and plain[at := frame.position(node.name, node.span)]
                ):
                    positions[i] = at
        self._sheets = [
            (np.array([i]), read_numbers(frame, node)[None])
            for i, node in enumerate(numeric)
            if i not in positions
        ]
        if positions:
            self._sheets.append(
                (np.array(list(positions)), frame.numbers(list(positions.values())))
            )
        # A sum is the quickest way to learn that all is finite.
        with np.errstate(all="ignore"):
            self._suspects = [
                (int(which[i]), sheet[i])
                for which, sheet in self._sheets
                for i in np.flatnonzero(~np.isfinite(sheet.sum(axis=1)))
            ]
        self.may_have_gaps = np.zeros(len(numeric), bool)
        self.may_have_gaps[[i for i, _ in self._suspects]] = True

    def slabs(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Numeric variables a few at a time: their positions, and their values as rows."""
        step = max(1, _SLAB_CELLS // max(len(self.frame), 1))
        for which, sheet in self._sheets:
            for start in range(0, len(which), step):
                yield which[start : start + step], sheet[start : start + step]

    def missing_numbers(self, among: Container[int]) -> Iterator[tuple[int, np.ndarray]]:
        """The positions of those that may have gaps, each with the rows in which it is missing."""
        return ((i, np.isnan(values)) for i, values in self._suspects if i in among)

    def undefined_numbers(self) -> Iterator[np.ndarray]:
        return (np.isinf(values) for _, values in self._suspects)

    def require_finite(self, keep: np.ndarray | None) -> None:
        for i, values in self._suspects:
            require_finite(self.frame, self.numeric[i], values, keep)
