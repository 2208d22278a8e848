"""`Performance`: how well a fit predicts rows that it has not seen."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from formpen.data.frame import Frame
from formpen.families.performance import MEASURES, Predictions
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
    """A model's predictions of some rows of a frame, and a sentence on where they come from."""

    model: Model
    frame: Frame
    predictions: Predictions
    source: str

    @classmethod
    def on(cls, model: Model, frame: Frame, unseen: str) -> Trial:
        source = "On the data given."
        absent = [name for name in model.weighted_by if name and name not in frame.names]
        if absent:
            source = f"On the data given, which has no column {listing(absent)} to weight by."
        elif model.is_weighted and not any(model.weighted_by):
            source = "On the data given, without weights."
        return cls(model, frame, predictions_for(model, frame, unseen), source)

    @property
    def rows(self) -> int:
        return int(np.count_nonzero(np.bincount(self.predictions.positions)))


class Performance(Mapping[str, float]):
    """The measures by name. `source` says which predictions they rate, and `rows` of how many."""

    def __init__(self, trial: Trial) -> None:
        model, predictions = trial.model, trial.predictions
        self.source, self.rows = trial.source, trial.rows
        self._values = {
            name: measure.of(predictions)
            for name, measure in MEASURES.items()
            if measure.suits(model.family)
        }
        if not model.selected:
            # Held-out predictions then differ only as the folds' intercepts do.
            self._values["calibration_slope"] = np.nan
            if predictions.offset is None or predictions.has_exposure:
                # So they order no rows, though those differences run against the response.
                known = (k for k in _BY_CHANCE if not np.isnan(self._values.get(k, np.nan)))
                self._values |= {name: _BY_CHANCE[name] for name in known}
        self._heading = [
            f"{model.family.title.capitalize()} response {model.response} · "
            f"{counted(self.rows, 'row')}"
        ]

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
    return f"{value:.1%}" if is_share else number(value, digits)
