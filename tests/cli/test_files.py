"""A file as people save it gives the clean file's values, or a message with cause and flag."""

import numpy as np
import pandas as pd
import pytest

from formpen.cli.files.opening import open_table
from formpen.cli.files.options import FileOptions
from formpen.errors import DataError, FormpenWarning

pytestmark = pytest.mark.filterwarnings("error")

CLEAN = """\
dose,pain,site,visits
1234.5,None,São Paulo,3
-0.25,Mild,Leeds,0
12,Severe,São Paulo,11
7.75,None,Leeds,2
"""
EXPECTED = {
    "dose": [1234.5, -0.25, 12, 7.75],
    "pain": ["None", "Mild", "Severe", "None"],
    "site": ["São Paulo", "Leeds", "São Paulo", "Leeds"],
    "visits": [3, 0, 11, 2],
}
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
SEMICOLONS = CLEAN.replace(",", ";")
EUROPEAN = SEMICOLONS.replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, used=None, **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        table = open_table(path, FileOptions(**options))
        return table.read(used or table.names)

    return read


@pytest.fixture
def read_cells(read):
    def read_cells(cells, separator=",", **options):
        rows = [f'{row}{separator}"{cell}"\n' for row, cell in enumerate(cells)]
        column = read(f"row{separator}x\n" + "".join(rows), ["x"], **options)["x"]
        return [None if pd.isna(value) else value for value in column]

    return read_cells


SAME_AS_CLEAN = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "quoted cells": CLEAN.replace("Leeds", '"Leeds"').replace("dose", '"dose"'),
    "a row of separators": CLEAN.replace("3\n", '3\n,"", ,\n'),
    "no final newline": CLEAN.rstrip(),
    "empty rows": "\n" + CLEAN.replace("3\n", "3\n\n  \n,,,\n") + ",,,\n\n",
    "spaces around cells": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "quotes after spaces": CLEAN.replace(",Leeds", ', "Leeds"'),
    "spare separators": CLEAN.replace("\n", ",\n"),
    "spare separators in the rows": HEADER + "".join(ROWS).replace("\n", ",\n"),
    "spare separator in the header": CLEAN.replace("\n", ",\n", 1),
    "row labels": "," + HEADER + "".join(f"r{index},{row}" for index, row in enumerate(ROWS)),
    "repeated header": CLEAN.replace("0\n", "0\n" + HEADER),
    "decimal commas": EUROPEAN,
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "thousands points": EUROPEAN.replace("1234", "1.234"),
    "thousands spaces": EUROPEAN.replace("1234", "1\u00a0234"),
    "typographic minus": CLEAN.replace("-", "−"),
    "separate accent": CLEAN.replace("ã", "a\u0303", 1),
    "no-break space": CLEAN.replace(" ", "\u00a0", 1),
}


@pytest.mark.parametrize("content", SAME_AS_CLEAN.values(), ids=SAME_AS_CLEAN)
def test_gives_the_clean_values(read, content):
    assert read(content).to_dict("list") == EXPECTED


NEEDS_A_FLAG = {
    "title": ("Trial 7\n\n" + CLEAN, "--skip 2", {"skip": 2}),
    "padded title": ("Trial 7,,,\n,,,\n" + CLEAN, "--skip 2", {"skip": 2}),
    "title over semicolons": ("Trial 7, May\n" + EUROPEAN, "--skip 1", {"skip": 1}),
    "comments": ("# Exported today\n# By Ana\n" + CLEAN, "--skip 2", {"skip": 2}),
    "two header rows": ("Given,,Seen,\n" + CLEAN, "--skip 1", {"skip": 1}),
    "Excel's separator line": ("sep=;\n" + SEMICOLONS, "--skip 1", {"skip": 1}),
    "Windows text": (CLEAN.encode("cp1252"), "--encoding", {"encoding": "cp1252"}),
    "UTF-16": (CLEAN.encode("utf-16"), "--encoding", {"encoding": "utf-16"}),
    "quoted decimal commas": (
        CLEAN.replace("1234.5", '"1234,5"').replace("-0.25", '"-0,25"').replace("7.75", '"7,75"'),
        "--decimal ','",
        {"decimal": ","},
    ),
    "case": (CLEAN.replace("Leeds,2", "leeds,2"), "--spellings merge", {"spellings": "merge"}),
    "period": (CLEAN.replace("Leeds,2", "Leeds.,2"), "line 5", {"spellings": "merge"}),
}


