"""Apply a saved model to a file, and write a row of predictions for each of its rows.

examples:
  formpen predict model.json new.csv --keep id -o predictions.csv
  formpen predict cox.json new.csv --times 365,730
"""

import argparse
import warnings
from pathlib import Path

import formpen
from formpen.cli.arguments import add_output_argument, nfc
from formpen.cli.files.options import FileOptions, add_file_arguments
from formpen.cli.outputs import check_outputs
from formpen.errors import DataError, FormpenError, FormpenWarning
from formpen.text.phrases import counted, listing

SUMMARY = "apply a saved model to a file"

_GAPS_LISTED = 5  # Enough to see a pattern, and few enough for one line.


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
    check_outputs([arguments.model, arguments.file], table=arguments.output)
    times = arguments.times
    kind = arguments.type or ("survival" if times else "response")
    if (kind == "survival") != bool(times):
        raise FormpenError(
            "--type survival and --times go together.", hint="Add --times 365,730." * (not times)
        )
    fit = formpen.load(arguments.model)
    if arguments.population:
        fit = formpen.Fit(fit._model.for_population(), None)

    from formpen.cli.bad_rows import all_at_once
    from formpen.cli.files.cells import name_places
    from formpen.cli.files.opening import open_table
    from formpen.cli.files.writing import write_table
    from formpen.cli.inputs import column_kinds, strata_kinds
    from formpen.coding.new_rows import read_new_rows
    from formpen.data.frame import Frame

    table = open_table(arguments.file, FileOptions.from_arguments(arguments))
    kinds = (strata_kinds(fit._model) if times else {}) | column_kinds(fit._model)
    keep = list(dict.fromkeys(arguments.keep))
    # Read as labels, an identifier keeps its leading zeros.
    unread: dict[str, DataError] = {}
    data = table.read([*kinds, *keep], {name: [] for name in keep} | kinds, unread)
    try:
        if unread:
            raise next(iter(unread.values()))
        predicted = fit.predict(data, kind, arguments.unseen, times=times)
    except DataError as error:
        raise all_at_once(fit._model, data, arguments.unseen, unread) or error from None
    result = predicted.to_frame("prediction") if predicted.ndim == 1 else predicted
    if result.columns.nlevels > 1:
        result.columns = [f"{label}: {term}" for label, term in result.columns]
    if times:
        result.columns = [f"survival at {time:.15g}" for time in times]
    if table.gaps and not keep:
        _warn(
            "lines that hold no data have no row in the output: "
            f"{listing(table.gaps, _GAPS_LISTED)}. "
            "Pass --keep COL to tell the rows apart."
        )
    is_blank = result.isna().all(axis=1).to_numpy()
    if arguments.unseen == "average" or data[list(kinds)].isna().any(axis=None):
        layout, support = fit._model.design.design_spec.layout, fit._model.support
        averaged = read_new_rows(layout, Frame(data), arguments.unseen, support).averaged
        if len(filled := result.index[averaged & ~is_blank]):
            _warn(
                "a mean effect stands in for an unseen level or a gap in "
                f"{counted(len(filled), 'row')}: {name_places(filled.name, filled)}."
            )
    if len(blank := result.index[is_blank]):
        _warn(
            f"no prediction for {counted(len(blank), 'row')} with a missing input or an unseen "
            f"level{', or past its follow-up' * bool(times)}: {name_places(blank.name, blank)}."
        )
    for position, name in enumerate(keep):
        if name in result.columns:
            raise FormpenError(f"cannot keep {name!r}: the output has a column of that name.")
        result.insert(position, name, data[name])
    write_table(result, arguments.output)


def _warn(message: str) -> None:
    warnings.warn(message, FormpenWarning, stacklevel=2)
