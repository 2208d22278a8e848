"""Shards as Dask's tasks, which its current scheduler places, spills and makes again if lost."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import dask
import numpy as np

from formpen.errors import FormpenError
from formpen.shards.base import Shards, added

# A worker holds so many answers at once to merge them.
_MERGED_AT_ONCE = 8


class DaskShards[Piece](Shards[Piece]):
    is_local = False

    def __init__(self, pieces: Sequence[Any], names: Sequence[str]) -> None:
        """`pieces` are delayed; `names` say which file or partition each came from."""
        self._pieces, self._names, self._keepers = list(pieces), names, 0

    def __len__(self) -> int:
        return len(self._pieces)

    def whole(self, wanted_for: str) -> Piece:
        raise FormpenError(
            f"{wanted_for} needs all the rows in one process, so it cannot run on a Dask frame.",
            hint="If they fit in memory, pass data.compute(); or else a sample of them.",
        )

    def map[Made](
        self, make: Callable[..., Made], *shared: Any, own: Sequence[Any] | None = None
    ) -> Shards[Made]:
        return DaskShards(self._calls(make, shared, own), self._names)

    def paired[Other](self, other: Shards[Other]) -> Shards[tuple[Piece, Other]]:
        assert isinstance(other, DaskShards)
        pairs = zip(self._pieces, other._pieces, strict=True)
        return DaskShards([dask.delayed(tuple)(list(pair)) for pair in pairs], self._names)

    def each[Answer](self, task: Callable[..., Answer], *shared: Any) -> list[Answer]:
        return list(dask.compute(*self._calls(task, shared)))

    def total(
        self,
        task: Callable[..., Any],
        *shared: Any,
        merge: Callable[[Sequence[Any]], Any] = added,
        then: Callable[[Any], Any] | None = None,
    ) -> Any:
        answers = self._calls(task, shared)
        while len(answers) > 1:
            batches = itertools.batched(answers, _MERGED_AT_ONCE, strict=False)
            answers = [dask.delayed(merge)(list(batch)) for batch in batches]
        return (dask.delayed(then)(answers[0]) if then else answers[0]).compute()

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        recipes = self._pieces
        if not self._keepers:
            self._pieces = list(dask.persist(*recipes))
        self._keepers += 1
        try:
            yield
        finally:
            self._keepers -= 1
            self._pieces = recipes

    def _calls(
        self, task: Callable[..., Any], shared: tuple[Any, ...], own: Sequence[Any] | None = None
    ) -> list[Any]:
        # One node for all the pieces, so that it reaches each worker once.
        sent, call = dask.delayed(_Sent(task, shared), traverse=False), dask.delayed(_call)
        firsts = [()] * len(self) if own is None else [(item,) for item in own]
        return [
            call(sent, piece, name, dask.delayed(first, traverse=False) if first else ())
            for piece, name, first in zip(self._pieces, self._names, firsts, strict=True)
        ]


class _Sent:
    """Dask would look inside a tuple, for tasks and for the keys of others."""

    def __init__(self, task: Callable[..., Any], shared: tuple[Any, ...]) -> None:
        self.task, self.shared = task, shared


def _call(sent: _Sent, piece: Any, name: str, first: tuple[Any, ...]) -> Any:
    try:
        with np.errstate(all="ignore"):
            return sent.task(piece, *first, *sent.shared)
    except FormpenError as error:
        raise type(error)(f"in {name}: {error}") from None
