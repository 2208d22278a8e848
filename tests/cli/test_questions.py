"""What a fit is asked in the shell, and with --ask."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document

import formpen
from formpen.cli import main
from formpen.cli.answers import as_text
from formpen.cli.questions import QUESTIONS, read_question
from formpen.cli.shell.completion import FormulaCompleter

FORMULA = "b ~ x + g"
MEANINGS = {
    "effect g": lambda fit: fit.effect("g"),
    "effect x by=`home town` link": lambda fit: fit.effect("x", by="home town", type="link"),
    "table ratio": lambda fit: fit.table(ratio=True),
    "anova": lambda fit: fit.anova(),
    "test g[q] = g[r]": lambda fit: fit.test("g[q] = g[r]"),
    "stats": lambda fit: fit.stats,
    "vcov": lambda fit: fit.vcov,
    "performance": lambda fit: fit.performance(),
    "sql sqlite": lambda fit: fit.sql("sqlite"),
    "proportional_hazards": lambda fit: fit.proportional_hazards(),
}


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=90).round(2), "g": list("pqr") * 30})
    frame["b"], frame["home town"] = (frame.x + rng.logistic(size=90) > 0) * 1, list("uv") * 45
    frame.to_csv("data.csv", index=False)
    return frame


@pytest.fixture
def shell(data, monkeypatch, capsys):
    def shell(*lines, status=0):
        monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(lines)))
        assert main(["shell", "data.csv"]) == status
        return capsys.readouterr()

    return shell


def test_every_question_is_tried():
    assert {line.split()[0] for line in MEANINGS} == QUESTIONS.keys()


@pytest.mark.parametrize("line", MEANINGS)
def test_a_question_gets_the_answer_of_its_method(line, data, shell, capsys):
    formula = "Surv(abs(x), b) ~ g" if line == "proportional_hazards" else FORMULA
    expected = as_text(MEANINGS[line](formpen.fit(formula, data)))
    assert shell(formula, line).out.endswith(f"{expected}\n")
    assert main(["fit", formula, "data.csv", "--ask", line]) == 0
    assert capsys.readouterr().out.endswith(f"{line}\n{expected}\n")
    assert main(["fit", formula, "data.csv", "--ask", line, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["answers"][line]


def test_json_has_the_figures_in_full(data, capsys):
    line = "effect g by=`home town`"
    main(["fit", FORMULA, "data.csv", "--json", "--ask", line])
    rows = json.loads(capsys.readouterr().out)["answers"][line]
    expected = formpen.fit(FORMULA, data).effect("g", by="home town")
    assert [(row["by"], row["name"]) for row in rows] == list(expected.index)
    assert [row["p_value"] for row in rows] == pytest.approx(expected["p_value"].tolist())


def test_a_table_is_aligned_and_harmless():
    table = pd.DataFrame({"df": [1.0, 12.0], "p_value": [1e-9, np.nan]}, ["a\x1b", "b"])
    assert as_text(table).split("\n") == ["       df  p_value", r"a\x1b   1  <0.0001", "b      12"]


def test_a_column_may_be_named_like_an_option():
    assert read_question("effect link link")[1:] == (["link"], {"type": "link"})


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("anvoa", "'anova'"),
        ("effect", "effect NAME"),
        ("sql", "sql DIALECT"),
        ("table odds", "table [ratio]"),
    ],
)
def test_a_mistake_is_reported_before_the_file_is_read(line, message, capsys):
    assert main(["fit", FORMULA, "absent.csv", "--ask", line]) == 1
    assert message in capsys.readouterr().err


def test_the_shell_tabulates(data, shell):
    lines = ["b ~ x", FORMULA, "tabulate 2 1", "tabulate t.tex", "tabulate t.doc", "tabulate 3"]
    out, err = shell(*lines, status=1)
    first, second = formpen.fit("b ~ x", data), formpen.fit(FORMULA, data)
    assert formpen.tabulate({"(2)": second, "(1)": first}).text in out
    assert Path("t.tex").read_text("utf-8") == formpen.tabulate([first, second]).latex + "\n"
    assert "must end in one of .tex" in err
    assert "no fit '3'" in err


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("ano", ["anova"]),
        ("effect b", ["bmi", "by="]),
        ("effect age by=b", ["bmi"]),
        ("table ", ["ratio"]),
        ("test ~ bm", ["bmi"]),
    ],
)
def test_completion(line, expected):
    found = FormulaCompleter(["age", "bmi"], QUESTIONS).get_completions(
        Document(line), CompleteEvent()
    )
    assert [completion.text for completion in found] == expected
