"""Random changes to a small tree, by shell commands and by file tools."""

import os
import stat
from contextlib import suppress
from threading import Event

from pycoded.errors import ToolError

PATHS = ["a", "b", "d", "d/a", "d/e", "d/e/a", "f/a"]
COMMANDS = [
    *["rm -rf {0}; mkdir -p $(dirname {0}); echo {text} > {0}"] * 3,
    "[ -L {0} ] || echo {text} > {0}",
    "rm -rf {0}",
    "mv {0} {1}",
    "[ -f {0} ] && chmod {mode} {0}",
    "ln -s nowhere{text} {0}",
    "mkdir -p {0}",
]


def tree(root):
    found = {}
    for path in root.rglob("*"):
        if path.is_symlink():
            node = ("link", None, os.fsencode(os.readlink(path)))
        else:
            mode = stat.S_IMODE(path.stat().st_mode)
            node = ("directory", mode, None) if path.is_dir() else ("file", mode, path.read_bytes())
        found[str(path.relative_to(root))] = node
    return found


def use_tool(workspace, chance, paths=PATHS):
    path, other = chance.sample(paths, 2)
    with suppress(ToolError, OSError):
        workspace.files.read(path, 1, 100, 1000, Event())
    with suppress(ToolError, OSError):
        action = chance.choice(["write", "write", "move", "delete"])
        arguments = {"write": [f"{chance.randrange(3)}\n"], "move": [other], "delete": []}[action]
        getattr(workspace.files, action)(path, *arguments)
    workspace.apply(workspace.staging.close())
