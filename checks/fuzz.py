"""Fuzzes formulas and saved models: only a FormpenError may come out, and nothing may hang or run.

python -m checks.fuzz [--formulas N] [--models N] [--first SEED]
"""

import argparse
import contextlib
import functools
import json
import random
import re
import signal
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import formpen
from formpen.coding.codings import CODINGS
from formpen.families import FAMILIES
from formpen.formula.formula import alternatives, read
from formpen.formula.specification import COMMON_OPTIONS, SHARED_OPTIONS
from formpen.model.saving.files import checksum
from formpen.penalties.constraints import CONSTRAINTS
from formpen.penalties.kinds import PENALTIES
from formpen.syntax.arithmetic import FUNCTIONS

# Of CPU time, so that a busy machine fails no input.
PATIENCE_SECONDS = 10
# Planted in formulas and files; `watch_for_execution` fails if Python ever compiles it.
BAIT = "__import__('os').environ.get('fuzz_bait')"

SOUND = [
    "y ~ x * f + log(t)",
    "b ~ std(x) + bdiff(g) + dummy(f, ref=none, scale=true) | coop(λ=cv(3), grid=5)",
    "poisson(k) ~ x + offset(log(t)) + sum(f) | enet(α=cv, λ=cv(2), grid=4)",
    "f ~ block(x, z) + score(g, values=[1, 2, 5]) | group(λ=1)",
    "ordinal(g) ~ poly(x, 2) + helmert(f)",
    "y ~ ns(x, df=3) + bs(z, df=4) + dummy(m, missing=level) | sgl(λ=aic, grid=5)",
    "gamma(t) ~ f + g + x | fused(f, λ=2) + lasso(adaptive=true) + increasing(g)",
    "binomial(k, trials=n, link=probit) ~ I(x > 0):f + z | bounds(z, lower=0)",
    'y ~ cols("x*", "z") + fdiff(k, levels=0:4) - 1 | ridge(λ=holdout(0.3), grid=5)',
    "tweedie(k, power=1.5) ~ (x + z + `a b`)^2 | free(x) + lasso(λ=0.5)",
    "y ~ s(x, k=5) + s(z, by=b, k=4) + (1|f) + (t||k)",
    "b ~ te(x, z, k=3) + s(t, cyclic=[1, 2], k=4) + (1|f/g) | group(λ=2)",
    "y ~ x + z + f + m | auto(pairs=2)",
    "poisson(k) ~ curve(x, k=5) + bdiff(g) + s(z, k=4) | ridge(λ=reml(pool=2)) + increasing(z)",
    "Surv(t, b) ~ x + f + strata(g) | lasso(λ=cv(2), grid=4)",
    "Surv(start, t, k, event=1, ties=breslow) ~ x + bin(z, 3)",
    "negbin(k) ~ x + cut(z, breaks=[-1, 1]) | mcp(γ=2, λ=1)",
    "y ~ C(g, contr.poly) + month(when) + ifelse(x > 0, z, t) | scad(λ=2, relax=0.5)",
    "y ~ factor(k) + pmin(x, 1) + I(f %in% [u, v]) | lasso(λ=cv(2, time=when), grid=4, relax=true)",
]
_NUMERIC, _CATEGORICAL = ["x", "z", "t", "`a b`"], ["f", "g", "m", "b", "k"]
_ODD_COLUMNS = ["y", "one", "empty", "when", "id", "nope", ".", 'cols("*")', "$p", "$q"]
_NUMBERS = ["0", "1", "2", "3", "0.5", "-1", "20", "007"]
_NUMBERS += ["1e-320", "1e-9", "1e99", "1e308", "1e999"]
_VALUES = {
    "λ": [
        *["0", "1", "0.1", "cv(2)", "cv(folds=f)", "cv(3, by=k)", "holdout(b)", "holdout(0.99)"],
        *["aic", "bic", "cv(2, metric=auc)", "cv(2, rule=1se, metric=error)", "1e150", "1e-300"],
        *["reml", "reml(pool=2)", "cv(2, time=when)", "cv(2, metric=concordance)"],
    ],
    "α": ["0", "1", "0.5", "cv"],
    "ref": ["none", "last", "frequent", "u"],
    "levels": ["[u, v, w]", "0:4", "[lo, mid, hi, top]", "[u]", "[u, u]", "[1, 1.0]"],
    "missing": ["level"],
    "link": ["probit", "cloglog"],
    "trials": ["n", "4", "x"],
    "objective": ["mean"],
    "size": ["columns"],
    "power": ["1.5", "1.0001"],
    "by": ["f", "b", "z", "m", "id"],
    "cyclic": ["[0, 1]", "[-9, 9]", "[1, 1]", "[0, 1e308]"],
    "k": ["3", "4", "5", "30"],
    "relax": ["true", "false", "0.5"],
    **dict.fromkeys(["values", "knots"], ("[0]", "[1, 2, 3]", "[0, 0, 0]", "[1e308, 0, -1e308]")),
    **dict.fromkeys(["adaptive", "scale", "center", "monotone"], ("true", "false")),
}
_MARKS = [*"~|+-*/:^()[]{},=.$#`\"'\\!<>&%\n\t\0 ", "**", "==", "²", "٣", "\ud800", "\u202e", "1se"]
_TOKEN = re.compile(r"[\w.]+|.", re.DOTALL)
_PARTS = ["tuning", "inference", "components", "survival"]
_JSON_VALUES = [None, True, False, 0, 1, -1, 2, 0.5, 1e308, -1e308, 1e-320, 10**9, 10**400]
_JSON_VALUES += ["", "inf", "nan", "x", "f", "\ud800", BAIT, [], {}, [[]], [0], float("nan")]
_JSON_VALUES += [{"number": "x"}, {"number": "1"}, *FAMILIES, "poly", "bs", "ns", "s", "curve"]


