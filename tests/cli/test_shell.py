"""The shell's commands, its completion and its prompt."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from prompt_toolkit.application import create_app_session
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document
from prompt_toolkit.input import create_pipe_input
from prompt_toolkit.output import DummyOutput

import formpen
from formpen.cli import main
from formpen.cli.shell.completion import FormulaCompleter


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    values = np.random.default_rng(0).normal(size=(30, 3)).round(2)
    frame = pd.DataFrame(values, columns=["y", "x", "plot"]).assign(note=["ok", "OK"] * 15)
    frame.to_csv("data.csv", index=False)
    return frame


@pytest.fixture
def shell(data, monkeypatch, capsys):
    def shell(*lines, status=0):
        monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(lines)))
        assert main(["shell", "data.csv"]) == status
        return capsys.readouterr()

    return shell


def test_update_may_add_a_column(data, shell):
    out, _ = shell("y ~ x", "update . ~ . +", "plot | ridge(λ=1)", "save m.json")
    expected = formpen.fit("y ~ x + plot | ridge(λ=1)", data)
    assert f"Fit 2\n{expected}" in out
    pd.testing.assert_series_equal(formpen.load("m.json").coef, expected.coef)


def test_no_error_ends_it(shell):
    lines = ["save m.json", "y ~ z", "y ~ note", "colums", "y ~ x", "show 7", "save data.csv"]
    out, err = shell(*lines, "plot cv", "compare", "fits", status=1)
    assert out.endswith("* 1  y ~ x\n")
    assert "Did you mean 'columns'?" in err
    assert "8 lines failed" in err
    assert "unexpected" not in err


def test_a_response_may_be_named_like_a_command(shell):
    out, _ = shell("plot ~ x", "plot residuals out.png")
    assert out.startswith("Fit 1")
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")


def test_columns_describes_even_those_that_cannot_be_used(shell):
    lines = shell("columns").out.splitlines()
    assert [line.split()[1] for line in lines] == ["number"] * 3 + ["unusable"]


def test_compare_ranks_the_chosen_fits(data, shell):
    out, _ = shell("y ~ x", "y ~ 1", "y ~ plot", "compare 1 3")
    expected = formpen.compare({"1: y ~ x": "y ~ x", "3: y ~ plot": "y ~ plot"}, data)
    assert out.endswith(f"{expected}\n")


def test_history_outlasts_the_shell_and_ctrl_c_does_not_end_it(data, capsys, monkeypatch):
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    with create_pipe_input() as keys, create_app_session(keys, DummyOutput()):
        keys.send_text("oops\x03y ~ x +\rplot\r\x04")
        assert main(["shell", "data.csv"]) == 0
    assert "Fit 1" in capsys.readouterr().out
    assert "+y ~ x +\n+plot" in Path("formpen/history").read_text()


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("comp", ["compare"]),
        ("y ~ gr", ["grade"]),
        ("y ~ bd", ["bdiff("]),
        ("y ~ bod", ["`body mass`"]),
        ("y ~ `body m", ["`body mass`"]),
        ("y ~ dummy(grade, re", ["ref="]),
        ("y ~ dummy(grade, ref=n", ["none"]),
        ("y ~ x | gr", ["group"]),
        ("y ~ I(a | b) + gr", ["grade"]),
        ("y ~ x | lasso(lam", ["λ="]),
        ("y ~ x | lasso(lambda=cv(fo", ["folds="]),
        ("binomial(y, ev", ["event="]),
        ("y ~ x | lasso(λ=a", ["aic"]),
        ("y ~ x | lasso(ad", ["adaptive="]),
        ("y ~ x | inc", ["increasing("]),
        ("y ~ x | bounds(x, lo", ["lower="]),
        ("binomial(y, link=p", ["probit"]),
        ("plot resid", ["residuals"]),
    ],
)
def test_completion(typed, offered):
    completer = FormulaCompleter(["y", "grade", "body mass"], ["compare"])
    found = completer.get_completions(Document(typed), CompleteEvent())
    assert [completion.text for completion in found] == offered


def test_update_keeps_the_clusters_through_a_fit_with_no_penalty(data, shell):
    data.assign(id=data.index // 3).to_csv("data.csv", index=False)
    out, _ = shell("y ~ x | lasso(λ=cv(by=id))", ". ~ . | free", ". ~ . | ridge")
    assert "CV by id" in out.partition("Fit 3")[2]
