"""Every row is fitted and predicted, or the command says which are not."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import formpen
from formpen.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        assert main(arguments) == status
        return capsys.readouterr()

    return run


@pytest.fixture
def data(run):
    rng = np.random.default_rng(0)
    x, z, t, y = rng.uniform(1, 2, size=(4, 24)).round(2)
    labels = {"site": ["north", "south"] * 12, "grade": ["low", "mid", "high"] * 8}
    frame = pd.DataFrame({"y": y, "x": x, "z": z, "t": t} | labels)
    frame.to_csv("data.csv", index=False)
    return frame


def test_predict_names_every_bad_row_at_once(run, data):
    run("fit", "y ~ x + log(z) + site + grade + offset(log(t))", "data.csv", "--save", "m.json")
    rows = ["lost,1,1,north,low", "1,0,1,west,low", "oops,1,1,north,top", "1,1,0,east,low"]
    Path("new.csv").write_text("\n".join(["x,z,t,site,grade", "1,1,1,north,low", *rows]))
    message = run("predict", "m.json", "new.csv", status=1).err
    assert "lines 3, 5: 'lost', 'oops'" in message
    assert "log(z) is infinite or undefined in line 4." in message
    assert "log(t) is infinite or undefined in line 6." in message
    assert "'west', 'east', in 2 rows. See lines 4, 6." in message
    assert "'top', in 1 row. See line 5." in message


def test_predict_counts_the_unseen_levels_that_got_a_mean_effect(run, data):
    run("fit", "y ~ x + site", "data.csv", "--save", "m.json")
    Path("new.csv").write_text("x,site\n1,west\n1,north\n2,east\n")
    assert "in 2 rows: lines 2, 4." in run("predict", "m.json", "new.csv", "--unseen=average").err


def test_keep_copies_large_identifiers(run, data):
    ids = pd.array([None, *range(2**53 + 1, 2**53 + 24)], "Int64")
    data.assign(id=ids).to_parquet("new.parquet")
    run("fit", "y ~ x", "data.csv", "--save", "m.json")
    written = io.StringIO(run("predict", "m.json", "new.parquet", "--keep", "id").out)
    assert pd.read_csv(written, dtype={"id": "Int64"})["id"].array.equals(ids)


def test_value_labels_give_an_ordered_coding_its_order(run, data):
    labels = {"grade": {1: "low", 2: "mid", 3: "high"}}
    pyreadstat.write_dta(data.assign(grade=[1, 2, 3] * 8), "a.dta", variable_value_labels=labels)
    run("fit", "y ~ x + bdiff(grade) | ridge(λ=1)", "a.dta", "--save", "m.json")
    expected = formpen.fit("y ~ x + bdiff(grade, levels=[low, mid, high]) | ridge(λ=1)", data)
    for file in ("a.dta", "data.csv"):
        found = pd.read_csv(io.StringIO(run("predict", "m.json", file).out))
        np.testing.assert_allclose(found["prediction"], expected.predict())


def test_no_output_goes_into_the_folder_that_is_read(run, data):
    data.to_parquet("parts", partition_cols=["site"])
    assert "in the folder" in run("design", "y ~ x", "parts", "-o", "parts/a.parquet", status=1).err


@pytest.mark.parametrize(("unseen", "count"), [("average", "3 rows"), ("nan", "2 rows")])
def test_predict_counts_gaps_that_got_a_mean_effect(run, data, unseen, count):
    run("fit", "y ~ x + site | ridge(λ=1)", "data.csv", "--save", "m.json")
    Path("new.csv").write_text("x,site\n1,north\n,south\n2,\n1,west\n")
    with pytest.warns(formpen.FormpenWarning, match="x in 1 row, site in 1 row"):
        formpen.load("m.json").predict(pd.read_csv("new.csv"), unseen=unseen)
    assert f"a gap in {count}" in run("predict", "m.json", "new.csv", "--unseen", unseen).err
    assert "See line 5." in run("predict", "m.json", "new.csv", status=1).err


@pytest.fixture
def from_r(data):
    """As `write.csv` saves it: unnamed row labels, quoted words and a bare NA."""
    frame = data.assign(x=data["x"].mask(data.index < 3), site=data["site"].mask(data.index > 21))
    lines = ['"","Status","x","site"']
    for row in frame.itertuples():
        x, site = "NA" if pd.isna(row.x) else row.x, "NA" if pd.isna(row.site) else f'"{row.site}"'
        lines.append(f'"{row.Index + 1}","{"good" if row.y > 1.5 else "bad"}",{x},{site}')
    Path("r.csv").write_text("\n".join(lines))
    return frame.assign(Status=np.where(frame["y"] > 1.5, "good", "bad"))[["Status", "x", "site"]]


def test_a_file_from_r_with_gaps_is_fitted_and_predicted_in_full(run, from_r):
    formula = "Status ~ . | lasso(λ=0.1)"
    assert "24 rows" in run("fit", formula, "r.csv", "--save", "m.json").out
    output = run("predict", "m.json", "r.csv")
    found = pd.read_csv(io.StringIO(output.out))["prediction"]
    np.testing.assert_allclose(found, formpen.fit(formula, from_r).predict(), equal_nan=False)
    assert not output.err


@pytest.mark.parametrize(("penalty", "choice", "rows"), [("| ridge", "drop", 19), ("", "keep", 24)])
def test_missing_decides_for_all_terms(run, from_r, penalty, choice, rows):
    arguments = (f"Status ~ x + site {penalty}", "r.csv", "--missing", choice)
    assert json.loads(run("fit", *arguments, "--json").out)["n_obs"] == rows


@pytest.mark.parametrize("term", ["is.na(site)", "I(site == other)", "bin(x, 3)", "dummy(day)"])
def test_predict_reads_a_column_as_the_fit_did(run, data, term):
    days = pd.to_datetime(["2024-01-01 00:00", "2024-01-02 12:00"] * 12)
    data = data.assign(site=data["site"].mask(data.index < 4), other="north", day=days)
    data.to_csv("data.csv", index=False)
    run("fit", f"y ~ {term}", "data.csv", "--save", "m.json")
    found = pd.read_csv(io.StringIO(run("predict", "m.json", "data.csv").out))["prediction"]
    np.testing.assert_allclose(found, formpen.fit(f"y ~ {term}", data).predict())


@pytest.mark.parametrize(
    "term", ["sin(2 * pi * x)", "ifelse(x > 1.2, x, NA)", "I((x > 1.5) == TRUE)"]
)
def test_constants_are_not_looked_for_in_the_file(run, data, term):
    data.to_csv("rows.csv", index=False)
    run("fit", f"y ~ {term} | ridge(λ=1)", "rows.csv", "--save", "model.json")
    predicted = pd.read_csv(io.StringIO(run("predict", "model.json", "rows.csv").out))
    expected = formpen.fit(f"y ~ {term} | ridge(λ=1)", data).predict()
    np.testing.assert_allclose(predicted["prediction"], expected)


@pytest.mark.parametrize("term", ["ifelse(x > 1.5, a, b)", "I(ifelse(x > 1.5, a, b) == 'north')"])
def test_ifelse_may_choose_between_columns_of_labels(run, data, term):
    data = data.assign(a=["north", "south"] * 12, b=["north", "east", "west"] * 8)
    data.to_csv("rows.csv", index=False)
    run("fit", f"y ~ {term}", "rows.csv", "--save", "model.json")
    predicted = pd.read_csv(io.StringIO(run("predict", "model.json", "rows.csv").out))
    np.testing.assert_allclose(predicted["prediction"], formpen.fit(f"y ~ {term}", data).predict())
