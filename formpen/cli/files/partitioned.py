"""Files as a Dask frame. Each is read on a worker, by the reader that a single file gets."""

from collections.abc import Iterable, Mapping, Sequence

import dask
import dask.dataframe as dd
import pandas as pd

from formpen.cli.files.columns import Kind
from formpen.cli.files.layout import NoRows
from formpen.cli.files.parts import Part
from formpen.cli.files.pooled_labels import Reading, merged, reading_of, tally
from formpen.data.partitioned import PartitionedFrame
from formpen.errors import DataError
from formpen.shards.on_dask import DaskShards


class PartitionedFile:
    """It has the first file's columns."""

    def __init__(self, parts: Sequence[Part]) -> None:
        headers = _as_shards(parts).each(_names)
        self.parts = [part for part, names in zip(parts, headers, strict=True) if names]
        if not self.parts:
            raise DataError(f"there are no rows of data in {parts[0].name}.")
        self.names: list[str] = next(filter(None, headers))
        self.shards = _as_shards(self.parts)

    def read(
        self, wanted: Iterable[str], kinds: Mapping[str, Kind] | None = None
    ) -> PartitionedFrame:
        """As `DataFile.read`, but lazily."""
        wanted = list(dict.fromkeys(wanted))
        surveys = self.shards.each(_survey, wanted, kinds)
        # Row labels with no name are no column.
        wanted = [name for name in wanted if all(name in held for _, held in surveys)]
        names = [name for name in self.names if name in wanted or name in surveys[0][0]]
        readings = self._readings(wanted, [held for _, held in surveys]) if kinds is None else {}
        empty = {name: pd.Series(dtype=float) for name in names}
        for name in wanted:
            columns = (frame[name] for frame, held in surveys if held[name])
            empty[name] = next(columns, surveys[0][0][name]).reset_index(drop=True)
        empty |= {name: reading.values.iloc[:0] for name, reading in readings.items()}
        arguments = (names, wanted, kinds, _Readings(readings))
        # Dask's own conversion of text would also turn dates and booleans with gaps into text.
        with dask.config.set({"dataframe.convert-string": False}):
            frame = dd.from_map(
                _rows, self.parts, args=arguments, meta=pd.DataFrame(empty), enforce_metadata=False
            )
        return PartitionedFrame(frame, [part.name for part in self.parts])

    def _readings(self, wanted: list[str], held: list[dict[str, str]]) -> dict[str, Reading]:
        """For the columns that are text in any file, or that the files disagree about."""
        first, pooled, clashes = self.parts[0], [], {}
        is_typed = {
            name: first.row_groups is not None and name not in first.keys for name in wanted
        }
        for name in wanted:
            files = {one[name]: part.name for part, one in zip(self.parts, held, strict=True)}
            files.pop("", None)
            if len(files) > 1 and files.keys() != {"text", "categories"}:
                found = " but ".join(f"{kind} in {file}" for kind, file in [*files.items()][:2])
                clashes[name] = DataError(f"column {name!r} holds {found}.", hint=_MAKE_ALIKE)
                if is_typed[name] or "text" not in files:
                    raise clashes[name]
            if name in clashes or files.keys() == {"text"}:
                pooled.append(name)
        tallies = self.shards.total(_tallies, pooled, merge=_merged) if pooled else {}
        for name in (name for name in clashes if tallies[name] is None):
            raise clashes[name]
        return {
            name: reading_of(name, found, first.options, is_typed[name])
            for name, found in tallies.items()
            if found is not None
        }


_MAKE_ALIKE = "Correct the odd file, or pass --na for a word that means that a value is missing."


class _Readings:
    """Dask would look inside a dict for tasks."""

    def __init__(self, by_name: Mapping[str, Reading]) -> None:
        self.by_name = by_name


def _as_shards(parts: Sequence[Part]) -> DaskShards[Part]:
    pieces = [dask.delayed(part, traverse=False) for part in parts]
    return DaskShards(pieces, [part.name for part in parts])


def _names(part: Part) -> list[str]:
    """None if it has no rows, as the parts that other programs write may not."""
    try:
        table = part.open()
    except NoRows:
        return []
    return table.names if len(table.index) else []


def _survey(
    part: Part, wanted: list[str], kinds: Mapping[str, Kind] | None
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Its columns with no rows, and what each holds. Spellings are settled over all files."""
    table = (part.keeping_spellings() if kinds is None else part).open()
    frame = table.read(wanted, kinds)
    held = {name: _held(frame[name]) for name in wanted if name in frame}
    if kinds is None and (listed := [name for name in held if held[name] == "categories"]):
        # Those that the file itself declares stay so when read as labels.
        again = table.read(listed, {name: [] for name in listed})
        held |= {name: _held(again[name]) for name in listed}
    return frame.iloc[:0].copy(), held


def _held(column: pd.Series) -> str:
    if column.isna().all():
        return ""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "categories"
    kinds = {"string": "text", "boolean": "booleans", "date": "dates", "datetime64": "dates"}
    return kinds.get(pd.api.types.infer_dtype(column), "numbers")


def _tallies(part: Part, names: list[str]) -> dict[str, pd.DataFrame | None]:
    frame = part.open().read(names, {name: [] for name in names})
    return {name: tally(frame[name], part.name) for name in names}


def _merged(tallies: Sequence[dict[str, pd.DataFrame | None]]) -> dict[str, pd.DataFrame | None]:
    return {name: merged([found[name] for found in tallies]) for name in tallies[0]}


def _rows(
    part: Part,
    names: list[str],
    wanted: list[str],
    kinds: Mapping[str, Kind] | None,
    readings: _Readings,
) -> pd.DataFrame:
    try:
        frame = part.open().read(
            wanted, {name: [] for name in readings.by_name} | dict(kinds or {})
        )
    except DataError as error:
        raise DataError(f"in {part.name}: {error}") from None
    for name, reading in readings.by_name.items():
        frame[name] = reading.of(frame[name])
    return frame.reindex(columns=names)
