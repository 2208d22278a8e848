import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import formpen


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 90)) + 2
    trials, g = rng.integers(3, 12, 90), np.tile([4, 6, 8], 30)
    return pd.DataFrame(
        {
            "y": x * z + g + np.exp(x / 2) + rng.normal(size=90),
            "x": x,
            "z": z,
            "g": g,
            "f": rng.choice(["a", "b"], 90),
            "two": rng.integers(1, 3, 90),
            "n": trials,
            "k": rng.binomial(trials, 1 / (1 + np.exp(2 - x))),
        }
    )


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("factor(g) + as.factor(f) + C(h)", "dummy(g) + dummy(f) + dummy(h)"),
        ("factor(g, c(8, 6, 4))", "dummy(g, levels=[8, 6, 4])"),
        ("factor(g, ordered=T) + ordered(f)", "bdiff(g) + bdiff(f)"),
        ("addNA(f) + factor(g, exclude=NULL)", "dummy(f, missing=level) + dummy(g, missing=level)"),
        ('relevel(factor(g), ref="6") * x', 'dummy(g, ref="6") * x'),
        ("sum(factor(g, levels=c(8, 4)))", "sum(g, levels=[8, 4])"),
        ("C(factor(g), contr.sum) + C(f, $m)", "C(g, contrast=contr.sum) + C(f, contrast=$m)"),
        ("as.numeric(factor(g))", "score(g)"),
        ("as.numeric(as.character(g))", "I(+g)"),
        ("as.integer(x > 2)", "I(x > 2)"),
        ("scale(x) + scale(z, scale=FALSE)", "std(x) + center(z)"),
        ("0 + scale(x)", "0 + std(x, center=true)"),
        ("scale(x, 10, 2) + standardize(z)", "raw((x - 10) / 2) + std(z, ddof=0)"),
        ("x:interaction(f, factor(g))", "x:(dummy(f):dummy(g))"),
        ("poly(x, 2, raw=TRUE)", "poly(x, 2)"),
        ("0 + poly(x, 2, raw=TRUE)", "0 + (x + I(x^2))"),
        ("bs(x, knots=c(1, 2)) + ns(z, knots=2)", "bs(x, knots=[1, 2]) + ns(z, knots=[2])"),
        ("log(x, 2) + log(z, base=3)", "log2(x) + I(log(z) / log(3))"),
        ('np.log(Q("a b")) + np.power(x, 2)', "log(`a b`) + I(x^2)"),
        ("np.sin(np.pi * x) + offset(np.log(n))", "sin(pi * x) + offset(log(n))"),
        ("x + factor(g) | free(factor(g)) + lasso", "x + dummy(g) | free(dummy(g)) + lasso"),
    ],
)
def test_terms_are_written_our_way(theirs, ours):
    formula = formpen.parse(f"y ~ {theirs}")
    assert str(formula) == f"y ~ {ours}"
    assert formpen.parse(str(formula)) == formula


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("cbind(k, n - k)", "binomial(k, trials=n)"),
        ("binomial(cbind(k, n), link=probit)", "binomial(k, trials=k + n, link=probit)"),
        ("factor(two)", "binomial(two, event=2)"),
        ('relevel(factor(two), "2")', "binomial(two, event=1)"),
        ("binomial(factor(f, c(b, a)), link=probit)", 'binomial(f, link=probit, event="a")'),
        ("as.factor(g)", "multinomial(g)"),
        ('relevel(factor(g), "6")', "multinomial(g, levels=[6, 4, 8])"),
        ("ordered(g, levels=c(8, 6, 4))", "ordinal(g, levels=[8, 6, 4])"),
    ],
)
def test_the_summary_shows_our_response(frame, theirs, ours):
    assert str(formpen.fit(f"{theirs} ~ x", frame)).startswith(f"{ours} ~ ")


def test_without_an_intercept_the_columns_are_still_rs(frame):
    x, z = frame["x"], frame["z"]
    columns = np.column_stack([x, x**2, (z - z.mean()) / z.std()])
    fit = formpen.fit("y ~ 0 + poly(x, 2, raw=TRUE) + scale(z)", frame)
    assert_allclose(fit.predict(), sm.OLS(frame["y"], columns).fit().fittedvalues)


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ('y ~ 0 + relevel(f, "b")', r"Write dummy\(f\) for that"),
        ("y ~ x:ordered(g)", r"Write dummy\(g\) for that"),
        ("y ~ relevel(factor(g), 2)", "label in quotes"),
        ("y ~ factor(g, labels=c(a, b, c))", "rename the values"),
        ("y ~ I(scale(x)^2)", r"poly\(x, 2\)"),
        ("y ~ as.numeric(f)", r"score\(f\)"),
        ("scale(y) ~ x", "Write y ~"),
        ("poisson(factor(g)) ~ x", r"Write poisson\(g\)"),
        ("y ~ lag(x)", r"shift\(1\)"),
        ("y ~ diff(x)", r"\.diff\(\)"),
        ("y ~ splines::ns(x, 2)", "Leave out the package"),
        ("y ~ x | state + year", r"\+ dummy\(state\) before the bar"),
        ("y ~ x + a-b", "backticks: `a-b`"),
        ("y ~ x + IL-6", "backticks: `IL-6`"),
    ],
)
def test_errors_say_what_to_write(frame, formula, advice):
    with pytest.raises(formpen.FormpenError, match=advice):
        formpen.fit(formula, frame.assign(**{"a-b": 1, "IL-6": 1}))


def test_selected_terms_fill_a_param(frame):
    frame = frame.rename(columns={"z": "z (cm)"})
    terms = "x + I(x^2) + x:`z (cm)` + log(n):f"
    first = formpen.fit(f"y ~ {terms} | ridge(λ=1)", frame)
    expected = formpen.fit(f"y ~ {terms}", frame).coef
    for selected in (first.selected, pickle.loads(pickle.dumps(copy.deepcopy(first.selected)))):
        again = formpen.fit("y ~ $c", frame, params={"c": selected})
        pd.testing.assert_series_equal(again.coef, expected)


@pytest.mark.parametrize(
    ("formula", "listed", "same"),
    [
        ("y ~ $c", [], "y ~ 1"),
        ("y ~ 0 + x * $c + std($c) + ($c)^2", [], "y ~ 0 + x"),
        ("y ~ x + z | free($c) + lasso(λ=9)", [], "y ~ x + z | lasso(λ=9)"),
        ("y ~ ($c)^2", ["x"], "y ~ x"),
        ("y ~ ($c)^2", ["x", "z"], "y ~ x * z"),
    ],
)
def test_a_list_of_terms_may_be_short(frame, formula, listed, same):
    fit = formpen.fit(formula, frame, params={"c": listed})
    pd.testing.assert_series_equal(fit.coef, formpen.fit(same, frame).coef)
    assert formpen.parse(str(fit.formula)) == fit.formula
