"""Print a saved model, or write it as SQL or as a rating table.

examples:
  formpen show model.json
  formpen show model.json --sql postgres -o model.sql
  formpen show model.json -o tariff.xlsx

A rating table has a base rate, and each level's relativity and exposure. It needs a log link.
"""

import argparse
import sys
from pathlib import Path

import formpen
from formpen.cli.arguments import nfc
from formpen.cli.outputs import check_outputs
from formpen.cli.terminal import show
from formpen.errors import FormpenError

SUMMARY = "print a saved model, or write its SQL or rating table"

_WORKBOOK = ".xlsx"
_TABLES = (_WORKBOOK, ".csv", ".tsv", ".parquet")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", type=Path, help="written by formpen fit --save")
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        type=Path,
        help=f"write the SQL here, or else a rating table: {', '.join(_TABLES)}, or - to print it",
    )
    parser.add_argument("--full", action="store_true", help="print every term and level")
    sql = parser.add_argument_group("SQL")
    sql.add_argument("--sql", metavar="DIALECT", help="such as postgres, duckdb or sqlite")
    sql.add_argument(
        "--type",
        choices=["response", "link", "class"],
        help="what to predict (default: response, the mean or probability)",
    )
    sql.add_argument("--label", type=nfc, help="which class, where each has a prediction")


def run(arguments: argparse.Namespace) -> None:
    output = arguments.output
    is_file = output is not None and str(output) != "-"
    ending = output.suffix.lower() if is_file else ""
    if arguments.sql is None and (arguments.type or arguments.label is not None):
        raise FormpenError("--type and --label go with --sql.", hint="Add --sql DIALECT.")
    if is_file and (ending in _TABLES) != (arguments.sql is None):
        raise FormpenError(
            f"cannot write {'a rating table' if arguments.sql is None else 'SQL'} to '{output}'.",
            hint=f"Rating tables end in {', '.join(_TABLES)}. For SQL, give --sql DIALECT and a "
            "name such as model.sql.",
        )
    check_outputs([arguments.model], model=output if is_file else None)
    fit = formpen.load(arguments.model)
    if arguments.sql is not None:
        text = fit.sql(arguments.sql, arguments.type or "response", arguments.label)
        _write_sql(text, output if is_file else None)
    elif output is None:
        show(str(fit.summary(arguments.full)), sys.stdout)
    else:
        _write_rating_table(fit, output)


def _write_sql(text: str, path: Path | None) -> None:
    from formpen.model.saving.atomic import replacing

    if path:
        with replacing(path) as temporary:
            temporary.write_bytes(f"{text}\n".encode())
    elif sys.stdout.isatty():
        show(text, sys.stdout)
    else:
        # Spelling a label out, as for a terminal, would keep it from matching.
        sys.stdout.buffer.write(f"{text}\n".encode())
        sys.stdout.buffer.flush()


def _write_rating_table(fit: formpen.Fit, path: Path) -> None:
    from formpen.results.rating import description, rating_table

    table = rating_table(fit._model)
    if path.suffix.lower() == _WORKBOOK:
        from formpen.cli.files.rating_workbook import write_workbook

        write_workbook(table, description(fit._model), path)
    else:
        from formpen.cli.files.writing import write_table

        write_table(table, path)
