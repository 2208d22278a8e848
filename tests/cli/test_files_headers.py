"""Files with spaces between columns, with no header, or with more than data under it."""

import pytest

from formpen.cli.files.opening import open_table
from formpen.cli.files.options import FileOptions
from formpen.errors import DataError

pytestmark = pytest.mark.filterwarnings("error")

VALUES = {"dose": [6.1, 3.2, 1.3], "site": ["north", "south", "north"], "y": [5, 3, 9]}
HEADER, BODY = "dose,site,y\n", "6.1,north,5\n3.2,south,3\n1.3,north,9\n"
FROM_R = '"dose" "site" "y"\n"1" 6.1 "north" 5\n"2" 3.2 "south" 3\n"3" 1.3 "north" 9\n'
ALIGNED = "  dose  site    y \n   6.1  north   5\n   3.2  south   3  \n\n   1.3  north   9\n"


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "data.txt").write_text(content)
        table = open_table(tmp_path / "data.txt", FileOptions(**options))
        return table.read(table.names).to_dict("list")

    return read


NO_FLAG = {
    "write.table": FROM_R,
    "without quotes": FROM_R.replace('"', ""),
    "with tabs": FROM_R.replace(" ", "\t").replace('"', ""),
    "with commas": FROM_R.replace(" ", ","),
    "with decimal commas": FROM_R.replace(".", ","),
    "aligned": ALIGNED,
    "aligned with a tab": ALIGNED.replace("south ", "south\t"),
}


@pytest.mark.parametrize("content", NO_FLAG.values(), ids=NO_FLAG)
def test_gives_the_clean_values(read, content):
    assert read(content) == VALUES


def test_spaces_inside_labels_separate_nothing(read):
    assert read("full name\nAda King\nMax Born\n") == {"full name": ["Ada King", "Max Born"]}
    assert read(FROM_R.replace("south", "far, far"))["site"] == ["north", "far, far", "north"]
    with pytest.raises(DataError, match="line 2 has 3 cells"):
        read("name y\nAda King 1\nMax Born 2\n")


NAMES = {"names": list(VALUES)}
SURVEY = HEADER + '"What dose,\nin all?",Where?,Score\n"{""id"":""Q1""}",{},{}\n' + BODY
NEEDS_A_FLAG = {
    "no header": (BODY, "line 1 looks like data.*\n.*--names", NAMES),
    "no header, spaces": (BODY.replace(",", "  "), "--names", NAMES),
    "survey": (SURVEY, "the 2 rows under the header.*\nPass --skip-under 2", {"skip_under": 2}),
    "units": (HEADER + "mg,,\n" + BODY, "'mg'.*\nPass --skip-under 1", {"skip_under": 1}),
    "a rule": (HEADER + "---,---,---\n" + BODY, "--skip-under 1", {"skip_under": 1}),
}


@pytest.mark.parametrize(("content", "advice", "options"), NEEDS_A_FLAG.values(), ids=NEEDS_A_FLAG)
def test_names_the_flag_that_gives_the_clean_values(read, content, advice, options):
    with pytest.raises(DataError, match=advice):
        read(content)
    assert read(content, **options) == VALUES


@pytest.mark.parametrize("header", ["1990,site,1991", "0,1,2"])
def test_numbers_can_be_names(read, header):
    assert list(read(f"{header}\n{BODY}")) == header.split(",")


def test_a_first_row_of_gaps_is_data(read):
    assert len(read(HEADER + "NA,east,?\n" + BODY)["y"]) == 4
    assert len(read(HEADER + "lost,east,lost\n" + BODY, na=["lost"])["y"]) == 4


def test_names_must_suit_the_file(read):
    with pytest.raises(DataError, match="--names gives 2 names, but the first row has 3 cells"):
        read(BODY, names=["a", "b"])
    with pytest.raises(DataError, match="Pass --skip 1"):
        read("a,b,c\n" + BODY, **NAMES)
    assert read("a,b,c\n" + BODY, skip=1, **NAMES) == VALUES


def test_a_first_row_that_recurs_is_no_repeated_header(read):
    assert read("1 2\n1 2\n3 4\n", names=["a", "b"]) == {"a": [1, 1, 3], "b": [2, 2, 4]}


def test_line_numbers_count_the_skipped_rows(read):
    with pytest.raises(DataError, match=r"'North' \(line 5\)"):
        read(SURVEY.replace("6.1,north", "6.1,North"), skip_under=2)
