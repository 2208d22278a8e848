"""Every public method and command as a call on one data set, with how its job may grow."""

import contextlib
import functools
import io
import operator
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import formpen
from formpen import cli
from formpen.sklearn import FormulaClassifier, FormulaRegressor, FormulaSurvival


class Size(NamedTuple):
    rows: int
    columns: int
    levels: int


# Powers of the rows, columns and levels. A job that reads the data is linear in each, and one that
# needs a Hessian or a covariance has a number for each pair of coefficients.
MODEL, PASS, PAIRS = Size(0, 1, 1), Size(1, 1, 1), Size(1, 2, 2)


class Case:
    """A data set of some size, and the fits and files that the calls start from."""

    def __init__(self, size: Size, random: np.random.Generator, folder: Path) -> None:
        x = random.normal(size=(size.rows, size.columns))
        site = random.permutation(size.rows) % size.levels
        eta = x[:, :4] @ random.normal(0, 0.5, 4) + random.normal(0, 0.3, size.levels)[site]
        more = {
            "site": [f"s{level}" for level in site],
            "arm": random.choice(["a", "b"], size.rows),
            "y": random.binomial(1, 1 / (1 + np.exp(-eta))),
            "amount": eta + random.normal(size=size.rows),
            "time": random.exponential(np.exp(-eta)),
            "event": random.binomial(1, 0.7, size.rows),
        }
        self.data, self.folder = pd.DataFrame(x).add_prefix("x").assign(**more), folder
        self.numbers = " + ".join(self.data.columns[: size.columns])
        self.terms = f"{self.numbers} + arm + site"
        self.fits: dict[str, formpen.Fit] = {}

    def formula(self, kind: str) -> str:
        return FORMULAS[kind].format(terms=self.terms, numbers=self.numbers)

    def fit(self, kind: str) -> formpen.Fit:
        if kind not in self.fits:
            self.fits[kind] = formpen.fit(self.formula(kind), self.data, n_jobs=1)
        return self.fits[kind]

    @functools.cached_property
    def files(self) -> dict[str, str]:
        self.data.to_csv(data := self.folder / "data.csv", index=False, float_format="%.5g")
        self.fit("plain").save(model := self.folder / "model.json")
        self.fit("rates").save(rates := self.folder / "rates.json")
        paths = {"DATA": str(data), "MODEL": str(model), "RATES": str(rates)}
        return paths | {"FORMULA": self.formula("fixed")}


FORMULAS = {
    "plain": "y ~ {terms}",
    "lasso": "y ~ {terms} | lasso(grid=20)",
    "fixed": "amount ~ {terms} | ridge(λ=5)",
    "rates": "poisson(y) ~ {terms} | ridge(λ=5)",
    "cox": "Surv(time, event) ~ {terms}",
    "mixed": "amount ~ {numbers} + s(time) + (1 | site)",
}


class Call(NamedTuple):
    name: str
    job: Size
    run: Callable[[Any], object]
    # What `run` is handed; making it is not timed.
    prepare: Callable[[Case], Any] = lambda case: case


def _method(kind: str, job: Size, name: str, *arguments: object, **options: object) -> Call:
    """A method or property of a fit. The argument "DATA" stands for the data."""
    shown = [*map(repr, arguments), *(f"{key}={value!r}" for key, value in options.items())]
    is_property = not callable(getattr(formpen.Fit, name))

    def run(case: Case) -> object:
        found = getattr(case.fit(kind), name)
        given = [case.data if item == "DATA" else item for item in arguments]
        return found if is_property else _shown(found(*given, **options))

    def prepare(case: Case) -> Case:
        case.fit(kind)
        return case

    brackets = "" if is_property else f"({', '.join(shown)})".replace("'DATA'", "data")
    return Call(f"{kind}.{name}{brackets}", job, run, prepare)


def _shown(answer: object) -> str:
    """Some answers do their work only when they are looked at."""
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")
    return str(answer)


def _command(job: Size, line: str, typed: str = "") -> Call:
    """A command, run in this process so that its start is not what is timed."""

    def run(files: dict[str, str]) -> None:
        words = [files.get(word, word) for word in line.split()]
        keys = io.StringIO(typed.replace("FORMULA", files["FORMULA"]))
        with (
            contextlib.chdir(Path(files["DATA"]).parent),
            mock.patch("sys.stdin", keys),
            contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8")),
            contextlib.redirect_stderr(io.StringIO()) as messages,
        ):
            if cli.main(words):
                raise formpen.FormpenError(messages.getvalue())

    return Call(f"formpen {line}", job, run, operator.attrgetter("files"))


