"""--workers and --scheduler: a command's files, opened on Dask or in this process."""

import argparse
import contextlib
import logging
import signal
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING

from formpen.cli.files.options import FileOptions
from formpen.errors import FormpenError, FormpenWarning

if TYPE_CHECKING:
    from formpen.cli.files.partitioned import PartitionedFile
    from formpen.cli.files.table import DataFile

_SECONDS_TO_CONNECT = 10
# Dask has glibc give back freed memory at once, so that each chunk's arrays are fetched from the
# system anew, page by page. With these, the small ones are reused.
_ALLOCATOR = {"MALLOC_TRIM_THRESHOLD_": 1 << 24, "MALLOC_MMAP_THRESHOLD_": 1 << 22}


def add_cluster_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("on Dask, for Parquet or CSV files or a folder of them")
    where = group.add_mutually_exclusive_group()
    where.add_argument(
        "--workers", metavar="N", type=_worker_count, help="start N processes on this machine"
    )
    where.add_argument(
        "--scheduler", metavar="ADDRESS", help="use a running cluster, which sees the same files"
    )


def is_on_dask(arguments: argparse.Namespace) -> bool:
    return arguments.workers is not None or arguments.scheduler is not None


@contextlib.contextmanager
def opened(arguments: argparse.Namespace) -> Iterator[DataFile | PartitionedFile]:
    """The command's FILE, with any cluster running meanwhile."""
    options = FileOptions.from_arguments(arguments)
    if not is_on_dask(arguments):
        from formpen.cli.files.opening import open_table

        yield open_table(arguments.file, options)
        return
    try:
        import dask.dataframe  # noqa: F401
        import distributed  # noqa: F401
    except ImportError:
        hint = 'Install it with: pip install ".[dask]"'
        raise FormpenError("--workers and --scheduler need Dask.", hint=hint) from None
    from formpen.cli.files.partitioned import PartitionedFile
    from formpen.cli.files.parts import parts_of

    parts = parts_of(arguments.file, options)
    with started(arguments.workers) if arguments.workers else _joined(arguments.scheduler):
        yield PartitionedFile(parts)


@contextlib.contextmanager
def started(workers: int, memory_limit: str = "auto") -> Iterator[None]:
    """Meanwhile, the current client is that of a cluster on this machine."""
    import dask
    from distributed import Client, LocalCluster

    # Dask has no authentication by default, so nothing listens beyond this machine.
    with (
        dask.config.set({"distributed.scheduler.http.routes": []}),
        dask.config.set(
            {f"distributed.nanny.pre-spawn-environ.{k}": v for k, v in _ALLOCATOR.items()}
        ),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=memory_limit,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster) as client,
    ):
        client.register_worker_callbacks(setup=_defer_to_the_command)
        yield


def _defer_to_the_command() -> None:
    """It gives each warning once, for all the files, and ends the workers after Ctrl-C."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    warnings.simplefilter("ignore", FormpenWarning)


@contextlib.contextmanager
def _joined(address: str) -> Iterator[None]:
    from distributed import Client

    if not address.strip():  # Dask would start a cluster of its own.
        raise FormpenError("--scheduler needs an address, such as tcp://host:8786.")
    try:
        client = Client(address, timeout=_SECONDS_TO_CONNECT)
    except (OSError, ValueError) as error:
        raise FormpenError(f"cannot reach a Dask scheduler at {address!r}: {error}") from None
    with client:
        yield


def _worker_count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"give a number of processes, such as 4, not {text!r}")
    return int(text)