@pytest.mark.parametrize(("content", "advice", "options"), NEEDS_A_FLAG.values(), ids=NEEDS_A_FLAG)
def test_names_the_flag_that_gives_the_clean_values(read, content, advice, options):
    with pytest.raises(DataError, match=advice):
        read(content)
    assert read(content, **options).to_dict("list") == EXPECTED


REFUSED = {
    "empty": ("", "no rows"),
    "header alone": (HEADER, "no rows"),
    "short row": (CLEAN.replace("Mild,", ""), "line 3 has 3 cells"),
    "long row": (CLEAN.replace("1234.5", "1,234.5"), "line 2 has 5 cells"),
    "a long row and a short one": ("a,b\n1,2\n3,4\n5,6,7\n8\n", "line 4 has 3 cells"),
    "short row with a quoted comma": ('a,b\n1,2\n3,4\n"5,6"\n', "line 4 has 1 cell,"),
    "every row long": ("a,b\n1,5,2\n3,5,4\n", "line 2 has 3 cells"),
    "footnote": (CLEAN + "Source: the clinic\n", "line 6 has 1 cell,"),
    "totals": (CLEAN + "1254,Total,,16\n", "line 6 looks like a row of totals"),
    "open quote": (CLEAN.replace("Mild", '"Mild'), "quote on line 3"),
    "open quote at the end": (CLEAN.replace(",2\n", ',"2\n'), "quote on line 5"),
    "ditto marks": ('y,note\n1,a\n2,"\n3,"\n4,b\n', "quote on line 3"),
    "NUL": (CLEAN.replace("12,", "1\x002,"), "not utf-8 text"),
    "shared name": (CLEAN.replace("visits", "dose"), "columns 1 and 4 are both named 'dose'"),
    "unnamed column": (CLEAN.replace("pain", ""), "column 2 has values but no name"),
    "mixed marks": (SEMICOLONS.replace("7.75", "7,75"), r"'1234.5' \(line 2\) and '7,75'"),
    "word among decimal commas": (EUROPEAN.replace("\n12;", "\nlost;"), "--na=lost"),
    "two separators": ("kg, net;cm, net\n1,5;2,5\n", "--sep ',' or --sep ';'"),
}


@pytest.mark.parametrize(("content", "cause"), REFUSED.values(), ids=REFUSED)
def test_refuses_with_the_cause(read, content, cause):
    with pytest.raises(DataError, match=cause):
        read(content)


def test_unreadable_file_or_encoding(read, tmp_path):
    with pytest.raises(DataError, match=r"cannot read .*absent\.csv"):
        open_table(tmp_path / "absent.csv", FileOptions())
    with pytest.raises(DataError, match="not a known text encoding"):
        read(CLEAN, encoding="klingon")


def test_one_column_is_not_split(read):
    assert read("dose\n1\n2.5\n").to_dict("list") == {"dose": [1, 2.5]}


def test_a_stated_separator_is_obeyed(read):
    assert read("a  b\n1  2\n", sep=" ").to_dict("list") == {"a": [1], "b": [2]}


def test_empty_first_cell_between_tabs_keeps_its_place(read):
    assert read("a\tb\n\t1\n2\t3\n").fillna(-1).to_dict("list") == {"a": [-1, 2], "b": [1, 3]}


def test_line_numbers_count_empty_lines_and_lines_inside_cells(read):
    with pytest.raises(DataError, match=r"'a' \(line 5\)"):
        read('x,note\nA,"two\nlines"\n\na,one\n')


def test_unused_columns_raise_no_complaint(read):
    data = read('y,a,a,b,c,\n1,x,x,"1,234",North,p\n2,X,y,"1,5",NA,q\n', used=["y"])
    assert data["y"].tolist() == [1, 2]
    assert list(data.columns) == ["y", "a", "b", "c", "column 6"]


@pytest.mark.parametrize("marker", ["", " ", "?", "NA", " NA ", "n/a", "NaN", "."])
@pytest.mark.parametrize("number", [1, 1.5])
def test_missing_among_numbers(read_cells, number, marker):
    assert read_cells([number, marker, 3]) == [number, None, 3]


def test_na_is_a_label_among_labels_unless_stated(read_cells):
    assert read_cells(["EU", "NA", "", "None"]) == ["EU", "NA", None, "None"]
    assert read_cells(["EU", "NA"], na=["NA"]) == ["EU", None]


