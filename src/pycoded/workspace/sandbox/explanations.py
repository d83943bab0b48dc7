"""Which of the paths in a failed command's output the plan hides, locks or lacks."""

import os
import re
from collections.abc import Iterator
from itertools import islice

from pycoded.workspace.disk import is_within
from pycoded.workspace.sandbox.layout import Layout, shows_the_real
from pycoded.workspace.sandbox.plan import Place, Plan

MAX_PATHS = 400  # looked at, from the end of the output
MAX_EXPLAINED = 8
ABSENT = "it is outside the project, so it does not exist in the sandbox"

_QUOTED = re.compile(r"""['"`‘]([^'"`‘’\n]{1,1024})['"`’]""")
_BARE = re.compile(r"""[^\s'"`‘’<>()\[\]{},;:=|]{1,1024}""")
# Any traceback names read-only files, so one counts only beside the system's words for a refusal.
_REFUSAL = re.compile(
    r"read-?only|EROFS|busy|denied|EACCES|not permitted|EPERM|cross-device|EXDEV|could not (write|set)", re.I
)


def explain(plan: Plan, output: str) -> list[Place]:
    layout = Layout({place.path: place for place in plan.places})
    found: dict[str, Place] = {}
    for word, is_refused in islice(dict.fromkeys(_words(output.replace("\0", ""))), MAX_PATHS):
        path = os.path.realpath(os.path.join(plan.folder, os.path.expanduser(word) if word[:2] == "~/" else word))
        if place := _obstacle(layout, path, is_refused):
            found.setdefault(place.path, place)
    return list(found.values())[:MAX_EXPLAINED]


def _words(output: str) -> Iterator[tuple[str, bool]]:
    """Each that may be a path, with whether its line or the next speaks of a refusal."""
    is_next_refused = False
    for line in reversed(output.splitlines()):
        is_refused = _REFUSAL.search(line) is not None
        quoted, bare = _QUOTED.findall(line), (word.rstrip(".") for word in _BARE.findall(line))
        for word in (*quoted, *(word for word in bare if is_refused or "/" in word or "." in word)):
            if word.strip("/"):
                yield word, is_refused or (is_next_refused and not line.lstrip().startswith(("File ", "at ")))
        is_next_refused = is_refused


def _obstacle(layout: Layout, path: str, is_refused: bool) -> Place | None:
    place = layout.at(path)
    if place and place.kind in ("hidden", "readable"):
        if place.kind == "hidden" or place.source:
            return place
        is_there = os.path.lexists(path) or (
            "/" in path[len(place.path) + 1 :] and os.path.isdir(os.path.dirname(path))
        )
        is_named = is_there or os.path.dirname(path) != place.path or "." in os.path.basename(path)
        return place if is_refused and is_named else None
    if shows_the_real(place) or path.startswith(("/proc/", "/dev/fd/", "/dev/pts/", "/dev/shm/")) or _is_basic(path):
        return None
    if place and place.source and os.path.lexists(place.source + path.removeprefix(place.path)):
        return None
    if any(is_within(shown, path) for shown in layout.by_path):
        return None
    if os.path.lexists(path) or (is_refused and place is None and os.path.isdir(os.path.dirname(path))):
        return Place("hidden", path, why=ABSENT)
    return None


def _is_basic(path: str) -> bool:
    return path in ("/proc", "/dev") or path.removeprefix("/dev/") in (
        "null",
        "zero",
        "full",
        "random",
        "urandom",
        "tty",
    )
