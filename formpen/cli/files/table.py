"""An opened file, whose columns are parsed and checked only once a formula uses them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from formpen.cli.files.columns import Kind
from formpen.errors import DataError
from formpen.text.phrases import listing, nearest


class DataFile(ABC):
    header: list[str]  # may hold a name twice
    index: pd.Index  # each row's place in the file, for messages
    gaps: Sequence[int] = ()  # lines among the rows that were passed over

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(self.header))

    @abstractmethod
    def column_readers(
        self, indices: list[int], kinds: Mapping[str, Kind] | None
    ) -> list[Callable[[], pd.Series | None]]:
        """For each position a function that gives the column, or `None` if it is no variable."""

    def read(
        self,
        wanted: Iterable[str],
        kinds: Mapping[str, Kind] | None = None,
        unread: dict[str, DataError] | None = None,
    ) -> pd.DataFrame:
        """A frame with the `wanted` columns. `kinds` is given when a model is applied to them.

        The other columns are there with every value missing, so that `. - id` and hints for a
        misspelt name still find them. So is one that cannot be read, if `unread` takes its error.
        """
        wanted = dict.fromkeys(wanted)
        if absent := sorted(wanted.keys() - set(self.header)):
            hint = nearest(absent[0], self.names) or f"Its columns are {listing(self.names)}."
            raise DataError(f"the file has no column {listing(map(repr, absent))}.", hint=hint)
        used = {index: name for index, name in enumerate(self.header) if name in wanted}
        _refuse_shared_names(used)
        readers = self.column_readers(list(used), kinds) if used else []
        columns = dict.fromkeys(self.header, np.broadcast_to(np.nan, len(self.index)))
        for name, read in zip(used.values(), readers, strict=True):
            try:
                column = read()
            except DataError as error:
                if unread is None:
                    raise
                unread[name] = error
                continue
            if column is None:
                del columns[name]
            else:
                columns[name] = column
        frame = pd.DataFrame(columns, copy=False)
        frame.index = self.index
        return frame


def _refuse_shared_names(used: dict[int, str]) -> None:
    first_with: dict[str, int] = {}
    for index, name in used.items():
        if (first := first_with.setdefault(name, index)) != index:
            raise DataError(
                f"columns {first + 1} and {index + 1} are both named {name!r}.\nRename one of them."
            )
