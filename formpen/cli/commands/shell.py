"""Try formulas on a file, one at a time, with completion and history.

example:
  formpen shell data.csv

Type a formula to see its summary, or help for the commands.
"""

import argparse

from formpen.cli.arguments import add_model_arguments, add_se_argument, model_keywords
from formpen.cli.files.options import FileOptions, add_file_arguments
from formpen.errors import FormpenError

SUMMARY = "try formulas on a file interactively"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_se_argument(parser)
    add_model_arguments(parser)
    add_file_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    if str(arguments.file) == "-":
        raise FormpenError("the shell reads its commands from standard input.", hint="Name a file.")

    from formpen.cli.files.opening import open_table
    from formpen.cli.shell.prompt import converse
    from formpen.cli.shell.workspace import Workspace

    table = open_table(arguments.file, FileOptions.from_arguments(arguments))
    keywords = model_keywords(arguments)
    converse(Workspace(arguments.file, table, keywords, arguments.se, arguments.cluster))
