"""With --workers, the command reads files as it does without."""

import json
import sys
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import pytest

from formpen.cli import cluster, main
from formpen.cli.files import parts

FORMULA = "y ~ x + site"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Tasks run in this thread; test_dask_cluster.py starts processes."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cluster, "started", lambda _: dask.config.set(scheduler="synchronous"))

    def run(*arguments, status=0):
        found = main(arguments)
        out, err = capsys.readouterr()
        assert (found, "unexpected" in err) == (status, False), err
        return err if status else out

    return run


def save(sites, name="data"):
    """A folder with a file for each list of sites, and all the rows in one file."""
    random, frames = np.random.default_rng(0), []
    Path(name).mkdir()
    for k, labels in enumerate(sites):
        # Whole numbers in the first file, and fractions in the others.
        x = random.normal(0, 3, 4 * len(labels)).round(k)
        frame = pd.DataFrame({"x": x if k else x.astype(int), "site": labels * 4})
        frame["y"] = random.normal(x).round(3)
        frame["id"] = [f"0{k}{row:02}" for row in range(len(frame))]
        frame.to_csv(f"{name}/{k}.csv", index=False)
        frames.append(frame)
    Path(name, "_SUCCESS").touch()
    pd.concat(frames).to_csv(f"{name}.csv", index=False)
    return pd.concat(frames, ignore_index=True)


def coefficients(out):
    return {row["name"]: row["estimate"] for row in json.loads(out)["coefficients"]}


@pytest.mark.parametrize(
    ("sites", "flags"),
    [
        ([["a", "b"], [], ["b", "c"]], []),
        ([["12", "7"], ["007", "12"]], []),
        ([["NA"], ["EU", "AS"]], ["--spellings", "keep"]),
        ([["north", "south"], ["North", "North", "south"]], ["--spellings", "merge"]),
        ([["north", "south"], ["North", "south"]], ["--spellings", "keep"]),
        ([["2024-01-31", "2024-03-01"], [""], ["2025-01-01"]], []),
        ([["TRUE", "FALSE"], ["NA", "TRUE"]], []),
        ([["a", "-9"], ["-9"], ["b"]], ["--na=-9"]),
    ],
)
def test_a_folder_is_read_as_if_its_files_were_one(run, sites, flags):
    save(sites)
    fit = ["fit", "y ~ . - id", "--json", *flags]
    expected = coefficients(run(*fit, "data.csv"))
    assert coefficients(run(*fit, "data", "--workers", "2")) == pytest.approx(expected, rel=1e-8)


def test_faults_name_their_files(run):
    save([["north", "south"], ["North", "south"]])
    said = run("fit", FORMULA, "data", "--workers", "2", status=1)
    assert all(part in said for part in ("2 of 'data/0.csv'", "2 of 'data/1.csv'", "--spellings"))
    Path("data/1.csv").write_text("x,y\n1,2\n3,4\n")
    said = run("fit", FORMULA, "data", "--workers", "2", status=1)
    assert "in 'data/1.csv': the file has no column 'site'" in said
    assert "--workers N" in run("fit", FORMULA, "data", status=1)
    Path("data/notes.md").touch()
    assert "two kinds" in run("fit", FORMULA, "data", "--workers", "2", status=1)
    assert "not '-'" in run("fit", FORMULA, "-", "--workers", "2", status=1)


def test_files_that_disagree_about_a_column_are_named(run):
    save([["2024-01-31", "2024-03-01"], ["45322", "45352"]])
    said = run("fit", FORMULA, "data", "--workers", "2", status=1)
    assert "'site' holds dates in 'data/0.csv' but numbers in 'data/1.csv'" in said


def test_parquet_by_folder_names_and_by_row_groups(run, monkeypatch):
    monkeypatch.setattr(parts, "_ROWS_PER_PART", 7)
    data = save([["007", "a b", "c"], ["7", "007", "c"], ["d"]])
    data.to_parquet("hive", partition_cols=["site"])
    data.to_parquet("one.parquet", row_group_size=4)
    expected = coefficients(run("fit", FORMULA, "data.csv", "--json", "--save", "m.json"))
    for source in ("hive", "one.parquet"):
        found = run("fit", FORMULA, source, "--json", "--workers", "2")
        assert coefficients(found) == pytest.approx(expected, rel=1e-8)
        scores = [run("score", "m.json", source, *flags) for flags in ([], ["--workers", "2"])]
        assert scores[0] == scores[1]


@pytest.mark.parametrize("output", ["out", "out.parquet"])
def test_predict_writes_the_same_rows_in_order(run, output):
    save([["a", "b"], [], ["b", "c"]])
    run("fit", FORMULA, "data.csv", "--save", "m.json")
    run("predict", "m.json", "data.csv", "--keep", "id", "-o", "one.parquet")
    run("predict", "m.json", "data", "--keep", "id", "-o", output, "--workers", "2")
    files = sorted(Path(output).iterdir())
    assert [file.stem for file in files] == ["part-00000", "part-00001"]
    read = pd.read_parquet if "." in output else lambda f: pd.read_csv(f, dtype={"id": "string"})
    found = pd.concat(map(read, files), ignore_index=True)
    pd.testing.assert_frame_equal(found, pd.read_parquet("one.parquet"))


def test_predict_replaces_nothing_and_leaves_nothing_after_an_error(run):
    save([["a", "b"], ["b"]])
    save([["a"], ["new"]], "later")
    run("fit", FORMULA, "data.csv", "--save", "m.json")
    predict = ["predict", "m.json", "data", "--workers", "2"]
    Path("mine").mkdir()
    Path("mine/part-00000.csv").write_text("mine")
    Path("empty").mkdir()
    before = {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}
    for taken in ("mine", "data.csv", "data", "."):
        assert "is not an empty folder" in run(*predict, "-o", taken, status=1)
    assert "in the folder that is read" in run(*predict, "-o", "data/out", status=1)
    assert "-o FOLDER" in run(*predict, status=1)
    for output in ("out", "empty"):
        said = run("predict", "m.json", "later", "--workers", "2", "-o", output, status=1)
        assert "in 'later/1.csv': site has a level not seen" in said
    assert {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")} == before


def test_without_dask_the_message_says_how_to_install_it(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert 'pip install ".[dask]"' in run("fit", FORMULA, "data", "--workers", "2", status=1)
