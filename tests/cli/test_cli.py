"""The command as a user meets it: results, messages, exit codes and terminals."""

import io
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import formpen
from formpen.cli import main
from formpen.cli.terminal import show

FORMULA = "y ~ x + site | ridge(λ=2)"


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    x = rng.normal(size=40).round(2)
    return pd.DataFrame(
        {
            "y": (2 * x + rng.normal(size=40)).round(2),
            "x": x,
            "site": rng.choice(["None", "north", "south"], size=40),
            "n": rng.integers(1, 5, size=40),
        }
    )


@pytest.fixture
def file(data, tmp_path):
    path = tmp_path / "data.csv"
    data.to_csv(path, index=False)
    return str(path)


def run_python(*arguments, stdout=subprocess.PIPE, **environment):
    return subprocess.run(
        [sys.executable, *arguments],
        stdout=stdout,
        stderr=subprocess.PIPE,
        text=True,
        cwd=Path(__file__).parent.parent,
        env=os.environ | environment,
    )


def shown(text, encoding):
    stream = io.TextIOWrapper(io.BytesIO(), encoding=encoding, newline="\n")
    show(text, stream)
    return stream.buffer.getvalue().decode(encoding)


@pytest.mark.parametrize("role", [None, "weights", "counts"])
def test_fit_prints_the_summary_of_the_same_call_in_python(data, file, capsys, role):
    flags, keywords = ([f"--{role}", "n"], {role: "n"}) if role else ([], {})
    assert main(["fit", FORMULA, file, *flags]) == 0
    assert capsys.readouterr() == (f"{formpen.fit(FORMULA, data, **keywords)}\n", "")


def test_fit_passes_the_file_flags_to_the_reader(data, file, capsys):
    table = data.to_csv(index=False, sep="\t", decimal=",")
    Path(file).write_text("Title\n" + table, encoding="utf-16")
    flags = ["--sep", "tab", "--decimal", ",", "--encoding", "utf-16", "--skip", "1"]
    assert main(["fit", FORMULA, file, *flags, "--na", "None"]) == 0
    expected = formpen.fit(FORMULA, data.assign(site=data["site"].mask(data["site"] == "None")))
    assert capsys.readouterr().out == f"{expected}\n"


def test_fit_ignores_a_messy_column_that_the_formula_removes(data, file, capsys):
    data.assign(note=["ok", "OK"] * 20).to_csv(file, index=False)
    assert main(["fit", "y ~ . - note", file]) == 0
    assert main(["fit", "y ~ .", file]) == 1
    assert "--spellings" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("formula", "flags", "cause"),
    [
        ("y ~ x +", [], "^"),
        ("y ~ sitte", [], "Did you mean 'site'?"),
        ("y ~ x", ["--weights", "size"], "size"),
        ("y ~ x", ["--skip", "99"], "--skip 99"),
    ],
)
def test_fit_errors_go_to_stderr(file, capsys, formula, flags, cause):
    assert main(["fit", formula, file, *flags]) == 1
    out, err = capsys.readouterr()
    assert not out
    assert cause in err
    assert "unexpected" not in err


def test_fit_warnings_go_to_stderr_without_python_source(data, file):
    data.replace("None", "NA").to_csv(file, index=False)
    result = run_python("-m", "formpen", "fit", FORMULA, file, PYTHONIOENCODING="ascii")
    assert result.returncode == 0
    assert "lambda" in result.stdout
    assert "\\u" not in result.stdout, "a symbol of the summary has no ASCII spelling"
    assert result.stderr.startswith("formpen: warning: site has 'NA' in line 4")
    assert "pass --na NA" in result.stderr
    assert ".py" not in result.stderr


def test_fit_does_not_pass_on_control_codes_in_labels(data, file, capsys):
    data.replace("north", "\x1b[32mnorth").to_csv(file, index=False)
    assert main(["fit", FORMULA, file]) == 0
    assert "\x1b" not in "".join(capsys.readouterr())


def test_a_bug_gives_a_message_and_no_traceback(monkeypatch, capsys):
    monkeypatch.setattr("formpen.cli.commands.fit.run", lambda arguments: 1 / 0)
    assert main(["fit", "y ~ x", "data.csv"]) == 1
    assert "unexpected ZeroDivisionError" in capsys.readouterr().err


@pytest.mark.parametrize("flags", [["--sep", "ab"], ["--skip", "-1"], ["--\x1b[32m"]])
def test_bad_usage_exits_with_2(capsys, flags):
    with pytest.raises(SystemExit, match="2"):
        main(["fit", "y ~ x", "data.csv", *flags])
    err = capsys.readouterr().err
    assert "usage:" in err
    assert "\x1b" not in err


def test_help_works_in_ascii_and_imports_nothing_heavy():
    result = run_python(
        "-X", "importtime", "-m", "formpen", "fit", "--help", PYTHONIOENCODING="ascii"
    )
    assert result.returncode == 0
    assert "coop(lambda=cv)" in result.stdout
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert not imported & {"numpy", "pandas", "scipy", "numba", "formulaic"}


def test_a_closed_pipe_is_not_reported():
    reading, writing = os.pipe()
    os.close(reading)
    result = run_python("-m", "formpen", "--help", stdout=writing)
    os.close(writing)
    assert (result.returncode, result.stderr) == (141, "")


def test_symbols_are_spelled_out_only_where_the_terminal_lacks_them():
    assert shown("λ ± é", "utf-8") == "λ ± é\n"
    assert shown("λ ± é", "cp1252") == "lambda ± é\n"
    assert shown("λ ± é", "ascii") == "lambda +/- \\xe9\n"


def test_carets_follow_their_word():
    assert shown("enet(λ=1, α=9)\n          ^^^", "ascii").splitlines() == [
        "enet(lambda=1, alpha=9)",
        "               ^^^^^^^",
    ]


def test_control_codes_are_spelled_out():
    assert shown("a\x1b[2J\r\x9b\u202eb", "utf-8") == "a\\x1b[2J\\r\\x9b\\u202eb\n"


@pytest.mark.parametrize("command", ["fit", "shell"])
def test_se_flag_gives_the_models_own_errors(data, tmp_path, capsys, monkeypatch, command):
    data["w"] = np.linspace(0.5, 9, len(data))
    data.to_csv(path := tmp_path / "weighted.csv", index=False)
    monkeypatch.setattr(sys, "stdin", io.StringIO("y ~ x\n"))
    formula = ["y ~ x"] if command == "fit" else []
    expected = str(formpen.fit("y ~ x", data, weights="w", se="model").summary())
    monkeypatch.setattr(formpen, "fit", spy := mock.Mock(wraps=formpen.fit))
    assert main([command, *formula, str(path), "--weights", "w", "--se", "model"]) == 0
    assert spy.call_args.kwargs["se"] == "model"
    assert expected in capsys.readouterr().out
