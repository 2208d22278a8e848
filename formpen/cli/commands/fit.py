"""Fit a formula to a file, and print the summary in original units.

example:
  formpen fit 'y ~ std(x1) + bdiff(grade) + site | coop(λ=cv)' data.csv --save model.json
  formpen fit 'y ~ treat * sex + age' data.csv --ask anova --ask 'effect treat by=sex'

Put the formula in single quotes, or the shell will act on its |, $ and backticks.
"""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import formpen
from formpen.cli.arguments import (
    FORMULA_HELP,
    add_model_arguments,
    add_se_argument,
    formula_files,
    formula_text,
    model_keywords,
    nfc,
)
from formpen.cli.cluster import add_cluster_arguments, opened
from formpen.cli.files.options import add_file_arguments
from formpen.cli.outputs import check_outputs, save_figure
from formpen.cli.questions import QUESTIONS, Asked, read_question, usage
from formpen.cli.terminal import show
from formpen.results.report.plots import PLOT_KINDS

if TYPE_CHECKING:
    from formpen.cli.files.partitioned import PartitionedFile
    from formpen.cli.files.table import DataFile

SUMMARY = "fit a formula to a file and print the summary"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("formula", metavar="FORMULA", help=FORMULA_HELP)
    parser.add_argument("--save", metavar="MODEL", type=Path, help="write the model, as JSON")
    parser.add_argument("--plot", metavar="OUT", type=Path, help="write a .png, .svg or .pdf")
    parser.add_argument(
        "--plot-kind", choices=PLOT_KINDS, default="effects", help="(default: %(default)s)"
    )
    parser.add_argument(
        "--ask",
        metavar="QUESTION",
        type=nfc,
        action="append",
        default=[],
        help=f"also print one of these; may be repeated: {', '.join(map(usage, QUESTIONS))}",
    )
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print JSON in place of the summary")
    form.add_argument("--full", action="store_true", help="show every term and level")
    add_se_argument(parser)
    add_model_arguments(parser)
    add_file_arguments(parser)
    add_cluster_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    # Mistakes in the call are reported before a large file is read.
    inputs = [arguments.file, *formula_files(arguments.formula)]
    check_outputs(inputs, model=arguments.save, plot=arguments.plot)
    formula, keywords = formpen.parse(formula_text(arguments.formula)), model_keywords(arguments)
    questions = {line: read_question(line) for line in arguments.ask}

    from formpen.cli.inputs import training_data

    keywords |= {"se": arguments.se, "cluster": arguments.cluster}
    with opened(arguments) as table:
        fit = formpen.fit(formula, training_data(table, [formula], keywords), **keywords)
        _report(fit, arguments, questions, table)


def _report(
    fit: formpen.Fit,
    arguments: argparse.Namespace,
    questions: dict[str, Asked],
    table: DataFile | PartitionedFile,
) -> None:
    from formpen.cli.answers import answer_to, as_text
    from formpen.cli.json_output import as_json, describe_fit, print_json

    # Files come first, so that a pipe that closes early (| head) does not cost them.
    if arguments.save:
        fit.save(arguments.save)
    if arguments.plot:
        save_figure(fit.plot(arguments.plot_kind), arguments.plot)
    if arguments.json:
        answers = {line: as_json(answer_to(asked, fit, table)) for line, asked in questions.items()}
        print_json(describe_fit(fit) | ({"answers": answers} if answers else {}))
        return
    show(str(fit.summary(full=arguments.full)), sys.stdout)
    for line, asked in questions.items():
        show(f"\n{line}\n{as_text(answer_to(asked, fit, table))}", sys.stdout)
