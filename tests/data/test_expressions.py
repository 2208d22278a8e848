"""Functions in formulas. The expected values are those of R 4."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import formpen
from formpen.data.columns import read_labels, read_numbers
from formpen.data.frame import Frame
from formpen.syntax.arithmetic import as_variable

NA = np.nan
DATA = pd.DataFrame(
    {
        "x": [-1.5, 0, 2.5, NA, 4],
        "z": [1, NA, 2, 3, 5],
        "r": [0.15, 0.25, 0.35, 0.45, 1250],
        "f": ["a", "b", None, "c", "a"],
    }
)


def variable(text):
    return as_variable(formpen.parse(f"~ I({text})").terms)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ifelse(x > 0, z, -1)", [-1, -1, 2, NA, 5]),
        ("ifelse(x > 0, log(x), 0)", [0, 0, np.log(2.5), NA, np.log(4)]),
        ("ifelse(is.na(x), 0, x)", [-1.5, 0, 2.5, 0, 4]),
        ("ifelse(x == 4, NA, x)", [-1.5, 0, 2.5, NA, NA]),
        ("pmin(x, z, 3)", [-1.5, NA, 2, NA, 3]),
        ("pmax(x, z, na.rm=TRUE)", [1, 0, 2.5, 3, 5]),
        ("clip(x, 0, 3)", [0, 0, 2.5, NA, 3]),
        ("round(x)", [-2, 0, 2, NA, 4]),
        ("round(r, 1)", [0.1, 0.2, 0.3, 0.4, 1250]),
        ("round(r, digits=-2)", [0, 0, 0, 0, 1200]),
        ("floor(x)", [-2, 0, 2, NA, 4]),
        ("sin(pi * x) + cos(pi * x)", [1, 1, 1, NA, 1]),
        ("is.na(f)", [0, 0, 1, 0, 0]),
        ("is.na(x) | x > 3", [0, 0, 0, 1, 1]),
        ("x > 0 & z > 4", [0, 0, 0, 0, 1]),
        ('f %in% [a, "c"]', [1, 0, 0, 1, 1]),
        ("f %in% [b, NA]", [0, 1, 1, 0, 0]),
        ("!z %in% 2:3", [1, 1, 0, 0, 1]),
        ("2 * x %in% [-1.5, 4.0]", [2, 0, 0, 0, 2]),
    ],
)
def test_functions_agree_with_r(text, expected):
    assert_allclose(read_numbers(Frame(DATA), variable(text)), expected, atol=1e-12)
    assert variable(str(variable(text).arguments[0])) == variable(text)


def test_ifelse_gives_labels():
    found = read_labels(Frame(DATA), variable('ifelse(x > 3, "high", ifelse(x < 0, "low", f))'))
    labels = [found.labels[code] if code >= 0 else None for code in found.codes]
    assert labels == ["low", "b", None, None, "high"]


def test_functions_survive_saving(tmp_path):
    x = np.arange(40.0)
    data = pd.DataFrame({"x": x, "f": list("abcd") * 10, "y": np.sqrt(x)})
    text = 'y ~ ifelse(x > 9, "old", "young") + sin(2 * pi * x / 12) + I(f %in% $some)'
    fit = formpen.fit(text, data, params={"some": ["a", "c"]})
    columns = np.column_stack([x * 0 + 1, x > 9, np.sin(np.pi * x / 6), x % 2 == 0])
    fit.save(tmp_path / "fit.json")
    expected = columns @ np.linalg.lstsq(columns, data.y)[0]
    assert_allclose(formpen.load(tmp_path / "fit.json").predict(data), expected)


def test_in_between_terms_nests():
    data = pd.DataFrame({"a": list("uuvv"), "b": list("pqpq")})
    assert formpen.design("~ a + b %in% a", data).columns == formpen.design("~ a/b", data).columns


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ifelse(x, 1)", "a condition and two results"),
        ("pmin(x)", "two or more"),
        ("round(x, 1, digits=2)", "number of digits"),
        ("x %in% z", "a list such as"),
    ],
)
def test_wrong_arguments(text, message):
    with pytest.raises(formpen.FormulaError, match=message):
        variable(text)
