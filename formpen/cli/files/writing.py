"""Tables as output: CSV on standard output, or a file in the format that its name gives."""

import gzip
import re
import sys
import zlib
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from formpen.cli.files.numbers import is_number
from formpen.cli.terminal import show
from formpen.model.saving.atomic import replacing

_FORMULA_START = re.compile(r"\s*[-=+@]|[\t\r]")


def write_table(frame: pd.DataFrame, path: Path | None) -> None:
    if path is None or str(path) == "-":
        content = _delimited(frame, ",")
        if sys.stdout.isatty():
            show(content.decode().rstrip("\n"), sys.stdout)
        else:
            sys.stdout.buffer.write(content)
            sys.stdout.buffer.flush()
        return
    name = path.name.lower()
    with replacing(path) as temporary:
        if name.endswith((".parquet", ".pq")):
            frame.rename(columns=str).to_parquet(temporary, index=False)
        else:
            content = _delimited(frame, "\t" if name.endswith((".tsv", ".tsv.gz")) else ",")
            temporary.write_bytes(
                gzip.compress(content, zlib.Z_BEST_SPEED) if name.endswith(".gz") else content
            )


def _delimited(frame: pd.DataFrame, separator: str) -> bytes:
    columns = [_cells(column) for _, column in frame.items()]
    table = pa.table(columns, names=[_inert(str(name)) for name in frame.columns])
    sink = pa.BufferOutputStream()
    # Arrow writes numbers ten times as quickly as pandas does, with the same digits.
    pyarrow.csv.write_csv(table, sink, pyarrow.csv.WriteOptions(delimiter=separator))
    content: bytes = sink.getvalue().to_pybytes()
    if len(columns) == 1 and columns[0].null_count:
        # Readers pass over an empty line, which would move every later row up.
        return re.sub(rb"\n(?=\n)", b'\n""', content)
    return content


def _cells(column: pd.Series) -> pa.Array:
    if column.dtype.kind in "iufb":
        return pa.array(column, from_pandas=True)
    codes, values = pd.factorize(column)
    texts = [_inert(str(value)) for value in values]
    return pa.array([*texts, ""]).take(codes % (len(texts) + 1))


def _inert(text: str) -> str:
    """A spreadsheet would run a label such as =A1 or @SUM(A1), unless an apostrophe leads it."""
    return f"'{text}" if _FORMULA_START.match(text) and not is_number(text) else text
