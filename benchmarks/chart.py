"""Draws results.png from the results.json in a folder: `python -m benchmarks.chart FOLDER`."""

import argparse
import json
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator

Record = dict[str, Any]

_MET, _MISSED, _INK, _FAINT = "#2a6fb0", "#d1600f", "#222222", "#e6e6e6"
_STYLES: dict[str, dict[str, Any]] = {
    "measured": {"marker": "o", "markersize": 5.5, "color": _MET},
    "below target": {"marker": "o", "markersize": 5.5, "color": _MISSED},
    "at least": {"marker": "$→$", "markersize": 12, "color": _MET},
    "target": {"marker": "|", "markersize": 10, "markeredgewidth": 1.5, "color": _INK},
}


def write(folder: Path) -> None:
    document = json.loads((folder / "results.json").read_text(encoding="utf-8"))
    records = [record for record in document["results"] if record["ratio"] is not None]
    if records:
        _figure(records).savefig(folder / "results.png", dpi=120)
    else:
        (folder / "results.png").unlink(missing_ok=True)  # it would show an earlier run


def _figure(records: list[Record]) -> Figure:
    figure = Figure(figsize=(7, 1.1 + 0.21 * len(records)), layout="constrained")
    axes = figure.add_subplot(xscale="log", ylim=(len(records) - 0.4, -0.6))
    for position, record in enumerate(records):
        _draw_row(axes, position, record)
    values = [1, *(record[key] for record in records for key in ("ratio", "target"))]
    axes.set_xlim(min(values) / 1.3, max(values) * 2)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    axes.set_xlabel("Fastest peer's time / formpen's (10-fold CV over 100 λ)", fontsize=9)
    axes.set_yticks(range(len(records)), [f"{r['workload']}, {r['penalty']}" for r in records])
    axes.tick_params(length=0, labelsize=8.5)
    axes.grid(axis="x", color=_FAINT)
    axes.spines[:].set_visible(False)
    keys = [Line2D([], [], linestyle="", label=name, **style) for name, style in _STYLES.items()]
    figure.legend(handles=keys, loc="outside upper right", ncols=4, frameon=False, fontsize=8.5)
    return figure


def _draw_row(axes: Axes, position: int, record: Record) -> None:
    ratio, target = record["ratio"], record["target"]
    colour = _MET if ratio >= target else _MISSED
    end = _STYLES["at least" if record["is_bound"] else "measured"] | {"color": colour}
    axes.plot([1, ratio], [position] * 2, color=colour, alpha=0.35, linewidth=2)
    axes.plot(target, position, **_STYLES["target"])
    axes.plot(ratio, position, **end)
    number = f"{ratio:.1f}" if ratio < 10 else f"{ratio:.0f}"
    axes.annotate(
        f"> {number}" if record["is_bound"] else number,
        (max(ratio, target), position),  # clear of both marks
        xytext=(9, 0),
        textcoords="offset points",
        va="center",
        color=colour,
        fontsize=8,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chart", description=__doc__)
    parser.add_argument("folder", type=Path)
    write(parser.parse_args().folder)
