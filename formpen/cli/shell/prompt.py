"""The loop that reads lines, which no error ends."""

import contextlib
import os
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

from formpen.cli.messages import report_error
from formpen.cli.shell.completion import FormulaCompleter, is_unfinished
from formpen.cli.shell.workspace import Workspace
from formpen.cli.terminal import show
from formpen.errors import FormpenError, FormpenWarning
from formpen.text.phrases import counted


def converse(workspace: Workspace) -> None:
    interactive = sys.stdin.isatty() and sys.stdout.isatty()
    next_line = _prompt(workspace) if interactive else _piped_line
    # By default Python gives a warning once, but it holds for each fit that raises it.
    warnings.simplefilter("always", FormpenWarning)
    failures = 0
    while True:
        try:
            line = next_line()
        except KeyboardInterrupt:
            if not interactive:
                raise
            continue
        except EOFError:
            break
        if line.strip() in ("quit", "exit"):
            break
        try:
            workspace.execute(line)
        except KeyboardInterrupt:
            if not interactive:
                raise
            show("\nStopped.", sys.stderr)
        except BrokenPipeError:
            raise
        except Exception as error:
            report_error(error)
            failures += 1
        if interactive and line.strip():
            show("", sys.stdout)
    if failures and not interactive:
        raise FormpenError(f"{counted(failures, 'line')} failed.")


def _piped_line() -> str:
    text = input()
    with contextlib.suppress(EOFError):
        while is_unfinished(text):
            text += "\n" + input()
    return text


def _prompt(workspace: Workspace) -> Callable[[], str]:
    table = workspace.table
    show(
        f"{workspace.path.name}: {counted(len(table.index), 'row')}, "
        f"{counted(len(table.names), 'column')}. Type a formula, or help. Tab completes.",
        sys.stdout,
    )
    keys = KeyBindings()

    @keys.add("enter")
    def enter(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if is_unfinished(buffer.text) and buffer.document.is_cursor_at_the_end:
            buffer.insert_text("\n")
        else:
            buffer.validate_and_handle()

    session: PromptSession[str] = PromptSession(
        "formpen> ",
        multiline=True,
        prompt_continuation="     ... ",
        key_bindings=keys,
        history=_history(),
        completer=FormulaCompleter(table.names, [*workspace.commands, "quit"]),
        complete_while_typing=False,
    )
    return session.prompt


def _history() -> History:
    try:
        folder = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
        path = folder / "formpen" / "history"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o600)
    except OSError, RuntimeError:
        return InMemoryHistory()
    return FileHistory(path)