def test_stated_missing_number_matches_however_it_is_written(read_cells):
    assert read_cells(["1.5", "-999.0", "-999"], na=["-999"]) == [1.5, None, None]


@pytest.mark.parametrize(
    "codes", [["007", "7", "12"], ["12345678901234567890", "12345678901234567891"]]
)
def test_codes_never_merge(read_cells, codes):
    with pytest.warns(FormpenWarning, match="read as labels"):
        assert read_cells(codes) == codes


def test_booleans_in_any_case(read_cells):
    assert read_cells(["TRUE", "false", "NA", "True"]) == [True, False, None, True]


def test_iso_dates_are_dates_and_not_levels(read_cells):
    assert read_cells(["2024-01-31", ""]) == [pd.Timestamp(2024, 1, 31), None]


@pytest.mark.parametrize(
    "cells", [["$5", "$1,200"], ["5%", "10%"], ["5 mg", "10 mg"], ["(5)", "3"], ["31/01/2024"]]
)
def test_amounts_and_other_dates_are_not_silently_labels(read_cells, cells):
    with pytest.warns(FormpenWarning, match=r"read as labels.*line 2"):
        assert read_cells(cells) == cells


def test_a_row_that_starts_with_a_spreadsheet_error_is_kept(read):
    with pytest.warns(FormpenWarning, match="--na='#DIV/0!'"):
        assert len(read("x,y\n1.5,1\n#DIV/0!,2\n2.5,2\n")) == 3


@pytest.mark.parametrize(
    ("cell", "separator", "as_point", "as_comma"),
    [("1,234", ",", 1234, 1.234), ("1,234", "\t", 1234, 1.234), ("1.234", ";", 1.234, 1234)],
)
def test_three_digits_after_a_mark_need_the_flag(read_cells, cell, separator, as_point, as_comma):
    with pytest.raises(DataError, match="two ways"):
        read_cells([cell, "5"], separator)
    assert read_cells([cell, "5"], separator, decimal=".") == [as_point, 5]
    assert read_cells([cell, "5"], separator, decimal=",") == [as_comma, 5]


def test_a_point_is_in_doubt_only_where_commas_are_decimal(read):
    assert read("a\tb\n1.234\t2.5\n")["a"].tolist() == [1.234]
    with pytest.raises(DataError, match="two ways"):
        read("a\tb\n1.234\t2,5\n")


@pytest.mark.parametrize("row", ["1,234;2,5", "1.234;2.5"])
def test_another_column_shows_that_a_mark_is_decimal(read, row):
    assert read(f"a;b\n{row}\n").to_dict("list") == {"a": [1.234], "b": [2.5]}


def test_a_wrong_decimal_flag_is_refused(read):
    with pytest.raises(DataError, match="no number under --decimal ','"):
        read(SEMICOLONS, decimal=",")


def test_spellings_can_be_kept_apart(read_cells):
    assert read_cells(["AA", "Aa", "aa"], spellings="keep") == ["AA", "Aa", "aa"]


def test_a_chance_sum_in_a_few_rows_is_not_a_total(read_cells):
    assert read_cells([1, 2, 3, 6]) == [1, 2, 3, 6]


def test_late_rows_are_read_like_early_ones(read_cells):
    early = (np.arange(500) + 0.5).tolist()
    assert read_cells([*early, "1,234.5", " ? "]) == [*early, 1234.5, None]


def test_late_rows_can_put_whole_numbers_in_doubt(read_cells):
    early = list(range(100))
    assert read_cells([*early, "NA", "1,234.5"]) == [*early, None, 1234.5]
    with pytest.raises(DataError, match="two ways"):
        read_cells([*early, "1.000"], ";")
    with pytest.warns(FormpenWarning, match="leading zero"):
        assert read_cells([*early, "007"])[-1] == "007"


def test_a_quoted_na_is_a_label_after_a_space_too(read):
    data = read('"y","site"\n1, "NA"\n2,"EU"\n3,NA\n')
    assert data["site"].fillna("missing").tolist() == ["NA", "EU", "missing"]


@pytest.mark.parametrize("cell", ["(5.5)", "5.5-"])
def test_an_accounting_negative_is_not_offered_as_missing(read_cells, cell):
    with pytest.warns(FormpenWarning, match="If it is negative"):
        read_cells([1, 2, cell])
