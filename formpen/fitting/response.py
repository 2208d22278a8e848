"""The response: its family, stated or inferred, and its values as the family wants them."""

from typing import Any

import numpy as np

from formpen.coding import levels
from formpen.coding.frame import Frame
from formpen.coding.values import Labelled, holds_numbers, read_labels, read_numbers, require_finite
from formpen.errors import DataError, FormulaError, listing
from formpen.families import FAMILIES, Family
from formpen.fitting.specification import Specification
from formpen.syntax import tree


class Response:
    """The response column of one frame."""

    def __init__(self, frame: Frame, node: tree.Node, categorical: bool | None) -> None:
        self.frame, self.node = frame, node
        self._numbers: np.ndarray | None = None
        self._labelled: Labelled | None = None
        if categorical is False or holds_numbers(frame, node):
            self._numbers = read_numbers(frame, node)
            self.missing = np.isnan(self._numbers)
        else:
            self._labelled = read_labels(frame, node)
            self.missing = self._labelled.codes < 0

    def learn(self, spec: Specification, keep: np.ndarray | None, has_offset: bool) -> Family:
        if self._numbers is not None:
            require_finite(self.frame, self.node, self._numbers, keep)
        kind = FAMILIES[spec.family or self._infer(keep, has_offset)]
        family = kind(spec.family_settings)
        if family.categorical:
            family.classes = self._classes(family, keep)
        return family

    def values(self, family: Family, keep: np.ndarray | None) -> np.ndarray:
        """y in the kept rows: numbers, or positions among the family's classes."""
        rows = slice(None) if keep is None else keep
        if family.classes:
            found = self._labels()
            positions = levels.match(found.labels, list(map(levels.label_of, family.classes)))
            y = positions.astype(float)[found.codes[rows]]
            admitted, domain = y >= 0, f"one of {listing(family.classes)}"
        else:
            y = read_numbers(self.frame, self.node) if self._numbers is None else self._numbers
            require_finite(self.frame, self.node, y, keep)
            y = y[rows]
            admitted, domain = family.admits(y), family.domain
        if not admitted.all():
            bad = np.arange(len(self.frame))[rows][~admitted]
            raise DataError(
                f"a {family.name} response must be {domain}, but {self.node} is not in "
                f"{self.frame.name_rows(bad)}.",
                self.node.span,
            )
        return y

    def _labels(self) -> Labelled:
        if self._labelled is None:
            self._labelled = read_labels(self.frame, self.node)
        return self._labelled

    def _present(self, keep: np.ndarray | None) -> list[str]:
        found = self._labels()
        codes = found.codes if keep is None else found.codes[keep]
        counts = np.bincount(codes, minlength=len(found.labels))
        present = [label for label, count in zip(found.labels, counts, strict=True) if count]
        return present if found.listed else levels.sort(present)

    def _infer(self, keep: np.ndarray | None, has_offset: bool) -> str:
        if self._numbers is None:
            return "binomial"
        y = self._numbers if keep is None else self._numbers[keep]
        if ((y == 0) | (y == 1)).all():
            return "binomial"
        if has_offset and y.min() >= 0 and (y == np.floor(y)).all():
            raise FormulaError(
                f"{self.node} holds counts and the model has an offset, so state the family.",
                self.node.span,
                f"Write poisson({self.node}) ~ ..., or gaussian({self.node}) ~ ... .",
            )
        return "gaussian"

    def _classes(self, family: Family, keep: np.ndarray | None) -> list[Any]:
        node, present = self.node, self._present(keep)
        if len(present) < 2:
            raise DataError(
                f"{node} has one class only, {present[0]!r}, so there is nothing to tell apart.",
                node.span,
            )
        event = family.settings.get("event")
        numbers = self._numbers is not None
        if len(present) > 2:
            last = present[-1] if numbers else tree.String(present[-1])
            raise DataError(
                f"a binomial response has two classes, but {node} has {len(present):,}: "
                f"{listing(present)}.",
                node.span,
                f"To model one against the rest, write I({node} == {last}).",
            )
        if event is not None:
            position = levels.match([event], present)[0]
            if position < 0:
                hint = f"Its classes are {listing(present)}."
                raise FormulaError(f"event={event} is not a class of {node}.", node.span, hint)
            present.append(present.pop(position))
        elif numbers and not set(present) <= {"0", "1", "False", "True"}:
            raise DataError(
                f"a binomial response of numbers is 0 or 1, but {node} has {listing(present)}.",
                node.span,
                f"Name the event: binomial({node}, event={present[-1]}).",
            )
        return list(map(levels.value_of, present))
