"""Guards the files that reach the provider unasked. A project's author chooses where their links lead."""

import os
from pathlib import Path

from pycoded.errors import PycodedError
from pycoded.workspace.secrets import Secrets


def check_links(root: Path, path: Path) -> None:
    target = Path(os.path.realpath(path))
    if not target.is_relative_to(root):
        raise PycodedError("it links outside the project")
    if Secrets().is_secret(str(target.relative_to(root))):
        raise PycodedError("it links to a file that may hold secrets")