@functools.cache
def frame() -> pd.DataFrame:
    draw, rows = np.random.default_rng(0), 36
    data = pd.DataFrame(draw.normal(size=(rows, 4)), columns=["y", "x", "z", "a b"])
    return data.assign(
        t=draw.uniform(1, 2, rows),
        b=draw.random(rows) < 0.5,
        k=draw.integers(0, 5, rows),
        n=4,
        start=np.resize([0, 0, 0.5], rows),
        f=draw.choice(["u", "v", "w"], rows),
        g=pd.Categorical.from_codes(draw.integers(0, 3, rows), ["lo", "mid", "hi"], ordered=True),
        m=draw.choice(np.array(["u", "v", None]), rows),
        one="same",
        empty=np.nan,
        when=pd.date_range("2020-01-01", periods=rows),
        id=[f"r{i}" for i in range(rows)],
    )


class Writer:
    """Writes formulas by the grammar; most choices suit the frame, so that many are fitted."""

    def __init__(self, draw: random.Random) -> None:
        self.draw, self.pick = draw, draw.choice

    def formula(self) -> str:
        response = self.pick(["y", "y", "y", "b", "f", "g", self.variable(_NUMERIC, 2)])
        if self.draw.random() < 0.3:
            response = self.call(FAMILIES, self.pick(["k", "t", "b", "g", "y"]))
        elif self.draw.random() < 0.15:
            times = self.pick(["t", "t", "start, t", "k", self.variable(_NUMERIC, 1)])
            response = f"Surv({times}, {self.pick(['b', 'b', 'f, event=u', 'k', 'n', 'm'])})"
        penalties = [self.call(PENALTIES, "", {**SHARED_OPTIONS, **COMMON_OPTIONS})]
        terms = self.terms(3)
        if self.draw.random() < 0.3:
            column = self.pick(_NUMERIC + _CATEGORICAL)
            terms += f" + {column}"
            penalties.append(self.call(PENALTIES | CONSTRAINTS, self.pick([column, terms])))
        return f"{response} ~ {terms}" + self.pick(["", *[f" | {' + '.join(penalties)}"] * 2])

    def terms(self, depth: int) -> str:
        kind = self.draw.randrange(10) if depth else self.draw.randrange(4)
        if kind < 2:
            is_bare = self.draw.random() < 0.7
            return self.variable(_NUMERIC + _CATEGORICAL, 0) if is_bare else self.special()
        if kind < 4:
            name = self.pick(list(CODINGS))
            suited = _CATEGORICAL if "levels" in CODINGS[name].readers else _NUMERIC
            return self.call({name: CODINGS[name]}, self.variable(suited, self.pick([0, 0, 2])))
        a, b = self.terms(depth - 1), self.terms(depth - 1)
        if kind < 9:
            return f"{a} {self.pick('++++*:/-')} {b}"
        offset = f"{a} + offset({self.variable(_NUMERIC, 1)})"
        return self.pick([f"block({a}, {b})", f"({a} + {b})^2", f"0 + {a}", offset, "1"])

    def special(self) -> str:
        """A term with a grammar of its own."""
        x, z = (self.variable(_NUMERIC, 0) for _ in range(2))
        f, g = (self.variable(_CATEGORICAL, 0) for _ in range(2))
        number, contrast = self.pick(_NUMBERS), self.pick(["contr.poly", "Sum", "Diff", "$p"])
        terms = [f"(1|{f})", f"(1|{f}/{g})", f"({x}||{f})", f"(0 + {x}|{f})", f"strata({f})"]
        terms += [f"te({x}, {z}, k=3)", f"s({x}, by={f}, k=4)", f"C({f}, {contrast})"]
        terms += [f"bin({x}, {number})", f"cut({x}, breaks=[0, {number}])", f"cut({x}, {number})"]
        terms += [f"ifelse({x} > {number}, {z}, {f})", f"clip({x}, 0, {number})", f"is.na({f})"]
        terms += [f"I({f} %in% [u, {number}])", f"round({x}, {number})", f"pmax({x}, {z})"]
        return self.pick([*terms, f"{self.pick(['year', 'month', 'weekday', 'hour'])}(when)"])

    def variable(self, suited: list[str], depth: int) -> str:
        if not depth or self.draw.random() < 0.3:
            return self.pick(_ODD_COLUMNS if self.draw.random() < 0.06 else suited)
        operator = self.pick(["+", "-", "*", "/", "^", ">", "==", "&", "|", "* -", "& !"])
        other = self.pick([*_NUMBERS, *_NUMERIC, *_CATEGORICAL, '"u"'])
        return (
            f"{self.pick(list(FUNCTIONS))}({self.variable(suited, depth - 1)} {operator} {other})"
        )

    def call(self, kinds: dict[str, Any], argument: str, also: Any = ()) -> str:
        name = self.pick(list(kinds))
        parts = [argument] if argument else []
        for option in [*kinds[name].readers, *also]:
            if self.draw.random() < (0.9 if option == "λ" else 0.1 if also else 0.3):
                values = _VALUES.get(option, _NUMBERS) if self.draw.random() < 0.9 else _NUMBERS
                parts.append(f"{option}={self.pick(values)}")
        return f"{name}({', '.join(parts)})"


