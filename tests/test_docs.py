"""The Python in the README and the docs runs, and prints what the page says it prints."""

import re
import shlex
from pathlib import Path
from unittest.mock import patch

import matplotlib.pyplot as plt
import pytest

from formpen.cli import main
from formpen.coding.codings import CODINGS
from formpen.families import FAMILIES
from formpen.penalties.kinds import PENALTIES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_BODY = r"(?:(?!```).*\n)*"
EXAMPLE = re.compile(
    rf"^```python\n(?P<code>{_BODY})```$(?:\s*^```text\n(?P<output>{_BODY})```$)?", re.MULTILINE
)


def lines(text):
    return [line.rstrip() for line in text.rstrip().splitlines()]


def run_page(text, name, capsys):
    namespace = {"__name__": "__main__"}
    examples = list(EXAMPLE.finditer(text))
    assert len(examples) == text.count("```python"), f"{name} has an indented or unclosed block"
    for example in examples:
        line = text.count("\n", 0, example.start("code"))
        # Padded, so that a traceback has the page's line numbers.
        exec(compile("\n" * line + example["code"], name, "exec"), namespace)
        printed = capsys.readouterr().out
        if example["output"] is not None:
            assert lines(printed) == lines(example["output"]), f"{name}:{line} prints otherwise"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    try:
        # The architecture page's recipes add to the registries.
        with patch.dict(CODINGS), patch.dict(PENALTIES), patch.dict(FAMILIES):
            run_page(page.read_text("utf-8"), str(page), capsys)
    finally:
        plt.close("all")


def test_the_readmes_first_screen(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    session = re.search(rf"```console\n({_BODY})", PAGES[0].read_text("utf-8"))[1]
    (_, *rows), (command, *printed) = map(lines, session.split("$ ")[1:])
    _, *arguments = shlex.split(command)
    assert lines(Path(arguments[-1]).read_text("utf-8"))[: len(rows)] == rows
    assert main(arguments) == 0
    assert lines(capsys.readouterr().out) == printed


def test_stale_output_is_caught(capsys):
    page = "```python\nx = 1\n```\nThen\n```python\nprint(x)\n```\n\n```text\n2\n```\n"
    with pytest.raises(AssertionError, match="page:5 prints otherwise"):
        run_page(page, "page", capsys)
