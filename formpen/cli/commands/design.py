"""Write the coded matrix that the penalty sees, or how each of its columns was coded.

example:
  formpen design 'y ~ std(x1) + bdiff(grade)' data.csv -o matrix.csv

Bare columns are coded as in a fit, so give the penalty too if there is to be one.
"""

import argparse

import formpen
from formpen.cli.arguments import (
    FORMULA_HELP,
    add_model_arguments,
    add_output_argument,
    formula_files,
    formula_text,
    model_keywords,
)
from formpen.cli.files.options import FileOptions, add_file_arguments
from formpen.cli.outputs import check_outputs

SUMMARY = "write a formula's coded matrix"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("formula", metavar="FORMULA", help=FORMULA_HELP)
    add_output_argument(parser)
    parser.add_argument(
        "--transforms",
        action="store_true",
        help="write each column's coding, centre, scale, levels and reference instead",
    )
    add_model_arguments(parser, family=False)
    add_file_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    check_outputs([arguments.file, *formula_files(arguments.formula)], table=arguments.output)
    formula, keywords = formpen.parse(formula_text(arguments.formula)), model_keywords(arguments)

    from formpen.cli.files.opening import open_table
    from formpen.cli.files.writing import write_table
    from formpen.cli.inputs import training_data

    options = FileOptions.from_arguments(arguments)
    data = training_data(open_table(arguments.file, options), [formula], keywords)
    design = formpen.design(formula, data, **keywords)
    if arguments.transforms:
        result = design.transforms.rename_axis("column").reset_index()
        for name in result.columns[result.dtypes == "object"]:  # They hold lists and tuples.
            result[name] = result[name].map(str, na_action="ignore")
    else:
        result = design.matrix(data)
    write_table(result, arguments.output)
