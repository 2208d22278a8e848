import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest


@pytest.mark.parametrize(
    ("name", "arguments", "printed", "figures"),
    [
        ("wisconsin", [], "683 rows", 0),
        ("coding_effects", ["--splits", "3", "--output", "."], "-10.10", 3),
        ("survival", ["--splits", "2", "--output", "."], "backward differences + coop", 2),
        ("treatment", [], "Double selection      3.", 0),
        ("scaling", ["--rows", "50"], "with std(), predictions differ by up to 0.000", 0),
        ("insurance", [], "Base rate             0.1617   23359.0", 0),
    ],
)
def test_each_example_runs_at_reduced_size(
    name, arguments, printed, figures, tmp_path, monkeypatch, capsys
):
    script = Path(__file__).parents[1] / "examples" / f"{name}.py"
    plt.switch_backend("Agg")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [str(script), *arguments])
    runpy.run_path(str(script), run_name="__main__")
    plt.close("all")
    assert printed in capsys.readouterr().out
    assert len(list(tmp_path.glob("*.png"))) == figures
