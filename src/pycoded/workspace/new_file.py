"""A file that the user asked pycoded itself to write. No turn owns it, so no undo removes it."""

import os

from pycoded.atomic import write_atomically
from pycoded.errors import PycodedError
from pycoded.workspace.pipeline import ExecutionPipeline


def write_new_file(pipeline: ExecutionPipeline, name: str, text: str, command: str) -> str:
    """Return its path inside the root. `command` is how the user can try another name."""
    path = pipeline.for_writing(name)
    target = pipeline.root / path
    if os.path.lexists(target):
        raise PycodedError(f"{path} already exists. Give another name: {command} FILE")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(target, text.encode())
    except OSError as error:
        raise PycodedError(f"Cannot write {path}: {error.strerror}.") from None
    return path
