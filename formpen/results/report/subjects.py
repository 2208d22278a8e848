"""A model's terms gathered by the data columns that they read: the subject of each panel."""

from dataclasses import dataclass, field, replace

from formpen.coding.units import Effect
from formpen.coding.variables import Numeric
from formpen.fitting.model_frame import ModelFrame
from formpen.model.model import Model
from formpen.results.report.lines import Lines
from formpen.results.report.plots.terms import effects_of, find_effect
from formpen.results.sweeps import Sweeps
from formpen.syntax import tree

# A saved model has the ranges of so many subjects, so that a wide one stays small and quick.
_MOST_SAVED = 200


@dataclass
class Subject:
    # Of its sweeps.
    names: tuple[str, ...]
    # Those that read just these columns.
    effects: list[Effect] = field(default_factory=list)
    is_kept: bool = False


class Subjects:
    def __init__(self, lines: Lines, sweeps: Sweeps) -> None:
        self._lines, self._sweeps = lines, sweeps
        self._all: dict[frozenset[str], Subject] = {}
        for effect in effects_of(lines.model):
            names = self._names(effect)
            is_kept = bool(effect.terms) and not lines.is_dropped(effect)
            # Each column of an interaction has an average effect too.
            for own in [*zip(names), names]:
                subject = self._all.setdefault(frozenset(own), Subject(own))
                subject.is_kept |= is_kept
            subject.effects.append(effect)
        wild = {name for s in self._all.values() if self._runs_wild(s) for name in s.names}
        self.kept = [
            subject
            for subject in self._all.values()
            if subject.is_kept and (len(subject.names) > 1 or subject.names[0] not in wild)
        ]

    @property
    def dropped(self) -> list[str]:
        return [s.effects[0].title for s in self._all.values() if s.effects and not s.is_kept]

    def largest(self, count: int) -> list[Subject]:
        lines, design = self._lines, self._lines.model.design
        # Wide models are mostly slopes, which are quicker to measure all at once.
        slopes, deviations = (
            abs(lines.beta).max(axis=0).tolist(),
            design.statistics.deviations.tolist(),
        )

        def size(effect: Effect) -> float:
            if effect.stop - effect.start > 1 or not effect.number or effect.is_curve:
                return lines.importance(effect)
            return (
                slopes[effect.start] * deviations[design.design_spec.layout.starts[effect.indices]]
            )

        return sorted(self.kept, key=lambda subject: -sum(map(size, subject.effects)))[:count]

    def find(self, term: str) -> Subject:
        """By its columns, as in "x" or "x:g", or by one of its terms."""
        for columns in ([str(term)], str(term).split(":")):
            if subject := self._all.get(frozenset(tree.quote(name, "`") for name in columns)):
                return subject
        return self._all[frozenset(self._names(find_effect(self._lines.model, term)))]

    def _runs_wild(self, subject: Subject) -> bool:
        """Whether it is an unpenalized interaction of curves.

        To average over one of its columns would take the curves far from the rows that shaped them.
        """
        model = self._lines.model
        free = (e for e in subject.effects if not all(map(model.is_penalized, e.terms)))
        numbers = (v for effect in free for v in effect.variables if isinstance(v, Numeric))
        curves = (v for v in numbers if v.is_smooth or not isinstance(v.node, tree.Name))
        return subject.is_kept and len(subject.names) > 1 and any(curves)

    def _names(self, effect: Effect) -> tuple[str, ...]:
        return tuple(dict.fromkeys(n for i in effect.indices for n in self._sweeps.sources[i]))


def with_histograms(model: Model, training: ModelFrame) -> Model:
    """The model with what its plots need of the rows, in a form that may be saved."""
    if not model.design.design_spec.terms:
        return model
    sweeps = Sweeps(model, training)
    names = (n for s in Subjects(Lines(model), sweeps).largest(_MOST_SAVED) for n in s.names)
    return replace(model, histograms=sweeps.measured(names, for_saving=True))
