"""Writing a file so that it is either whole or as it was."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

from formpen.errors import FormpenError


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a path to write to, with the same ending, which replaces `path` on success."""
    given = Path(path).expanduser()
    target = given.resolve()
    draft = target.with_name(f".{secrets.token_hex(6)}{''.join(given.suffixes[-2:])[-40:]}")
    try:
        if given.exists() and not given.is_file():
            # A device or a pipe is written to, never replaced.
            yield given
            return
        draft.touch(exist_ok=False)
        if target.exists():
            if not os.access(target, os.W_OK):
                raise PermissionError(0, "it is read-only")
            shutil.copymode(target, draft)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise FormpenError(f"cannot write {given}: {error.strerror or error}.") from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
