"""What `.` leaves out, and what it must not."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import formpen

ROWS = 60
SHUFFLED = np.random.default_rng(0).permutation(ROWS)
NAMES = [f"person {row % 58}" for row in range(ROWS)]


def frame(rows=ROWS, **columns):
    x, noise = np.random.default_rng(1).normal(size=(2, rows))
    return pd.DataFrame({"y": x + noise, "x": x, **columns})


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, pa.table])
@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("number", np.arange(ROWS), "a row counter"),
        ("X", np.arange(ROWS) + 101.0, "a row counter"),
        ("id", np.arange(ROWS) + 1901, "a row counter"),
        ("PassengerId", 1000 + 7 * SHUFFLED, "an identifier"),
        ("id", list(map(str, SHUFFLED)), "an identifier"),
        ("who", NAMES, "an identifier"),
        ("who", pd.Categorical(NAMES), "an identifier"),
        ("zip", [f"0{k:04}" for k in SHUFFLED], "an identifier"),
        ("remark", [f"we waited {k % 40} minutes for a table" for k in SHUFFLED], "free text"),
        ("day", [f"{k % 28 + 1}/{k % 12 + 1}/2020" for k in SHUFFLED], "dates not written as"),
    ],
)
def test_a_dot_leaves_out_and_names(library, name, values, kind):
    fit = formpen.fit("y ~ .", library(frame(**{name: values})))
    assert fit.coef.to_numpy() == pytest.approx(formpen.fit("y ~ x", frame()).coef.to_numpy())
    assert f"{name} ({kind}" in " ".join(str(fit).split())


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ . + who | ridge(λ=1)",
        "y ~ who + . | ridge(λ=1)",
        "y ~ . + dummy(who) | ridge(λ=1)",
        'y ~ . + cols("w*") | ridge(λ=1)',
        "y ~ . | ridge(who, λ=1) + free",
    ],
)
def test_naming_a_column_takes_it_in(formula):
    fit = formpen.fit(formula, frame(who=NAMES))
    assert len(fit.coef) == 2 + 58
    assert not any("Left out" in note for note in fit.notes)


def test_it_is_left_out_of_products_and_codings_too():
    data = frame(z=np.cos(SHUFFLED), id=SHUFFLED)
    assert list(formpen.fit("y ~ .^2", data).coef.index) == ["Intercept", "x", "z", "x:z"]
    assert list(formpen.fit("y ~ std(.)", data).coef.index) == ["Intercept", "x", "z"]
    assert formpen.fit("y ~ . - id", data).notes == []


def test_tall_data_is_judged_by_all_its_rows():
    rows = np.arange(20_000)
    shops, people = [f"s{k}" for k in rows % 2500], [f"p{k}" for k in rows]
    design = formpen.design("y ~ .", frame(len(rows), shop=shops, who=people))
    assert set(design.transforms["term"]) == {"x", "shop"}
