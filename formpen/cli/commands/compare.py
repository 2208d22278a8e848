"""Score formulas on the same rows and splits, and print them ranked.

example:
  formpen compare 'y ~ {bdiff, dummy}(grade) + x | {lasso, coop}(λ=cv)' data.csv

Alternatives in braces expand to all combinations.
"""

import argparse
import sys
from pathlib import Path

import formpen
from formpen.cli.arguments import (
    FORMULA_HELP,
    add_model_arguments,
    formula_files,
    formula_text,
    model_keywords,
    nfc,
)
from formpen.cli.cluster import add_cluster_arguments, opened
from formpen.cli.files.options import add_file_arguments
from formpen.cli.outputs import check_outputs, save_figure
from formpen.cli.terminal import show

SUMMARY = "rank formulas by their held-out error"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("formulas", metavar="FORMULA", nargs="+", help=FORMULA_HELP)
    parser.add_argument(
        "--metric",
        metavar="NAME",
        default="deviance",
        help="what ranks them, such as rmse, mae, auc, brier or gini (default: %(default)s)",
    )
    parser.add_argument(
        "--splits",
        metavar="N",
        type=int,
        default=5,
        help="the number of folds, or with --test of random splits (default: %(default)s)",
    )
    parser.add_argument(
        "--test", metavar="SHARE", type=float, help="hold out this share at random in each split"
    )
    parser.add_argument("--seed", metavar="N", type=int, default=0, help="(default: %(default)s)")
    parser.add_argument("--by", metavar="COL", type=nfc, help="keep these clusters together")
    parser.add_argument("--time", metavar="COL", type=nfc, help="train only on earlier rows")
    parser.add_argument("--plot", metavar="OUT", type=Path, help="write a .png, .svg or .pdf")
    parser.add_argument("--json", action="store_true", help="print the table as JSON")
    add_model_arguments(parser)
    add_file_arguments(parser)
    add_cluster_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    check_outputs([arguments.file, *formula_files(*arguments.formulas)], plot=arguments.plot)

    from formpen.cli.inputs import training_data
    from formpen.cli.json_output import print_json, records
    from formpen.formula.formula import alternatives

    texts = list(map(formula_text, arguments.formulas))
    formulas = [formpen.parse(one) for text in texts for one in alternatives(text).values()]
    keywords = model_keywords(arguments) | {
        name: vars(arguments)[name] for name in ("by", "time", "seed", "metric")
    }
    splits = arguments.splits
    if arguments.test is not None:
        splits = formpen.Resample(times=splits, test=arguments.test)
    with opened(arguments) as table:
        data = training_data(table, formulas, keywords)
        ranking = formpen.compare(
            texts if len(texts) > 1 else texts[0], data, splits=splits, **keywords
        )
    if arguments.plot:
        save_figure(ranking.plot(), arguments.plot)
    if arguments.json:
        print_json(records(ranking.table))
    else:
        show(str(ranking), sys.stdout)
