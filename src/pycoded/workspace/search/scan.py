"""Walks the project in sorted order, as it would be with the open ChangeSet applied."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from threading import Event
from typing import Literal

from msgspec import Struct, field

from pycoded.errors import ToolError
from pycoded.text.masking import Mask
from pycoded.workspace.cancellation import stop_if
from pycoded.workspace.disk import MAX_SMALL_FILE_BYTES
from pycoded.workspace.edit.staging import Staging
from pycoded.workspace.inventory import Area, Inventory
from pycoded.workspace.paths.near_names import missing
from pycoded.workspace.paths.pipeline import ExecutionPipeline
from pycoded.workspace.search.globs import compile_glob
from pycoded.workspace.secrets import Secrets

SCAN_SECONDS = 10.0
REPOSITORY_DEPTH = 3  # levels of an ignored folder in which a repository is looked for; a data set below is not listed
OutputMode = Literal["content", "files_with_matches", "count"]


class Scan(Struct):
    """What to look at, and what got in the way."""

    path: str = "."
    glob: str = ""
    include_ignored: bool = False
    cancelled: Event = field(default_factory=Event)
    deadline: float = field(default_factory=lambda: time.monotonic() + SCAN_SECONDS)
    is_one_file: bool = False  # `path` names a file, which has been approved if it is secret
    is_truncated: bool = False  # the deadline passed, so absence is unproven
    skipped: int = 0  # files that could not be searched
    withheld: list[str] = field(default_factory=list)  # files left out as secret

    def must_stop(self) -> bool:
        stop_if(self.cancelled)
        if time.monotonic() > self.deadline:  # several threads ask, so it is never set back
            self.is_truncated = True
        return self.is_truncated


class Scanner:
    def __init__(
        self, pipeline: ExecutionPipeline, staging: Staging, secrets: Secrets, inventory: Inventory, mask: Mask
    ) -> None:
        self.mask = mask  # for text that is cut, since no piece of a credential is recognised later
        self.staging = staging
        self._pipeline = pipeline
        self._secrets = secrets
        self._inventory = inventory

    def files(self, scan: Scan) -> Iterator[str]:
        """Source files, relative to the root, without links, secrets or `.git`."""
        start = self._pipeline.for_reading(scan.path)
        kind = self.staging.kind(start)
        if kind == "file":
            scan.is_one_file = True
            return iter([start])
        if kind is None:
            raise missing(self.staging, start, scan.path)
        if kind != "directory":
            raise ToolError(f"{scan.path} is not a file or directory.")
        found = self._walk(scan, start, None if scan.include_ignored else self._area_of(start))
        if scan.glob:
            glob, skip = compile_glob(scan.glob), len(_prefix(start))
            found = (path for path in found if glob.matching(os.fsencode(path[skip:])))
        return self._without_secrets(scan, found)

    def _without_secrets(self, scan: Scan, paths: Iterator[str]) -> Iterator[str]:
        is_withheld = self._secrets.withholding()
        for path in paths:
            if not is_withheld(path):
                yield path
            elif self._secrets.has_secret_name(path):
                scan.withheld.append(path)

    def _area_of(self, start: str) -> Area | None:
        """None when `start` lies in a folder that scans skip: asking for one lifts the skips."""
        if start.startswith("/") and self.staging.location(start) != start:
            return None  # in the sandbox's own /tmp, where the inventory cannot look
        area = self._inventory.reach(start, self._with_own_rules)
        return None if area.ignored_depth or area.needs_no_rule else area

    def _with_own_rules(self, area: Area) -> Area:
        path = area.prefix + ".gitignore"
        with suppress(OSError):
            if self.staging.kind(path) == "file":
                return area.with_rules(self.staging.read(path, 0, MAX_SMALL_FILE_BYTES))
        return area

    def _walk(self, scan: Scan, start: str, first: Area | None) -> Iterator[str]:
        """A folder with no Area is scanned whole."""
        pending = [(start, True, first)]
        while pending:
            path, is_directory, area = pending.pop()
            if not is_directory:
                yield path
                continue
            if scan.must_stop():
                return
            try:
                entries = self.staging.entries(path)
            except OSError:
                scan.skipped += 1
                continue
            if area and ".gitignore" in entries:
                area = self._with_own_rules(area)
            prefix, has_source = _prefix(path), not area or area.category == "source"
            for name in sorted(entries.keys() - {".git"}, reverse=True):
                child, kind = prefix + name, entries[name]
                if kind == "file" and has_source and (not area or area.category_of(name) == "source"):
                    pending.append((child, False, None))
                elif kind == "directory":
                    inner = area and self._inventory.below(area, name)
                    if not inner or _may_hold_source(inner):
                        pending.append((child, True, inner))


def _may_hold_source(area: Area) -> bool:
    category = area.category
    return category == "source" or (category == "data" and area.ignored_depth < REPOSITORY_DEPTH)


def _prefix(folder: str) -> str:
    return folder if folder in ("", "/") else f"{folder}/"
