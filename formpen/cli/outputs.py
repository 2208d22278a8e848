"""Files that a command writes: checked before the work starts, and never its own input."""

import contextlib
import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from formpen.errors import FormpenError

_DOTS_PER_INCH = 150  # Sharp on a slide, and still a small file.
_PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".eps", ".tif", ".tiff", ".webp")
_MARKUPS = {".tex": "latex", ".md": "markdown", ".html": "html", ".txt": "text"}
_WORKBOOKS = (".xlsx", ".xls", ".ods")


def check_outputs(
    inputs: Iterable[Path],
    *,
    table: Path | None = None,
    folder: Path | None = None,
    model: Path | None = None,
    plot: Path | None = None,
) -> None:
    if plot and plot.suffix.lower() not in _PICTURES:
        raise FormpenError(f"a plot's name must end in one of {', '.join(_PICTURES)}: '{plot}'.")
    if (rows := table or folder) and rows.suffix.lower() in _WORKBOOKS:
        raise FormpenError(f"cannot write '{rows}'.", hint="Write .csv, .tsv or .parquet.")
    if model and str(model) == "-":
        raise FormpenError("a model is saved to a file.", hint="Name one, such as model.json.")
    if model and plot and model.resolve() == plot.resolve():
        raise FormpenError(f"the model and the plot cannot both be written to '{plot}'.")
    sources = list(inputs)
    if folder and os.path.lexists(folder) and not (folder.is_dir() and _is_empty(folder)):
        raise FormpenError(
            f"cannot write the folder '{folder}': it exists, and is not an empty folder.",
            hint="Name a new one. Nothing that is there is ever replaced.",
        )
    for path in (path for path in (table, folder, model, plot) if path and str(path) != "-"):
        if path.is_dir() and path is not folder:
            raise FormpenError(f"cannot write '{path}': it is a folder.")
        if not path.parent.is_dir():
            raise FormpenError(f"cannot write '{path}': there is no folder '{path.parent}'.")
        if any(_is_same_file(source, path) for source in sources):
            raise FormpenError(f"'{path}' is an input.", hint="Write the output to another file.")
        if any(path.resolve().is_relative_to(source.resolve()) for source in sources):
            raise FormpenError(f"'{path}' is in the folder that is read.", hint="Write it outside.")


@contextlib.contextmanager
def filling(folder: Path, names: Sequence[str]) -> Iterator[list[Path]]:
    """Yields a path to write for each name. They appear in the folder once all are whole."""
    is_new = not folder.exists()
    folder.mkdir(exist_ok=True)
    draft = folder.absolute() / f".unfinished-{secrets.token_hex(6)}"
    draft.mkdir()
    try:
        yield [draft / name for name in names]
        if not all((draft / name).is_file() for name in names):
            raise FormpenError(f"the workers do not share the folder '{folder}' with this machine.")
        if taken := [name for name in names if os.path.lexists(folder / name)]:
            raise FormpenError(f"another program has written '{folder / taken[0]}' meanwhile.")
        for name in names:
            (draft / name).rename(folder / name)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        if is_new and _is_empty(folder):
            folder.rmdir()


def _is_empty(folder: Path) -> bool:
    return not any(folder.iterdir())


def save_figure(figure: Any, path: Path) -> None:
    from formpen.model.saving.atomic import replacing

    with replacing(path) as temporary:
        figure.savefig(temporary, format=path.suffix[1:].lower(), dpi=_DOTS_PER_INCH)


def save_tabulation(table: Any, path: Path) -> None:
    from formpen.model.saving.atomic import replacing

    if (markup := _MARKUPS.get(path.suffix.lower())) is None:
        raise FormpenError(f"the table's name must end in one of {', '.join(_MARKUPS)}: '{path}'.")
    with replacing(path) as temporary:
        temporary.write_text(getattr(table, markup) + "\n", encoding="utf-8")


def _is_same_file(source: Path, output: Path) -> bool:
    try:
        status = os.fstat(sys.stdin.fileno()) if str(source) == "-" else source.stat()
        return os.path.samestat(status, output.stat())
    except OSError:
        return False
