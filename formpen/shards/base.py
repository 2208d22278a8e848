"""Shards: whatever needs the rows is a task for each piece of them, and a sum of the answers."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from formpen.errors import FormpenError


def needs_all_rows(wanted_for: str) -> FormpenError:
    return FormpenError(
        f"{wanted_for} needs all the rows in one process, so it cannot run on a Dask frame.",
        hint="If they fit in memory, pass data.compute(); or else a sample of them.",
    )


def added(answers: Sequence[Any]) -> Any:
    """The sum of numbers, arrays or anything else with `+`; within containers, item by item."""
    first = answers[0]
    if first is None or len(answers) == 1:
        return first
    if isinstance(first, dict):
        keys = dict.fromkeys(key for answer in answers for key in answer)
        return {key: added([answer[key] for answer in answers if key in answer]) for key in keys}
    if isinstance(first, list | tuple):
        sums = [added(items) for items in zip(*answers, strict=True)]
        return getattr(first, "_make", type(first))(sums)
    return sum(answers[1:], first)


class Shards[Piece]:
    """Data in memory, which are one piece. A task there is a plain call.

    On Dask a task and its arguments are sent to the workers. So it is a module's function, it
    changes neither, and neither they nor its answer hold a number for each row.
    """

    is_local = True

    def __init__(self, piece: Piece) -> None:
        self._piece = piece

    def __len__(self) -> int:
        return 1

    def whole(self, wanted_for: str) -> Piece:
        """All the rows at once. On Dask this is refused, in the name of what they are for."""
        return self._piece

    def map[Made](
        self, make: Callable[..., Made], *shared: Any, own: Sequence[Any] | None = None
    ) -> Shards[Made]:
        """New pieces, `make(piece, *shared)`, or `make(piece, its item of own, *shared)`."""
        return Shards(make(self._piece, *(own or ()), *shared))

    def paired[Other](self, other: Shards[Other]) -> Shards[tuple[Piece, Other]]:
        """Each piece with its like among others that were made from the same."""
        return Shards((self._piece, other._piece))

    def regrouped[Made](
        self, count: int, part: Callable[..., Any], join: Callable[[list[Any]], Made], *shared: Any
    ) -> Shards[Made]:
        """Piece j of `count` joins each `part(piece, j, *shared)`. In memory there is one."""
        assert count == 1
        return Shards(join([part(self._piece, 0, *shared)]))

    def each[Answer](self, task: Callable[..., Answer], *shared: Any) -> list[Answer]:
        """One round: `task(piece, *shared)` for each piece, in the data's order."""
        return [task(self._piece, *shared)]

    def total(
        self,
        task: Callable[..., Any],
        *shared: Any,
        merge: Callable[[Sequence[Any]], Any] = added,
        then: Callable[[Any], Any] | None = None,
    ) -> Any:
        """One round: the answers, merged in the data's order, perhaps a few at a time.

        With `then`, only what it makes of that total leaves the workers.
        """
        answer = task(self._piece, *shared)
        return then(answer) if then else answer

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        """Meanwhile, the pieces are made once and held, rather than made anew in each round."""
        yield
