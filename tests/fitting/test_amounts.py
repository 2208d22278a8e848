"""Weights and counts that are a column of the data, however they are passed."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import formpen
from formpen.data.frame import Frame
from formpen.fitting.choosing_rows import choose_rows
from formpen.fitting.model_frame import learn_coding
from formpen.fitting.parsing import parse_terms
from formpen.fitting.request import Request

COLUMNS = {"x": [0.0, 1, 2, 3, 4, 9], "Freq": [5, 1, 9, 2, 4, 3], "y": [1.0, 3, 2, 5, 4, 8]}


@pytest.mark.parametrize("role", ["weights", "counts"])
@pytest.mark.parametrize("form", [lambda column: column, np.asarray, lambda c: list(np.asarray(c))])
@pytest.mark.parametrize(
    "table", [pd.DataFrame, lambda c: pd.DataFrame(c).convert_dtypes(), pl.DataFrame, pa.table]
)
def test_a_column_passed_by_value_is_named(role, form, table):
    data = table(COLUMNS)
    by_value, by_name = (
        formpen.fit("y ~ .", data, **{role: given}) for given in (form(data["Freq"]), "Freq")
    )
    assert list(by_value.coef.index) == ["Intercept", "x"]
    assert str(by_value) == str(by_name)
    assert by_value.score(data) == by_name.score(data)


def test_compare_and_design_leave_it_out_too():
    data = pd.DataFrame(COLUMNS)
    assert formpen.design("y ~ .", data, counts=data["Freq"]).columns == ["Intercept", "x"]
    assert formpen.compare("y ~ .", data, counts=data["Freq"]).table["terms"].item() == 1


def test_weights_computed_from_a_predictor_leave_it_in():
    data = pd.DataFrame(COLUMNS)
    assert "Freq" in formpen.fit("y ~ .", data, weights=1 / data["Freq"]).coef


def test_later_changes_to_a_series_do_not_reach_an_update():
    data, weights = pd.DataFrame(COLUMNS), pd.Series([1.0, 2, 3, 1, 2, 3])
    fit = formpen.fit("y ~ x", data, weights=weights)
    weights.iloc[0] = 50
    pd.testing.assert_series_equal(fit.update(". ~ .").coef, fit.coef)


def test_a_row_counts_under_each_variable_that_it_lacks():
    data = pd.DataFrame(COLUMNS, dtype=float)
    data.loc[0, ["x", "Freq"]] = data.loc[1, "Freq"] = np.nan
    parsed = parse_terms(formpen.parse("y ~ x + Freq"), Request(Frame(data)))
    kept = learn_coding(choose_rows(parsed))
    assert (kept.dropped, kept.dropped_rows) == ({"x missing": 1, "Freq missing": 2}, 2)
