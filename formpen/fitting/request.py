"""The data of a call, and how to use them, apart from any one formula."""

import numbers
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from formpen.data.frame import Frame
from formpen.errors import FormpenError
from formpen.syntax import tree

if TYPE_CHECKING:
    from formpen.fitting.selection.folds import FoldMemory


@dataclass
class Request:
    frame: Frame
    family: str | None = None
    # Each is a column's name, or an array that nothing else changes.
    weights: str | np.ndarray | None = None
    counts: str | np.ndarray | None = None
    n_jobs: int | None = None
    progress: bool | None = None
    se: str | None = None
    # Columns that wildcards must leave out, since an earlier formula gave them another role.
    reserved: list[str] = field(default_factory=list)
    # Rows to leave out, each with its cause.
    excluded: list[tuple[str, np.ndarray]] = field(default_factory=list)
    earlier_folds: FoldMemory | None = None
    # The column whose rows stay together, unless the formula names its own.
    clusters: tree.Name | None = None

    def __post_init__(self) -> None:
        n_jobs = self.n_jobs
        if n_jobs is not None and not (
            isinstance(n_jobs, numbers.Integral) and 0 < abs(n_jobs) <= 1024
        ):
            raise FormpenError(
                f"n_jobs must be a number of threads, or -1 for all, not {n_jobs!r}."
            )
        if not (self.se is None or (isinstance(self.se, str) and self.se == "model")):
            raise FormpenError(f'se must be "model" or None, not {self.se!r:.40}.')

    @property
    def weight_columns(self) -> list[str]:
        """Those of the weights and of the counts; "" for one that is not a column."""
        return [name if isinstance(name, str) else "" for name in (self.weights, self.counts)]
