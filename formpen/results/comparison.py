"""`Comparison`: the scores, and their ranked table."""

from typing import Any

import pandas as pd

from formpen.families.performance import MEASURES
from formpen.results.performance import written
from formpen.results.report import html, text
from formpen.results.report.lines import Line
from formpen.text.display import display_width

# A longer name would push the scores off the page.
_NAME_WIDTH = 40
_FOOTER = (
    "Means over the splits, with λ chosen inside each training part. Difference is the first "
    "column minus the best formula's on the same split, with its SD across splits."
)


class Comparison:
    """`scores` has a row for each split and formula; `table` has one for each formula, ranked."""

    def __init__(self, scores: pd.DataFrame, heading: str, notes: list[str]) -> None:
        self.scores, self.notes, self._heading = scores, notes, heading
        means = scores.drop(columns=["split", "lam"]).groupby("name", sort=False).mean()
        # The first of the measures ranks the formulas.
        self._measures = [name for name in scores if name in MEASURES]
        titles = (MEASURES[name].title for name in self._measures)
        self._columns, metric = [*titles, "Difference", "SD", "Terms"], self._measures[0]
        self.table = means.sort_values(metric, ascending=MEASURES[metric].sign > 0, kind="stable")
        by_split = scores.pivot(index="split", columns="name", values=metric)
        differences = by_split.sub(by_split[self.table.index[0]], axis=0)
        self.table.insert(2, "difference", differences.mean())
        self.table.insert(3, "difference_sd", differences.std())

    def plot(self, ax: Any = None) -> Any:
        """The spread of each formula's scores; returns the figure."""
        from formpen.results.report.plots import plot_comparison

        return plot_comparison(self.scores, list(self.table.index), ax=ax)

    def __repr__(self) -> str:
        lines = []
        for line in self._lines():
            # A name too long for its row gets rows of its own, since formulas differ anywhere.
            *above, label = (
                text.wrap(line.label) if display_width(line.label) > _NAME_WIDTH else [line.label]
            )
            if display_width(label) > _NAME_WIDTH:
                above, label = [*above, label], ""
            lines += [*map(Line, above), Line(label, line.cells)]
        return text.page(
            [self._heading], [], [_FOOTER, *self.notes], text.table(self._columns, lines)
        )

    def _repr_html_(self) -> str:
        return html.page(
            [self._heading], [], [_FOOTER, *self.notes], [(self._columns, self._lines())]
        )

    def _lines(self) -> list[Line]:
        lines, metric = [], self._measures[0]
        for rank, (name, row) in enumerate(self.table.iterrows()):
            cells = {MEASURES[key].title: written(key, row[key], 5) for key in self._measures}
            cells["Terms"] = f"{row['terms']:,.1f}"
            difference = "+" * bool(row["difference"] >= 0) + written(metric, row["difference"], 3)
            cells["Difference"] = difference if rank else "best"
            cells["SD"] = written(metric, row["difference_sd"], 2) if rank else ""
            lines.append(Line(name, cells))
        return lines
