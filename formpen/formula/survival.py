"""`Surv(time, status)` and `Surv(start, stop, status)`, also with the names that R gives them."""

from dataclasses import replace
from typing import Any

from formpen.errors import FormulaError
from formpen.families.cox import Cox
from formpen.syntax import options, tree
from formpen.syntax.arithmetic import as_variable

SURV = "Surv"
USAGE = "Write Surv(time, status) ~ ..., or Surv(start, stop, status) ~ ... ."


def read_surv(call: tree.Call) -> tuple[tree.Node, dict[str, Any]]:
    """The status, and the family's settings."""
    named = {option.name: option.value for option in call.options}
    taken: list[str] = [name for name in ("time", "time2") if name in named]
    # In R, event= is the status itself. So it is here, where nothing else can be.
    if "event" in named and (len(call.arguments) + len(taken) == 1 or "time2" in named):
        taken.append("event")
    variables = [*call.arguments, *(named[name] for name in taken)]
    if "time" in named:
        variables.insert(0, variables.pop(len(call.arguments)))
    if len(variables) not in (2, 3) or any(map(options.numeral, variables)):
        raise FormulaError("Surv() takes one or two times, and a status.", call.span, USAGE)
    others = tuple(option for option in call.options if option.name not in taken)
    settings = options.read_options(replace(call, options=others), Cox.readers)
    *times, status = variables
    for name, node in zip(("time", "start"), reversed(times), strict=False):
        settings[name] = node if isinstance(node, tree.Param) else as_variable(node)
    return status, settings
