"""Containers, dtypes, missing values, and columns that are probably a mistake."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matrices import assert_same_coefficients
from numpy.testing import assert_allclose
from samples import GRADES

import formpen

USED = ["y", "x1", "copies", "smoker", "site", "grade"]
FORMULA = "y ~ x1 + copies + smoker + site + bdiff(grade) | group(λ=5)"

VARIANTS = {
    "string": lambda d: d.astype({"site": "string", "grade": "string"}),
    "object": lambda d: d.astype(object),
    "categorical": lambda d: d.astype({"site": "category"}),
    "nullable": lambda d: d.convert_dtypes(),
    "arrow dtypes": lambda d: pa.table(d.to_dict("list")).to_pandas(types_mapper=pd.ArrowDtype),
    "small integers": lambda d: d.astype({"copies": "uint8", "smoker": "int8"}),
    "dict of lists": lambda d: d.to_dict("list"),
    "dict of arrays": lambda d: {name: np.array(list(d[name])) for name in d},
    "arrow table": lambda d: pa.Table.from_pandas(d),
    "polars": lambda d: pl.DataFrame(d.to_dict("list")),
    "polars enum": lambda d: pl.DataFrame(
        d.to_dict("list"), schema_overrides={"grade": pl.Enum(GRADES), "site": pl.Categorical}
    ),
    "duplicated index": lambda d: d.set_axis([0, 1] * 60),
    "shuffled index": lambda d: d.set_axis(np.random.default_rng(0).permutation(120)),
    "shuffled rows": lambda d: d.sample(frac=1, random_state=0),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_same_fit_as_from_plain_columns(data, variant):
    fit = formpen.fit(FORMULA, VARIANTS[variant](data[USED]))
    assert_same_coefficients(fit, formpen.fit(FORMULA, data))


@pytest.mark.parametrize(
    "convert",
    [lambda table: table, pl.from_arrow, lambda table: table.to_pandas().convert_dtypes()],
    ids=["arrow", "polars", "nullable"],
)
def test_nulls_of_every_kind_drop_their_rows(data, convert):
    columns = data[USED].to_dict("list")
    for row, name in enumerate(USED):
        columns[name][row] = None
    fit = formpen.fit(FORMULA, convert(pa.table(columns)), missing="drop")
    assert fit.n_obs == 114
    assert_same_coefficients(fit, formpen.fit(FORMULA, data.iloc[6:]))


def test_data_is_never_changed(data):
    data.loc[3, "x1"] = np.nan
    before = data.copy(deep=True)
    formula = "log(y) ~ x1 * site + grade + offset(x2) | lasso(λ=cv, grid=3)"
    formpen.fit(formula, data, weights="w").predict(data)
    pd.testing.assert_frame_equal(data, before)


def test_changing_the_data_later_does_not_reach_the_fit(data):
    columns = {name: data[name].to_numpy(copy=True) for name in ["y", "x1"]}
    fit = formpen.fit("y ~ raw(x1) | ridge(λ=1)", columns)
    columns["x1"] *= 2
    assert_allclose(fit.predict(), fit.predict(data))


def test_rows_are_chosen_before_statistics_are_learned(data):
    data.loc[:6, "x1"] = np.nan
    data.loc[7:19, "y"] = np.nan
    data.loc[:19, ["x2", "site"]] = [1e3, "abroad"]
    formula = "y ~ std(x1) + std(x2) + site | ridge(λ=20)"
    fit = formpen.fit(formula, data, missing="drop")
    assert fit.n_obs == 100
    assert_same_coefficients(fit, formpen.fit(formula, data.iloc[20:]))
    dropped = "\n".join(line for line in repr(fit).splitlines() if "missing" in line)
    for word in ["x1", "7", "13"]:
        assert word in dropped


@pytest.mark.parametrize("formula", ["y ~ x1", "y ~ . - x2"])
def test_missing_values_in_an_unused_column_drop_nothing(data, formula):
    data.loc[:50, "x2"] = np.nan
    assert formpen.fit(formula, data[["y", "x1", "x2"]]).n_obs == len(data)


@pytest.mark.parametrize(
    ("formula", "value", "expression"),
    [
        ("y ~ dose", np.inf, "dose"),
        ("y ~ log(dose)", 0, "log(dose)"),
        ("y ~ std(log(dose))", -1, "log(dose)"),
        ("y ~ sqrt(dose)", -1, "sqrt(dose)"),
        ("y ~ exp(dose)", 1e4, "exp(dose)"),
        ("y ~ x1 + offset(log(dose))", 0, "log(dose)"),
        ("log(dose) ~ x1", -1, "log(dose)"),
    ],
)
def test_values_that_are_not_finite_name_the_expression_and_rows(data, formula, value, expression):
    data.loc[[37, 94], "dose"] = value
    with pytest.raises(formpen.DataError) as caught:
        formpen.fit(formula, data)
    for word in [expression, "37", "94"]:
        assert word in str(caught.value)


def test_no_rows_left(data):
    with pytest.raises(formpen.DataError, match="x1"):
        formpen.fit("y ~ x1 + x2", data.assign(x1=np.nan))
    with pytest.raises(formpen.DataError, match="row"):
        formpen.fit("y ~ x1", data.iloc[:0])


def test_two_columns_with_one_name_matter_only_if_used(data):
    data = data.rename(columns={"x3": "x2"})
    with pytest.raises(formpen.DataError, match="x2"):
        formpen.fit("y ~ x2", data)
    assert formpen.fit("y ~ x1", data).n_obs == len(data)


@pytest.mark.parametrize("terms", ["reading", "."])
def test_suspect_text_is_refused_unless_coded(data, terms):
    values = [*(f"{row % 30}.5" for row in range(119)), "pending"]
    data = data[["y"]].assign(reading=values)
    with pytest.raises(formpen.DataError, match="pending"):
        formpen.fit(f"y ~ {terms} | ridge(λ=1)", data)
    fit = formpen.fit("y ~ dummy(reading) | ridge(λ=1)", data)
    assert len(fit.coef) == 1 + len(set(values))


def test_a_dot_takes_distinct_integers_with_an_ordinary_name(data):
    data = data[["y"]].assign(income=1000 + 7 * np.random.default_rng(0).permutation(120))
    assert "income" in formpen.fit("y ~ .", data).coef.index


@pytest.mark.parametrize("negative", ["({})", "{}-"])
def test_accounting_negatives_are_named_and_not_taken_for_an_identifier(negative):
    profit = [negative.format(i + 0.5) if i % 2 else f"{i}.5" for i in range(30)]
    with pytest.raises(formpen.DataError, match="Write negative numbers as in -5"):
        formpen.fit("y ~ profit", {"y": range(30), "profit": profit})
