"""The subcommands, one module each.

A module has a docstring (its help), `SUMMARY`, `add_arguments(parser)` and `run(arguments)`.
Only `run` may import pandas or numba, so that `--help` is instant.
"""

from formpen.cli.commands import compare, design, fit, predict, score, shell, show

COMMANDS = {
    "fit": fit,
    "predict": predict,
    "score": score,
    "show": show,
    "compare": compare,
    "design": design,
    "shell": shell,
}
