"""The standing instructions of the user and the project: AGENTS.md, or else CLAUDE.md, in each folder."""

import codecs
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pycoded.config import user_directory
from pycoded.errors import PycodedError
from pycoded.workspace import nofollow
from pycoded.workspace.paths import check_links

NAMES = ("agents.md", "claude.md")
MAX_BYTES = 32 * 1024  # of each file


@dataclass
class Instructions:
    sections: list[str] = field(default_factory=list)  # from the most general to the nearest
    problems: list[str] = field(default_factory=list)  # each names a file that was cut or skipped


def read_instructions(root: Path) -> Instructions:
    """The user's, then those from the top of the repository down to `root`."""
    upwards = [root, *root.parents]
    top = next((folder for folder in upwards if os.path.lexists(folder / ".git")), root)
    # The user's own file may link anywhere, as dotfile managers make it do.
    places = [(user_directory(), Path(root.anchor), f"~/{user_directory().name}")]
    places += [(folder, top, os.path.relpath(folder, root)) for folder in upwards[upwards.index(top) :: -1]]
    found, seen = Instructions(), set()
    for folder, boundary, shown in places:
        for path in instruction_files(folder):
            label = str(Path(shown, path.name))
            try:
                text, is_cut = _read(check_links(boundary, path))
            except (PycodedError, OSError) as error:
                reason = error.strerror if isinstance(error, OSError) else error
                found.problems.append(f"{label} was skipped: {reason}.")
                continue
            if not text:
                continue
            if text not in seen:
                seen.add(text)
                found.sections.append(f"## {label}\n{text}")
                if is_cut:
                    found.problems.append(f"{label} was cut at the limit of {MAX_BYTES >> 10} KiB.")
            break
    return found


def instruction_files(folder: Path) -> list[Path]:
    """In order of preference."""
    with suppress(OSError):
        names = sorted(name for name in os.listdir(folder) if name.lower() in NAMES)
        return [folder / name for name in sorted(names, key=str.lower)]
    return []


def _read(path: Path) -> tuple[str, bool]:
    """Return the text, and whether it was cut."""
    with nofollow.open_regular(path) as file:
        content, is_cut = file.read(MAX_BYTES), bool(file.read(1))
    if b"\0" in content:
        raise PycodedError("it is not UTF-8 text")
    return codecs.decode(content, "utf-8-sig", "replace").replace("\r\n", "\n").strip(), is_cut