def mutated_text(text: str, draw: random.Random) -> str:
    tokens = _TOKEN.findall(text)
    for _ in range(draw.choice([1, 1, 2, 4])):
        at, donor = draw.randrange(len(tokens) + 1), _TOKEN.findall(draw.choice(SOUND))
        start = draw.randrange(len(donor))
        words = [*_NUMBERS, *_ODD_COLUMNS, *_CATEGORICAL, BAIT, f'"{BAIT}"', "{x, z}"]
        new = draw.choice([[], [draw.choice(_MARKS)], [draw.choice(words)], donor[start:][:6]])
        tokens[at : at + draw.choice([0, 1, 1, 3])] = new * draw.choice([1] * 9 + [300])
    return "".join(tokens)


def try_formula(seed: int) -> str:
    """How far one formula got."""
    draw = random.Random(seed)
    text = Writer(draw).formula() if seed % 3 else draw.choice(SOUND)
    text = text if seed % 3 == 1 else mutated_text(text, draw)
    params = {"p": draw.choice(["x", ["x", "f"], 2, [], None, BAIT, float("nan"), [[1]], True])}
    outcome = "refused"
    with _guarded(text):
        with contextlib.suppress(formpen.FormpenError):
            alternatives(text)
        formula = read(text)
        assert read(str(formula)) == formula, "its str parses to another formula"
        with contextlib.suppress(formpen.FormpenError):
            change = draw.choice([text, "~ . - " + text.partition("~")[2], "~ . + " + text[4:]])
            str(_fitted(draw.choice([0, 3, 9])).update(change, params))
        formpen.parse(text)
        outcome = "parsed"
        fit = formpen.fit(text, frame(), params=params, n_jobs=1)
        outcome = "fitted"
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.json")
            _use(fit, path)
            try:
                formpen.load(path)
            except formpen.FormpenError as error:
                raise AssertionError(f"its own file does not load: {error}") from None
    return outcome


def try_model(seed: int) -> str:
    """How far one damaged file got. Most have a true checksum, which a forger can compute too."""
    draw = random.Random(seed)
    content = _saved(draw.randrange(len(SOUND)))
    if seed % 8:
        document = json.loads(content)
        del document["checksum"]
        change = "; ".join(_damage(document, draw) for _ in range(draw.choice([1, 1, 1, 2])))
        content = json.dumps(document | {"checksum": checksum(document)}).encode()
    else:
        at, new = draw.randrange(len(content)), draw.choice([draw.randbytes(2), b"[" * 9999, b""])
        change = f"byte {at}"
        content = content[:at] + new + draw.choice([b"", content[at + 1 :]])
    outcome = "refused"
    with _guarded(change), tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        path.write_bytes(content)
        fit = formpen.load(path)
        outcome = "loaded"
        _use(fit, path)
    return outcome


