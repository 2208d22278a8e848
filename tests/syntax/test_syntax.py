"""The grammar, checked without data, and `$name` parameters."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matrices import assert_same_coefficients

import formpen

FORMULAS = [
    "y ~ 1",
    "y ~ 0 + x",
    "y ~ x - 1",
    "y ~ . - id",
    "y ~ (a + b + c)^2 - a:b",
    "y ~ a / (b + c) + d * e",
    "y ~ a - (b + c)",
    "log(y + 1) ~ I(a / b^2) + I(x > 3) + I(-x^2) + I((-x)^2) + I(a - (b - c))",
    "y ~ std(x, ddof=0) + center(log1p(z)) + offset(log(t))",
    'y ~ cols("gene_*") + block(a, b, c) | group',
    'y ~ bdiff(pain, levels=[None, Mild, "very bad"])',
    'y ~ dummy(f, ref="first") + dummy(g, ref=first) + dummy(h, ref="007")',
    'y ~ dummy(f, levels=["a # b", "c | d", "it\'s", "x, y"])',
    "y ~ bdiff(. - id, levels=1:10) | coop",
    "y ~ score(f, values=[-1, 0.5, 1e3]) + dummy(g, scale=true, missing=level)",
    "binomial(y, event=malignant) ~ x",
    "`my y` ~ `a b` + `a+b` + `2nd` + `#` + Sepal.Length + größe + 身高",
    "y ~ lambda + std + class + std(std) | lasso(lambda, λ=1) + ridge",
    "y ~ x | enet(α=0.25, λ=1e-3, objective=mean)",
    "y ~ x | lasso(λ=0.12345678901234567)",
    "y ~ x | lasso(λ=cv(folds=5, rule=1se, metric=mae, seed=3, repeats=2), grid=20)",
    "y ~ x | lasso(λ=cv(folds=loo), min_ratio=0.01)",
    "y ~ x | ridge(λ=holdout(0.25, refit=false))",
    "y ~ t + a + bdiff(g) + s | free(t) + coop(g) + group(s, weight=2) + lasso(λ=cv)",
]


@pytest.mark.parametrize("text", FORMULAS)
def test_printed_formula_parses_back(text):
    formula = formpen.parse(text)
    again = formpen.parse(str(formula))
    assert again == formula
    assert str(again) == str(formula)


def expressions(leaves, operators):
    def extend(inner):
        sides = st.one_of(inner, inner.map("({})".format))
        return st.tuples(sides, st.sampled_from(operators), sides).map(" ".join)

    return st.recursive(st.sampled_from(leaves), extend, max_leaves=6)


@settings(max_examples=60)
@given(
    terms=expressions(["a", "b.c", "`d e`", "std(f)", "bdiff(g, levels=1:3)"], list("+:*/")),
    arithmetic=expressions(["u", "v", "2", "0.5", "log(w)", "(-u)"], list("+-*/^")),
)
def test_any_printed_formula_parses_back(terms, arithmetic):
    formula = formpen.parse(f"y ~ {terms} + I(z + {arithmetic})")
    assert formpen.parse(str(formula)) == formula


@pytest.mark.parametrize(
    ("text", "other_spelling"),
    [
        ("y ~ a + b", "y~a+b"),
        ("y ~ a + b | lasso(λ=1)", "y ~ a  # dose | ridge\n  + b\n  | lasso(λ=1)  # fixed\n"),
        ("y ~ x | enet(λ=1, α=0.2)", "y ~ x | enet(lambda=1, alpha=0.2)"),
        ("y ~ dummy(f, ref=none, scale=true)", "y ~ dummy(f, ref=None, scale=TRUE)"),
        ("y ~ dummy(f, ref=none, scale=false)", "y ~ dummy(f, ref=NONE, scale=False)"),
        ("y ~ x", "`y` ~ `x`"),
        ("y ~ std( a , b.c , d , ddof = 0 )", "y ~ std(a,b.c,\n d, ddof=0)"),
        ("y ~ block( a, b, c:d, e )", "y ~ block(a, b, c:d, e,)"),
    ],
)
def test_spellings_of_one_formula(text, other_spelling):
    assert formpen.parse(text) == formpen.parse(other_spelling)


@pytest.mark.parametrize(
    ("text", "different"),
    [
        ("y ~ a + b", "y ~ a * b"),
        ("y ~ (a + b):c", "y ~ a + b:c"),
        ("y ~ I(a - (b - c))", "y ~ I(a - b - c)"),
        ("y ~ x | lasso(λ=1)", "y ~ x | lasso(λ=2)"),
        ("y ~ dummy(f, ref=first)", 'y ~ dummy(f, ref="first")'),
        ('y ~ dummy(f, ref="007")', 'y ~ dummy(f, ref="7")'),
    ],
)
def test_different_formulas_stay_different(text, different):
    assert formpen.parse(text) != formpen.parse(different)
    assert str(formpen.parse(text)) != str(formpen.parse(different))


@pytest.mark.parametrize(
    ("template", "params", "written_out"),
    [
        ("y ~ x1 + x2 | lasso(λ=$k)", {"k": 3}, "y ~ x1 + x2 | lasso(λ=3)"),
        ("y ~ x1 + x2 | lasso(λ=$k)", {"k": np.float64(2.5)}, "y ~ x1 + x2 | lasso(λ=2.5)"),
        ("y ~ x1 | lasso(λ=cv(folds=$k))", {"k": 3}, "y ~ x1 | lasso(λ=cv(folds=3))"),
        ("y ~ dummy(site, ref=$base)", {"base": "south"}, "y ~ dummy(site, ref=south)"),
        (
            "y ~ bdiff(arm, levels=$order)",
            {"order": ["placebo", "surgery", "drug"]},
            "y ~ bdiff(arm, levels=[placebo, surgery, drug])",
        ),
        ("$target ~ $input", {"target": "y", "input": "x1"}, "y ~ x1"),
        ("y ~ $inputs + site", {"inputs": ["x1", "x2"]}, "y ~ x1 + x2 + site"),
        (
            "y ~ std($inputs) | ridge(λ=9)",
            {"inputs": ["x1", "x2"]},
            "y ~ std(x1) + std(x2) | ridge(λ=9)",
        ),
        (
            "y ~ x1 + x2 + x3 | free($kept) + ridge(λ=9)",
            {"kept": ["x1", "x2"]},
            "y ~ x1 + x2 + x3 | free(x1, x2) + ridge(λ=9)",
        ),
    ],
)
def test_params_fill_the_formula(data, template, params, written_out):
    filled = formpen.fit(template, data, params=params)
    assert_same_coefficients(filled, formpen.fit(written_out, data))


def test_a_param_is_a_name_and_not_formula_text(data):
    with pytest.raises(formpen.FormulaError, match=r"x1 \+ x2"):
        formpen.fit("y ~ $input", data, params={"input": "x1 + x2"})
    data["x1 + x2"] = data["x3"]
    fit = formpen.fit("y ~ $input", data, params={"input": "x1 + x2"})
    assert fit.coef.to_numpy() == pytest.approx(np.polyfit(data["x3"], data["y"], 1)[::-1])


def test_a_param_without_a_value_is_named(data):
    with pytest.raises(formpen.FormulaError, match="strength"):
        formpen.fit("y ~ x1 | lasso(λ=$strength)", data, params={"k": 3})


@pytest.mark.parametrize("term", ["I(print('ran'))", "I(x1.mean())", "np.load(x1)", "I(len(x1))"])
def test_python_is_not_evaluated(data, term, capsys):
    with pytest.raises(formpen.FormulaError):
        formpen.fit(f"y ~ {term}", data)
    assert capsys.readouterr().out == ""


def test_each_name_in_a_list_knows_its_place():
    text = "y ~ std(dose,  größe ,x.2, ddof=0)"
    spans = [node.span for node in formpen.parse(text).terms.arguments]
    assert [text[start:stop] for _, start, stop in spans] == ["dose", "größe", "x.2"]
