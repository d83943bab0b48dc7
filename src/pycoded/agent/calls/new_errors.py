"""Tells the model, once, of the errors that its edits brought: in a result, or later in a note.

A reply's results reach the model together, so they are judged at its end, from what the files held before it and what
the disk holds now. Rejections, formatters, later edits and undos then need no cases of their own.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice, zip_longest
from typing import TYPE_CHECKING

from msgspec import Struct, field

from pycoded.agent.events import Listener, Notice
from pycoded.crash_log import explain
from pycoded.errors import ToolError
from pycoded.text.masking import Gate
from pycoded.wording import counted
from pycoded.workspace.disk import node_at
from pycoded.workspace.edit.changes import ChangeSet, FileChange, Node
from pycoded.workspace.workspace import Workspace

if TYPE_CHECKING:  # loaded only once a file that some source knows is edited
    from pycoded.workspace.diagnostics.examination import Examination, LiveFindings
    from pycoded.workspace.diagnostics.source import Finding, Source

WAIT_SECONDS = 1
LISTED_FINDINGS = 10
NOTICED_FINDINGS = 3


class _Untold(Struct):
    """Edits on which one source has yet to say its last word."""

    before: dict[str, Node | None] = field(default_factory=dict)
    examination: "Examination | None" = None
    preview: "Examination | None" = None  # begun for a review, and of use if all was written as shown
    told: Counter[Hashable] = field(default_factory=Counter)

    def drop(self, but: "Examination | None" = None) -> None:
        for each in (self.examination, self.preview):
            if each and each is not but:
                each.drop()
        self.examination, self.preview = but, None


class NewErrors:
    """One agent's. It belongs to that agent's loop."""

    def __init__(self, workspace: Workspace, gate: Gate, emit: Listener) -> None:
        self._workspace = workspace
        self._gate = gate
        self._emit = emit
        self._untold: dict[Source, _Untold] = {}
        self._speakers: dict[tuple[str, int], str] = {}  # since the last edit, the source that was heard on each line
        self._warmed: set[str] = set()
        self._crashed: set[Source] = set()
        self._last_command: object = None  # the latest step that changed files, and was no file tool's
        self._writer = ""  # the id of the reply's last call to write a file that a source knows

    def warm(self) -> None:
        """Have the sources of the files that were read start up while the model writes."""
        for path in self._workspace.ledger.paths:
            if path not in self._warmed:
                self._warmed.add(path)
                for source in self._sources:
                    if source.knows(path):
                        source.warm(path)

    def preview(self, changes: ChangeSet) -> "LiveFindings | None":
        """Start judging staged changes, for their review."""
        self._drop_if_commands_wrote()
        examinations = []
        for source, known in self._by_source(changes):
            untold = self._untold.setdefault(source, _Untold())
            untold.drop(but=untold.examination)
            untold.preview = self._examine(source, known)
            examinations.append(untold.preview)
        if not examinations:
            return None
        from pycoded.workspace.diagnostics.examination import LiveFindings

        return LiveFindings(examinations)

    def note_written(self, changes: ChangeSet, writers: Sequence[tuple[str, str]]) -> None:
        """`writers` has each path with the id of a call that staged it, in the order of the calls."""
        paths = set()
        self._speakers.clear()
        for source, known in self._by_source(changes):
            before = self._untold.setdefault(source, _Untold()).before
            for change in known:
                before.setdefault(change.path, change.before)
                paths.add(change.path)
        self._writer = next((call for path, call in reversed(writers) if path in paths), self._writer)

    def end_reply(self) -> str:
        """Stop judging what was not written. Return the id of the call whose result should have the errors, if any."""
        for source in [source for source, untold in self._untold.items() if not untold.before]:
            self._untold.pop(source).drop()
        writer, self._writer = self._writer, ""
        return writer

    async def for_result(self) -> str:
        return self._tell(await self._take(WAIT_SECONDS), "after this reply's edits")

    async def for_note(self) -> str:
        """What came too late for a result. It waits for nothing."""
        return self._tell(await self._take(0), "from your earlier edits") if self._untold else ""

    def take_over(self, subagents: "NewErrors") -> None:
        """What a subagent that has ended was never told is told here."""
        while subagents._untold:
            source, theirs = subagents._untold.popitem()
            if own := self._untold.get(source):
                own.before, own.told = theirs.before | own.before, own.told + theirs.told
                theirs.drop()
            else:
                self._untold[source] = theirs

    def forget(self) -> None:
        """The conversation no longer holds the edits."""
        while self._untold:
            self._untold.popitem()[1].drop()

    @property
    def _sources(self) -> "list[Source]":
        return [source for source in self._workspace.project.diagnostics if source not in self._crashed]

    def _by_source(self, changes: ChangeSet) -> "Iterable[tuple[Source, ChangeSet]]":
        parts = ((it, tuple(change for change in changes if it.knows(change.path))) for it in self._sources)
        return [(source, ChangeSet(known)) for source, known in parts if known]

    def _examine(self, source: "Source", changes: ChangeSet) -> "Examination":
        from pycoded.workspace.diagnostics.examination import Examination

        return Examination(source, changes, self._workspace.project, self._gate.mask, partial(self._give_up, source))

    def _give_up(self, source: "Source", error: Exception) -> None:
        if source not in self._crashed:
            self._crashed.add(source)
            self._emit(Notice(f"A check for new errors has stopped. {explain(error, self._gate)}", "warning"))

    def _drop_if_commands_wrote(self) -> None:
        """A command may have made what was missing, such as a generated module."""
        steps = reversed(self._workspace.record.steps)
        last = next((step for step in steps if step.source != "tool" and step.changes), self._last_command)
        if last is not self._last_command:
            self._last_command = last
            for untold in self._untold.values():
                untold.drop()

    async def _take(self, seconds: float) -> "Sequence[Finding]":
        from pycoded.workspace.diagnostics.examination import without_echoes
        from pycoded.workspace.diagnostics.novelty import kind_of

        running = await self._catch_up()
        if seconds and not all(each.finished.is_set() for each in running):
            await asyncio.to_thread(_wait, running, seconds)
            if any(each.found for each in running):
                await self._catch_up()
        fresh = []
        for source in [it for it in self._workspace.project.diagnostics if it in self._untold]:
            untold, seen = self._untold[source], Counter[Hashable]()
            if not untold.examination or untold.examination.finished.is_set():  # asked first, so `found` is final
                del self._untold[source]
            for finding in untold.examination.found if untold.examination else ():
                seen[key := (finding.path, kind_of(finding))] += 1
                if seen[key] > untold.told[key]:
                    fresh.append(finding)
            untold.told |= seen
        return without_echoes(fresh, self._speakers)

    async def _catch_up(self) -> list["Examination"]:
        """Have each source judge what the disk holds now, unless it is doing so already."""
        self._drop_if_commands_wrote()
        for source, untold in list(self._untold.items()):
            changes, valid = await asyncio.to_thread(self._look, untold)
            untold.drop(but=valid or (self._examine(source, changes) if changes else None))
        return [untold.examination for untold in self._untold.values() if untold.examination]

    def _look(self, untold: _Untold) -> tuple[ChangeSet, "Examination | None"]:
        steps = []
        for path, before in list(untold.before.items()):
            with suppress(OSError, ToolError):  # it has become something that no tool edits
                steps.append(FileChange(path, before, node_at(self._workspace.root, path)))
        changes, begun = ChangeSet.net(steps), filter(None, (untold.examination, untold.preview))
        return changes, next((each for each in begun if each.holds_for(changes)), None)

    def _tell(self, findings: "Sequence[Finding]", when: str) -> str:
        if not findings:
            return ""
        count = counted(len(findings), "new error")
        self._emit(Notice(_listing(f"Told the model of {count}:", findings, NOTICED_FINDINGS), "warning"))
        return _listing(f"[pycoded: {count} {when}]", findings, LISTED_FINDINGS)


def _wait(examinations: Iterable["Examination"], seconds: float) -> None:
    """The time that a source had during the review counts."""
    for each in examinations:
        each.finished.wait(each.started + seconds - time.monotonic())


def _listing(heading: str, findings: "Sequence[Finding]", most: int) -> str:
    """Each file gets its turn, so that one with many errors does not hide the others."""
    by_file: dict[str, list[Finding]] = {}
    for finding in findings:
        by_file.setdefault(finding.path, []).append(finding)
    chosen = set(islice(filter(None, chain.from_iterable(zip_longest(*by_file.values()))), most))
    lines = [str(finding) for each in by_file.values() for finding in each if finding in chosen]
    rest = [f"… and {len(findings) - len(lines):,} more"] if len(findings) > len(lines) else []
    return "\n".join([heading, *lines, *rest])
