"""Editing the draft in the user's own editor."""

import os
import signal
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from textual.app import App, SuspendNotSupported

from pycoded.masking import encodable
from pycoded.tui.prompt.editor import Editor
from pycoded.tui.prompt.pastes import MAX_MESSAGE

_NOT_FOUND = 127
# The editor shares our terminal, so its Ctrl+C, Ctrl+\ and Ctrl+Z reach us too.
_WHILE_EDITING = {signal.SIGINT: signal.SIG_IGN, signal.SIGQUIT: signal.SIG_IGN, signal.SIGTSTP: signal.SIG_DFL}


def edit_externally(app: App[Any], editor: Editor) -> str:
    """Return what went wrong, if anything did."""
    if not (command := os.environ.get("VISUAL", "").strip() or os.environ.get("EDITOR", "").strip()):
        return "Set VISUAL or EDITOR to edit the draft outside"
    before = editor.typed()
    try:
        with tempfile.TemporaryDirectory(prefix="pycoded-") as folder, ExitStack() as suspension:
            path = Path(folder, "message.md")
            path.write_text(encodable(before), "utf-8")
            # Not `with app.suspend()`, which stays suspended if an exception passes through it.
            suspended = app.suspend()
            suspended.__enter__()
            suspension.callback(suspended.__exit__, None, None, None)
            status = _run(command, path)
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                text = file.read(MAX_MESSAGE + 1)
    except (OSError, SuspendNotSupported) as error:
        return f"The draft is unchanged: {error}"
    if len(text) > MAX_MESSAGE:
        return f"The draft is unchanged: the limit is {MAX_MESSAGE:,} characters"
    if is_changed := text.rstrip("\n") != before:
        editor.draft.set(editor.as_draft(text.rstrip("\n"), before.own_paths))
    if status and is_changed:
        editor.draft.undo()
        return f"The editor failed (status {status}): Ctrl+R takes what it saved"
    if status == _NOT_FOUND:
        return "The editor in VISUAL or EDITOR was not found"
    return f"The editor failed (status {status})" if status else ""


def _run(command: str, path: Path) -> int:
    """Through a shell, as git does, so that the variable may hold arguments and quotes."""
    with subprocess.Popen(["/bin/sh", "-c", f'{command} "$1"', "editor", path]) as process, ExitStack() as handlers:
        for number, handler in _WHILE_EDITING.items():
            handlers.callback(signal.signal, number, signal.signal(number, handler))
        return process.wait()
