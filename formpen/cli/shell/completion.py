"""What may come next in a line: commands, columns, codings, penalties and their options."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields

from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document

from formpen.cli.questions import QUESTIONS
from formpen.coding.codings import CODINGS
from formpen.families import FAMILIES
from formpen.families.links import LINKS
from formpen.families.metrics import METRICS
from formpen.formula.rules import CrossValidation, Holdout
from formpen.formula.specification import COMMON_OPTIONS, SHARED_OPTIONS
from formpen.penalties.constraints import CONSTRAINTS
from formpen.penalties.kinds import PENALTIES
from formpen.results.report.plots import PLOT_KINDS
from formpen.syntax import tree
from formpen.syntax.arithmetic import FUNCTIONS
from formpen.text.display import printable

_QUOTED = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'""")
_WORD = re.compile(r"(?:`[^`]*|[\w.]*)$")
_BRACKET = re.compile(r"([\w.]*)\(|[)|]")
_OPTION = re.compile(r"(\w+)\s*=\s*$")
_RULES = {"cv": CrossValidation, "holdout": Holdout}
_VALUES = {
    "λ": (*_RULES, "aic", "bic"),
    "α": ("cv",),
    "link": LINKS,
    "size": ("columns",),
    **dict.fromkeys(("adaptive", "scale", "center", "refit", "relax"), ("true", "false")),
    "ref": ("none", "first", "last", "frequent"),
    "rule": ("min", "1se"),
    "metric": METRICS,
    "objective": ("sum", "mean"),
    "missing": ("level", "drop"),
}
_IN_LATIN = {"λ": "lambda", "α": "alpha", "γ": "gamma"}
_IN_GREEK = {latin: greek for greek, latin in _IN_LATIN.items()}

# The text to insert, and what it is.
_Choice = tuple[str, str]


class FormulaCompleter(Completer):
    def __init__(self, columns: Sequence[str], commands: Iterable[str]) -> None:
        self._columns = [(str(tree.Name(name)), "column") for name in columns]
        self._commands = _choices(commands, "command")

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        line = document.text_before_cursor
        masked = _QUOTED.sub("_", line)
        word = match[0] if (match := _WORD.search(masked)) else ""
        if "~" not in line.replace("~/", "") and line.startswith(
            ("save ", "plot ", "tabulate ", "@")
        ):
            last = Document(line.lstrip("@").rpartition(" ")[2])
            yield from PathCompleter(expanduser=True).get_completions(last, event)
            choices = _choices(PLOT_KINDS, "kind") if line == f"plot {word}" else []
        elif (
            "~" not in line and (question := QUESTIONS.get(line.partition(" ")[0])) and " " in line
        ):
            choices = _choices((option[0] for option in question.options), "option")
            choices = self._columns * (question.argument in ("NAME", "HYPOTHESIS")) + choices * (
                not _OPTION.search(line.removesuffix(word))
            )
        else:
            choices = self._choices_after(masked[: len(masked) - len(word)])
        typed = word.lstrip("`").casefold()
        for text, role in choices:
            # Few keyboards have λ, so "la" finds it.
            spellings = (text.lstrip("`"), _IN_LATIN.get(text.rstrip("="), text))
            if any(spelling.casefold().startswith(typed) for spelling in spellings):
                yield Completion(text, -len(word), printable(text), role)

    def _choices_after(self, before: str) -> list[_Choice]:
        calls, after_bar = _open_calls(before)
        if option := _OPTION.search(before):
            name = _IN_GREEK.get(option[1], option[1])
            return _choices(_VALUES[name], "value") if name in _VALUES else self._columns
        functions = _choices(FUNCTIONS, "function", "(")
        if calls and calls[-1]:
            options = _choices(_options_of(calls[-1]), "option", "=")
            if calls[-1] in _RULES:
                return options
            return options + self._columns if after_bar else self._columns + options + functions
        if after_bar:
            return _choices(PENALTIES, "penalty") + _choices(CONSTRAINTS, "constraint", "(")
        if "~" not in before:
            commands = [] if before.strip() else self._commands
            return self._columns + commands + _choices(FAMILIES, "family", "(") + functions
        others = _choices(["block", "cols", "offset", "I"], "function", "(")
        return self._columns + _choices(CODINGS, "coding", "(") + functions + others


def is_unfinished(text: str) -> bool:
    """Whether a formula plainly goes on in the next line."""
    lines = [line.partition("#")[0] for line in _QUOTED.sub("_", text).split("\n")]
    code = "\n".join(lines)
    if "~" not in code or not text.rpartition("\n")[2].strip():
        return False
    is_open = sum(map(code.count, "([{")) > sum(map(code.count, ")]}"))
    return is_open or code.rstrip().endswith(("+", "|", "~"))


def _open_calls(text: str) -> tuple[list[str], bool]:
    """The calls that are not yet closed, and whether the bar has been passed."""
    calls: list[str] = []
    after_bar = False
    for bracket in _BRACKET.finditer(text):
        if bracket[0] == "|":
            after_bar = after_bar or not calls
        elif bracket[0] == ")":
            del calls[-1:]
        else:
            calls.append(bracket[1])
    return calls, after_bar


def _options_of(call: str) -> Iterable[str]:
    if call in PENALTIES:
        return dict.fromkeys([*SHARED_OPTIONS, *PENALTIES[call].readers, *COMMON_OPTIONS])
    if call in _RULES:
        return [field.name for field in fields(_RULES[call])]
    kind = CODINGS.get(call) or FAMILIES.get(call) or CONSTRAINTS.get(call)
    return kind.readers if kind else ()


def _choices(names: Iterable[str], role: str, ending: str = "") -> list[_Choice]:
    return [(name + ending, role) for name in names]
