"""A bad formula gets an error that says what is wrong, where, and what to do."""

import contextlib
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import formpen

PARSER_JARGON = re.compile(r"lark|token|terminal|LPAR|RPAR|\$END|__ANON", re.IGNORECASE)


def error_of(formula, data):
    with pytest.raises(formpen.FormulaError) as caught:
        formpen.fit(formula, data)
    return str(caught.value)


def caret_line(lines):
    found = [number for number, line in enumerate(lines) if re.fullmatch(r" *\^+ *", line)]
    assert found, "no carets in:\n" + "\n".join(lines)
    return found[0]


def underlined(message):
    lines = message.splitlines()
    at = caret_line(lines)
    return lines[at - 1][lines[at].index("^") : lines[at].rindex("^") + 1]


def prose(message):
    """The message less its copy of the formula, which would match any name in the formula."""
    lines = message.splitlines()
    at = caret_line(lines)
    return "\n".join(lines[: at - 1] + lines[at + 1 :])


def test_errors_are_value_errors():
    assert issubclass(formpen.FormulaError, formpen.FormpenError)
    assert issubclass(formpen.DataError, formpen.FormpenError)
    assert issubclass(formpen.FormpenError, ValueError)
    assert issubclass(formpen.FormpenWarning, Warning)


@pytest.mark.parametrize(
    ("formula", "typed", "meant"),
    [
        ("y ~ std(x1) + bdiff(grde) | coop(λ=cv)", "grde", "grade"),
        ("y ~ x1\n  + smokr  # yes or no\n  | lasso", "smokr", "smoker"),
        ("vists ~ x1", "vists", "visits"),
        ("y ~ x1 + offset(log(exposre))", "exposre", "exposure"),
        ("y ~ x1 + site | lasso(λ=1) + group(sitte)", "sitte", "site"),
        ("y ~ x1 | lasso(λ=cv(by=stge))", "stge", "stage"),
        ("y ~ bdif(grade)", "bdif", "bdiff"),
        ("y ~ x1 | laso(λ=1)", "laso", "lasso"),
        ("y ~ bdiff(grade, levls=[A, B, C, D])", "levls", "levels"),
        ("y ~ x1 | lasso(λ=cv(metric=devience))", "devience", "deviance"),
    ],
)
def test_misspelling_is_underlined_and_corrected(data, formula, typed, meant):
    message = error_of(formula, data)
    assert typed in underlined(message)
    assert meant in prose(message)


def test_carets_cover_exactly_the_unknown_column(data):
    assert underlined(error_of("y ~ std(x1) + bdiff(grde) | coop(λ=cv)", data)) == "grde"


@pytest.mark.parametrize(
    ("formula", "hint"),
    [
        ("y ~ x1^2", r"I\(x1 ?\^ ?2\)"),
        ("y ~ x1 | lasso(0.1)", r"(λ|lambda)=0\.1"),
        ("y ~ x1 + (x1|site)", "independent"),
    ],
)
def test_habits_from_other_tools_get_a_hint(data, formula, hint):
    assert re.search(hint, prose(error_of(formula, data)))


@pytest.mark.parametrize(
    "text",
    [
        "y ~",
        "y x",
        "y ~ x +",
        "y ~ a b",
        "y ~ a ~ b",
        "y ~ std(x",
        "y ~ x)",
        "y ~ `a b",
        'y ~ cols("a',
        "y ~ x @ z",
        "y ~ x |",
        "y ~ x | lasso | ridge",
        "y ~ x | lasso(λ=)",
        "y ~ bdiff(f, levels=[a, b)",
    ],
)
def test_syntax_error_has_carets_and_no_jargon(text):
    with pytest.raises(formpen.FormulaError) as caught:
        formpen.parse(text)
    assert not PARSER_JARGON.search(prose(str(caught.value)))


@pytest.mark.parametrize(
    "text",
    [
        "",
        "y ~ nonsense(x)",
        "y ~ std()",
        "y ~ std(x, ref=a)",
        "y ~ x | nonsense",
        "y ~ x | lasso(λ=-1)",
        "y ~ x | lasso(λ=1, λ=2)",
        "y ~ x | enet(α=1.5)",
        "y ~ x | lasso(objective=median)",
        "y ~ x | lasso(grid=0)",
        "y ~ x | lasso(min_ratio=2)",
        "y ~ x | lasso(weight=-1)",
        "y ~ x | lasso(λ=cv(folds=1))",
        "y ~ x | lasso(λ=cv(rule=best))",
        "y ~ x | lasso(λ=holdout(1.5))",
        "y ~ a + b | lasso(a, λ=1) + ridge(λ=2)",
        "y ~ a + b | lasso(a, grid=5) + ridge(grid=9)",
        "y ~ a + b | lasso + ridge",
    ],
)
def test_mistakes_found_without_data(text):
    with pytest.raises(formpen.FormulaError):
        formpen.parse(text)


@pytest.mark.parametrize(
    ("formula", "named"),
    [
        ("y ~ x1 + x2 | lasso(x1, λ=1) + ridge(x1, x2)", "x1"),
        ("y ~ x1 + x2 | lasso(x1, λ=1)", "x2"),
        ("y ~ x1 * site | lasso(x1, site, λ=1)", "x1:site"),
        ("y ~ x1 | free(x2) + lasso(λ=1)", "x2"),
        ('y ~ cols("gene_*")', "gene_"),
    ],
)
def test_terms_taken_twice_or_not_at_all(data, formula, named):
    assert named in error_of(formula, data)


@pytest.mark.parametrize(
    ("formula", "named"),
    [
        ("y ~ dummy(site, ref=nroth)", "north"),
        ("y ~ bdiff(site, levels=[east, north, south])", "west"),
        ("y ~ std(site)", "site"),
        ("y ~ log(site)", "site"),
        ("y ~ score(grade, values=[1, 2])", "values"),
        ("binomial(sex, event=X) ~ x1", "X"),
        ("y ~ x1 | lasso(λ=cv(metric=auc))", "auc"),
    ],
)
def test_formula_that_does_not_suit_the_data(data, formula, named):
    with pytest.raises(formpen.FormpenError, match=named):
        formpen.fit(formula, data)


def test_deep_nesting_is_refused_politely():
    with pytest.raises(formpen.FormulaError):
        formpen.parse("y ~ " + "I(" * 2000 + "x" + ")" * 2000)


PIECES = [*'xf.01+-*/:^()[],=|~$`"#\n ', "std(", "I(", "bdiff(", "lasso(", "λ=", "cv", "levels="]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join))
def test_any_text_parses_or_is_a_formula_error(text):
    formula = None
    with contextlib.suppress(formpen.FormulaError):
        formula = formpen.parse(f"y ~ {text}")
    assert formula is None or formpen.parse(str(formula)) == formula
