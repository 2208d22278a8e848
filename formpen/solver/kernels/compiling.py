"""How kernels are compiled and cached."""

import contextlib
import functools
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

# numba would load SciPy's BLAS with the first kernel, too late for a fit to hold it to one thread.
import scipy.linalg  # noqa: F401
from numba.core import event
from numba.extending import register_jitable

from formpen.collector import collector_paused

# numba's cache notices edits to a kernel's own file only, but also keys on closures. A kernel
# that calls into another file closes over this digest of them all.
SOURCES = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))
_LONG_LOOPS: set[Callable[..., Any]] = set()


def _options(function: Callable[..., Any]) -> dict[str, Any]:
    """Only long sums may be reordered. Elsewhere that would let the process that compiles round
    otherwise than those that load the cache, and now and then choose a neighbouring λ.
    """
    fastmath = {"reassoc", "contract"} if function in _LONG_LOOPS else False
    return {"error_model": "numpy", "fastmath": fastmath}


def inner(function: Callable[..., Any]) -> Any:
    """A function that only kernels call, so nothing is compiled to take arguments from Python."""
    return register_jitable(**_options(function))(function)


def inlined(function: Callable[..., Any]) -> Any:
    """An inner function so small that passing its arguments would cost more than its work.

    It is compiled once and copied by LLVM, which is quicker than numba's own inlining.
    """
    return register_jitable(forceinline=True, error_model="numpy")(function)


def long_loops(function: Callable[..., Any]) -> Callable[..., Any]:
    """Lets a function's sums be reordered, so that they can be vectorized."""
    _LONG_LOOPS.add(function)
    return function


def _type_of(annotation: Any) -> Any:
    """The numba type that an annotation carries, or that of a named tuple of such."""
    if hasattr(annotation, "_fields"):
        members = list(map(_type_of, annotation.__annotations__.values()))
        return numba.types.NamedTuple(members, annotation)
    return annotation.__metadata__[0]


class Kernel:
    """Compiled or loaded at its first call, so that a fit waits only for the kernels it needs."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @functools.cached_property
    def compiled(self) -> Any:
        with collector_paused():
            return _compile(self._function)

    def __call__(self, *arguments: Any) -> Any:
        return self.compiled(*arguments)


def kernel(function: Callable[..., Any]) -> Kernel:
    """A function that Python calls. Its annotations give its one signature."""
    return Kernel(function)


def _compile(function: Callable[..., Any]) -> Any:
    hints = function.__annotations__
    signature = tuple(_type_of(hint) for name, hint in hints.items() if name != "return")
    jit = functools.partial(numba.njit, nogil=True, **_options(function))
    with event.install_listener("numba:compile", _Announcer()):
        # Unpickling a damaged cache can raise anything; other errors will recur.
        with contextlib.suppress(Exception):
            return jit(signature, cache=True)(function)
        # No folder may be writable (RuntimeError), or the disk may be full (OSError).
        with contextlib.suppress(RuntimeError, OSError):
            jit(cache=True)(function).recompile()  # With nothing compiled, this empties the cache.
            return jit(signature, cache=True)(function)
        return jit(signature)(function)


class _Announcer(event.Listener):
    """numba calls it around each compilation, and never for a cached function."""

    def on_start(self, event: Any) -> None:
        _announce()

    def on_end(self, event: Any) -> None:
        pass


@functools.cache
def _announce() -> None:
    if sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules):
        print(
            "formpen: compiling part of its solver, once; this takes a few seconds.",
            file=sys.stderr,
        )
