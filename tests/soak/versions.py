"""A project whose files are large, and differ on every line between their two versions, so that a torn one shows."""

import os

from support.server import Call, Reply

PLAIN = [f"{folder}file{number}.txt" for folder in ("", "src/") for number in range(4)]
LINKED = "linked.txt"
NAMES = [*PLAIN, LINKED]
OLD, NEW = "old", "newer"


def text(name, version):
    return f"{version} {name} {'.' * 200}\n".encode() * (4000 if name == LINKED else 300)


def lay_out(root):
    (root / "src").mkdir(parents=True)
    for name in NAMES:
        (root / name).write_bytes(text(name, OLD))
    os.link(root / LINKED, root / "twin.txt")


def versions(root, names=NAMES):
    """The versions that the files hold, with the name of any that holds neither."""
    found = ((name, (root / name).read_bytes()) for name in names)
    return {next((each for each in (OLD, NEW) if data == text(name, each)), f"torn {name}") for name, data in found}


def strays(root):
    return [name for folder in (root, root / "src") for name in os.listdir(folder) if name.endswith(".tmp")]


def edits(old=OLD, new=NEW):
    """One reply that changes every file."""
    reads = [Call("read_file", {"path": name, "max_lines": 1}) for name in NAMES]
    change = {"old_text": old, "new_text": new, "replace_all": True}
    return Reply(calls=[*reads, *(Call("edit_file", {"path": name, **change}) for name in NAMES)])
