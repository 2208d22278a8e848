"""The flags that say how to read a file."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self


@dataclass(frozen=True)
class FileOptions:
    """What the user stated about a file. `None` leaves it to the file, if that leaves no doubt."""

    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    skip: int | None = None
    skip_under: int | None = None
    names: Sequence[str] | None = None
    na: Sequence[str] = ()
    spellings: str | None = None
    sheet: str | None = None

    @classmethod
    def from_arguments(cls, arguments: argparse.Namespace) -> Self:
        return cls(**{field.name: getattr(arguments, field.name) for field in fields(cls)})


def add_file_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        metavar="FILE",
        type=Path,
        help="CSV, TSV or other text (also .gz), .parquet or a folder of it, .xlsx, .ods, "
        ".dta or .sav; - is standard input",
    )
    group = parser.add_argument_group("reading the file")
    group.add_argument(
        "--sep",
        metavar="CHAR",
        type=_separator,
        help="what separates cells, or 'tab' or 'space' (default: whichever the file uses)",
    )
    group.add_argument(
        "--decimal",
        metavar="CHAR",
        choices=[".", ","],
        help="the decimal mark, '.' or ','; the other one may then group thousands",
    )
    group.add_argument(
        "--encoding",
        metavar="NAME",
        help="such as cp1252 or utf-16 (default: utf-8)",
    )
    group.add_argument(
        "--skip", metavar="N", type=_line_count, help="the number of lines above the header"
    )
    group.add_argument(
        "--skip-under",
        metavar="N",
        type=_line_count,
        help="the number of rows under the header that are not data, such as units",
    )
    group.add_argument(
        "--names", metavar="A,B,...", type=_names, help="column names, for a file with no header"
    )
    group.add_argument(
        "--na",
        metavar="TEXT",
        action="append",
        default=[],
        help="a value that means missing in any column; may be repeated "
        "(empty cells always do, and so do NA and ? among numbers)",
    )
    group.add_argument("--sheet", metavar="NAME", help="a workbook's sheet, by name or from 1")
    group.add_argument(
        "--spellings",
        choices=["merge", "keep"],
        help="whether labels such as North and north are one level or two",
    )


def _separator(text: str) -> str:
    separator = {"tab": "\t", r"\t": "\t", "space": " "}.get(text, text)
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
        raise argparse.ArgumentTypeError(f"give one character, such as ';', or 'tab', not {text!r}")
    return separator


def _names(text: str) -> list[str]:
    return text.split(",")


def _line_count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"give a number of lines, not {text!r}")
    return int(text)
