"""`Performance`: how well a fit predicts rows that it has not seen."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from formpen.data.frame import Frame, frame_of
from formpen.families.performance import MEASURES, Predictions, Rated
from formpen.model.model import Model
from formpen.model.scoring import predictions_for
from formpen.results.report import html, text
from formpen.results.report.figures import number
from formpen.results.report.lines import Line
from formpen.text.phrases import counted, listing

_COLUMNS = ["Value"]
_BY_CHANCE = {"auc": 0.5, "gini": 0.0}


@dataclass(frozen=True)
class Trial:
    """For plots: predictions of some rows of a frame, and a sentence on where they come from."""

    model: Model
    frame: Frame
    predictions: Predictions
    source: str

    @classmethod
    def on(cls, model: Model, data: Any, unseen: str) -> Trial:
        frame = frame_of(data)
        frame.pieces([]).whole("a plot of predictions")
        with predictions_for(model, frame, unseen) as predictions:
            return cls(model, frame, predictions.shards.whole(""), _source(model, frame.names))

    @property
    def rows(self) -> int:
        return self.predictions.extent.rows


def _source(model: Model, names: Collection[str]) -> str:
    if absent := [name for name in model.weighted_by if name and name not in names]:
        return f"On the data given, which has no column {listing(absent)} to weight by."
    if model.is_weighted and not any(model.weighted_by):
        return "On the data given, without weights."
    return "On the data given."


class Performance(Mapping[str, float]):
    """The measures by name. `source` says which predictions they rate, and `rows` of how many."""

    def __init__(self, model: Model, predictions: Rated, source: str) -> None:
        self.source, self.rows = source, predictions.extent.rows
        self._values = {
            name: measure.of(predictions)
            for name, measure in MEASURES.items()
            if measure.suits(model.family)
        }
        if not model.selected:
            # Held-out predictions then differ only as the folds' intercepts do.
            self._values["calibration_slope"] = np.nan
            if not predictions.extent.has_offset or model.family.link_name == "log":
                # So they order no rows, though those differences run against the response.
                known = (k for k in _BY_CHANCE if not np.isnan(self._values.get(k, np.nan)))
                self._values |= {name: _BY_CHANCE[name] for name in known}
        self._heading = [
            f"{model.family.title.capitalize()} response {model.response} · "
            f"{counted(self.rows, 'row')}"
        ]

    @classmethod
    def on(cls, model: Model, data: Any, unseen: str) -> Performance:
        with predictions_for(model, frame := frame_of(data), unseen) as predictions:
            return cls(model, predictions, _source(model, frame.names))

    @classmethod
    def of(cls, trial: Trial) -> Performance:
        return cls(trial.model, trial.predictions, trial.source)

    def __getitem__(self, name: str) -> float:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return text.page(self._heading, [], [self.source], text.table(_COLUMNS, self._lines())[1:])

    def _repr_html_(self) -> str:
        return html.page(self._heading, [], [self.source], [(_COLUMNS, self._lines())])

    def _lines(self) -> list[Line]:
        return [
            Line(MEASURES[name].title, {_COLUMNS[0]: written(name, value) or "undefined"})
            for name, value in self.items()
        ]


def written(name: str, value: float, digits: int = 4) -> str:
    """A measure's value; nothing for NaN."""
    is_share = MEASURES[name].is_share and abs(value) < 10
    return f"{value:z.1%}" if is_share else number(value, digits)
