"""Gzip, Parquet and workbooks give the values of the same table as CSV."""

import openpyxl
import pandas as pd
import pytest

from formpen.cli.files.opening import open_table
from formpen.cli.files.options import FileOptions
from formpen.errors import DataError

pytestmark = pytest.mark.filterwarnings("error")

VALUES = {"dose": [1.234, 2.125, 12.0], "pain": ["None", "Mild", "None"], "visits": [3, 0, 11]}
ROWS = [list(VALUES), *zip(*VALUES.values(), strict=True)]


def read(path, **options):
    table = open_table(path, FileOptions(**options))
    return table.read(table.names)


@pytest.fixture
def workbook(tmp_path):
    def write(**sheets):
        book = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "data.xlsx")
        return tmp_path / "data.xlsx"

    return write


def test_gzip(tmp_path):
    pd.DataFrame(VALUES).to_csv(tmp_path / "data.tsv.gz", sep="\t", index=False)
    assert read(tmp_path / "data.tsv.gz").to_dict("list") == VALUES


@pytest.mark.parametrize("decimal", [None, ".", ","])
def test_a_workbooks_stored_numbers_are_in_no_doubt(workbook, decimal):
    assert read(workbook(trial=ROWS), decimal=decimal).to_dict("list") == VALUES


def test_stored_numbers_beside_typed_ones(workbook):
    path = workbook(trial=[["dose"], [1.234], ["2,5"]])
    with pytest.raises(DataError, match="mixes two ways"):
        read(path)
    assert read(path, decimal=",")["dose"].tolist() == [1.234, 2.5]


def test_skip_counts_the_rows_of_the_sheet(workbook):
    path = workbook(trial=[[], ["Trial 7"], [], *ROWS])
    with pytest.raises(DataError, match="--skip 3"):
        read(path)
    assert read(path, skip=3).to_dict("list") == VALUES


def test_a_cell_merged_down_holds_for_each_of_its_rows(workbook):
    path = workbook(trial=[["y", "site"], [1, "north"], [2], [4, "south"]])
    book = openpyxl.load_workbook(path)
    book["trial"].merge_cells("B2:B3")
    book.save(path)
    assert read(path)["site"].tolist() == ["north", "north", "south"]


def test_several_sheets_need_the_flag(workbook):
    path = workbook(notes=[["a"], [1]], trial=ROWS)
    with pytest.raises(DataError, match=r"'notes', 'trial'.\nPass --sheet"):
        read(path)
    assert read(path, sheet="trial").to_dict("list") == VALUES
    assert read(path, sheet="3").to_dict("list") == VALUES
    with pytest.raises(DataError, match="no sheet 'trail'"):
        read(path, sheet="trail")


def test_parquet_keeps_declared_types_and_leaves_out_row_labels(tmp_path):
    grade = pd.Categorical(["high", "low", "?"], ["low", "high", "?"], ordered=True)
    data = pd.DataFrame(VALUES | {"grade": grade, "code": ["007", "7", "7 "]}, index=[5, 2, 9])
    data.to_parquet(tmp_path / "data.parquet")
    found = read(tmp_path / "data.parquet", na=["?", "11"])
    assert list(found.columns) == list(data.columns)
    assert found["grade"].dtype == pd.CategoricalDtype(["low", "high"], ordered=True)
    assert found["code"].tolist() == ["007", "7", "7"]
    assert found["visits"].isna().tolist() == [False, False, True]


@pytest.mark.parametrize("name", ["data.csv.gz", "data.parquet", "data.xlsx"])
def test_a_file_that_is_not_what_its_name_says(tmp_path, name):
    (tmp_path / name).write_text("a,b\n1,2\n")
    with pytest.raises(DataError, match="cannot read"):
        read(tmp_path / name)


@pytest.mark.parametrize(("name", "flag"), [("a.csv", "sheet"), ("a.parquet", "sep")])
def test_a_flag_for_another_format_is_not_ignored(tmp_path, name, flag):
    with pytest.raises(DataError, match=f"--{flag} does not apply"):
        read(tmp_path / name, **{flag: "1"})
