"""Walks the project in sorted order, as it would be with the open ChangeSet applied."""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from threading import Event

from pycoded.errors import ToolError
from pycoded.workspace.cancellation import stop_if
from pycoded.workspace.disk import parents
from pycoded.workspace.git import Git
from pycoded.workspace.globs import compile_glob
from pycoded.workspace.ignore import MAX_IGNORE_BYTES, Ignores, rules_above
from pycoded.workspace.pipeline import ExecutionPipeline
from pycoded.workspace.secrets import Secrets
from pycoded.workspace.staging import Staging

SCAN_SECONDS = 10.0
SKIPPED_FOLDERS = frozenset({".bundle", "node_modules", "vendor", ".venv", "__pycache__"})


@dataclass
class Scan:
    """What to look at, and what got in the way."""

    path: str = "."
    glob: str = ""
    include_ignored: bool = False
    cancelled: Event = field(default_factory=Event)
    deadline: float = field(default_factory=lambda: time.monotonic() + SCAN_SECONDS)
    is_truncated: bool = False  # the deadline passed, so absence is unproven
    skipped: int = 0  # files that could not be searched
    withheld: list[str] = field(default_factory=list)  # files left out as secret

    def must_stop(self) -> bool:
        stop_if(self.cancelled)
        if time.monotonic() > self.deadline:  # several threads ask, so it is never set back
            self.is_truncated = True
        return self.is_truncated


class Scanner:
    def __init__(self, pipeline: ExecutionPipeline, staging: Staging, secrets: Secrets, git: Git) -> None:
        self._git = git
        self.root = pipeline.root
        self.staging = staging
        self._pipeline = pipeline
        self._secrets = secrets

    def files(self, scan: Scan) -> Iterator[str]:
        """Regular files, relative to the root, without links, secrets or `.git`."""
        start = self._pipeline.for_reading(scan.path)
        kind = self.staging.kind(start)
        if kind == "file":
            return iter([start])
        if kind != "directory":
            raise ToolError(f"{scan.path} {'does not exist' if kind is None else 'is not a file or directory'}.")
        above, ignores = rules_above(self.root, self._git.user_excludes)
        found = self._walk(scan, start, above, None if scan.include_ignored else self._rules_for(start, above, ignores))
        if not scan.glob:
            return found
        glob, skip = compile_glob(scan.glob), len(_prefix(start))
        return (path for path in found if glob.matching(os.fsencode(path[skip:])))

    def _rules_for(self, start: str, above: str, ignores: Ignores) -> Ignores | None:
        """None when `start` lies in a skipped folder: asking for one lifts the skips."""
        for folder in [*parents(start), start] if start else []:
            parent, _, name = folder.rpartition("/")
            ignores = self._with_own_rules(parent, above, ignores)
            if name in SKIPPED_FOLDERS or ignores.match(above + folder, True):
                return None
        return ignores

    def _with_own_rules(self, folder: str, above: str, ignores: Ignores) -> Ignores:
        path = _prefix(folder) + ".gitignore"
        try:
            if self.staging.kind(path) != "file":
                return ignores
            return ignores.with_file(above + _prefix(folder), self.staging.read(path, 0, MAX_IGNORE_BYTES))
        except OSError:
            return ignores

    def _walk(self, scan: Scan, start: str, above: str, rules: Ignores | None) -> Iterator[str]:
        pending, is_withheld = [(start, True, rules)], self._secrets.withholding()
        while pending:
            path, is_directory, ignores = pending.pop()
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
            if ignores and ".gitignore" in entries:
                ignores = self._with_own_rules(path, above, ignores)
            prefix = _prefix(path)
            for name in sorted(entries, reverse=True):
                child, kind = prefix + name, entries[name]
                if kind == "file":
                    is_wanted = not is_withheld(child)
                else:
                    is_wanted = kind == "directory" and not (ignores and name in SKIPPED_FOLDERS)
                if is_wanted and name != ".git" and not (ignores and ignores.match(above + child, kind != "file")):
                    pending.append((child, kind != "file", ignores))


def _prefix(folder: str) -> str:
    return f"{folder}/" if folder else ""
