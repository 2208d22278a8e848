"""Which levels a factor has, in what order, and how labels match them."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matrices import assert_columns, backward_differences, coded, indicators, level_effects
from numpy.testing import assert_allclose
from samples import labelled

import formpen

PAIN = ["low", "medium", "high"]


@pytest.mark.parametrize(
    "order",
    [
        [1, 2, 10],
        [-1.5, 0.25, 3.0],
        ["1", "2", "10"],
        ["G1", "G2", "G10"],
        ["week 2 visit", "week 9 visit", "week 12 visit"],
        ["I", "II", "IV", "V", "IX", "X"],
        ["A", "B", "C"],
        ["A", "B", "C", "D", "F"],
    ],
    ids=str,
)
def test_labels_that_leave_no_doubt(order):
    data = labelled(order).iloc[::-1]
    assert_columns(coded("y ~ bdiff(f)", data), backward_differences(data["f"], order))


@pytest.mark.parametrize("coding", ["bdiff", "fdiff", "score"])
@pytest.mark.parametrize(
    "labels", [PAIN, ["A", "C", "E"], ["L", "M", "S"], ["G1", "H2", "G3"]], ids=str
)
def test_doubtful_order_is_an_error_with_a_list_to_rearrange(coding, labels):
    with pytest.raises(formpen.FormpenError) as caught:
        formpen.fit(f"y ~ {coding}(f)", labelled(labels))
    offered = re.findall(r"levels=\[[^\]]*\]", str(caught.value))[-1]
    fit = formpen.fit(f"y ~ {coding}(f, {offered})", labelled(labels))
    assert set(fit.coef.index) == {"Intercept", *(f"f[{label}]" for label in labels)}


def test_unordered_categorical_gives_no_order():
    data = labelled(PAIN).astype({"f": pd.CategoricalDtype(PAIN)})
    with pytest.raises(formpen.FormpenError, match=r"levels=\["):
        formpen.fit("y ~ bdiff(f)", data)


@pytest.mark.parametrize("term", ["f", "bdiff(f)"])
def test_ordered_categorical_and_polars_enum_give_the_order(term):
    data = labelled(PAIN)
    expected = backward_differences(data["f"], PAIN)
    ordered = data.astype({"f": pd.CategoricalDtype(PAIN, ordered=True)})
    enum = pl.DataFrame(data.to_dict("list"), schema_overrides={"f": pl.Enum(PAIN)})
    assert_columns(coded(f"y ~ {term}", ordered), expected)
    # An Enum gives an order when one is asked for, but is often used for unordered labels too.
    bare = indicators(data["f"], PAIN[1:])
    assert_columns(coded(f"y ~ {term}", enum), bare if term == "f" else expected)


def test_written_levels_overrule_the_dtype():
    data = labelled(PAIN).astype({"f": pd.CategoricalDtype(PAIN, ordered=True)})
    columns = coded("y ~ bdiff(f, levels=[medium, high, low])", data)
    assert_columns(columns, backward_differences(data["f"], ["medium", "high", "low"]))


def test_list_items_are_labels_even_when_they_look_like_keywords_or_columns():
    order = ["None", "y", "true", "very bad", "NA"]
    data = labelled(order)
    columns = coded('y ~ bdiff(f, levels=[None, y, true, "very bad", NA])', data)
    assert_columns(columns, backward_differences(data["f"], order))


def test_unordered_levels_are_sorted():
    data = labelled(["pear", "apple", "fig"])
    columns = coded("y ~ f | ridge(λ=1)", data)
    assert_columns(columns, indicators(data["f"], ["apple", "fig", "pear"]))


@pytest.mark.parametrize(
    ("term", "dtype"),
    [
        ("bdiff(f, levels=[a, b, c, d])", object),
        ("f", pd.CategoricalDtype(list("abcd"), ordered=True)),
    ],
)
def test_declared_level_without_rows_is_predicted_between_its_neighbours(term, dtype):
    data = labelled(list("abd")).astype({"f": dtype})
    fit = formpen.fit(f"y ~ {term} | ridge(λ=1)", data)
    b, c, d = fit.predict(pd.DataFrame({"f": list("bcd")}))
    assert b < d
    assert c == pytest.approx((b + d) / 2)


def test_empty_level_of_an_unordered_categorical_is_dropped():
    data = labelled(list("abd")).astype({"f": pd.CategoricalDtype(list("abcd"))})
    fit = formpen.fit("y ~ f | ridge(λ=1)", data)
    assert list(fit.coef.index) == ["Intercept", "f[a]", "f[b]", "f[d]"]
    with pytest.raises(formpen.DataError, match="unseen"):
        fit.predict(pd.DataFrame({"f": ["c"]}))


NUMBER_LABELS = [[1, 2, 3], [1.0, 2.0, 3.0], ["1", "2", "3"]]


@pytest.mark.parametrize("term", ["dummy(f)", "bdiff(f, levels=1:3)", 'dummy(f, ref="2")'])
@pytest.mark.parametrize("trained", NUMBER_LABELS, ids=str)
def test_numbers_match_by_label(term, trained):
    data = labelled(trained)
    means = data.groupby("f")["y"].mean().to_numpy()
    fit = formpen.fit(f"y ~ {term}", data)
    assert_allclose(np.diff(level_effects(fit, "f", [1, 2, 3])), np.diff(means))
    for labels in NUMBER_LABELS:
        assert_allclose(fit.predict(pd.DataFrame({"f": labels})), means)


def test_different_strings_never_merge():
    data = labelled(["007", "7", "7.0"])
    fit = formpen.fit("y ~ dummy(f)", data)
    assert_allclose(fit.predict(data), data.groupby("f")["y"].transform("mean"))
    with pytest.raises(formpen.DataError, match="07"):
        fit.predict(pd.DataFrame({"f": ["07"]}))


@pytest.mark.parametrize("dtype", [object, "string[python]"])
def test_a_long_text_column_reads_as_its_categorical_does(dtype):
    random = np.random.default_rng(0)
    # Equal labels in different objects, and gaps of each kind.
    cells = np.array(["north", "".join(["nor", "th"]), "south", None, np.nan, pd.NA], object)
    data = pd.DataFrame({"y": random.normal(size=6000)})
    data["f"] = pd.Series(random.choice(cells, 6000), dtype=dtype)
    formula = "y ~ dummy(f, missing=level)"
    expected = formpen.fit(formula, data.astype({"f": "category"})).coef
    assert list(expected.index) == ["Intercept", "f[north]", "f[south]", "f[(missing)]"]
    pd.testing.assert_series_equal(formpen.fit(formula, data).coef, expected)
