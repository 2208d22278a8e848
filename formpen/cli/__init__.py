"""The `formpen` command: runs a subcommand, and turns whatever goes wrong into a message."""

import os
import sys
import warnings
from collections.abc import Sequence

from formpen.cli.messages import report_error, report_warning
from formpen.cli.parser import build_parser

__all__ = ["main"]

# Shells report death by a signal as 128 plus its number.
INTERRUPTED = 130
PIPE_CLOSED = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status."""
    try:
        arguments = build_parser().parse_args(argv)
        with warnings.catch_warnings():
            warnings.showwarning = report_warning
            arguments.run(arguments)
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # Otherwise Python flushes stdout again on exit, and complains.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except Exception as error:
        report_error(error)
        return 1
    return 0
