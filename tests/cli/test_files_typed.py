"""Stata and SPSS files, OpenDocument sheets and folders of Parquet."""

import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest

from formpen.cli.files.opening import open_table
from formpen.cli.files.options import FileOptions
from formpen.errors import DataError, FormpenWarning

pytestmark = pytest.mark.filterwarnings("error")

GRADES = {1: "low", 2: "mid", 3: "high", 9: "refused"}


def read(path, kinds=None, **options):
    table = open_table(path, FileOptions(**options))
    return table.read(table.names, kinds)


def cells(column):
    return [None if pd.isna(value) else value for value in column]


@pytest.fixture(params=["dta", "sav"])
def labelled(request, tmp_path):
    def write(codes, labels=GRADES):
        path = tmp_path / f"data.{request.param}"
        writer = getattr(pyreadstat, f"write_{request.param}")
        writer(pd.DataFrame({"x": codes}), path, variable_value_labels={"x": labels})
        return path

    return write


def test_value_labels_are_levels_in_the_order_of_their_codes(labelled):
    column = read(labelled([3, 1, np.nan, 2]))["x"]
    assert cells(column) == ["high", "low", None, "mid"]
    assert column.cat.categories.tolist() == ["low", "mid", "high"]
    assert not column.cat.ordered


@pytest.mark.parametrize("na", ["9", "refused"])
def test_na_takes_a_code_or_its_label(labelled, na):
    assert cells(read(labelled([2, 9, 1]), na=[na])["x"]) == ["mid", None, "low"]
    assert cells(read(labelled([40, 9, 52]), na=[na])["x"]) == [40, None, 52]


def test_a_partly_labelled_column_stays_numbers(labelled):
    with pytest.warns(FormpenWarning, match="9 is 'refused'"):
        assert cells(read(labelled([40, 9, 52]))["x"]) == [40, 9, 52]


def test_codes_that_share_a_label_do_not_merge(labelled):
    assert cells(read(labelled([1, 2], {1: "some", 2: "some"}))["x"]) == ["some (1)", "some (2)"]


def test_a_model_says_whether_codes_are_numbers(labelled):
    assert cells(read(labelled([1, 2]), {"x": "number"})["x"]) == [1, 2]
    assert cells(read(labelled([1, 4]), {"x": ["low", "mid"]})["x"]) == ["low", "4"]


def test_stata_types(tmp_path):
    days = pd.to_datetime(["2024-01-31", None])
    frame = pd.DataFrame({"day": days, "x": np.float32([0.1, 2]), "site": ["é", ""]})
    frame["n"] = pd.array([3, None], "Int32")
    frame.to_stata(tmp_path / "a.dta", write_index=False, convert_dates={"day": "td"}, version=118)
    found = read(tmp_path / "a.dta")
    assert [found[name].dtype.kind for name in ("day", "n")] == ["M", "f"]
    assert cells(found["day"]) == [days[0], None]
    assert cells(found["site"]) == ["é", None]
    assert found["x"].dtype == np.float32


def test_an_opendocument_sheet(tmp_path):
    word = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    number = '<table:table-cell office:value-type="float" office:value="{}"/>'
    rows = [word.format("site") + word.format("y"), word.format("north") + number.format(1.5)]
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(tmp_path / "data.ods", "w") as file:
        file.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        file.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        file.writestr("content.xml", f'<table:table table:name="trial">{body}</table:table>')
    assert read(tmp_path / "data.ods").to_dict("list") == {"site": ["north"], "y": [1.5]}


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_folder_of_parquet(tmp_path, library):
    values = {"y": [1.0, 2.0, 3.0], "site": ["a b", "c", None], "dose": [0.5, 1.5, 1.5]}
    if library == "pandas":
        pd.DataFrame(values).to_parquet(tmp_path / "data", partition_cols=["site", "dose"])
    else:
        pl.DataFrame(values).write_parquet(tmp_path / "data", partition_by=["site", "dose"])
    (tmp_path / "data" / "_SUCCESS").touch()
    found = read(tmp_path / "data").sort_values("y")
    assert {name: cells(column) for name, column in found.items()} == values


def test_codes_in_folder_names_never_merge(tmp_path):
    pd.DataFrame({"y": [1, 2], "zip": ["007", "7"]}).to_parquet(tmp_path, partition_cols=["zip"])
    with pytest.warns(FormpenWarning, match="leading zero"):
        assert cells(read(tmp_path)["zip"]) == ["007", "7"]


def test_an_empty_folder(tmp_path):
    with pytest.raises(DataError, match="no Parquet files"):
        read(tmp_path)


@pytest.mark.parametrize(("gap", "na"), [(None, []), (-1, ["-1"])])
def test_large_identifiers_beside_a_gap_keep_their_digits(tmp_path, gap, na):
    pl.DataFrame({"id": [2**53 + 1, gap]}).write_parquet(tmp_path / "data.parquet")
    assert cells(read(tmp_path / "data.parquet", na=na)["id"]) == [2**53 + 1, None]


@pytest.mark.parametrize("name", ["data.dta", "data.sav", "data.ods"])
def test_a_file_that_is_not_what_its_name_says(tmp_path, name):
    (tmp_path / name).write_text("a,b\n1,2\n")
    with pytest.raises(DataError, match="cannot read"):
        read(tmp_path / name)
