"""Guards the files that reach the provider unasked. A project's author chooses where their links lead."""

import os
from pathlib import Path

from pycoded.errors import PycodedError
from pycoded.workspace.secrets import head_of, holds_secret, is_secret_name


def check_links(root: Path, path: Path) -> None:
    target = Path(os.path.realpath(path))
    if not target.is_relative_to(root):
        raise PycodedError("it links outside the project")
    if is_secret_name(str(target)) or holds_secret(head_of(target)):
        raise PycodedError("it links to a file that may hold secrets")
