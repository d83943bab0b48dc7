"""A call and its changes in the protocol's shapes, for updates and for permission requests."""

import os
from collections.abc import Callable, Iterable, Iterator
from math import inf
from pathlib import Path

from pycoded.acp.showing.markdown import fenced, inline, literal
from pycoded.agent.receipts import SEPARATOR
from pycoded.app.state import CallEntry
from pycoded.app.words.calls import (
    full_subject_of,
    has_failed,
    last_drawn,
    notes_of,
    program_of,
    refusal_of,
    verb_of,
    wording_of,
)
from pycoded.app.words.change_notes import notes_on
from pycoded.messages import DiffStart, Json
from pycoded.searches import SEARCH_TOOL
from pycoded.text.terminal_text import visible, visible_line
from pycoded.tools.tool import Effect, Tool
from pycoded.wording import ARGUMENT, counted
from pycoded.workspace.edit.changes import ChangeSet, FileChange, Node
from pycoded.workspace.edit.decoding import is_binary

MAX_DIFF_BYTES = 4 * 1024 * 1024  # in one finished call's update; a diff holds both sides of the whole file
_STATUSES = {"pending": "pending", "running": "in_progress", "done": "completed"}
_KINDS = (  # the first effect that a tool has decides
    (Effect.SHELL | Effect.GIT, "execute"),
    (Effect.EDIT, "edit"),
    (Effect.DELETE, "delete"),
    (Effect.NETWORK, "fetch"),
    (Effect.DELEGATE | Effect.CONVERSATION, "think"),
    (Effect.READ, "read"),
)
_SOUGHT = {"pattern", "glob", "query"}
Shown = Callable[[str, str], str | None]  # from a file's path and text to what may be shown of it


def title_of(entry: CallEntry) -> str:
    """The words of its row on the screen. A command is left as it is, since editors draw that as plain text."""
    words = verb_of(entry), full_subject_of(entry)
    return " ".join(words if wording_of(entry).kind == "command" else map(inline, words)).rstrip()


def kind_of(entry: CallEntry, tool: Tool | None) -> str:
    if wording_of(entry).kind in ("command", "program"):
        return "execute"
    if tool is None:
        return "fetch" if entry.name == SEARCH_TOOL else "other"
    if Effect.EDIT | Effect.DELETE in tool.effects and len(tool.paths) == 2:
        return "move"
    kind = next((kind for effects, kind in _KINDS if tool.effects & effects), "other")
    return "search" if kind == "read" and _SOUGHT.intersection(ARGUMENT.findall(tool.row)) else kind


def status_of(entry: CallEntry) -> str:
    return "failed" if has_failed(entry) else _STATUSES.get(entry.status, "failed")


def locations_of(entry: CallEntry, tool: Tool | None, root: Path) -> list[Json]:
    if entry.changes:
        return changed_locations(entry.changes, root)
    first_line = entry.recap.part.partition("-")[0]
    line = {"line": int(first_line)} if first_line.isdecimal() else {}
    paths = tool.paths_in(entry.arguments) if tool else ()
    return [{"path": _absolute(path, root), **line} for path in dict.fromkeys(paths)]


def changed_locations(changes: ChangeSet, root: Path) -> list[Json]:
    """Each file that is there afterwards, at its first changed line."""
    files = (each for item in changes.items for each in item.diffs if each.after and each.after.kind == "file")
    return [{"path": _absolute(change.path, root), **_first_changed_line(change)} for change in files]


def content_of(entry: CallEntry, root: Path, shown: Shown) -> list[Json]:
    """What its row holds on the screen once it is expanded."""
    program, output, recap = program_of(entry), last_drawn(entry.output), entry.recap
    repeated = refusal_of(entry) if entry.status == "failed" else None  # the output's first line
    notes = SEPARATOR.join(note.text for note in notes_of(entry) if note.text != repeated)
    before = [fenced(visible(program), "python") if program else ""]
    after = [
        _saved_diff(recap.diff) if recap.diff and not entry.changes else "",
        fenced("\n".join(SEPARATOR.join(filter(None, (step.text, step.failure))) for step in recap.last_steps))
        if program and recap.last_steps
        else "",
        fenced(output) if output.strip() else "",
        literal(notes),
        *map(literal, recap.said),
    ]
    return [*_texts(before), *diffs(entry.changes, root, shown, MAX_DIFF_BYTES), *_texts(after)]


def diffs(changes: ChangeSet, root: Path, shown: Shown = lambda path, text: text, room: float = inf) -> list[Json]:
    """A diff for each text file that fits in `room` bytes, and words for what no diff shows, such as a rename."""
    content: list[Json] = []
    for item in changes.items:
        for change in item.diffs:
            notes = list(notes_on(change)) if change.before != change.after else []
            old, new, diff = _text_of(change.before), _text_of(change.after), None
            size = sum(node.size for node in (change.before, change.after) if node)
            if old is None or new is None or old == new:
                pass
            elif size > room:
                notes.append(f"content not shown, {size:,} bytes")
            elif None in (texts := (shown(item.path, old), shown(change.path, new))) or texts[0] == texts[1]:
                notes.append("content not shown, as it is secret")
            else:
                room -= size
                diff = {
                    "path": _absolute(change.path, root),
                    "oldText": change.before and texts[0],
                    "newText": texts[1],
                }
            if notes or item.is_rename or not (diff and change.after):
                lead = f"renamed {item.path} →" if item.is_rename else change.status
                heading = visible_line(f"{lead} {change.path}")
                content.append(text_content(literal(SEPARATOR.join([heading, *notes]))))
            if diff:
                content.append({"type": "diff", **diff})
    return content


def text_content(markdown: str) -> Json:
    return {"type": "content", "content": {"type": "text", "text": markdown}}


def _texts(parts: Iterable[str]) -> Iterator[Json]:
    return map(text_content, filter(None, parts))


def _text_of(node: Node | None) -> str | None:
    """None if it is no text. A link's is its target."""
    if node and (node.large or is_binary(node.content)):
        return None
    return node.content.decode(errors="backslashreplace") if node else ""


def _absolute(path: str, root: Path) -> str:
    return os.path.normpath(root / os.path.expanduser(path) if path.startswith("~/") else root / path)


def _first_changed_line(change: FileChange) -> Json:
    if not change.hunks:
        return {}
    hunk = change.hunks[0]
    return {"line": hunk.new.start + 1 + next(place for place, line in enumerate(hunk.lines) if line.sign != " ")}


def _saved_diff(diff: DiffStart) -> str:
    """A saved conversation keeps only its first lines."""
    more = [f"… {counted(diff.more, 'more changed line')}"] if diff.more else []
    return fenced("\n".join([diff.path, *(sign + visible(text) for sign, _, text in diff.lines), *more]), "diff")
