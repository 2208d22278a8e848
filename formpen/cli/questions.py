"""What can be asked of a fit, in the same words in the shell and after `formpen fit --ask`."""

import re
from typing import NamedTuple

from formpen.errors import FormpenError
from formpen.text.phrases import LONGEST_QUOTE, listing, nearest


class Question(NamedTuple):
    """The method or attribute of `Fit` that has its name."""

    help: str
    # What the method's first argument is called in the help, if it takes one.
    argument: str = ""
    # The words that may follow, and the keyword that each stands for; None where a value follows.
    options: tuple[tuple[str, str, object], ...] = ()


class Asked(NamedTuple):
    name: str
    arguments: list[str]
    keywords: dict[str, object]


QUESTIONS = {
    "effect": Question(
        "a variable's average effect", "NAME", (("by=", "by", None), ("link", "type", "link"))
    ),
    "table": Question("the coefficients, with intervals", options=(("ratio", "ratio", True),)),
    "anova": Question("a test of each term"),
    "test": Question("a test such as grade[C] = grade[B]", "HYPOTHESIS"),
    "proportional_hazards": Question("a test that a Cox model's effects do not change"),
    "stats": Question("R², log-likelihood, AIC and BIC"),
    "vcov": Question("the covariance of the coefficients"),
    "performance": Question("how well it predicts held-out rows"),
    "sql": Question("the prediction in SQL, for duckdb, postgres or another", "DIALECT"),
}


def usage(name: str) -> str:
    question = QUESTIONS[name]
    options = (f"[{word}{'COL' * (value is None)}]" for word, _, value in question.options)
    return " ".join(filter(None, [name, question.argument, *options]))


def read_question(line: str) -> Asked:
    """Mistakes in the line are reported here, before there need be a fit."""
    name, text = [*line.split(maxsplit=1), "", ""][:2]
    if name not in QUESTIONS:
        raise FormpenError(
            f"a fit cannot be asked {name[:LONGEST_QUOTE]!r}.",
            hint=nearest(name, list(QUESTIONS)) or f"Ask for {listing(QUESTIONS, len(QUESTIONS))}.",
        )
    question, keywords = QUESTIONS[name], {}
    # The first word is the argument, even if it is spelled like an option.
    before = r"(?<=\S)\s+" if question.argument else r"(?:^|\s+)"
    for word, keyword, value in question.options:
        rest = r"\s*(`[^`]*`|\S+)" if value is None else r"(?=\s|$)"
        if found := re.search(before + word.replace("=", r"\s*=") + rest, text):
            keywords[keyword] = _name(found[1]) if value is None else value
            text = text[: found.start()] + text[found.end() :]
    text = text.strip()
    if bool(text) != bool(question.argument):
        raise FormpenError(f"write it as: {usage(name)}")
    arguments = [_name(text) if question.argument == "NAME" else text] * bool(text)
    return Asked(name, arguments, keywords)


def _name(text: str) -> str:
    """A column's name, without the backticks that a formula and Tab put around it."""
    return found[1] if (found := re.fullmatch("`([^`]*)`", text)) else text
