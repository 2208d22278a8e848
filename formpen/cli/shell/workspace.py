"""The file and the fits made so far, and what each line typed does with them."""

import functools
import re
import shlex
import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import formpen
from formpen.cli.answers import answer_to, as_text, with_column
from formpen.cli.arguments import formula_text, nfc
from formpen.cli.files.table import DataFile
from formpen.cli.inputs import training_data
from formpen.cli.outputs import check_outputs, save_figure, save_tabulation
from formpen.cli.questions import QUESTIONS, read_question, usage
from formpen.cli.shell.overview import describe_columns
from formpen.cli.terminal import show
from formpen.data.frame import Frame
from formpen.errors import FormpenError
from formpen.formula.formula import alternatives, read
from formpen.formula.updating import updated
from formpen.results.report.plots import PLOT_KINDS
from formpen.text.phrases import LONGEST_QUOTE, counted, listing, nearest

_ASKING = "\n".join(f"{usage(name):30}{question.help}" for name, question in QUESTIONS.items())
HELP = f"""\
y ~ x + bdiff(grade) | coop   fit a formula; @FILE reads one, and {{a, b}} compares choices
update . ~ . + z | group      fit the current formula again, changed; a dot keeps a part
columns [PATTERN]             list the file's columns, or those such as gene_*
fits                          list the fits so far
show [N] [full]               make fit N the current one, and print its summary
compare [N ...]               rank these fits, or all, by held-out error
equation                      print the current fit's equation
{_ASKING}
tabulate [N ...] [ratio] [FILE]
                              set fits side by side; FILE ends in .tex, .md, .html or .txt
plot [KIND] [TERM] FILE       draw effects, cv, residuals, calibration and others
save FILE                     write the current fit, for formpen predict
quit                          leave, as does Ctrl-D; Ctrl-C stops a fit
Tab completes, Up recalls, and a line that ends in + or inside brackets goes on."""

# A column may be named like a command: "plot ~ x" is a formula, but "save ~/m.json" is not.
_AFTER_RESPONSE = re.compile(r"~(?!/)")


