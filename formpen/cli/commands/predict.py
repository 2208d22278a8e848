"""Apply a saved model to a file, and write a row of predictions for each of its rows.

examples:
  formpen predict model.json new.csv --keep id -o predictions.csv
  formpen predict cox.json new.csv --times 365,730
  formpen predict model.json folder/ --workers 4 --keep id -o predictions/
"""

import argparse
from pathlib import Path

import formpen
from formpen.cli.arguments import add_output_argument, nfc
from formpen.cli.cluster import add_cluster_arguments, is_on_dask, opened
from formpen.cli.files.options import add_file_arguments
from formpen.cli.outputs import check_outputs
from formpen.errors import FormpenError

SUMMARY = "apply a saved model to a file"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", type=Path, help="written by formpen fit --save")
    add_output_argument(parser)
    parser.add_argument(
        "--type",
        choices=["response", "link", "class", "terms", "survival"],
        help="what to predict (default: response, the mean, probability or relative hazard)",
    )
    parser.add_argument(
        "--times",
        metavar="T,T,...",
        type=_times,
        help="for a Cox model, predict the chance of surviving each of these",
    )
    add_unseen_argument(parser)
    parser.add_argument(
        "--population",
        action="store_true",
        help="leave out the random effects, whose columns are then not needed",
    )
    parser.add_argument(
        "--keep",
        metavar="COL",
        type=nfc,
        action="append",
        default=[],
        help="copy this column, such as an identifier, to the output; may be repeated",
    )
    add_file_arguments(parser)
    add_cluster_arguments(parser)


def _times(text: str) -> list[float]:
    try:
        return list(dict.fromkeys(map(float, text.split(","))))
    except ValueError:
        raise argparse.ArgumentTypeError("write numbers with commas between: 365,730") from None


def add_unseen_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--unseen",
        choices=["error", "nan", "average"],
        default="error",
        help="what a level that the model never saw gets (default: %(default)s)",
    )


def run(arguments: argparse.Namespace) -> None:
    inputs = [arguments.model, arguments.file]
    if not is_on_dask(arguments):
        check_outputs(inputs, table=arguments.output)
    elif arguments.output is None or str(arguments.output) == "-":
        raise FormpenError("workers write a folder of predictions.", hint="Name it: -o FOLDER.")
    else:
        check_outputs(inputs, folder=arguments.output)
    times = arguments.times
    kind = arguments.type or ("survival" if times else "response")
    if (kind == "survival") != bool(times):
        raise FormpenError(
            "--type survival and --times go together.", hint="Add --times 365,730." * (not times)
        )
    fit = formpen.load(arguments.model)
    if arguments.population:
        fit = formpen.Fit(fit._model.for_population(), None)

    from formpen.cli.files.table import DataFile
    from formpen.cli.predictions import Predictor

    predictor = Predictor(fit, kind, arguments.unseen, times, list(dict.fromkeys(arguments.keep)))
    with opened(arguments) as table:
        if isinstance(table, DataFile):
            predictor.write(table, arguments.output)
        else:
            predictor.write_folder(table, arguments.output)
