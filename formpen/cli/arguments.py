"""Arguments that several commands share."""

import argparse
import json
import sys
import unicodedata
from pathlib import Path
from typing import Any

from formpen.errors import FormpenError

FORMULA_HELP = "response ~ terms | penalty, or @FILE to read it from a file"


def add_model_arguments(parser: argparse.ArgumentParser, family: bool = True) -> None:
    group = parser.add_argument_group("the model")
    group.add_argument("--weights", metavar="COL", type=nfc, help="the column of row weights")
    group.add_argument(
        "--counts", metavar="COL", type=nfc, help="the column of how many cases a row stands for"
    )
    group.add_argument(
        "--missing",
        choices=["drop", "keep"],
        help="what becomes of rows with gaps (default: only penalized terms keep them)",
    )
    if family:
        group.add_argument("--family", metavar="NAME", help="such as poisson (default: inferred)")
    group.add_argument(
        "--param",
        metavar="NAME=VALUE",
        type=_parameter,
        action="append",
        default=[],
        help="fills $NAME with a number, a word or a list such as [a, b]; may be repeated",
    )


def add_se_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--se",
        choices=["robust", "HC0", "HC1", "HC2", "HC3", "model"],
        help="sandwich standard errors (robust is HC3), or the likelihood's own",
    )
    parser.add_argument(
        "--cluster",
        metavar="COL",
        type=nfc,
        help="cluster the standard errors by this column, and keep its rows together in folds",
    )


def model_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """The flags of `add_model_arguments`, as `formpen.fit` takes them."""
    names = [name for name in ("weights", "counts", "missing", "family") if name in arguments]
    return {name: getattr(arguments, name) for name in names} | {"params": dict(arguments.param)}


def add_output_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        metavar="OUT",
        type=Path,
        help=".csv, .tsv (also .gz) or .parquet (default: CSV on standard output)",
    )


def formula_files(*arguments: str) -> list[Path]:
    return [Path(argument[1:]) for argument in arguments if argument.startswith("@")]


def formula_text(argument: str) -> str:
    if not argument.startswith("@"):
        return nfc(argument)
    name = argument[1:]
    try:
        content = sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()
        return nfc(content.decode("utf-8-sig"))
    except OSError as error:
        raise FormpenError(f"cannot read '{name}': {error.strerror}.") from error
    except UnicodeError as error:
        raise FormpenError(f"'{name}' is not UTF-8 text.", hint="Save it as UTF-8.") from error


def nfc(text: str) -> str:
    """Accents in the form that the file's names and labels are given."""
    return unicodedata.normalize("NFC", text)


def _parameter(text: str) -> tuple[str, object]:
    name, equals, value = nfc(text).partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"give a name and a value, such as k=3, not {text!r}")
    return name.strip().removeprefix("$"), _value(value.strip())


def _value(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError:
        if text.startswith("[") and text.endswith("]"):
            return [_value(item.strip()) for item in text[1:-1].split(",")]
        return text
