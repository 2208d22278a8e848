"""Term algebra, `.`, `cols()` and arithmetic."""

import formulaic
import numpy as np
import pytest
from matrices import (
    assert_columns,
    assert_columns_in_any_order,
    assert_same_span,
    coded,
    indicators,
    products,
    standardized,
)
from samples import ARMS, SITES

import formpen

R_FORMULAS = [
    "1",
    "x1",
    "0 + x1",
    "x1 + x2 - 1",
    "site",
    "0 + site",
    "0 + site + arm",
    "0 + x1 + site",
    "grade + sex + smoker",
    "0 + grade",
    "0 + sex",
    "x1:x2",
    "x1 * x2",
    "x1 + x1:x2",
    "x1:site",
    "x1:grade",
    "x1:sex",
    "0 + x1:site",
    "x1 + x1:site",
    "site + x1:site",
    "x1 * site",
    "x1 * grade",
    "x1:site + x1:arm",
    "site:arm",
    "0 + site:arm",
    "site + site:arm",
    "site * arm",
    "0 + site * arm",
    "grade * sex",
    "site / arm",
    "site / x1",
    "site / (x1 + x2)",
    "(site + sex) / x1",
    "site / arm / x1",
    "(x1 + x2 + site)^2",
    "(x1 + sex + arm)^3",
    "(x1 + x2 + site)^2 - x1:site",
    "(x1 + x2):(site + sex)",
    "x1 * site - x1",
    "x1 * site - site",
    "x1 * sex * arm - x1:sex:arm",
    "x1:sex:arm",
    "x1 + log(dose) * site",
]


@pytest.mark.parametrize("terms", R_FORMULAS)
def test_bare_columns_span_what_formulaic_spans(data, terms):
    plain = data.astype(dict.fromkeys(["site", "arm", "sex"], "category") | {"smoker": float})
    expected = formulaic.model_matrix(terms, plain)
    assert_same_span(formpen.design(f"y ~ {terms}", data).matrix(data), expected)


@pytest.mark.parametrize(
    ("terms", "written_out"),
    [
        ("x1 * x2", "x1 + x2 + x1:x2"),
        ("x1 / x2", "x1 + x1:x2"),
        ("(x1 + x2) / x3", "x1 + x2 + x1:x2:x3"),
        ("(x1 + x2 + x3)^2", "x1 + x2 + x3 + x1:x2 + x1:x3 + x2:x3"),
        ("x1:x2 + x3", "x3 + x1:x2"),
        ("x1 + x1 + x1:x1", "x1"),
        ("x1:x2 + x2:x1", "x1:x2"),
        ("x1 * x2 - x2:x1", "x1 + x2"),
        ("x1 + x2 - x1 + x1", "x2 + x1"),
        ("x1 + x2 + x3 - (x1 + x2)", "x3"),
        ("std(x1) + x2 - x1", "x2"),
        ("bdiff(grade) + x2 - grade", "x2"),
        ("x1 - 1", "0 + x1"),
        ("-1 + x1", "0 + x1"),
        ("0 + x1 + 1", "x1"),
        ("std(x1, x2)", "std(x1) + std(x2)"),
        ("bdiff(grade, stage)", "bdiff(grade) + bdiff(stage)"),
        ('cols("x*")', "x1 + x2 + x3"),
        ('std(cols("x*"))', "std(x1) + std(x2) + std(x3)"),
        ('cols("x*") - x2', "x1 + x3"),
        ("block(x1 * x2)", "x1 + x2 + x1:x2"),
        ("block(x1, site) + x2", "x1 + site + x2"),
    ],
)
def test_shorthand(data, terms, written_out):
    short, long = (formpen.design(f"y ~ {t}", data).matrix(data) for t in (terms, written_out))
    assert_columns(short.to_numpy(float), long)


@pytest.mark.parametrize(("terms", "expected"), [("x1", True), ("0 + x1", False)])
def test_intercept_column(data, terms, expected):
    matrix = formpen.design(f"y ~ {terms}", data).matrix(data)
    assert ("Intercept" in matrix) == expected
    assert (matrix.get("Intercept", np.zeros(len(data))) == expected).all()


