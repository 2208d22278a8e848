"""A file's predictions as the table that is written, with warnings about its rows."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from formpen.cli.bad_rows import all_at_once
from formpen.cli.files.cells import name_places
from formpen.cli.files.table import DataFile
from formpen.cli.files.writing import write_table
from formpen.cli.inputs import column_kinds, strata_kinds
from formpen.cli.outputs import filling
from formpen.coding.new_rows import read_new_rows
from formpen.data.frame import Frame
from formpen.errors import DataError, FormpenError, FormpenWarning
from formpen.results.fit import Fit
from formpen.text.phrases import counted, listing

if TYPE_CHECKING:
    from formpen.cli.files.partitioned import PartitionedFile
    from formpen.cli.files.parts import Part

_GAPS_LISTED = 5  # Enough to see a pattern, and few enough for one line.
_WARNINGS_SHOWN = 10
_ENDINGS = (".csv", ".tsv", ".gz", ".parquet", ".pq")


@dataclass(frozen=True)
class Predictor:
    fit: Fit
    kind: str
    unseen: str
    times: Sequence[float] | None
    keep: Sequence[str]

    def write(self, table: DataFile, output: Path | None) -> None:
        result, remarks = self.of(table)
        _warn(remarks)
        write_table(result, output)

    def write_folder(self, files: PartitionedFile, output: Path) -> None:
        """A file for each part, named so that they sort in the order of the rows."""
        ending = "".join(s for s in output.suffixes[-2:] if s.lower() in _ENDINGS)
        ending = ending or (".csv" if files.parts[0].row_groups is None else ".parquet")
        digits = len(str(len(files.parts)))
        names = [f"part-{k:0{max(digits, 5)}}{ending}" for k in range(len(files.parts))]
        with filling(output, names) as paths:
            remarks = files.shards.map(_written, self, own=paths).total(list, merge=_first_few)
        _warn(remarks[:_WARNINGS_SHOWN])
        _warn(["there are more such warnings, for later files."] * (len(remarks) > _WARNINGS_SHOWN))

    def of(self, table: DataFile) -> tuple[pd.DataFrame, list[str]]:
        model, times, keep, unseen = self.fit._model, self.times, self.keep, self.unseen
        kinds = (strata_kinds(model) if times else {}) | column_kinds(model)
        unread: dict[str, DataError] = {}
        # Read as labels, an identifier keeps its leading zeros.
        data = table.read([*kinds, *keep], {name: [] for name in keep} | kinds, unread)
        try:
            if unread:
                raise next(iter(unread.values()))
            predicted = self.fit.predict(data, self.kind, unseen, times=times)
        except DataError as error:
            raise all_at_once(model, data, unseen, unread) or error from None
        result = predicted.to_frame("prediction") if predicted.ndim == 1 else predicted
        if result.columns.nlevels > 1:
            result.columns = [f"{label}: {term}" for label, term in result.columns]
        if times:
            result.columns = [f"survival at {time:.15g}" for time in times]
        remarks = []
        if table.gaps and not keep:
            remarks.append(
                "lines that hold no data have no row in the output: "
                f"{listing(table.gaps, _GAPS_LISTED)}. "
                "Pass --keep COL to tell the rows apart."
            )
        is_blank = result.isna().all(axis=1).to_numpy()
        if unseen == "average" or data[list(kinds)].isna().any(axis=None):
            layout = model.design.design_spec.layout
            averaged = read_new_rows(layout, Frame(data), unseen, model.support).averaged
            if len(filled := result.index[averaged & ~is_blank]):
                remarks.append(
                    "a mean effect stands in for an unseen level or a gap in "
                    f"{counted(len(filled), 'row')}: {name_places(filled.name, filled)}."
                )
        if len(blank := result.index[is_blank]):
            remarks.append(
                f"no prediction for {counted(len(blank), 'row')} with a missing input or an unseen "
                f"level{', or past its follow-up' * bool(times)}: {name_places(blank.name, blank)}."
            )
        for position, name in enumerate(keep):
            if name in result.columns:
                raise FormpenError(f"cannot keep {name!r}: the output has a column of that name.")
            result.insert(position, name, data[name])
        return result, remarks


def _written(part: Part, path: Path, predictor: Predictor) -> list[str]:
    result, remarks = predictor.of(part.open())
    if predictor.kind == "class":
        # So that a file in which one is missing has the type of the others.
        classes = pd.Series(predictor.fit._model.family.classes).convert_dtypes()
        result["prediction"] = result["prediction"].astype(classes.dtype)
    write_table(result, path)
    return [f"in {part.name}: {remark}" for remark in remarks]


def _first_few(remarks: Sequence[list[str]]) -> list[str]:
    return [remark for some in remarks for remark in some][: _WARNINGS_SHOWN + 1]


def _warn(remarks: Sequence[str]) -> None:
    for remark in remarks:
        warnings.warn(remark, FormpenWarning, stacklevel=2)
