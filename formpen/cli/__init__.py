"""The `formpen` command: runs a subcommand, and turns whatever goes wrong into a message."""

import os
import sys
import warnings
from collections.abc import Sequence

from formpen.cli.parser import build_parser
from formpen.cli.terminal import show
from formpen.errors import FormpenError

__all__ = ["main"]

# Shells report death by a signal as 128 plus its number.
INTERRUPTED = 130
PIPE_CLOSED = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status."""
    try:
        arguments = build_parser().parse_args(argv)
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            arguments.run(arguments)
    except FormpenError as error:
        show(f"formpen: error: {error}", sys.stderr)
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # Otherwise Python flushes stdout again on exit, and complains.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        show(
            f"formpen: error: unexpected {type(error).__name__}: {error}\n"
            "To see a traceback for a bug report, set PYTHONDEVMODE=1.",
            sys.stderr,
        )
        return 1
    return 0


def _show_warning(message: Warning | str, *_origin: object, **_keywords: object) -> None:
    show(f"formpen: warning: {message}", sys.stderr)
