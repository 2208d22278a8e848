"""Fit a formula to a CSV or TSV file, and print the summary in original units.

example:
  formpen fit 'y ~ std(x1) + bdiff(grade) + site | coop(λ=cv)' data.csv

Put the formula in single quotes, or the shell will act on its | and backticks.
"""

import argparse
import sys
import unicodedata
from pathlib import Path

import formpen
from formpen.cli.files.options import FileOptions, add_file_arguments
from formpen.cli.terminal import show

SUMMARY = "fit a formula to a file and print the summary"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("formula", metavar="FORMULA", type=_nfc, help="response ~ terms | penalty")
    parser.add_argument("file", metavar="FILE", type=Path, help="a table with a header row")
    parser.add_argument("--weights", metavar="COL", type=_nfc, help="the column of row weights")
    parser.add_argument(
        "--counts", metavar="COL", type=_nfc, help="the column of how many cases a row stands for"
    )
    add_file_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    # A mistake in the formula is reported before a large file is read.
    formula = formpen.parse(arguments.formula)

    from formpen.cli.files.table import read_table

    def used_columns(names: list[str]) -> list[str]:
        return [*formula.columns(names), *filter(None, [arguments.weights, arguments.counts])]

    data = read_table(arguments.file, used_columns, FileOptions.from_arguments(arguments))
    fit = formpen.fit(arguments.formula, data, weights=arguments.weights, counts=arguments.counts)
    show(str(fit), sys.stdout)


def _nfc(text: str) -> str:
    """Accents in the form that the file's names and labels are given."""
    return unicodedata.normalize("NFC", text)
