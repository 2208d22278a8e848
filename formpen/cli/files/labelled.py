"""A Stata or SPSS file, which stores a factor as codes and a label for each code."""

import functools
import io
import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyreadstat

from formpen.cli.files.columns import Kind
from formpen.cli.files.options import FileOptions
from formpen.cli.files.table import DataFile
from formpen.cli.files.typed import read_typed
from formpen.data.conversion import as_enum
from formpen.data.levels import label_of
from formpen.data.spellings import tidy
from formpen.errors import DataError, FormpenWarning
from formpen.text.display import printable
from formpen.text.phrases import listing


class LabelledFile(DataFile):
    def __init__(self, path: Path, options: FileOptions) -> None:
        is_stata = path.suffix.lower() == ".dta"
        read = pyreadstat.read_dta if is_stata else pyreadstat.read_sav
        try:
            self._frame, self._metadata = read(
                io.BytesIO(path.read_bytes()),
                dates_as_pandas_datetime=True,
                encoding=options.encoding,
            )
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
            program = "Stata" if is_stata else "SPSS"
            raise DataError(f"cannot read '{path}' as {program} data: {error}") from error
        self._options = options
        self.header = list(map(tidy, self._frame.columns))
        self.index = pd.RangeIndex(1, len(self._frame) + 1, name="row")

    def column_readers(
        self, indices: list[int], kinds: Mapping[str, Kind] | None
    ) -> list[Callable[[], pd.Series | None]]:
        return [functools.partial(self._read, index, kinds) for index in indices]

    def _read(self, index: int, kinds: Mapping[str, Kind] | None) -> pd.Series:
        name, stored = self.header[index], self._frame.columns[index]
        column, kind = self._frame[stored], (kinds or {}).get(name)
        if self._metadata.readstat_variable_types[stored] == "float" and column.dtype.kind == "f":
            column = column.astype(np.float32)  # Or Stata's 0.1 would be 0.10000000149.
        elif pd.api.types.infer_dtype(column) == "integer":
            column = pd.to_numeric(column)  # With gaps they come as objects.
        labels = self._metadata.variable_value_labels.get(stored)
        if not labels:
            return read_typed(name, column, self._options, kind)
        missing = [code for code, label in labels.items() if tidy(label) in self._options.na]
        column = read_typed(name, column.mask(column.isin(missing)), self._options, None)
        used = column.dropna().unique().tolist()
        if kinds is not None:  # A few rows cannot show which it is; the model knows.
            as_labels = isinstance(kind, list) and (bool(kind) or labels.keys() >= set(used))
        elif not (as_labels := labels.keys() >= set(used)):
            _warn_of_special_codes(name, {code: labels[code] for code in labels.keys() & used})
        if not as_labels:
            return column
        return read_typed(name, _labelled(column, labels), self._options, kind)


def _labelled(column: pd.Series, labels: Mapping[Any, str]) -> pd.Series:
    """The labels in the order of their codes, which need not mean that they are ordinal."""
    positions, codes = pd.factorize(column, sort=True)
    uses = Counter(map(tidy, labels.values()))
    texts = [tidy(labels.get(code, "")) or str(label_of(code)) for code in codes.tolist()]
    pairs = zip(texts, codes.tolist(), strict=True)
    return as_enum(positions, [f"{t} ({label_of(c)})" if uses[t] > 1 else t for t, c in pairs])


def _warn_of_special_codes(name: str, labels: Mapping[Any, str]) -> None:
    """An age of 99 may stand for "refused"."""
    if labels:
        found = listing(f"{label_of(code)} is {label!r}" for code, label in sorted(labels.items()))
        message = (
            f"column {name!r} is read as it is stored, since only some values have labels: "
            f"{found}.\nPass --na for each one that means that the value is missing."
        )
        warnings.warn(printable(message, keep="\n"), FormpenWarning, stacklevel=2)
