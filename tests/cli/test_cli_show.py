"""`formpen show`: a saved model as a summary, as SQL and as a rating table."""

from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import formpen
from checks.sql import run
from formpen.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::formpen.FormpenWarning")
LABELS = ["=1+1", "#N/A", "007", "@SUM(A1)", "it's"]


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random, rows = np.random.default_rng(0), 600
    frame = pd.DataFrame(
        {
            "area": random.choice(LABELS, rows),
            "fuel": random.choice(["diesel", "petrol"], rows, p=[0.3, 0.7]),
            "age": random.integers(18, 80, rows),
            "years": random.uniform(0.1, 1, rows),
            "w": random.integers(1, 4, rows),
            "power": np.where(random.random(rows) < 0.1, np.nan, random.normal(5, 1, rows)),
        }
    )
    rate = np.exp(frame["area"].str.len() / 4 - frame["age"] / 50 + (frame["fuel"] == "diesel"))
    return frame.assign(claims=random.poisson(rate * frame["years"]))


def workbook(fit):
    fit.save("model.json")
    assert main(["show", "model.json", "-o", "tariff.xlsx"]) == 0
    return openpyxl.load_workbook("tariff.xlsx")


def rate_by_hand(table, values):
    """`values` has each variable's level, or its number."""
    (_, _, rate, _), *rows = table
    for term, level, relativity, _ in rows:
        power = 1.0
        for name, own in zip(term.split(":"), level.split(" : "), strict=True):
            value = "(missing)" if pd.isna(values[name]) else values[name]
            power *= value if own == "per unit" and value != "(missing)" else own == value
        rate *= (np.nan if relativity is None else relativity) ** power
    return rate


@pytest.mark.parametrize(
    "terms",
    [
        "area + fuel + cut(age, [30, 50])",
        "0 + area + fuel",
        "sum(area) + std(age) + power",
        "area * fuel + center(age) * fuel + power:area",
        "fuel + (1 | area)",
        "area + fuel + age | ridge(λ=20)",
        "area + fuel + age | group(λ=60)",
    ],
)
def test_the_base_rate_times_the_relativities_is_the_prediction(data, terms):
    fit = formpen.fit(f"poisson(claims) ~ offset(log(years)) + {terms}", data, missing="keep")
    _, *table = workbook(fit)["Rating table"].values
    bands = pd.cut(data["age"], [0, 30, 50, 99], labels=["(-inf, 30]", "(30, 50]", "(50, inf)"])
    rows = data.assign(**{"cut(age, [30, 50])": bands}).to_dict("records")
    by_hand = [rate_by_hand(table, row) * row["years"] for row in rows]
    np.testing.assert_allclose(by_hand, fit.predict(data), rtol=1e-11)


@pytest.mark.parametrize("offset", ["", " + offset(log(years))"])
def test_exposure_is_summed_over_the_rows_that_were_fitted(data, offset):
    formula = f"poisson(claims) ~ area + power{offset} | ridge(λ=cv(3))"
    fit = formpen.fit(formula, data, weights="w", missing="drop")
    _, base, *rows = workbook(fit)["Rating table"].values
    kept = data.dropna()
    amounts = kept["w"] * (kept["years"] if offset else 1)
    expected = amounts.groupby(kept["area"]).sum().to_dict()
    assert {row[1]: row[3] for row in rows if row[0] == "area"} == pytest.approx(expected)
    assert base[3] == pytest.approx(amounts.sum())
    assert [row[1] for row in rows if row[2] == 1] == [max(expected, key=expected.get)]


def test_a_cell_without_rows_has_no_rate(data):
    rows = data[(data["area"] != "007") | (data["fuel"] != "petrol")]
    table = workbook(formpen.fit("poisson(claims) ~ fuel * area", rows))["Rating table"].values
    assert [row[1] for row in table if row[2] is None] == ["petrol : 007"]


def test_labels_stay_text(data):
    book = workbook(formpen.fit("poisson(claims) ~ `=a`", data.rename(columns={"area": "=a"})))
    cells = [cell for row in book["Rating table"]["A3:B7"] for cell in row]
    assert {cell.value for cell in cells} == {"=a", *LABELS}
    assert {cell.data_type for cell in cells} == {"s"}
    assert main(["show", "model.json", "-o", "tariff.csv"]) == 0
    assert "'=1+1" in Path("tariff.csv").read_text()


def test_summary_and_sql(data, capsys):
    fit = formpen.fit("multinomial(area) ~ age + fuel", data)
    fit.save("model.json")
    assert main(["show", "model.json"]) == 0
    assert capsys.readouterr().out == f"{fit}\n"
    arguments = ["show", "model.json", "--sql", "sqlite", "--label", "007"]
    assert main(arguments) == main([*arguments, "-o", "model.sql"]) == 0
    text = capsys.readouterr().out
    assert text == Path("model.sql").read_text()
    np.testing.assert_allclose(run("sqlite", [text], data)[0], fit.predict(data)["007"], rtol=1e-9)


@pytest.mark.parametrize(
    ("formula", "arguments", "message"),
    [
        ("claims ~ area", "-o t.xlsx", "needs a log link"),
        ("poisson(claims) ~ s(age)", "-o t.xlsx", "bin(age, 8)"),
        ("poisson(claims) ~ I(age + 1e6)", "-o t.xlsx", "too far from 1"),
        ("claims ~ area", "-o t.sql", "give --sql DIALECT"),
        ("claims ~ area", "--sql duckdb -o t.xlsx", "cannot write SQL"),
        ("claims ~ area", "--sql duckdb -o model.json", "is an input"),
        ("claims ~ area", "--sql excel", "no SQL dialect"),
        ("claims ~ area", "--type link", "go with --sql"),
    ],
)
def test_errors(data, capsys, formula, arguments, message):
    formpen.fit(formula, data).save("model.json")
    assert main(["show", "model.json", *arguments.split()]) == 1
    assert message in capsys.readouterr().err
    assert [path.name for path in Path().iterdir()] == ["model.json"]