def _estimate(estimator: Any, kind: str, response: str | list[str], case: Case) -> object:
    model = estimator("~" + case.formula(kind).partition("~")[2], n_jobs=1)
    x, y = case.data.drop(columns=response), case.data[response]
    return model.fit(x, y).score(x, y)


def _design(case: Case) -> formpen.Design:
    return formpen.design(case.formula("fixed"), case.data)


def _compare(case: Case) -> object:
    formulas = ["amount ~ x0", case.formula("fixed")]
    comparison = formpen.compare(formulas, case.data, splits=2, n_jobs=1)
    return _shown(comparison), _shown(comparison.plot())


_RECORDED = "formula family design coef theta thresholds alpha relax lam lam_min lam_1se selected"
_RECORDED += " notes n_obs deviance converged cv path theta_path"

CALLS = [
    *(Call(f"fit, {kind}", PAIRS, operator.methodcaller("fit", kind)) for kind in FORMULAS),
    *(_method("lasso", PASS, name) for name in _RECORDED.split()),
    *(_method("plain", PAIRS, name) for name in ("vcov", "stats", "residuals", "table", "anova")),
    *(_method(kind, MODEL, "summary", full=True) for kind in FORMULAS),
    _method("mixed", MODEL, "components"),
    _method("mixed", PAIRS, "anova"),
    _method("mixed", PAIRS, "predict", "DATA", interval="confidence"),
    _method("lasso", PAIRS, "held_out"),
    _method("lasso", PAIRS, "at", "1se"),
    _method("lasso", PAIRS, "refit"),
    _method("fixed", PAIRS, "update", ". ~ . - x1"),
    _method("fixed", PAIRS, "bootstrap", 20),
    _method("plain", PASS, "predict"),
    *(_method("plain", PASS, "predict", "DATA", type) for type in ("response", "class", "terms")),
    _method("plain", PAIRS, "predict", "DATA", interval="confidence"),
    _method("cox", PASS, "predict", "DATA", "survival", times=[0.5, 1]),
    _method("plain", PASS, "score", "DATA", "auc"),
    _method("plain", PAIRS, "performance"),
    _method("lasso", PASS, "performance", "DATA"),
    _method("cox", PASS, "performance", "DATA"),
    _method("plain", PAIRS, "test", "x0 = x1"),
    _method("cox", PAIRS, "proportional_hazards"),
    _method("plain", PASS, "effect", "x0"),
    _method("plain", PASS, "effect", "arm", by="site"),
    _method("plain", PAIRS, "effect", "site"),
    _method("plain", MODEL, "equation"),
    _method("plain", MODEL, "sql", "duckdb"),
    *(_method("lasso", PASS, "plot", kind) for kind in ("effects", "cv", "path", "importance")),
    # The first of these fits the folds again.
    *(_method("lasso", PAIRS, "plot", kind) for kind in ("calibration", "roc", "lift")),
    _method("plain", PAIRS, "plot", "residuals"),
    _method("lasso", PASS, "plot", "actual", term="site"),
    _method("cox", PASS, "plot", "survival", term="arm"),
    Call("plain.save", PAIRS, lambda case: case.fit("plain").save(case.folder / "saved.json")),
    Call("load", PAIRS, lambda files: formpen.load(files["MODEL"]), operator.attrgetter("files")),
    Call("parse", MODEL, lambda case: str(formpen.parse(case.formula("lasso")))),
    Call("design", PASS, _design),
    Call("Design.transforms", MODEL, operator.attrgetter("transforms"), _design),
    Call("Design.matrix", PASS, lambda case: case.fit("plain").design.matrix(case.data)),
    Call("tabulate", MODEL, lambda case: str(formpen.tabulate([case.fit("plain")] * 2))),
    Call("compare", PAIRS, _compare),
    Call(
        "FormulaRegressor", PAIRS, functools.partial(_estimate, FormulaRegressor, "fixed", "amount")
    ),
    Call("FormulaClassifier", PAIRS, functools.partial(_estimate, FormulaClassifier, "plain", "y")),
    Call(
        "FormulaSurvival",
        PAIRS,
        functools.partial(_estimate, FormulaSurvival, "cox", ["time", "event"]),
    ),
    _command(PAIRS, "fit FORMULA DATA --json"),
    _command(PASS, "predict MODEL DATA -o out.csv"),
    _command(PASS, "score MODEL DATA"),
    _command(MODEL, "show MODEL --full"),
    _command(MODEL, "show RATES -o rating.xlsx"),
    _command(PAIRS, "compare FORMULA amount~x0 DATA --splits 2"),
    _command(PASS, "design FORMULA DATA -o out.parquet"),
    _command(PAIRS, "shell DATA", "columns\nFORMULA\nequation\nfits\nquit\n"),
]
