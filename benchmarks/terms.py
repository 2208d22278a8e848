"""Model terms that can write themselves both as formula text and as a peer's columns.

The columns are built without formpen, so that its coding is checked rather than trusted.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd
from scipy import sparse


class Term(Protocol):
    """One group of the penalty."""

    def text(self) -> str: ...

    def columns(self, frame: pd.DataFrame) -> sparse.csc_matrix: ...


@dataclass(frozen=True)
class Numeric:
    """One standardized variable, or a block of several."""

    names: tuple[str, ...]

    def text(self) -> str:
        names = ", ".join(self.names)
        return f"std({names})" if len(self.names) == 1 else f"block({names})"

    def columns(self, frame: pd.DataFrame) -> sparse.csc_matrix:
        values = np.column_stack([frame[name].to_numpy(float) for name in self.names])
        return sparse.csc_matrix((values - values.mean(axis=0)) / values.std(axis=0, ddof=1))


@dataclass(frozen=True)
class Dummy:
    """An indicator for every level."""

    name: str

    def text(self) -> str:
        return f"dummy({self.name}, ref=none)"

    def columns(self, frame: pd.DataFrame) -> sparse.csc_matrix:
        codes, _ = pd.factorize(frame[self.name], sort=True)
        return sparse.csc_matrix((np.ones(len(codes)), (np.arange(len(codes)), codes)))


@dataclass(frozen=True)
class Steps:
    """Backward differences, as 0/1 columns: they are sparser, and only move the intercept."""

    name: str
    levels: tuple[str | int, ...] = ()  # by default, the sorted values

    def text(self) -> str:
        levels = f", levels=[{', '.join(map(_literal, self.levels))}]" if self.levels else ""
        return f"bdiff({self.name}{levels})"

    def columns(self, frame: pd.DataFrame) -> sparse.csc_matrix:
        levels = pd.Index(self.levels or np.unique(frame[self.name]))
        codes = levels.get_indexer(frame[self.name])
        return sparse.csc_matrix(codes[:, None] >= np.arange(1, len(levels)), dtype=float)


def numerics(*names: str, block_size: int = 1) -> tuple[Numeric, ...]:
    return tuple(Numeric(names[i : i + block_size]) for i in range(0, len(names), block_size))


def terms_by_type(frame: pd.DataFrame) -> tuple[Term, ...]:
    """A term for each column but the response."""
    types = frame.dtypes.drop("response")
    return tuple(Numeric((name,)) if t.kind in "fi" else Dummy(name) for name, t in types.items())


def _literal(level: str | int) -> str:
    return f'"{level}"' if isinstance(level, str) else str(level)
