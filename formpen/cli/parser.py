"""The top-level argument parser."""

import argparse
import sys
from typing import NoReturn

from formpen.cli.commands import COMMANDS
from formpen.cli.terminal import show


class _Parser(argparse.ArgumentParser):
    """Prints through `show`, since help holds symbols and errors repeat the user's text."""

    def print_help(self, file: object = None) -> None:
        show(self.format_help().rstrip(), sys.stdout)

    def error(self, message: str) -> NoReturn:
        show(f"{self.format_usage()}{self.prog}: error: {message}", sys.stderr)
        self.exit(2)


def build_parser() -> argparse.ArgumentParser:
    """A parser whose result has `run`, the function of the chosen command."""
    parser = _Parser(prog="formpen", description="Penalized regression from a formula.")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, command in COMMANDS.items():
        subparser = subparsers.add_parser(
            name,
            help=command.SUMMARY,
            description=command.__doc__,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        command.add_arguments(subparser)
        subparser.set_defaults(run=command.run)
    return parser