def _damage(document: dict[str, Any], draw: random.Random) -> str:
    holder: Any = document
    key = draw.choice([*document, *["variables", "terms"] * 8, *_PARTS * 2])
    route = [key]
    if key not in document:
        return ""
    while isinstance(holder[key], dict | list) and holder[key] and draw.random() < 0.85:
        holder = holder[key]
        key = draw.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        route.append(key)
    old, kind = holder[key], draw.randrange(6)
    if kind == 0:
        del holder[key]
        return f"{route} deleted"
    new = draw.choice(_JSON_VALUES)
    if kind == 1:
        new = draw.choice(list(holder.values()) if isinstance(holder, dict) else holder)
    elif kind < 5 and isinstance(old, str):
        writer = Writer(draw)
        new = draw.choice([mutated_text(old, draw), writer.call(CODINGS, ""), writer.formula()])
    elif kind < 5 and isinstance(old, list):
        new = draw.choice([old * 2, old[::-1], old[1:], old[:1] * len(old)])
    elif kind < 5 and isinstance(old, int | float):
        new = not old if isinstance(old, bool) else draw.choice([0, -old, old + 1, 1e308, "nan"])
    holder[key] = json.loads(json.dumps(new))
    return f"{route} = {new!r:.80}"


def _use(fit: formpen.Fit, path: Path) -> None:
    uses: list[Callable[[], object]] = [
        *(
            functools.partial(fit.predict, frame(), kind, "average")
            for kind in ("response", "class", "terms")
        ),
        lambda: fit.predict(frame(), interval="confidence"),
        lambda: fit.score(frame()),
        lambda: (str(fit.summary(full=True)), fit._repr_html_()),
        lambda: (fit.table(), fit.coef, fit.path, fit.cv),
        lambda: fit.equation()._repr_latex_(),
        lambda: fit.predict(frame(), "survival", times=[0, 1.5]),
        lambda: (fit.components, fit.stats, fit.vcov),
        fit.anova,
        lambda: fit.sql("sqlite"),
        lambda: fit.save(path),
    ]
    for use in uses:
        with contextlib.suppress(formpen.FormpenError):
            use()


@functools.cache
def _fitted(index: int) -> formpen.Fit:
    return formpen.fit(SOUND[index], frame(), n_jobs=1)


@functools.cache
def _saved(index: int) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        _fitted(index).save(path := Path(folder, "model.json"))
        return path.read_bytes()


@contextlib.contextmanager
def _guarded(what: str) -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            yield
        except formpen.FormpenError:
            pass
        except BaseException as error:
            error.add_note(ascii(what)[:200])
            raise


class Alarm(BaseException):
    """Not an Exception, so that no handler in the library can turn it into a refusal."""


def watch_for_execution(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "compile" and "fuzz_bait" in str(arguments[0]):
        raise Alarm("the input was compiled")


def _give_up(*_: object) -> None:
    # A kernel is compiled at its first call, which is no hang.
    if not any("numba" in Path(call.filename).parts for call in traceback.extract_stack()):
        raise Alarm(f"no answer in {PATIENCE_SECONDS} s")
    signal.setitimer(signal.ITIMER_PROF, PATIENCE_SECONDS)


def _run(attempt: Callable[[int], str], seeds: range) -> Counter[str]:
    outcomes: Counter[str] = Counter()
    places = set()
    for seed in seeds:
        signal.setitimer(signal.ITIMER_PROF, PATIENCE_SECONDS)
        try:
            outcomes[attempt(seed)] += 1
        except (Exception, Alarm) as error:
            outcomes["FAILED"] += 1
            frames = traceback.extract_tb(error.__traceback__)
            last = [f for f in frames if "formpen" in Path(f.filename).parts][-1:] or frames[-1:]
            if (place := f"{Path(last[0].filename).name}:{last[0].lineno}") not in places:
                places.add(place)
                notes = getattr(error, "__notes__", [])
                print(f"{attempt.__name__}({seed}) {place} {error!a:.170}", *notes, flush=True)
        signal.setitimer(signal.ITIMER_PROF, 0)
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--formulas", type=int, default=5000)
    parser.add_argument("--models", type=int, default=5000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    given = parser.parse_args()
    # Outside the guard, which would take the refusal of a sound formula for an answer.
    for index in range(len(SOUND)):
        _saved(index)
    sys.addaudithook(watch_for_execution)
    signal.signal(signal.SIGPROF, _give_up)
    formulas = _run(try_formula, range(given.first, given.first + given.formulas))
    models = _run(try_model, range(given.first, given.first + given.models))
    print(f"formulas: {dict(formulas)}\nmodels: {dict(models)}")
    raise SystemExit("FAILED" in formulas + models)


if __name__ == "__main__":
    main()
