"""Saving, predicting, comparing and coding from the command line agree with Python."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import formpen
from formpen.cli import main

FORMULA = "y ~ x + site | ridge(λ=2)"


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 40)).round(2)
    frame = pd.DataFrame({"y": y, "x": x, "site": ["007", "7", "NA", "=A1"] * 10})
    frame.assign(dose=[0.5, 1.5] * 20).to_csv("data.csv", index=False)
    return frame


@pytest.fixture
def run(data, capsys):
    def run(*arguments, status=0):
        assert main(arguments) == status
        out, err = capsys.readouterr()
        assert "unexpected" not in err
        return err if status else out

    return run


@pytest.fixture
def predict(run):
    def predict(content, *flags, formula=FORMULA, status=0):
        run("fit", formula, "data.csv", "--save", "m.json")
        Path("new.csv").write_text(content)
        return run("predict", "m.json", "new.csv", *flags, status=status)

    return predict


def table(text):
    return pd.read_csv(io.StringIO(text))


def test_json_is_strict_and_holds_the_table(data, run):
    result = json.loads(run("fit", FORMULA, "data.csv", "--json"), parse_constant=pytest.fail)
    estimates = {row["name"]: row["estimate"] for row in result["coefficients"]}
    assert estimates == pytest.approx(formpen.fit(FORMULA, data).coef.to_dict())
    assert (result["lambda"], result["n_obs"]) == (2, 40)


def test_formula_file_parameters_and_standard_input(data, run, monkeypatch):
    Path("f.txt").write_text("y ~ $terms  # chosen later\n| ridge(λ=$k)\n", "utf-8-sig")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(Path("data.csv").read_bytes())))
    out = run("fit", "@f.txt", "-", "--param", "k=2", "--param", "terms=[x, site]")
    assert out == f"{formpen.fit(FORMULA, data)}\n"
    assert "--param terms=VALUE" in run("fit", "@f.txt", "data.csv", status=1)


@pytest.mark.parametrize("site", ["7", "007", "NA"])
def test_predict_takes_column_kinds_from_the_model(data, predict, site):
    expected = formpen.fit(FORMULA, data).predict({"x": [3], "site": [site]})
    assert table(predict(f"site,x\n{site},03\n"))["prediction"].tolist() == pytest.approx(expected)


def test_predict_reads_numeric_levels_as_numbers(predict):
    found = table(predict("a;dose\n1;1,5\n2;1,50\n3;NA\n", formula="y ~ dummy(dose)"))["prediction"]
    assert found[0] == found[1]
    assert found.isna().tolist() == [False, False, True]


def test_predict_names_terms_by_their_class(predict):
    found = table(
        predict("x\n1\n", "--type", "terms", formula="multinomial(dose) ~ x | ridge(λ=1)")
    )
    assert list(found) == ["0.5: Intercept", "0.5: x", "1.5: Intercept", "1.5: x"]


def test_predict_names_the_cause_and_the_flag(predict):
    assert "--unseen average" in predict("x,site\n1,east\n", status=1)
    assert "'lost' (line 3)" in predict("x,site\n1,7\nlost,7\n", status=1)
    assert "no column 'site'" in predict("x,sight\n1,7\n", status=1)
    assert table(predict("x,site\n1,east\n", "--unseen", "average")).notna().all(axis=None)


def test_predict_asks_about_another_spelling_of_a_level(predict):
    assert "--spellings merge" in predict("x,site\n1,na\n", "--unseen", "average", status=1)
    assert predict("x,site\n1,na\n", "--spellings", "merge") == predict("x,site\n1,NA\n")


def test_kept_text_is_copied_but_is_no_spreadsheet_formula(predict):
    out = predict("@id,x,site\n001,1,7\n=1+1,1,7\n-5,1,7\n", "--keep", "@id")
    assert table(out)["'@id"].tolist() == ["001", "'=1+1", "-5"]


@pytest.mark.parametrize("name", ["out.csv", "out.tsv.gz", "out.parquet"])
def test_predict_writes_the_format_of_the_name(data, predict, name):
    assert not predict(data.to_csv(index=False), "--type", "terms", "-o", name)
    found = (
        pd.read_parquet(name)
        if "parquet" in name
        else pd.read_csv(name, sep="," if "csv" in name else "\t")
    )
    expected = formpen.fit(FORMULA, data).predict(data, type="terms")
    pd.testing.assert_frame_equal(found, expected)


@pytest.mark.parametrize(
    "arguments",
    [
        ("fit", FORMULA, "data.csv", "--save", "./data.csv"),
        ("fit", FORMULA, "data.csv", "--save", "absent/m.json"),
        ("fit", "y ~ z", "data.csv", "--save", "old.png"),
        ("fit", FORMULA, "data.csv", "--plot", "old.png", "--plot-kind", "cv"),
        ("design", FORMULA, "data.csv", "-o", "data.csv"),
        ("predict", "old.png", "data.csv", "-o", "old.png"),
    ],
)
def test_a_failed_command_changes_no_file(run, arguments):
    Path("old.png").write_text("old")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert "formpen: error" in run(*arguments, status=1)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_plot(run):
    run("fit", FORMULA, "data.csv", "--plot", "out.svg")
    assert "<svg" in Path("out.svg").read_text()


def test_design(data, run):
    design = formpen.design(FORMULA, data)
    found = table(run("design", FORMULA, "data.csv"))
    pd.testing.assert_frame_equal(found, design.matrix(data), check_dtype=False)
    scales = table(run("design", FORMULA, "data.csv", "--transforms"))["scale"]
    assert scales.tolist() == pytest.approx(design.transforms["scale"].tolist())


def test_compare(data, run):
    formulas = ["y ~ {x, site}", FORMULA]
    expected = formpen.compare(formulas, data, splits=formpen.Resample(3, 0.25), seed=4)
    call = ("compare", *formulas, "data.csv", "--splits", "3", "--test", "0.25", "--seed", "4")
    assert run(*call) == f"{expected}\n"
    found = {row["name"]: row["deviance"] for row in json.loads(run(*call, "--json"))}
    assert found == pytest.approx(expected.table["deviance"].to_dict())
