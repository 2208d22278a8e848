"""How kernels are compiled and cached."""

import contextlib
import functools
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock

from formpen.solver.kernels.pipeline import PIPELINE
from formpen.text.collector import collector_paused

# Without the runtime (_nrt) there is no counting of references, which would cost more than the
# small loops.
_OPTIONS = {
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "no_rewrites": True,
    "_nrt": False,
    "pipeline_class": PIPELINE,
}

# numba's cache notices edits to a kernel's own file only, but also keys on closures. A kernel
# that calls into another file closes over this digest of them all.
SOURCES = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))
_VECTORIZED: set[Callable[..., Any]] = set()


def _options(function: Callable[..., Any]) -> dict[str, Any]:
    """Only long sums may be reordered. Elsewhere that would let the process that compiles round
    otherwise than those that load the cache, and now and then choose a neighbouring λ.
    """
    return _OPTIONS | ({"fastmath": {"reassoc", "contract"}} if function in _VECTORIZED else {})


def inner(function: Callable[..., Any], forceinline: bool = False) -> Any:
    """A function that only kernels call."""
    options = _options(function) | {"no_cpython_wrapper": True, "forceinline": forceinline}
    return numba.njit(**options)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """An inner function so small that passing its arguments would cost more than its work."""
    return inner(function, forceinline=True)


def long_loops(function: Callable[..., Any]) -> Callable[..., Any]:
    """Marks a function to be vectorized. Other loops are short, and vectorizing slows them."""
    _VECTORIZED.add(function)
    return function


def _type_of(annotation: Any) -> Any:
    """The numba type that an annotation carries, or that of a named tuple of such."""
    if hasattr(annotation, "_fields"):
        members = list(map(_type_of, annotation.__annotations__.values()))
        return numba.types.BaseTuple.from_types(members, annotation)
    return annotation.__metadata__[0]


def kernel(function: Callable[..., Any]) -> Any:
    """Compiles at once and for one signature, so that no later process compiles again."""
    hints = function.__annotations__
    signature = tuple(_type_of(hint) for name, hint in hints.items() if name != "return")
    jit = numba.njit(nogil=True, **_options(function))
    dispatcher = jit(function)
    if numba.config.DISABLE_JIT:
        return dispatcher
    with (
        global_compiler_lock,
        collector_paused(),
        event.install_listener("numba:compile", _Watcher()),
    ):
        # No folder may be writable (RuntimeError), or the disk may be full (OSError).
        with contextlib.suppress(RuntimeError, OSError):
            dispatcher.enable_caching()
            _load_or_compile(dispatcher, signature)
        if not dispatcher.signatures:
            dispatcher = jit(function)
            dispatcher.compile(signature)
    dispatcher.disable_compile()
    return dispatcher


def _load_or_compile(dispatcher: Any, signature: tuple[Any, ...]) -> None:
    try:
        dispatcher.compile(signature)
    except Exception:  # Unpickling a damaged file can raise anything; other errors will recur.
        if not dispatcher.signatures:
            dispatcher.recompile()  # With nothing compiled, this only empties the cache.
            dispatcher.compile(signature)


# CPython keeps frames in chunks of 16 KB, and maps and unmaps one whenever calls cross their edge.
# The compiler's deep calls do that for seconds; a frame this large brings a chunk that holds them.
kernel.__code__ = kernel.__code__.replace(co_stacksize=1 << 16)


class _Watcher(event.Listener):
    """Called around each function's compilation, under numba's lock and never for a cached one."""

    def __init__(self) -> None:
        self._settings: list[int] = []

    def on_start(self, event: Any) -> None:
        function = event.data["dispatcher"].py_func
        self._settings.append(numba.config.LOOP_VECTORIZE)
        if function.__module__.startswith(__package__):
            numba.config.LOOP_VECTORIZE = int(function in _VECTORIZED)
            _announce()

    def on_end(self, event: Any) -> None:
        numba.config.LOOP_VECTORIZE = self._settings.pop()


@functools.cache
def _announce() -> None:
    if sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules):
        print("formpen: compiling its solver, once; this takes a few seconds.", file=sys.stderr)
