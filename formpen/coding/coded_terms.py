"""Terms whose codings are all settled."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from formpen.coding.codings import Coding, Contrast, Dummy, Random, Raw
from formpen.coding.components import Component, smooth_components
from formpen.coding.layout import Block
from formpen.coding.variables import MISSING, Smooth, Variable


class Rotation(NamedTuple):
    """How a penalized basis becomes a line and ever rougher curves, orthonormal over the rows."""

    # Whether that is about their means, as it must be where the model can take up a constant.
    about_mean: bool
    # The line is left out where another term is that line.
    drops_line: bool


@dataclass(slots=True, eq=False)
class Part:
    """One variable of a term. A factor has a contrast."""

    index: int
    variable: Variable
    coding: Coding
    centred: bool
    scaled: bool
    contrast: Contrast | None
    rotation: Rotation | None

    @property
    def skipped(self) -> int:
        """How many of a basis's first columns are left out."""
        return int(self.rotation.drops_line) if self.rotation else 0

    @property
    def width(self) -> int:
        return self.contrast.width if self.contrast else self.variable.width - self.skipped

    @property
    def value_width(self) -> int:
        """Its columns, apart from the one for gaps."""
        return self.width - self.variable.has_missing

    @property
    def size(self) -> float:
        return max(1.0, self.contrast.size if self.contrast else self.value_width)

    @property
    def names(self) -> list[str]:
        if self.contrast is None:
            if isinstance(self.variable, Smooth):
                return self.variable.coded_names[self.skipped :]
            return self.variable.names
        names = self.contrast.names + [MISSING] * self.contrast.missing_apart
        return [f"{self.variable.label}[{name}]" for name in names]

    @property
    def has_constant(self) -> bool:
        """Whether the coded columns hold a constant besides the variable's own columns."""
        return not self.contrast or self.centred or self.contrast.constant is not None

    def same_as(self, other: Part) -> bool:
        mine, theirs = ((part.index, part.coding.call, part.rotation) for part in (self, other))
        return mine == theirs

    def __str__(self) -> str:
        return self.coding.written(str(self.variable.node))


@dataclass(slots=True, eq=False)
class CodedTerm:
    """Its coded columns run over those of its parts, the first varying fastest."""

    parts: tuple[Part, ...]
    penalized: bool
    block: str | None
    start: int
    stop: int
    # Whether it is a single number, as all terms of wide data are. It may have a column for gaps.
    is_number: bool = False
    # For a smooth, whether another term has its straight lines too, so that its own are shrunk.
    shares_line: bool = False

    @property
    def has_own_lambda(self) -> bool:
        """Whether it is a smooth, which is penalized even in a formula with no bar."""
        return not self.is_number and any(part.coding.has_own_lambda for part in self.parts)

    @property
    def is_random(self) -> bool:
        return not self.is_number and isinstance(self.parts[-1].coding, Random)

    @property
    def has_every_level(self) -> bool:
        """Whether it has an indicator for each level or cell, so that their sum is constant."""
        return not self.is_number and all(
            isinstance(part.coding, Dummy) and part.width == part.variable.width
            for part in self.parts
        )

    @property
    def title(self) -> str:
        """For a smooth, as a formula writes it, less the options."""
        smooth = [part for part in self.parts if part.variable.is_smooth]
        calls = [f"{part.coding.name}({part.variable.node})" for part in smooth]
        if all(part.coding.name == "te" for part in smooth):
            calls = [f"te({', '.join(str(part.variable.node) for part in smooth)})"]
        return ":".join(
            [*calls, *(part.variable.label for part in self.parts if part not in smooth)]
        )

    def components(self) -> list[Component]:
        """Under REML, a name's suffix and loadings for each λ. Columns with none are free."""
        if not self.is_random and any(p.rotation and p.coding.has_own_lambda for p in self.parts):
            return smooth_components(self)
        return [("", np.ones(self.width))]

    @property
    def label(self) -> str:
        return ":".join([part.variable.label for part in self.parts])

    @property
    def columns(self) -> slice:
        return slice(self.start, self.stop)

    @property
    def width(self) -> int:
        return self.stop - self.start

    @property
    def size(self) -> float:
        return 1.0 if self.is_number else math.prod([part.size for part in self.parts])

    @property
    def own_block(self) -> Block:
        return tuple(sorted([part.index for part in self.parts]))

    @property
    def names(self) -> list[str]:
        if len(self.parts) == 1:
            return self.parts[0].names
        backwards = itertools.product(*(part.names for part in reversed(self.parts)))
        return [":".join(reversed(names)) for names in backwards]

    def blocks(self) -> Iterator[Block]:
        """The blocks of Z that its columns draw on: its own, and those of lower order."""
        choices = [((part.index,), ())[: 1 + part.has_constant] for part in self.parts]
        return (tuple(sorted(sum(chosen, ()))) for chosen in itertools.product(*choices))

    def __str__(self) -> str:
        if self.is_random:
            *slopes, groups = self.parts
            names = [str(p.variable.node if isinstance(p.coding, Raw) else p) for p in slopes]
            return f"({'0 + ' + ':'.join(names) if names else 1}|{groups.variable.node})"
        return ":".join(map(str, self.parts))
