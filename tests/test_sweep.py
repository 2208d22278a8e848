"""The sweep of benchmarks/ leaves out no method and no command."""

import pkgutil
import re

import formpen
from benchmarks.sweep import growth
from benchmarks.sweep_calls import CALLS
from formpen.cli import commands


def test_every_method_function_and_command_is_swept():
    swept = {word for call in CALLS for word in re.findall(r"\w+", call.name.partition("(")[0])}
    methods = {name for name in vars(formpen.Fit) if not name.startswith("_")} - {"of"}
    functions = {name for name in formpen.__all__ if name.islower()} - {"datasets"}
    subcommands = {module.name for module in pkgutil.iter_modules(commands.__path__)}
    assert (methods | functions | subcommands) - swept == set()


def test_only_growth_past_the_job_is_marked():
    assert growth(1, 100, power=1) == (100, True)
    assert growth(1, 100, power=2) == (100, False)
    assert growth(1e-6, 1e-3, power=0) == (1, False)
