"""Errors and warnings, worded for someone who types flags and not Python."""

import re
import shlex
import sys

from formpen.cli.terminal import show
from formpen.errors import FormpenError

_AS_FLAGS = {
    r'\b(unseen|type|family)="(\w+)"': r"--\1 \2",
    r'\bparams=\{"(\w+)": \.\.\.\}': r"--param \1=VALUE",
    r"\b(counts|weights)=(?=[\s,.])": r"--\1",
    r"""\b(counts|weights)=["'](\w+)["']""": r"--\1 \2",
    # Inside a coding's brackets, missing= belongs to the formula.
    r'\bmissing="(drop|keep)"(?![^(]*\))': r"--missing \1",
    r'\b(se|cluster)="(\w+)"': r"--\1 \2",
    r"\b(se|cluster)=(?=[\s,.])": r"--\1",
    r"Pass sparse=True, or fewer rows": "Pass --transforms, or fewer rows",
}
_REPLACE_LABEL = re.compile(r"replace '([^']+)' with a missing value")


def report_error(error: Exception) -> None:
    if isinstance(error, FormpenError):
        message = "\n".join(map(_with_flags, str(error).split("\n")))
    elif isinstance(error, OSError):
        message = f"{error.strerror or error}{f': {error.filename!r}' if error.filename else ''}."
    elif sys.flags.dev_mode:
        raise error
    else:
        message = (
            f"unexpected {type(error).__name__}: {error}\n"
            "To see a traceback for a bug report, set PYTHONDEVMODE=1."
        )
    show(f"formpen: error: {message}", sys.stderr)


def report_warning(message: Warning | str, *_origin: object, **_keywords: object) -> None:
    show(f"formpen: warning: {_with_flags(str(message))}", sys.stderr)


def _with_flags(line: str) -> str:
    if not line.startswith(" "):  # An indented line quotes the user's own text.
        for pattern, flag in _AS_FLAGS.items():
            line = re.sub(pattern, flag, line)
        line = _REPLACE_LABEL.sub(lambda found: f"pass --na {shlex.quote(found[1])}", line)
    return line
