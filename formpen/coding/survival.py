"""A survival response: which rows end in an event, their times, and their strata."""

from collections.abc import Iterator, Sequence

import numpy as np

from formpen.coding.classes import GapsAdvice
from formpen.coding.response import Response
from formpen.data import levels
from formpen.data.columns import label_of_variable, read_labels, read_numbers, require_finite
from formpen.data.frame import Frame
from formpen.errors import DataError
from formpen.families import Family
from formpen.families.cox import Cox
from formpen.families.follow_up import FollowUp, without_rounding
from formpen.syntax import tree
from formpen.syntax.options import Numeral
from formpen.text.phrases import listing

# What R reads without being told: no event, then an event. A status that is all 1 fits the first.
_CODINGS = ((Numeral("0"), Numeral("1")), ("False", "True"), (Numeral("1"), Numeral("2")))


class SurvivalResponse(Response):
    def __init__(
        self, frame: Frame, status: tree.Node, stated: Family, strata: Sequence[tree.Node]
    ) -> None:
        super().__init__(frame, status, None)
        self._settings, self._strata = stated.settings, strata
        nodes = [stated.settings[name] for name in ("time", "start") if name in stated.settings]
        self._times = [(node, read_numbers(frame, node)) for node in nodes]

    def gaps(self) -> Iterator[tuple[str, np.ndarray]]:
        yield from super().gaps()
        for node, times in self._times:
            yield f"{label_of_variable(node)} missing", np.isnan(times)
        for node in self._strata:
            yield f"{label_of_variable(node)} missing", read_labels(self.frame, node).codes < 0

    def learn(self, keep: np.ndarray | None, gaps_advice: GapsAdvice) -> Family:
        family = Cox(self._settings | {"event": self._event()})
        if not self.values(family, keep).any():
            raise DataError(
                f"there are no events: no row that is used has {self.node} = "
                f"{family.settings['event']}.",
                self.node.span,
                gaps_advice(lambda _: self.values(family, None) > 0),
            )
        return family

    def values(self, family: Family, keep: np.ndarray | None) -> np.ndarray:
        found = self.labels
        is_event = np.append(levels.match(found.labels, [family.settings["event"]]) == 0, False)
        return is_event[found.codes if keep is None else found.codes[keep]].astype(float)

    def follow_up(self, keep: np.ndarray | None) -> FollowUp:
        rows = np.arange(len(self.frame)) if keep is None else np.flatnonzero(keep)
        for node, times in self._times:
            require_finite(self.frame, node, times, keep)
        tied = without_rounding(np.concatenate([times[rows] for _, times in self._times]))
        stop, start = tied[: len(rows)], tied[len(rows) :] if len(self._times) > 1 else None
        if start is not None and (start >= stop).any():
            (later, _), (earlier, _) = self._times
            raise DataError(
                f"{earlier} must be before {later}, but is not in "
                f"{self.frame.name_rows(rows[start >= stop])}.",
                earlier.span,
                "A row is at risk after its start, up to and including its stop.",
            )
        codes, labels = read_strata(self.frame, self._strata)
        present, strata = np.unique(codes[rows], return_inverse=True)
        return FollowUp(stop, start, strata, [labels[code] for code in present.tolist()])

    def _event(self) -> str:
        """From all rows: were the events of a 1/2 status left out, 1 would pass for one."""
        found = self.labels
        used = np.flatnonzero(np.bincount(found.codes[found.codes >= 0]))
        present = levels.sort([found.labels[code] for code in used.tolist()])
        if (event := self._settings.get("event")) is not None:
            if (position := levels.match([event], present)[0]) < 0:
                hint = f"Its values are {listing(present)}."
                raise DataError(f"no row has {self.node} = {event}.", self.node.span, hint)
            return present[position]
        for coding in _CODINGS:
            if set(present) <= set(coding):
                return coding[1]
        times = ", ".join(str(node) for node, _ in reversed(self._times))
        last = present[-1] if isinstance(present[-1], Numeral) else tree.String(present[-1])
        raise DataError(
            f"a status is 0/1, 1/2 or true/false, but {self.node} has {listing(present)}.",
            self.node.span,
            f"Name the event, as in Surv({times}, {self.node}, event={last}); "
            "all other rows are then censored.",
        )


def read_strata(frame: Frame, nodes: Sequence[tree.Node]) -> tuple[np.ndarray, list[str]]:
    """Each row's position among the labels, which are in order; -1 if it has a gap."""
    codes, labels = np.zeros(len(frame), np.int64), [""]
    for node in nodes:
        found = read_labels(frame, node)
        own = list(found.labels) if found.declared else levels.sort(list(found.labels))
        places = {label: place for place, label in enumerate(own)}
        ranks = np.array([*(places[label] for label in found.labels), -1])[found.codes]
        known = (codes >= 0) & (ranks >= 0)
        cells, codes[known] = np.unique((codes * len(own) + ranks)[known], return_inverse=True)
        codes[~known] = -1
        pairs = (divmod(cell, len(own)) for cell in cells.tolist())
        labels = [f"{labels[a]}, {node}={own[b]}".removeprefix(", ") for a, b in pairs]
    return codes, labels
