"""A source's work on one ChangeSet, in the background, and the new errors that it has found so far."""

import os
import re
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING

from pycoded.text.cutting import shorten
from pycoded.text.masking import encodable
from pycoded.workspace.diagnostics.novelty import new_findings
from pycoded.workspace.diagnostics.source import Edit, Finding, Judgement, Source
from pycoded.workspace.disk import stamp_at
from pycoded.workspace.edit.changes import ChangeSet, Node
from pycoded.workspace.edit.decoding import is_binary
from pycoded.workspace.secrets import holds_secret

if TYPE_CHECKING:
    from pycoded.workspace.project import Project

MAX_FINDINGS = 1000  # kept of one source
MESSAGE_CHARACTERS = 200
HIDDEN_FILE = "[a hidden file]"
_NAME = re.compile(r"[\w.~@+/-]*[\w~]")


class Examination:
    """It starts at once. `found` is safe to show: masked, short, and silent on secret and denied files."""

    def __init__(
        self,
        source: Source,
        changes: ChangeSet,
        project: "Project",
        mask: Callable[[str], str],
        on_crash: Callable[[Exception], None],
    ) -> None:
        self.found: tuple[Finding, ...] = ()
        self.finished = threading.Event()
        self.on_change: Callable[[], None] = lambda: None  # called on its own thread
        self.started = time.monotonic()
        self._started_ns = time.time_ns()
        self._sides = _sides_of(changes)
        self._project = project
        self._mask = mask
        self._dropped = threading.Event()
        self._is_denied = project.secrets.denying()
        # Each report repeats the findings of the one before.
        self._is_hidden, self._cleaned = cache(self._must_hide), cache(self._clean)
        work = partial(self._run, source, changes, on_crash)
        threading.Thread(target=work, name="pycoded-diagnostics", daemon=True).start()

    def drop(self) -> None:
        self._dropped.set()

    def holds_for(self, changes: ChangeSet) -> bool:
        """Whether it judges these very texts, and no file that it faults has since been changed or denied."""
        others = {finding.path for finding in self.found} - self._sides.keys()
        stamps = (stamp_at(self._project.root / path) for path in others)
        is_outdated = any(not stamp or self._started_ns < stamp[0] <= time.time_ns() for stamp in stamps)
        is_denied = any(map(self._project.secrets.denying(), {finding.path for finding in self.found}))
        return self._sides == _sides_of(changes) and not (is_outdated or is_denied)

    def _run(self, source: Source, changes: ChangeSet, on_crash: Callable[[Exception], None]) -> None:
        try:
            if edits := self._edits_in(changes):
                source.judge(edits, partial(self._take, edits), self._dropped)
        except Exception as error:
            on_crash(error)
        finally:
            self.finished.set()

    def _edits_in(self, changes: ChangeSet) -> list[Edit]:
        is_hidden = self._is_hidden
        texts = {path: sides for path, sides in self._sides.items() if sides != (None, None) and not is_hidden(path)}
        moves = {move.path: old for old, move in changes.moves.items() if old in texts and move.path in texts}
        left = set(moves.values())
        return [
            Edit(path, texts[moves.get(path, path)][0], after, moves.get(path, ""))
            for path, (_, after) in texts.items()
            if path not in left
        ]

    def _take(self, edits: Sequence[Edit], judgement: Judgement) -> None:
        if self._dropped.is_set():
            return
        is_hidden, bounds = self._is_hidden, self._project.bounds
        new = [it for it in new_findings(edits, judgement) if bounds.top_of(it.path) is not None]
        new.sort(key=lambda it: (it.path not in self._sides, it.path, it.line, it.column))
        shown = [finding for finding in new if not is_hidden(finding.path)][:MAX_FINDINGS]
        found = tuple(map(self._cleaned, shown))
        if found != self.found:
            self.found = found
            self.on_change()

    def _must_hide(self, path: str) -> bool:
        root, secrets = self._project.root, self._project.secrets
        names = {path, os.path.relpath(os.path.realpath(root / path), root)}
        texts = filter(None, self._sides.get(path, ()))
        return any(self._is_denied(name) or secrets.is_secret(name) for name in names) or any(map(holds_secret, texts))

    def _clean(self, finding: Finding) -> Finding:
        """A message may quote code, and name another file. `self.key` is no file, so a name must exist to be hidden."""
        root = self._project.root

        def unless_hidden(name: re.Match[str]) -> str:
            places = {root / name[0], (root / finding.path).parent / name[0]} if {".", "/"} & set(name[0]) else ()
            paths = (os.path.relpath(place, root) for place in places if os.path.lexists(place))
            return HIDDEN_FILE if any(map(self._is_hidden, paths)) else name[0]

        def fit(text: str) -> str:
            words = shorten(" ".join(self._mask(encodable(text)).split()), 4 * MESSAGE_CHARACTERS)
            return shorten(_NAME.sub(unless_hidden, words), MESSAGE_CHARACTERS)

        return finding._replace(message=fit(finding.message), code=fit(finding.code))


class LiveFindings:
    """What all sources have found in the changes under review. It grows while the review is open."""

    def __init__(self, examinations: Sequence[Examination]) -> None:
        self._examinations = examinations

    @property
    def found(self) -> tuple[Finding, ...]:
        return without_echoes((finding for each in self._examinations for finding in each.found), {})

    def watch(self, on_change: Callable[[], None]) -> None:
        """It is called from any thread."""
        for each in self._examinations:
            each.on_change = on_change


def without_echoes(findings: Iterable[Finding], speakers: dict[tuple[str, int], str]) -> tuple[Finding, ...]:
    """Sources repeat each other, so the first to fault a line speaks for it, and says each thing once.

    `speakers` has those that are known already, by path and line, and gains the others.
    """
    heard = [it for it in findings if speakers.setdefault((it.path, it.line), it.source) == it.source]
    return tuple({it._replace(column=0): it for it in reversed(heard)}.values())[::-1]


def _sides_of(changes: ChangeSet) -> dict[str, tuple[bytes | None, bytes | None]]:
    return {change.path: (_text_of(change.before), _text_of(change.after)) for change in changes}


def _text_of(node: Node | None) -> bytes | None:
    return node.content if node and node.kind == "file" and not node.large and not is_binary(node.content) else None
