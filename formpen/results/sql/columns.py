"""A table's columns in SQL: as numbers, as labels, and as parts of dates."""

from formpen.coding.variables import Factor
from formpen.data.levels import is_number
from formpen.data.spellings import tidy
from formpen.errors import FormpenError
from formpen.model.model import Model
from formpen.results.sql.writer import Writer, indicator, number
from formpen.syntax import tree
from formpen.syntax.options import Numeral

_SECONDS_IN_A_DAY = 86400
_MIDNIGHT = " 00:00:00"
_TIMESTAMPS = {"date": "TIMESTAMP", "zoned date": "TIMESTAMPTZ"}
# For each part of a date: its field in EXTRACT, and its code in SQLite's STRFTIME.
_PARTS = {
    "year": ("YEAR", "%Y"),
    "month": ("MONTH", "%m"),
    "weekday": ("ISODOW", "%u"),
    "hour": ("HOUR", "%H"),
}


class Columns:
    def __init__(self, model: Model, writer: Writer) -> None:
        recorded = model.design.column_types
        self.writer, self._is_recorded = writer, recorded is not None
        self._types = _evident_types(model) if recorded is None else recorded

    def type_of(self, name: str) -> str:
        if not self._is_recorded and name not in self._types:
            raise FormpenError(
                f"this model's file is too old to say what the column {name} holds.",
                hint="Fit the formula again: formpen.fit(fit.formula, data).",
            )
        return self._types.get(name, "number")

    def as_number(self, name: str, on_own_clock: bool = False) -> str:
        """Dates and durations count in days; those with a zone in UTC, unless `on_own_clock`."""
        writer, kind, column = self.writer, self.type_of(name), self.writer.column(name)
        if kind in ("number", "text"):
            return writer.double(column)
        if kind == "boolean":
            return indicator(f"({column} = {writer.truth(True)})")
        drops_zone = on_own_clock and kind == "zoned date"
        if self._is_sqlite(name):
            seconds = f"UNIXEPOCH({_clock(column) if drops_zone else column}, 'subsec')"
        else:
            time = f"CAST({column} AS TIMESTAMP)" if drops_zone else self._as_time(name)
            seconds = f"EXTRACT(EPOCH FROM {time})"
        return f"({writer.double(seconds)} / {number(_SECONDS_IN_A_DAY)})"

    def part_of_date(self, name: str, part: str) -> str:
        field, code = _PARTS[part]
        if not self._is_sqlite(name):
            return self.writer.double(f"EXTRACT({field} FROM {self._as_time(name)})")
        return self.writer.double(f"STRFTIME('{code}', {_clock(self.writer.column(name))})")

    def as_label(self, name: str) -> tuple[str, str]:
        """The SQL, and the type in which `literal` is to write what it is compared with."""
        writer, kind, column = self.writer, self.type_of(name), self.writer.column(name)
        if kind in ("number", "boolean"):
            return column, kind
        text = writer.call("TRIM", writer.cast(column, "TEXT"))
        if kind == "text":
            return text, kind
        if kind == "duration":
            raise FormpenError(f"the levels of {name} are durations, which SQL spells otherwise.")
        return writer.call("REPLACE", text, writer.text(_MIDNIGHT), writer.text("")), "date"

    def literal(self, label: str, kind: str) -> str:
        """Empty if no value of that type has this label."""
        label = tidy(label)
        if kind in ("text", "date"):
            return self.writer.text(label.removesuffix(_MIDNIGHT) if kind == "date" else label)
        label = {"true": "1", "false": "0"}.get(label.lower(), label)
        if not is_number(label):
            return ""
        if kind == "boolean":
            return self.writer.truth(float(label) == 1) if float(label) in (0, 1) else ""
        # A double would round a long identifier.
        return str(int(label)) if label.lstrip("-").isdigit() else number(float(label))

    def _as_time(self, name: str) -> str:
        column, kind = self.writer.column(name), _TIMESTAMPS.get(self.type_of(name))
        return f"CAST({column} AS {kind})" if kind else column

    def _is_sqlite(self, name: str) -> bool:
        """Raises where the dialect has no way known here to count in this column."""
        dialect, is_duration = self.writer.dialect, self.type_of(name) == "duration"
        known = ["duckdb", "postgres", *["sqlite"] * (not is_duration)]
        if dialect not in known:
            raise FormpenError(
                f"{name} holds {'durations' if is_duration else 'dates'}, for which SQL is "
                f"written only in {', '.join(known)}.",
                hint="Compute the days, months or the like as a column, and fit on that.",
            )
        return dialect == "sqlite"


def _clock(column: str) -> str:
    """SQLite's text for a date, cut off after the seconds so that it is not moved to UTC."""
    return f"SUBSTR({column}, 1, 19)"


def _evident_types(model: Model) -> dict[str, str]:
    """Files of versions 1 and 2 show a column's type only where it is a variable by itself."""
    types = {}
    for variable in model.design.design_spec.variables:
        if not isinstance(node := variable.node, tree.Name):
            continue
        if not isinstance(variable, Factor):
            if not variable.in_days:
                types[node.name] = "number"
        elif not all(isinstance(level, Numeral) for level in variable.answers):
            types[node.name] = "text"
        else:
            types[node.name] = "number" if all(map(is_number, variable.answers)) else "boolean"
    return types
