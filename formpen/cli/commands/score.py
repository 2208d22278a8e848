"""Rate a saved model's predictions of a file that has the response.

example:
  formpen score model.json test.csv --plot calibration.png
"""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import formpen
from formpen.cli.arguments import nfc
from formpen.cli.cluster import add_cluster_arguments, is_on_dask, opened
from formpen.cli.commands.predict import add_unseen_argument
from formpen.cli.files.options import add_file_arguments
from formpen.cli.outputs import check_outputs, save_figure
from formpen.cli.terminal import show
from formpen.errors import DataError, FormpenError
from formpen.results.report.plots import PERFORMANCE_KINDS

if TYPE_CHECKING:
    from formpen.cli.files.columns import Kind
    from formpen.model.model import Model

SUMMARY = "rate a saved model's predictions of a file"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", type=Path, help="written by formpen fit --save")
    add_unseen_argument(parser)
    parser.add_argument("--plot", metavar="OUT", type=Path, help="write a .png, .svg or .pdf")
    parser.add_argument("--plot-kind", choices=PERFORMANCE_KINDS, help="(default: calibration)")
    parser.add_argument(
        "--term", metavar="COL", type=nfc, help="plot observed and predicted along this column"
    )
    parser.add_argument("--json", action="store_true", help="print the measures as JSON")
    add_file_arguments(parser)
    add_cluster_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    check_outputs([arguments.model, arguments.file], plot=arguments.plot)
    term = arguments.term
    if (term or arguments.plot_kind) and not arguments.plot:
        raise FormpenError("--plot-kind and --term need a file to draw in.", hint="Add --plot OUT.")
    if arguments.plot and is_on_dask(arguments):
        raise FormpenError("--plot needs all the rows in one process.", hint="Plot a sample.")
    model = formpen.load(arguments.model)._model

    from formpen.cli.bad_rows import all_at_once
    from formpen.cli.inputs import column_kinds, strata_kinds
    from formpen.cli.json_output import print_json
    from formpen.results.performance import Performance, Trial
    from formpen.results.report.plots import plot

    with opened(arguments) as table:
        kinds = _observed_kinds(model, table.names) | strata_kinds(model) | column_kinds(model)
        plotted = [term] if term else []
        data = table.read([*kinds, *plotted], dict.fromkeys(plotted) | kinds)
        if is_on_dask(arguments):
            performance = Performance.on(model, data, arguments.unseen)
        else:
            try:
                trial = Trial.on(model, data, arguments.unseen)
            except DataError as error:
                raise all_at_once(model, data, arguments.unseen, {}) or error from None
            performance = Performance.of(trial)
    if arguments.plot:
        kind = arguments.plot_kind or ("actual" if term else "calibration")
        save_figure(plot(model, kind, term=term, trial=lambda: trial), arguments.plot)
    if arguments.json:
        print_json({"rows": performance.rows, "source": performance.source, **performance})
    else:
        show(str(performance), sys.stdout)


def _observed_kinds(model: Model, names: list[str]) -> dict[str, Kind]:
    """The columns of the response, with its trials or times, and any weights in the file."""
    from formpen.model.scoring import response_columns
    from formpen.syntax import tree

    family, response = model.family, model.response
    kinds: dict[str, Kind] = dict.fromkeys(sorted(response_columns(model)))
    has_labels = family.classes and all(isinstance(c, str) for c in family.classes)
    if isinstance(response, tree.Name) and not (family.classes or family.is_survival):
        kinds[response.name] = "number"
    elif isinstance(response, tree.Name) and has_labels:
        kinds[response.name] = list(family.classes)
    return kinds | {name: "number" for name in model.weighted_by if name and name in names}