class Workspace:
    def __init__(
        self,
        path: Path,
        table: DataFile,
        keywords: dict[str, Any],
        se: str | None = None,
        cluster: str | None = None,
    ) -> None:
        self.path, self.table, self._keywords, self._se = path, table, keywords, se
        self._cluster = cluster
        self.fits: list[formpen.Fit] = []
        self._current = 0
        self.commands: dict[str, Callable[[str], str]] = {
            "update": self._update,
            "columns": lambda pattern: describe_columns(table, pattern),
            "fits": self._list_fits,
            "show": self._show,
            "compare": self._compare,
            "equation": lambda _: str(self._fit().equation()),
            **{name: functools.partial(self._ask, name) for name in QUESTIONS},
            "tabulate": self._tabulate,
            "plot": self._plot,
            "save": self._save,
            "help": lambda _: HELP,
        }

    def execute(self, line: str) -> None:
        word, rest = [*line.split(maxsplit=1), "", ""][:2]
        if not word or (word.startswith("#") and "\n" not in line):
            return
        is_response = word in self.table.names and _AFTER_RESPONSE.match(rest)
        if word in self.commands and not is_response:
            reply = self.commands[word](rest.strip())
        elif word == "." or word.startswith(".~"):
            reply = self._update(line)
        elif word.startswith("@"):
            reply = self._run(formula_text(f"@{_path(line.strip()[1:])}"))
        elif "~" in line:
            reply = self._run(nfc(line))
        else:
            guess = nearest(word, [*self.commands, "quit"])
            raise FormpenError(
                f"{word[:LONGEST_QUOTE]!r} is not a command, and a formula needs a ~.",
                hint=guess or "Type help for the commands.",
            )
        show(reply, sys.stdout)

    def _run(self, text: str) -> str:
        formulas = list(map(formpen.parse, alternatives(text).values()))
        if len(formulas) == 1:
            return self._add(formulas[0])
        return self._ranked(text, formulas)

    def _ranked(self, given: Any, formulas: Iterable[formpen.Formula]) -> str:
        keywords: dict[str, Any] = self._keywords | {"by": self._cluster}
        return str(
            formpen.compare(given, training_data(self.table, formulas, keywords), **keywords)
        )

    def _add(self, formula: formpen.Formula) -> str:
        keywords: dict[str, Any] = self._keywords | {"se": self._se, "cluster": self._cluster}
        data = training_data(self.table, [formula], keywords)
        self.fits.append(formpen.fit(formula, data, **keywords))
        return self._show(str(len(self.fits)))

    def _update(self, text: str) -> str:
        formula = self._fit().formula
        if not text:
            raise FormpenError("update needs a change.", hint="For example: update . ~ . + x")
        # Not `Fit.update`: that fit holds only the columns that its own formula used.
        formula = updated(formula, read(nfc(text)).filled(self._keywords["params"]))
        request = self._fit()._data("update").next_request()
        clusters = {"by": request.clusters and request.clusters.name, "cluster": request.cluster}
        frame = Frame(training_data(self.table, [formula], self._keywords | clusters))
        self.fits.append(formpen.Fit.of(formula, replace(request, frame=frame)))
        return self._show(str(len(self.fits)))

    def _list_fits(self, _: str) -> str:
        self._fit()
        return "\n".join(
            f"{'*' if number == self._current else ' '} {number}  {fit.formula}"
            for number, fit in enumerate(self.fits, 1)
        )

    def _show(self, text: str) -> str:
        words = text.split()
        for word in words:
            if word != "full":
                self._current = self._number(word)
        summary = self._fit().summary(full="full" in words)
        return f"Fit {self._current}\n{summary}"

    def _compare(self, text: str) -> str:
        chosen = set(map(self._number, text.replace(",", " ").split()))
        formulas = {
            f"{number}: {fit.formula}": fit.formula
            for number, fit in enumerate(self.fits, 1)
            if number in chosen or not chosen
        }
        if len(formulas) < 2:
            raise FormpenError("compare needs two fits or more.")
        return self._ranked(formulas, formulas.values())

    def _ask(self, name: str, text: str) -> str:
        return as_text(answer_to(read_question(nfc(f"{name} {text}")), self._fit(), self.table))

    def _tabulate(self, text: str) -> str:
        self._fit()
        words = _words(text)
        path = _path(words.pop()) if words and "." in words[-1] else None
        words = " ".join(words).replace(",", " ").split()
        chosen = [self._number(word) for word in words if word != "ratio"]
        table = formpen.tabulate(
            {f"({n})": self.fits[n - 1] for n in chosen or range(1, len(self.fits) + 1)},
            ratio="ratio" in words,
        )
        if path is None:
            return str(table)
        check_outputs([self.path], model=path)
        save_tabulation(table, path)
        return f"Wrote {path}"

    def _plot(self, text: str) -> str:
        fit, words = self._fit(), _words(text)
        if not words or words[-1] in PLOT_KINDS:
            raise FormpenError(
                "plot needs a file to write.",
                hint=f"For example: plot cv cv.png. The kinds are {listing(PLOT_KINDS)}.",
            )
        path = Path(words.pop()).expanduser()
        check_outputs([self.path], plot=path)
        kind = words.pop(0) if words and words[0] in PLOT_KINDS else "effects"
        term = nfc(" ".join(words)) or None
        save_figure(with_column(fit, self.table, term).plot(kind, term=term), path)
        return f"Wrote {path}"

    def _save(self, text: str) -> str:
        fit = self._fit()
        if not text:
            raise FormpenError("save needs a file to write.", hint="For example: save model.json")
        path = _path(text)
        check_outputs([self.path], model=path)
        fit.save(path)
        return f"Wrote {path}"

    def _fit(self) -> formpen.Fit:
        if not self.fits:
            raise FormpenError("there is no fit yet.", hint="Type a formula, such as y ~ x.")
        return self.fits[self._current - 1]

    def _number(self, word: str) -> int:
        if not (word.isdecimal() and 1 <= int(word) <= len(self.fits)):
            so_far = counted(len(self.fits), "fit")
            raise FormpenError(
                f"there is no fit {word[:LONGEST_QUOTE]!r} among the {so_far} so far."
            )
        return int(word)


def _path(text: str) -> Path:
    return Path(text.strip("\"'")).expanduser()


def _words(text: str) -> list[str]:
    try:  # Not by POSIX rules, which would take the backslashes out of a Windows path.
        return [word.strip("\"'") for word in shlex.split(text, posix=False)]
    except ValueError:
        raise FormpenError("a quote is never closed.") from None
