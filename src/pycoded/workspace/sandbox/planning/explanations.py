"""Which of the paths in a failed command's output the plan hides, locks or lacks."""

import os
import re
from collections.abc import Iterator
from itertools import islice

from pycoded.workspace.disk import is_within, links_to
from pycoded.workspace.sandbox.plan import Place, Plan
from pycoded.workspace.sandbox.planning.layout import Layout, shows_the_real

MAX_PATHS = 400  # looked at, from the end of the output
MAX_EXPLAINED = 8
ABSENT = "it is outside the project, so it does not exist in the sandbox"

_QUOTED = re.compile(r"""['"`‘]([^'"`‘’\n]{1,1024})['"`’]""")
_BARE = re.compile(r"""[^\s'"`‘’<>()\[\]{},;:=|]{1,1024}""")
_SPEAKER = re.compile(r"^\S*/s?bin/[^\s/]+: ")  # as in `/bin/bash: line 1: …`
# Any traceback names read-only files, so one counts only beside the system's words for a refusal.
_REFUSAL = re.compile(r"read-?only|EROFS|busy|denied|EACCES|not permitted|EPERM|cross-device|EXDEV", re.IGNORECASE)
_ALWAYS_THERE = re.compile(r"/proc(/.*)?|/dev(/(null|zero|full|u?random|tty|ptmx|std\w+|(fd|pts|shm)(/.*)?))?|/+")


def explain(plan: Plan, output: str) -> list[Place]:
    layout = Layout({place.path: place for place in plan.places})
    found: dict[str, Place] = {}
    for word, is_refused in islice(dict.fromkeys(_words(output.replace("\0", ""))), MAX_PATHS):
        path = os.path.join(plan.folder, os.path.expanduser(word) if word[:2] == "~/" else word)
        if place := _obstacle(layout, os.path.realpath(path), is_refused) or _absent_on_the_way(layout, path):
            found.setdefault(place.path, place)
    return list(found.values())[:MAX_EXPLAINED]


def _words(output: str) -> Iterator[tuple[str, bool]]:
    """Each that may be a path, with whether its line speaks of a refusal."""
    for line in (_SPEAKER.sub("", each) for each in reversed(output.splitlines())):
        is_refused = _REFUSAL.search(line) is not None
        quoted, bare = _QUOTED.findall(line), (word.rstrip(".") for word in _BARE.findall(line))
        words = (*quoted, *(word for word in bare if is_refused or "/" in word or "." in word))
        yield from ((word, is_refused) for word in words if word and not _ALWAYS_THERE.fullmatch(word))


def _absent_on_the_way(layout: Layout, path: str) -> Place | None:
    """A link that is not there inside, though its target is, as in a venv kept outside the project; or its folder."""
    steps = (step for link in links_to(path) for step in (os.path.dirname(link), link) if os.path.exists(path))
    return next(filter(None, (_obstacle(layout, step, False) for step in steps)), None)


def _obstacle(layout: Layout, path: str, is_refused: bool) -> Place | None:
    place = layout.at(path)
    if place and place.kind in ("hidden", "readable"):
        return place if is_refused or not shows_the_real(place) else None
    is_private = place is not None and bool(place.source) and os.path.lexists(place.source + path[len(place.path) :])
    if shows_the_real(place) or is_private or any(is_within(shown, path) for shown in layout.by_path):
        return None
    is_new = is_refused and place is None and os.path.isdir(os.path.dirname(path))  # in a folder that exists outside
    return Place("hidden", path, why=ABSENT) if is_new or os.path.lexists(path) else None