@pytest.mark.parametrize(
    ("formula", "weights", "names"),
    [
        ("y ~ .", None, "x1 x2 w exposure fold"),
        ("log(y) ~ .", None, "x1 x2 w exposure fold"),
        ("I(y / exposure) ~ .", None, "x1 x2 w fold"),
        ("y ~ .", "w", "x1 x2 exposure fold"),
        ("y ~ . + offset(log(exposure))", None, "x1 x2 w fold"),
        ("y ~ . | ridge(λ=cv(folds=fold), grid=3)", None, "x1 x2 w exposure"),
        ("y ~ . - fold - w", None, "x1 x2 exposure"),
        ("y ~ std(. - fold - w)", None, "x1 x2 exposure"),
        ("y ~ std(.) - fold", None, "x1 x2 w exposure"),
        ("y ~ . + std(x1)", None, "x1 x2 w exposure fold"),
        ("y ~ . + I(x1^2) + x1:x2", None, "x1 x2 w exposure fold I(x1^2) x1:x2"),
        ('x1 ~ cols("x*")', None, "x2"),
    ],
)
def test_columns_that_a_dot_takes(data, formula, weights, names):
    data = data[["y", "x1", "x2", "w", "exposure", "fold"]]
    fit = formpen.fit(formula, data, weights=weights)
    assert set(fit.coef.index) == {"Intercept", *names.split()}
    assert len(fit.theta) == len(fit.coef)


def test_a_dot_leaves_a_coded_column_to_its_term(data):
    columns = coded("y ~ . + std(x1)", data[["y", "x1", "x2"]])
    assert_columns(columns, data["x2"], standardized(data["x1"]))


@pytest.mark.parametrize(
    ("term", "values"),
    [
        ("log(dose)", lambda d: np.log(d.dose)),
        ("log2(dose)", lambda d: np.log2(d.dose)),
        ("log10(dose)", lambda d: np.log10(d.dose)),
        ("log1p(dose)", lambda d: np.log1p(d.dose)),
        ("exp(x2)", lambda d: np.exp(d.x2)),
        ("sqrt(abs(x3))", lambda d: np.sqrt(np.abs(d.x3))),
        ("log(dose + 1)", lambda d: np.log(d.dose + 1)),
        ("I(x1 / dose^2)", lambda d: d.x1 / d.dose**2),
        ("I(-x2^2)", lambda d: -(d.x2**2)),
        ("I(dose^-1)", lambda d: 1 / d.dose),
        ("I(copies^-1)", lambda d: 1 / d.copies),
        ("I(exposure^2^3)", lambda d: d.exposure**8),
        ("I(x1 - x2 - x3)", lambda d: d.x1 - d.x2 - d.x3),
        ("I(x1 / dose * x2)", lambda d: d.x1 / d.dose * d.x2),
        ("I(x1 + 2 * (x2 + x3))", lambda d: d.x1 + 2 * (d.x2 + d.x3)),
        ("I(dose > 3)", lambda d: d.dose > 3),
        ("I(dose + 1 <= 2 * x2)", lambda d: d.dose + 1 <= 2 * d.x2),
        ("std(x1 + x2)", lambda d: standardized(d.x1 + d.x2)),
        ("std(x1 * x2)", lambda d: standardized(d.x1 * d.x2)),
        ("raw(x1 - x2)", lambda d: d.x1 - d.x2),
        ("center(log(dose))", lambda d: np.log(d.dose) - np.log(d.dose).mean()),
    ],
)
def test_arithmetic(data, term, values):
    assert_columns(coded(f"y ~ {term}", data), values(data))


def test_an_interaction_multiplies_coded_columns(data):
    columns = coded("y ~ std(x1):dummy(site, ref=none):dummy(arm, ref=last)", data)
    cells = products(indicators(data["site"], SITES), indicators(data["arm"], ARMS[:-1]))
    assert_columns_in_any_order(columns, products(standardized(data["x1"]), cells))


@pytest.mark.parametrize(
    "name", ["Sepal.Length", "a b", "größe", "身高", "lambda", "std", "class", "cv", "none", "a:b"]
)
@pytest.mark.parametrize(
    ("template", "column"),
    [
        ("y ~ {0} + x2", "x1"),
        ("{0} ~ x2", "y"),
        ("y ~ std({0}) + log({0}) + I({0}^2):x2", "x1"),
        ("y ~ x2 + offset({0})", "x1"),
        ("y ~ {0} + x2 | free({0}) + lasso(λ=20)", "site"),
        ("y ~ x2 | lasso(λ=cv(folds={0}), grid=3)", "fold"),
    ],
)
def test_awkward_names_stand_wherever_a_variable_may(data, template, column, name):
    written = f"`{name}`" if name in ("a b", "a:b") else name
    renamed = formpen.fit(template.format(written), data.rename(columns={column: name}))
    plain = formpen.fit(template.format(column), data)
    assert renamed.predict().to_numpy() == pytest.approx(plain.predict().to_numpy())


def test_a_column_with_a_hyphen_is_not_read_as_a_removal():
    data = {name: [1.0, 2.0, 4.0] for name in ("y", "x", "z", "x-z")}
    with pytest.raises(formpen.FormulaError, match="`x-z`"):
        formpen.fit("y ~ x-z", data)
